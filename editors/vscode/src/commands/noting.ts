/** Writing, changing and choosing notes. */

import * as vscode from "vscode";
import * as addresses from "../addresses";
import { activeEditor, type Place, unsavedText } from "../documents";
import type { Annotation, Buffer, Target } from "../generated/protocol";
import { noteName, oneLine, passage } from "../looks";
import { inform, Problem } from "../messages";
import { NoteWriting } from "../note-writing";
import { toWire } from "../protocol";
import type { Session } from "../sessions";
import { type Commands, type Context, subjectOf, which, whichNote } from "./context";

function sessionFor({ documents, sessions }: Context, { uri }: vscode.TextDocument): Session {
  const session = uri.scheme === "file" ? sessions.require() : documents.sessionAt(uri);
  if (!session) throw new Problem("A note goes on a reply, a turn's changes or a saved file.");
  return session;
}

/** With nothing selected, the daemon takes the paragraph. */
function targetAt({ documents }: Context, document: vscode.TextDocument, range: vscode.Range) {
  return {
    uri: addresses.toDaemon(document.uri),
    range: toWire(range),
    version: documents.transcriptAt(document.uri)?.shown?.version,
    content: unsavedText(document),
    ...(range.isEmpty ? { paragraph: true } : { text: document.getText(range) }),
  } satisfies Target;
}

async function capture(context: Context, editor: vscode.TextEditor, target: Target) {
  const session = sessionFor(context, editor.document);
  const { buffer } = await session.request("postil/capture", { target });
  const place = await placeOf(context, session, buffer);
  // A version means nothing to the next connection, but the words can be checked.
  const words = target.range && {
    range: toWire(place.range),
    text: editor.document.getText(place.range),
  };
  const again = () =>
    session.request("postil/capture", {
      target: { ...target, ...words, version: undefined, paragraph: false },
    });
  await context.box.begin(new NoteWriting(session, buffer, again), place);
}

/** If its words are gone, the note is written at the end of the session. */
async function placeOf({ documents }: Context, session: Session, buffer: Buffer): Promise<Place> {
  const { source, bufferId } = buffer;
  return (
    (await documents.locate(session, source, { bufferId })) ?? documents.transcript(session).end()
  );
}

async function edit(context: Context, session: Session, { annotationId }: Annotation) {
  await context.box.suspend();
  const unfinished = session.unfinished.find((buffer) => buffer.annotationId === annotationId);
  if (unfinished) return resume(context, session, unfinished);
  const open = () => session.request("postil/edit", { annotationId });
  const { buffer } = await open();
  const place = await placeOf(context, session, buffer);
  await context.box.begin(new NoteWriting(session, buffer, open), place);
}

async function resume(context: Context, session: Session, { bufferId }: Buffer): Promise<void> {
  const { buffer } = await session.request("postil/resume", { bufferId });
  const place = await placeOf(context, session, buffer);
  await context.box.begin(new NoteWriting(session, buffer), place);
}

async function whichBuffer(context: Context, from: unknown): Promise<[Session, Buffer]> {
  const { session, buffer } = subjectOf(context, from);
  const describe = (one: Buffer) => ({ label: oneLine(one.text), description: passage(one) });
  return [session, buffer ?? (await which(session.unfinished, "unfinished note", describe))];
}

async function select(context: Context, from: unknown, selected: boolean): Promise<void> {
  const fits = (note: Annotation) => note.selected !== selected && note.status !== "queued";
  const [session, note] = await whichNote(context, from, selected ? "attach" : "detach", fits);
  await session.request("postil/select", { annotationIds: [note.annotationId], selected });
}

export const noting: Commands = {
  async note(context) {
    const editor = activeEditor();
    await capture(context, editor, targetAt(context, editor.document, editor.selection));
  },

  async noteWhole(context) {
    const editor = activeEditor();
    const { document, selection } = editor;
    const message = context.documents.transcriptAt(document.uri)?.messageAt(selection.active);
    const file = { uri: addresses.toDaemon(document.uri), content: unsavedText(document) };
    await capture(context, editor, message ? { messageId: message.messageId } : file);
  },

  /** From the field that VS Code's own comment gutter opens. */
  async saveGutterNote(context, from) {
    const { thread, text } = from as vscode.CommentReply;
    const document = await vscode.workspace.openTextDocument(thread.uri);
    const session = sessionFor(context, document);
    const target = targetAt(context, document, thread.range);
    thread.dispose();
    // VS Code has emptied its field by now, so a refusal must put the text somewhere.
    const { buffer } = await session
      .request("postil/capture", { target })
      .catch(async (error: unknown) => {
        await context.documents.showOutput("Note not saved", text);
        throw error;
      });
    const writing = new NoteWriting(session, { ...buffer, text });
    await writing.save(text).catch(async (error: unknown) => {
      await context.box.begin(writing, await placeOf(context, session, buffer));
      throw error;
    });
  },

  async edit(context, from) {
    const isDraft = (note: Annotation) => note.status === "draft";
    await edit(context, ...(await whichNote(context, from, "edit", isDraft)));
  },

  async supplement(context, from) {
    const wasSent = ({ status }: Annotation) => status === "sent" || status === "processed";
    await edit(context, ...(await whichNote(context, from, "add to", wasSent)));
  },

  async resume(context, from) {
    await resume(context, ...(await whichBuffer(context, from)));
  },

  async dropUnfinished(context, from) {
    const [session, { bufferId }] = await whichBuffer(context, from);
    await session.request("postil/cancel", { bufferId });
  },

  async delete(context, from) {
    const fits = (note: Annotation) => note.status !== "queued";
    const [session, note] = await whichNote(context, from, "delete", fits);
    await session.request("postil/delete", { annotationId: note.annotationId });
    inform(`${noteName(note)} is deleted.`, {
      title: "Undo",
      command: "postil.undoDelete",
      arguments: [{ session: session.key, annotationId: note.annotationId }],
    });
  },

  async undoDelete({ sessions, connection }, from) {
    const deleted = from as { session?: string; annotationId?: string } | undefined;
    await connection.request("postil/restore", {
      session: deleted?.session ?? sessions.require().key,
      annotationId: deleted?.annotationId,
    });
  },

  attach: (context, from) => select(context, from, true),
  detach: (context, from) => select(context, from, false),

  saveText: ({ box }, from) => box.save(from as vscode.Comment | undefined),
  applyText: ({ box }, from) => box.save(from as vscode.Comment | undefined),
  keepText: ({ box }) => box.suspend(),
  discardText: ({ box }) => box.cancel(),
};
