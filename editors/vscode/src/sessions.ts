/** A copy of what the daemon says about the open sessions. Only the daemon changes it. */

import * as vscode from "vscode";
import type { Connection } from "./connection";
import type {
  Annotation,
  Buffer,
  OpenResult,
  StatusChanged,
  Submission,
} from "./generated/protocol";
import { oneLine } from "./looks";
import { Problem, warn } from "./messages";
import type { Arguments, Method, Params, Result } from "./protocol";

export class Session {
  constructor(
    private readonly connection: Connection,
    public state: OpenResult,
  ) {}

  get key(): string {
    return this.state.session;
  }

  get agent(): string {
    return this.state.agent;
  }

  get name(): string {
    return `${this.state.agent} · ${oneLine(this.state.title, 60) || "Untitled"}`;
  }

  get notes(): Annotation[] {
    return this.state.annotations;
  }

  get unfinished(): Buffer[] {
    return this.state.buffers.filter((buffer) => buffer.suspended);
  }

  note(id: string | undefined): Annotation | undefined {
    return this.notes.find((note) => note.annotationId === id);
  }

  submission(id: string | undefined): Submission | undefined {
    return this.state.submissions.find((submission) => submission.submissionId === id);
  }

  request<M extends Method>(method: M, args: Arguments<M>): Promise<Result<M>> {
    return this.connection.request(method, { ...args, session: this.key } as Params<M>);
  }

  type(bufferId: string, text: string): void {
    this.connection.background(() =>
      this.connection.notify("postil/type", { session: this.key, bufferId, text }),
    );
  }

  apply(change: StatusChanged): boolean {
    const { state } = this;
    if (change.revision <= state.revision) return false;
    this.state = {
      ...state,
      revision: change.revision,
      activity: change.activity ?? state.activity,
      capabilities: change.capabilities ?? state.capabilities,
      composer: change.composer ?? state.composer,
      warnings: change.warnings ?? state.warnings,
      annotations: merge("annotationId", state.annotations, change.annotations, change.removed),
      buffers: merge("bufferId", state.buffers, change.buffers, change.removedBuffers),
      submissions: merge(
        "submissionId",
        state.submissions,
        change.submissions,
        change.removedSubmissions,
      ),
    };
    return true;
  }
}

function merge<K extends string, T extends Record<K, string>>(
  id: K,
  items: T[],
  changed: T[],
  removed: string[],
): T[] {
  const merged = new Map<string, T>([...items, ...changed].map((item) => [item[id], item]));
  for (const gone of removed) merged.delete(gone);
  return [...merged.values()];
}

export class Sessions {
  private readonly opened = new Map<string, Session>();
  /** Notifications can overtake the answer to `postil/open`. */
  private readonly early = new Set<StatusChanged[]>();
  private chosen: Session | undefined;

  private readonly changed = new vscode.EventEmitter<[Session, StatusChanged]>();
  private readonly reopened = new vscode.EventEmitter<Session>();
  private readonly closed = new vscode.EventEmitter<Session>();
  private readonly updated = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  readonly onDidReopen = this.reopened.event;
  readonly onDidClose = this.closed.event;
  /** After any of the above, and when another session becomes the current one. */
  readonly onDidUpdate = this.updated.event;

  constructor(private readonly connection: Connection) {
    connection.onStatusChanged((change) => {
      for (const changes of this.early) changes.push(change);
      this.apply(change);
    });
    connection.onDidChangeState(() => {
      for (const key of this.opened.keys()) connection.background(() => this.subscribe(key));
    });
  }

  get all(): Session[] {
    return [...this.opened.values()];
  }

  /** The session last looked at: the one that commands act on and that file notes go to. */
  get current(): Session | undefined {
    return this.chosen;
  }

  set current(session: Session | undefined) {
    if (session === this.chosen) return;
    this.chosen = session;
    this.updated.fire();
  }

  require(): Session {
    if (this.chosen) return this.chosen;
    throw new Problem("Open a session first.", [
      { title: "Open Latest Session", command: "postil.open" },
    ]);
  }

  get(key: string | undefined): Session | undefined {
    return key === undefined ? undefined : this.opened.get(key);
  }

  async open(key: string): Promise<Session> {
    const progress = { location: vscode.ProgressLocation.Window, title: "Reading the session" };
    return this.get(key) ?? vscode.window.withProgress(progress, () => this.subscribe(key));
  }

  close(session: Session): void {
    this.opened.delete(session.key);
    this.connection.background(() => session.request("postil/close", {}));
    this.closed.fire(session);
    this.updated.fire();
  }

  private async subscribe(key: string): Promise<Session> {
    const early: StatusChanged[] = [];
    this.early.add(early);
    const state = await this.connection
      .request("postil/open", { session: key })
      .finally(() => this.early.delete(early));

    const known = this.get(key);
    const session = known ?? new Session(this.connection, state);
    session.state = state;
    for (const change of early) if (change.session === key) session.apply(change);
    this.opened.set(key, session);
    if (known) this.reopened.fire(session);
    else for (const warning of state.warnings) warn(warning);
    this.updated.fire();
    return session;
  }

  private apply(change: StatusChanged): void {
    const session = this.get(change.session);
    const warned = session?.state.warnings ?? [];
    if (!session?.apply(change)) return;
    for (const warning of change.warnings ?? []) if (!warned.includes(warning)) warn(warning);
    this.changed.fire([session, change]);
    this.updated.fire();
  }
}
