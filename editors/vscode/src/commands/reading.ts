/** Opening sessions and moving about in them. */

import { basename } from "node:path";
import * as vscode from "vscode";
import { diffUri, show } from "../documents";
import type { Annotation } from "../generated/protocol";
import { count, passage } from "../looks";
import { inform, Problem } from "../messages";
import { pickSession, projectSessions } from "../session-list";
import type { Session } from "../sessions";
import { type Commands, type Context, pickNote, which, whichNote } from "./context";

const OLDER_TURNS = 20;
/** A message's heading and the blank line after it. */
const HEADING_LINES = 2;

export async function openSession(
  { sessions, documents }: Context,
  key: string,
  options?: vscode.TextDocumentShowOptions,
): Promise<void> {
  const session = await sessions.open(key);
  sessions.current = session;
  const transcript = documents.transcript(session);
  const { lastReply } = await transcript.refresh();
  const editor = await show(transcript.uri, options);
  reveal(editor, transcript.rangeOf(lastReply));

  const { length } = session.unfinished;
  if (length) {
    inform(`This session has ${count(length, "unfinished note")}.`, {
      title: "Resume",
      command: "postil.resume",
    });
  }
}

function reveal(editor: vscode.TextEditor, message: vscode.Range | undefined): void {
  if (!message) return;
  editor.selection = new vscode.Selection(message.start, message.start);
  const heading = Math.max(0, message.start.line - HEADING_LINES);
  editor.revealRange(new vscode.Range(heading, 0, heading, 0), vscode.TextEditorRevealType.AtTop);
}

async function goTo({ documents }: Context, session: Session, note: Annotation, answer = false) {
  const { annotationId, source } = note;
  const place = await documents.locate(session, source, { annotationId, answer });
  if (!place) {
    throw new Problem(
      answer
        ? "The answer to this note is not in the session's document."
        : `Postil cannot find ${passage(note)} any more. The note still quotes it.`,
    );
  }
  const editor = await show(place.uri);
  editor.selection = new vscode.Selection(place.range.start, place.range.start);
  editor.revealRange(place.range, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
}

async function openText(context: Context, text: string, title: string): Promise<void> {
  const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
  const { session } = await context.connection.request("postil/openText", { text, title, cwd });
  await openSession(context, session);
}

export const reading: Commands = {
  async open(context, from) {
    const key =
      typeof from === "string" ? from : (await projectSessions(context.connection))[0]?.session;
    if (key !== undefined) return openSession(context, key);
    inform(
      "No agent has a session in this project yet.",
      { title: "Choose Another Session", command: "postil.pickSession" },
      { title: "Check Setup", command: "postil.doctor" },
    );
  },

  async pickSession(context) {
    await openSession(context, await pickSession(context.connection));
  },

  async openClipboard(context) {
    await openText(context, await vscode.env.clipboard.readText(), "Clipboard");
  },

  async openFile(context) {
    const document = vscode.window.activeTextEditor?.document;
    if (!document) throw new Problem("Open the text to review first.");
    await openText(context, document.getText(), basename(document.fileName));
  },

  async older({ sessions, documents }) {
    const transcript = documents.transcript(sessions.require());
    const before = transcript.shown ?? (await transcript.refresh());
    if (!before.hasOlder) {
      inform("The session begins here: there are no older turns.");
      return;
    }
    const { messages } = await transcript.extend({ older: OLDER_TURNS });
    const join = messages.findIndex(({ messageId }) => messageId === before.messages[0]?.messageId);
    reveal(await show(transcript.uri), transcript.rangeOf(messages[join - 1]?.messageId));
  },

  async diff({ sessions }) {
    const session = sessions.require();
    const { diffs } = await session.request("postil/diffs", {});
    const { turn, uri } = await which(diffs.toReversed(), "turn that changed files", (diff) => ({
      label: `Turn ${diff.turn}`,
      description: diff === diffs.at(-1) ? "latest" : "",
    }));
    // Asked here first, since VS Code would bury a refusal in its own words about the URI.
    await session.request("postil/diff", { turn });
    await show(diffUri(session, turn, uri));
  },

  async listNotes(context) {
    const session = context.sessions.require();
    await goTo(context, session, await pickNote(session.notes, "go to"));
  },

  async goToSource(context, from) {
    await goTo(context, ...(await whichNote(context, from, "go to", () => true)));
  },

  async goToAnswer(context, from) {
    const answered = (note: Annotation) => note.answer !== undefined;
    await goTo(context, ...(await whichNote(context, from, "see the answer to", answered)), true);
  },

  reconnect: ({ connection }) => connection.wake(),

  async doctor({ connection, documents }) {
    const { findings } = await connection.request("postil/doctor", {});
    const lines = findings.map(
      ({ level, topic, message, fix }) =>
        `${level.padEnd(8)}${topic}: ${message}\n${fix ? `${" ".repeat(8)}${fix}\n` : ""}`,
    );
    await documents.showOutput("Postil setup", lines.join(""));
  },
};
