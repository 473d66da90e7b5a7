/** One note as a comment thread, with the agent's answer as the reply. */

import * as vscode from "vscode";
import type { Annotation } from "./generated/protocol";
import { avatar, noteFlags, noteLook, noteName, noteStatus, passage } from "./looks";
import type { Session } from "./sessions";
import { markdown } from "./untrusted";

const { Collapsed, Expanded } = vscode.CommentThreadCollapsibleState;

export class NoteThread {
  readonly thread: vscode.CommentThread;
  private drawn = "";

  constructor(
    controller: vscode.CommentController,
    uri: vscode.Uri,
    range: vscode.Range,
    public note: Annotation,
  ) {
    this.thread = controller.createCommentThread(uri, range, []);
    this.thread.canReply = false;
    const expand = vscode.workspace.getConfiguration("postil").get<boolean>("expandNotes");
    this.thread.collapsibleState = expand && !note.collapsed ? Expanded : Collapsed;
  }

  /** Changes only what differs, so that a thread which the user folded or unfolded stays so. */
  update(session: Session, note: Annotation, range: vscode.Range): void {
    const { thread } = this;
    if (!thread.range.isEqual(range)) thread.range = range;
    if (note.collapsed !== this.note.collapsed) {
      thread.collapsibleState = note.collapsed ? Collapsed : Expanded;
    }
    this.note = note;

    const submission = session.submission(note.submissionId);
    const obstacle = submission?.waitingOn ?? submission?.error;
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
    thread.state =
      note.phase === "processed"
        ? vscode.CommentThreadState.Resolved
        : vscode.CommentThreadState.Unresolved;
  }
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
