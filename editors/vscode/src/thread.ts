/** One note as a comment thread, with the agent's answer as the reply. */

import * as vscode from "vscode";
import type { Annotation } from "./generated/protocol";
import { avatar, noteFlags, noteLook, noteName, noteStatus, passage } from "./looks";
import type { Session } from "./sessions";
import { markdown } from "./untrusted";

const { Collapsed, Expanded } = vscode.CommentThreadCollapsibleState;
const HANDED_OFF = "Paste the message to your agent, copy its answer, and use **Paste Answer**.";

export class NoteThread {
  readonly thread: vscode.CommentThread;
  private drawn = "";
  private folded: boolean;

  constructor(
    controller: vscode.CommentController,
    uri: vscode.Uri,
    range: vscode.Range,
    public note: Annotation,
  ) {
    this.thread = controller.createCommentThread(uri, range, []);
    this.thread.canReply = false;
    this.folded = startsFolded(note);
    this.thread.collapsibleState = this.folded ? Collapsed : Expanded;
  }

  /** Acts only on a change, so that a thread which the user folded or unfolded stays so. */
  refold(): void {
    if (this.folded === startsFolded(this.note)) return;
    this.folded = !this.folded;
    this.thread.collapsibleState = this.folded ? Collapsed : Expanded;
  }

  update(session: Session, note: Annotation, range: vscode.Range): void {
    const { thread } = this;
    if (!thread.range.isEqual(range)) thread.range = range;
    this.note = note;

    const submission = session.submission(note.submissionId);
    const obstacle =
      note.phase === "handedOff" ? HANDED_OFF : (submission?.waitingOn ?? submission?.error);
    const drawn = JSON.stringify([note, obstacle, submission?.actions]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;

    const comments = [
      comment(
        { name: noteName(note), iconPath: avatar(noteLook(note).tone, `${note.ordinal ?? "–"}`) },
        note.kind === "highlight-only" ? "*Highlight only*" : note.text,
        noteStatus(note),
      ),
    ];
    if (note.answer) comments.push(comment(speaker(session.agent), note.answer.text));
    if (obstacle) comments.push(comment(speaker("Postil"), obstacle));
    thread.comments = comments;
    thread.label = passage(note);
    thread.contextValue = noteFlags(note, submission);
    // Never Unresolved: VS Code folds a thread that goes from there to Resolved, answer and all.
    if (note.phase === "processed") thread.state = vscode.CommentThreadState.Resolved;
  }
}

function startsFolded(note: Annotation): boolean {
  return note.collapsed || !vscode.workspace.getConfiguration("postil").get("expandNotes");
}

function speaker(name: string): vscode.CommentAuthorInformation {
  return { name, iconPath: avatar("pending", name.charAt(0)) };
}

function comment(
  author: vscode.CommentAuthorInformation,
  text: string,
  label?: string,
): vscode.Comment {
  return { author, label, body: markdown(text), mode: vscode.CommentMode.Preview };
}
