/** A session's document, and which version of it is on screen. */

import * as vscode from "vscode";
import * as addresses from "./addresses";
import type { DocumentResult, MessageRange } from "./generated/protocol";
import { type Arguments, fromWire } from "./protocol";
import type { Session } from "./sessions";

export class Transcript {
  /** The newest text, which VS Code may not have taken yet. */
  text = "";
  /** What is on screen. A selection is always sent with this version. */
  shown: DocumentResult | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private waiting: Promise<DocumentResult> | undefined;

  constructor(
    readonly session: Session,
    private readonly reload: (uri: vscode.Uri) => void,
    private readonly didShow: () => void,
  ) {}

  get uri(): vscode.Uri {
    const { key, name, state } = this.session;
    return addresses.toUri({ kind: "transcript", title: name, session: key, uri: state.uri });
  }

  /** Resolves once the newest version is on screen. A burst of calls makes one request. */
  refresh(): Promise<DocumentResult> {
    this.waiting ??= this.enqueue(() => {
      this.waiting = undefined;
      return this.fetch({});
    });
    return this.waiting;
  }

  extend(window: Arguments<"postil/document">): Promise<DocumentResult> {
    return this.enqueue(() => this.fetch(window));
  }

  /** The message whose heading or text is at `position`. */
  messageAt(position: vscode.Position): MessageRange | undefined {
    const messages = this.shown?.messages ?? [];
    return messages.find(({ range }) => range.end.line >= position.line) ?? messages.at(-1);
  }

  rangeOf(messageId: string | undefined): vscode.Range | undefined {
    const message = this.shown?.messages.find((message) => message.messageId === messageId);
    return message && fromWire(message.range);
  }

  /** The last line, where the next message will appear. */
  async end(): Promise<{ uri: vscode.Uri; range: vscode.Range }> {
    await this.refresh();
    const document = await vscode.workspace.openTextDocument(this.uri);
    return { uri: document.uri, range: document.lineAt(document.lineCount - 1).range };
  }

  private enqueue(work: () => Promise<DocumentResult>): Promise<DocumentResult> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }

  private async fetch(window: Arguments<"postil/document">): Promise<DocumentResult> {
    const next = await this.session.request("postil/document", window);
    this.text = next.text;
    const document = addresses.openDocument(next.uri);
    if (document && lines(document.getText()) !== lines(next.text)) {
      const taken = changeOf(document);
      this.reload(document.uri);
      await taken;
    }
    this.shown = next;
    this.didShow();
    return next;
  }
}

/** VS Code gives a document one kind of line end. */
function lines(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}

function changeOf(document: vscode.TextDocument): Promise<void> {
  return new Promise((resolve) => {
    const settle = (changed: vscode.TextDocument) => {
      if (changed !== document) return;
      listeners.dispose();
      resolve();
    };
    const listeners = vscode.Disposable.from(
      vscode.workspace.onDidChangeTextDocument((event) => settle(event.document)),
      vscode.workspace.onDidCloseTextDocument(settle),
    );
  });
}
