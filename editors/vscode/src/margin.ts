/** Draws the notes of every visible document: for each a highlight, a badge and a comment thread. */

import * as vscode from "vscode";
import * as addresses from "./addresses";
import type { Box } from "./box";
import type { Connection } from "./connection";
import { type Documents, unsavedText } from "./documents";
import type { Annotation, HighlightsResult } from "./generated/protocol";
import { noteLook, TONES } from "./looks";
import { fromWire } from "./protocol";
import type { Session, Sessions } from "./sessions";
import { NoteThread } from "./thread";

const TYPING_PAUSE_MS = 300;

type Highlights = Pick<HighlightsResult, "annotations" | "answers">;

/** What is drawn on one document. */
interface Drawing extends Highlights {
  session: Session;
  threads: Map<string, NoteThread>;
}

export class Margin implements vscode.InlayHintsProvider, vscode.Disposable {
  private readonly drawings = new Map<vscode.TextDocument, Drawing>();
  private readonly highlights = new Map(TONES.map((tone) => [tone, highlightStyle(tone)]));
  private readonly listeners: vscode.Disposable[];
  private typing: NodeJS.Timeout | undefined;
  private readonly drawn = new vscode.EventEmitter<void>();
  readonly onDidChangeInlayHints = this.drawn.event;

  constructor(
    private readonly controller: vscode.CommentController,
    private readonly connection: Connection,
    sessions: Sessions,
    private readonly documents: Documents,
    private readonly box: Box,
  ) {
    let current = sessions.current;
    this.listeners = [
      vscode.window.onDidChangeVisibleTextEditors(() => this.refresh()),
      vscode.workspace.onDidCloseTextDocument((document) => this.erase(document)),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (document.uri.scheme !== "file") return;
        clearTimeout(this.typing);
        this.typing = setTimeout(() => this.refresh(), TYPING_PAUSE_MS);
      }),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("postil.expandNotes")) this.refresh();
      }),
      box.onDidChange(() => this.refresh()),
      documents.onDidShow(({ session, shown }) => {
        const document = addresses.openDocument(shown?.uri);
        if (document && shown) this.draw(document, session, shown);
      }),
      sessions.onDidReopen(() => this.refresh()),
      sessions.onDidChange(([, { annotations, submissions, removed }]) => {
        if (annotations.length || submissions.length || removed.length) this.refresh();
      }),
      sessions.onDidUpdate(() => {
        if (current === sessions.current) return;
        current = sessions.current;
        this.refresh();
      }),
    ];
  }

  /** The note that a comment thread shows. */
  noteIn(thread: unknown): { session: Session; note: Annotation } | undefined {
    for (const { session, threads } of this.drawings.values()) {
      for (const drawn of threads.values()) {
        if (drawn.thread === thread) return { session, note: drawn.note };
      }
    }
    return undefined;
  }

  /** The notes whose passage or answer is under the cursor, else those on its line. */
  notesAt({ document, selection }: vscode.TextEditor): Annotation[] {
    const drawing = this.drawings.get(document);
    if (!drawing) return [];
    const touching = (place: vscode.Range) =>
      [...drawing.annotations, ...drawing.answers]
        .filter(({ range }) => range && fromWire(range).intersection(place))
        .flatMap(({ annotationId }) => drawing.session.note(annotationId) ?? []);
    const under = touching(selection);
    return under.length ? under : touching(document.lineAt(selection.active).range);
  }

  /** Badges are inlay hints, since a decoration's text would push a wrapped line off the screen. */
  provideInlayHints(document: vscode.TextDocument, visible: vscode.Range): vscode.InlayHint[] {
    const drawing = this.drawings.get(document);
    return (drawing?.annotations ?? []).flatMap(({ annotationId, range }) => {
      const note = drawing?.session.note(annotationId);
      const end = range && fromWire(range).end;
      return note && end && visible.contains(end) ? new vscode.InlayHint(end, badge(note)) : [];
    });
  }

  dispose(): void {
    clearTimeout(this.typing);
    vscode.Disposable.from(...this.listeners, ...this.highlights.values()).dispose();
  }

  private refresh(): void {
    for (const [document, { session }] of this.drawings) {
      if (session !== this.documents.sessionAt(document.uri)) this.erase(document);
    }
    for (const document of new Set(vscode.window.visibleTextEditors.map((e) => e.document))) {
      const session = this.documents.sessionAt(document.uri);
      if (session) this.connection.background(() => this.fetch(document, session));
    }
  }

  private async fetch(document: vscode.TextDocument, session: Session): Promise<void> {
    const isFile = document.uri.scheme === "file";
    if (isFile && !session.notes.some(({ source }) => source.kind === "file")) {
      this.erase(document);
      return;
    }
    const asked = document.version;
    const found = await session.request("postil/highlights", {
      uri: addresses.toDaemon(document.uri),
      content: unsavedText(document),
    });
    const transcript = this.documents.transcriptAt(document.uri);
    if (transcript && transcript.shown?.version !== found.version) {
      await transcript.refresh();
    } else if (document.version === asked && session === this.documents.sessionAt(document.uri)) {
      this.draw(document, session, found);
    }
  }

  private draw(document: vscode.TextDocument, session: Session, found: Highlights): void {
    if (document.isClosed) return;
    const before = this.drawings.get(document)?.threads ?? new Map<string, NoteThread>();
    const threads = new Map<string, NoteThread>();
    const marks = new Map(TONES.map((tone) => [tone, [] as vscode.Range[]]));
    for (const highlight of found.annotations) {
      const note = session.note(highlight.annotationId);
      if (!note || highlight.match === "orphaned") continue;
      const passage = highlight.range && fromWire(highlight.range);
      if (passage) marks.get(noteLook(note).tone)?.push(passage);
      if (this.box.edits(note)) continue;
      // At the end of the line, or the thread would cut a wrapped paragraph in two.
      const { end } = document.lineAt(Math.min(lastLine(passage), document.lineCount - 1)).range;
      const range = new vscode.Range(end, end);
      const thread =
        before.get(note.annotationId) ?? new NoteThread(this.controller, document.uri, range, note);
      thread.update(session, note, range);
      // Folding a thread takes the keyboard away from a note that is being typed.
      if (!this.box.writing) thread.refold();
      threads.set(note.annotationId, thread);
    }
    for (const [id, { thread }] of before) if (!threads.has(id)) thread.dispose();
    const { annotations, answers } = found;
    this.drawings.set(document, { session, threads, annotations, answers });
    this.decorate(document, marks);
  }

  private erase(document: vscode.TextDocument): void {
    const drawing = this.drawings.get(document);
    if (!drawing) return;
    for (const { thread } of drawing.threads.values()) thread.dispose();
    this.drawings.delete(document);
    this.decorate(document, new Map());
  }

  private decorate(document: vscode.TextDocument, marks: Map<string, vscode.Range[]>) {
    for (const editor of vscode.window.visibleTextEditors) {
      if (editor.document !== document) continue;
      for (const [tone, style] of this.highlights) {
        editor.setDecorations(style, marks.get(tone) ?? []);
      }
    }
    this.drawn.fire();
  }
}

/** A note on a whole file has no range, and hangs from the first line. */
function lastLine(passage: vscode.Range | undefined): number {
  if (!passage) return 0;
  return passage.end.line - (passage.end.character === 0 && !passage.isSingleLine ? 1 : 0);
}

function highlightStyle(tone: string): vscode.TextEditorDecorationType {
  const color = new vscode.ThemeColor(`postil.${tone}`);
  return vscode.window.createTextEditorDecorationType({
    backgroundColor: new vscode.ThemeColor(`postil.${tone}Background`),
    borderColor: color,
    borderStyle: "solid",
    borderWidth: "0 0 1px 0",
    rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
    overviewRulerColor: color,
    overviewRulerLane: vscode.OverviewRulerLane.Right,
  });
}

/** The status is spelt out, so that it does not rest on colour alone. */
function badge(note: Annotation): string {
  const spelt = note.phase === "processed" ? "✓" : noteLook(note).label;
  const status = note.phase !== "draft" ? spelt : note.selected ? "" : "detached";
  return `[${[note.ordinal, status].filter(Boolean).join(" ")}]`;
}
