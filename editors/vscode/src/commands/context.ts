/** What commands work with, and how they find the note or batch that the user means. */

import * as vscode from "vscode";
import type { Box } from "../box";
import type { Connection } from "../connection";
import type { Documents } from "../documents";
import type { Annotation } from "../generated/protocol";
import { noteLook, noteStatus, oneLine, passage } from "../looks";
import type { Margin } from "../margin";
import { chosen, Problem } from "../messages";
import { Row, type Subject } from "../note-tree";
import type { Session, Sessions } from "../sessions";
import { iconless } from "../untrusted";

export interface Context {
  connection: Connection;
  sessions: Sessions;
  documents: Documents;
  margin: Margin;
  box: Box;
  memory: vscode.Memento;
}

/** By name, less `postil.`. The argument is whatever the menu, row or button passes. */
export type Commands = Record<string, (context: Context, from?: unknown) => Promise<unknown>>;

export function subjectOf(context: Context, from: unknown): Subject & { session: Session } {
  const threaded = context.margin.noteIn(from);
  if (threaded) {
    return { ...threaded, submission: threaded.session.submission(threaded.note.submissionId) };
  }
  const address = from instanceof vscode.Uri ? context.documents.sessionAt(from) : undefined;
  return {
    session: address ?? context.sessions.require(),
    ...(from instanceof Row ? from.subject : {}),
  };
}

/** The note that was clicked, else the one under the cursor, else one that the user picks. */
export async function whichNote(
  context: Context,
  from: unknown,
  verb: string,
  fits: (note: Annotation) => boolean,
): Promise<[Session, Annotation]> {
  const { session, note } = subjectOf(context, from);
  if (note) return [session, note];
  const editor = vscode.window.activeTextEditor;
  const near = editor ? context.margin.notesAt(editor).filter(fits) : [];
  if (near[0] && near.length === 1) return [session, near[0]];
  return [session, await pickNote(near.length ? near : session.notes.filter(fits), verb)];
}

export async function pickNote(notes: Annotation[], verb: string): Promise<Annotation> {
  if (!notes.length) throw new Problem(`There is no note to ${verb}.`);
  const items = notes
    .toSorted((one, other) => other.createdAt - one.createdAt)
    .map((note) => ({
      label: `$(${noteLook(note).icon}) ${iconless(oneLine(note.text)) || "Highlight"}`,
      description: noteStatus(note),
      detail: iconless(passage(note)),
      note,
    }));
  const options = { placeHolder: `Note to ${verb}`, matchOnDescription: true, matchOnDetail: true };
  return chosen(await vscode.window.showQuickPick(items, options)).note;
}

/** The only candidate, or one that the user picks. */
export async function which<T>(
  candidates: T[],
  what: string,
  describe: (candidate: T) => { label: string; description: string },
): Promise<T> {
  const [first] = candidates;
  if (first === undefined) throw new Problem(`There is no ${what}.`);
  if (candidates.length === 1) return first;
  const items = candidates.map((value) => {
    const { label, description } = describe(value);
    return { label: iconless(label), description: iconless(description), value };
  });
  return chosen(await vscode.window.showQuickPick(items, { placeHolder: `Choose the ${what}` }))
    .value;
}
