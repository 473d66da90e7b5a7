/** The read-only tabs: sessions, turn diffs, the preview and a command's output. */

import * as vscode from "vscode";
import * as addresses from "./addresses";
import type { Connection } from "./connection";
import type { Source } from "./generated/protocol";
import { Problem } from "./messages";
import { type Arguments, fromWire } from "./protocol";
import { isRefusal } from "./refusals";
import type { Session, Sessions } from "./sessions";
import { Transcript } from "./transcript";

export interface Place {
  uri: vscode.Uri;
  range: vscode.Range;
}

export class Documents implements vscode.TextDocumentContentProvider {
  private readonly transcripts = new Map<Session, Transcript>();
  private readonly outputs = new Map<string, string>();

  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly shown = new vscode.EventEmitter<Transcript>();
  readonly onDidChange = this.changed.event;
  readonly onDidShow = this.shown.event;

  constructor(
    connection: Connection,
    private readonly sessions: Sessions,
  ) {
    sessions.onDidChange(([session, change]) => {
      const transcript = this.transcripts.get(session);
      if (transcript && change.documentVersion !== undefined) {
        connection.background(() => transcript.refresh());
      }
      this.changed.fire(previewUri(session));
    });
    sessions.onDidReopen((session) => {
      // The window of turns belonged to the old connection.
      const transcript = this.transcripts.get(session);
      const from = transcript?.shown?.messages[0]?.messageId;
      if (transcript) {
        connection.background(() => transcript.extend({ from }).catch(() => transcript.refresh()));
      }
    });
    sessions.onDidClose((session) => this.transcripts.delete(session));
  }

  async provideTextDocumentContent(uri: vscode.Uri): Promise<string | undefined> {
    const address = addresses.parse(uri);
    if (address?.session === undefined) return this.outputs.get(uri.toString());
    const session = await this.sessions.open(address.session);
    if (address.kind === "preview") return preview(session);
    if (address.turn !== undefined) {
      return (await session.request("postil/diff", { turn: address.turn })).text;
    }
    const transcript = this.transcript(session);
    return transcript.text || (await transcript.refresh()).text;
  }

  transcript(session: Session): Transcript {
    const known = this.transcripts.get(session);
    if (known) return known;
    const transcript: Transcript = new Transcript(
      session,
      (uri) => this.changed.fire(uri),
      () => this.shown.fire(transcript),
    );
    this.transcripts.set(session, transcript);
    return transcript;
  }

  transcriptAt(uri: vscode.Uri): Transcript | undefined {
    const address = addresses.parse(uri);
    const session = this.sessions.get(address?.session);
    return session && address?.kind === "transcript" ? this.transcript(session) : undefined;
  }

  /** The session that a note written in this document belongs to. */
  sessionAt(uri: vscode.Uri): Session | undefined {
    if (uri.scheme === "file") return this.sessions.current;
    const address = addresses.parse(uri);
    return address?.uri === undefined ? undefined : this.sessions.get(address.session);
  }

  /** Where a note, its answer or a buffer is now. Undefined if its words are gone. */
  async locate(
    session: Session,
    source: Source,
    args: Arguments<"postil/locate">,
  ): Promise<Place | undefined> {
    const file = source.kind === "file" && source.uri ? vscode.Uri.parse(source.uri) : undefined;
    const open =
      file && vscode.workspace.textDocuments.find(({ uri }) => addresses.same(uri, file));
    const content = args.answer ? undefined : unsavedText(open);
    const found = await session.request("postil/locate", { ...args, content });
    if (found.match === "orphaned" || found.uri === undefined) return undefined;

    const range = found.range ? fromWire(found.range) : new vscode.Range(0, 0, 0, 0);
    if (found.uri === session.state.uri) {
      const transcript = this.transcript(session);
      if (transcript.shown?.version === found.version) return { uri: transcript.uri, range };
      const { version } = await transcript.refresh();
      return version === found.version
        ? { uri: transcript.uri, range }
        : this.locate(session, source, args);
    }
    const { turn } = source;
    return { uri: turn ? diffUri(session, turn, found.uri) : vscode.Uri.parse(found.uri), range };
  }

  async showOutput(title: string, text: string): Promise<void> {
    const uri = addresses.toUri({ kind: "output", title });
    this.outputs.set(uri.toString(), text);
    this.changed.fire(uri);
    await show(uri, { viewColumn: vscode.ViewColumn.Beside });
  }
}

export function diffUri(session: Session, turn: number, uri: string): vscode.Uri {
  const title = `Turn ${turn} changes · ${session.name}`;
  return addresses.toUri({ kind: "diff", title, session: session.key, uri, turn });
}

export function previewUri(session: Session): vscode.Uri {
  const title = `Next message · ${session.agent}`;
  return addresses.toUri({ kind: "preview", title, session: session.key });
}

export function unsavedText(document: vscode.TextDocument | undefined): string | undefined {
  return document?.isDirty ? document.getText() : undefined;
}

/** Shows a document in the group that already has it on screen, if one does. */
export async function show(
  uri: vscode.Uri,
  options: vscode.TextDocumentShowOptions = {},
): Promise<vscode.TextEditor> {
  const editors = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors];
  const visible = editors.find((editor) => editor && addresses.same(editor.document.uri, uri));
  return vscode.window.showTextDocument(await vscode.workspace.openTextDocument(uri), {
    preview: false,
    ...options,
    viewColumn: visible?.viewColumn ?? options.viewColumn,
  });
}

export function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Problem("Put the cursor in a reply, a turn's changes or a file first.");
  return editor;
}

async function preview(session: Session): Promise<string> {
  try {
    return (await session.request("postil/preview", {})).text;
  } catch (error) {
    if (isRefusal(error)) return error.message;
    throw error;
  }
}
