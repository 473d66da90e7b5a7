/** Changing what the model sees. Each command first says what will leave the context. */

import * as vscode from "vscode";
import type { Operation } from "../generated/protocol";
import { count } from "../looks";
import { ask, Problem } from "../messages";
import { negotiate, startAgent } from "../refusals";
import type { Session } from "../sessions";
import type { Commands, Context } from "./context";

const WORDS = {
  resend: { heading: "Edit and resend", question: "Resend this prompt?", button: "Resend" },
  editReply: { heading: "Edit reply", question: "Replace this reply?", button: "Replace" },
};

/**
 * The message for this action in the turn under the cursor. Outside the session's document there is
 * none, and the daemon takes the latest.
 */
function messageAtCursor({ documents }: Context, action: keyof typeof WORDS | "regenerate") {
  const editor = vscode.window.activeTextEditor;
  const transcript = editor && documents.transcriptAt(editor.document.uri);
  const under = transcript?.messageAt(editor?.selection.active ?? new vscode.Position(0, 0));
  if (!transcript?.shown || !under) return undefined;
  const { messages } = transcript.shown;
  const at = messages.indexOf(under);
  if (action === "resend") {
    return messages.slice(0, at + 1).findLast(({ role }) => role === "user")?.messageId;
  }
  // Only the last reply to a prompt can be asked for again.
  const reply = messages.slice(at).find(({ role }, index, onwards) => {
    const more = action === "regenerate" && onwards[index + 1]?.role === "assistant";
    return role === "assistant" && !more;
  });
  return reply?.messageId;
}

function followUps(session: Session) {
  return {
    NOT_LIVE: () => startAgent(session),
    RUNNING: () => ({
      question: `Stop ${session.agent} first?`,
      choices: [{ title: "Stop and Continue", with: { stop: true } }],
    }),
  };
}

function check({ status, error }: Operation): void {
  if (error !== undefined) throw new Problem(error);
  if (status === "failed") throw new Problem("The conversation could not be changed.");
}

async function rewrite(context: Context, action: keyof typeof WORDS): Promise<void> {
  const { sessions, documents, box, memory } = context;
  const session = sessions.require();
  const { messageId, text } = await session.request("postil/previewRewrite", {
    action,
    messageId: messageAtCursor(context, action),
  });
  await box.suspend();
  const transcript = documents.transcript(session);
  await transcript.extend({ from: messageId });
  const range = transcript.rangeOf(messageId);
  const place = range ? { uri: transcript.uri, range } : await transcript.end();

  // The daemon has buffers only for notes, so this half-typed text is kept with the workspace.
  const key = `${action} ${session.key} ${messageId}`;
  const keep = async (typed?: string) => memory.update(key, typed === text ? undefined : typed);
  const { heading, question, button } = WORDS[action];
  const save = async (edited: string) => {
    const { summary, expectedLast } = await session.request("postil/previewRewrite", {
      action,
      messageId,
    });
    await ask(question, summary, { title: button });
    const args = { messageId, text: edited, expectedLast };
    check((await negotiate(session, `postil/${action}`, args, followUps(session))).operation);
    await keep(undefined);
  };
  await box.begin(
    {
      kind: "rewrite",
      session,
      title: "Nothing changes until you confirm",
      heading,
      text: memory.get(key, text),
      type: (typed) => void keep(typed),
      save,
      suspend: keep,
      cancel: () => keep(undefined),
    },
    place,
  );
}

export const rewriting: Commands = {
  async regenerate(context) {
    const session = context.sessions.require();
    const { messageId, summary, expectedLast, annotationIds } = await session.request(
      "postil/previewRewrite",
      { action: "regenerate", messageId: messageAtCursor(context, "regenerate") },
    );
    const attached = annotationIds.filter((id) => session.note(id)?.selected);
    const choices: { title: string; annotationIds?: string[] }[] = [{ title: "Answer Again" }];
    if (attached.length) {
      const title = `Answer Again with ${count(attached.length, "Note")}`;
      choices.unshift({ title, annotationIds: attached });
    }
    const choice = await ask(`Have ${session.agent} answer again?`, summary, ...choices);
    const args = { messageId, expectedLast, annotationIds: choice.annotationIds };
    check((await negotiate(session, "postil/regenerate", args, followUps(session))).operation);
  },

  resend: (context) => rewrite(context, "resend"),
  editReply: (context) => rewrite(context, "editReply"),
};
