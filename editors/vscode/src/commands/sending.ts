/** The next message, and the batches on their way. */

import { basename } from "node:path";
import * as vscode from "vscode";
import { previewUri, show } from "../documents";
import type { Submission } from "../generated/protocol";
import { count, submissionLook, when } from "../looks";
import { chosen, inform } from "../messages";
import type { Arguments } from "../protocol";
import { type FollowUp, negotiate, type Refusal, startAgent } from "../refusals";
import type { Session } from "../sessions";
import { type Commands, type Context, subjectOf, which } from "./context";

type Submit = Arguments<"postil/submit">;

/** Sessions whose send is still asking or freezing. A second key press must not start another. */
const submitting = new WeakSet<Session>();

async function submit(context: Context, session: Session, args: Submit): Promise<void> {
  if (submitting.has(session)) return;
  submitting.add(session);
  try {
    const { box } = context;
    const { writing } = box;
    if (writing?.session === session && writing.kind !== "rewrite") await box.finish();
    const handOff = { title: "Copy to Clipboard", with: { handOff: true } };
    const start = startAgent(session);
    const { prompt, command } = await negotiate(session, "postil/submit", args, {
      NOT_LIVE: () => ({ ...start, choices: [...start.choices, handOff] }),
      UNAVAILABLE: () => ({ question: `Postil cannot send this.`, choices: [handOff] }),
      UNFINISHED_EDIT: (refusal, { exclude }) => unfinishedEdit(session, refusal, exclude ?? []),
    });
    if (prompt !== undefined) await copy(prompt);
    if (command?.output) await context.documents.showOutput(command.line, command.output);
    else if (command) inform(`${session.agent} ran ${command.line}`);
  } finally {
    submitting.delete(session);
  }
}

async function copy(prompt: string): Promise<void> {
  await vscode.env.clipboard.writeText(prompt);
  inform("The message is on the clipboard. Paste it to your agent, then copy the answer.", {
    title: "Paste Answer",
    command: "postil.pasteAnswer",
  });
}

function unfinishedEdit(session: Session, { data }: Refusal, exclude: string[]): FollowUp<Submit> {
  const bufferId = String(data.bufferId);
  const save = async () => {
    const buffer = session.state.buffers.find((buffer) => buffer.bufferId === bufferId);
    if (buffer) await session.request("postil/save", { bufferId, text: buffer.text });
  };
  return {
    question: "A note has an unsaved change.",
    choices: [
      { title: "Save and Send", first: save },
      { title: "Drop the Change", first: () => session.request("postil/cancel", { bufferId }) },
      { title: "Leave the Note Out", with: { exclude: [...exclude, String(data.annotationId)] } },
    ],
  };
}

async function settle(context: Context, from: unknown, action: Submission["actions"][number]) {
  const { session, submission } = subjectOf(context, from);
  // The message's overall text may come back, and an open box would write over it.
  if (context.box.writing?.kind === "overall") await context.box.suspend();
  const candidates = session.state.submissions.filter(({ actions }) => actions.includes(action));
  const { submissionId } =
    submission ??
    (await which(candidates, `message to ${action}`, (one) => ({
      label: count(one.annotationIds.length, "note"),
      description: `${submissionLook(one).label} · ${when(one.createdAt)}`,
    })));
  await negotiate(
    session,
    `postil/${action}`,
    { submissionId },
    {
      NOT_LIVE: () => startAgent(session),
      UNCERTAIN: () => ({
        question: `${session.agent} may have this message already.`,
        choices: [
          { title: action === "retry" ? "Send Again" : "Discard Anyway", with: { force: true } },
        ],
      }),
    },
  );
}

async function setAttachments(session: Session, paths: string[]): Promise<void> {
  await session.request("postil/compose", { attachments: [...new Set(paths)] });
}

export const sending: Commands = {
  send(context, from) {
    // A note on a file is for the session that it names, which need not be the current one.
    const named = from === "writing" ? context.box.writing?.session : undefined;
    return submit(context, named ?? subjectOf(context, from).session, {});
  },

  sendLiterally: (context) => submit(context, context.sessions.require(), { literal: true }),

  handOff: (context) => submit(context, context.sessions.require(), { handOff: true }),

  async copyAgain(context, from) {
    const { submission } = subjectOf(context, from);
    if (submission?.prompt !== undefined) await copy(submission.prompt);
  },

  async resendSkipped(context) {
    const session = context.sessions.require();
    const { annotations } = await session.request("postil/selectSkipped", {});
    const annotationIds = annotations.map((note) => note.annotationId);
    if (annotationIds.length) await submit(context, session, { annotationIds });
    else inform(`${session.agent} has skipped no note.`);
  },

  async pasteAnswer(context, from) {
    const { session } = subjectOf(context, from);
    const text = await vscode.env.clipboard.readText();
    const { annotations } = await session.request("postil/paste", { text });
    inform(`The pasted answer names ${count(annotations.length, "note")}.`);
  },

  async overall({ sessions, documents, box }) {
    await box.suspend();
    const session = sessions.require();
    const text = session.state.composer.overallRequirement;
    // The text can change elsewhere meanwhile, so a box that was only looked at writes nothing.
    let touched = false;
    const edited = (typed: string) => (touched ||= typed !== text);
    const save = async (typed: string) => {
      if (edited(typed)) await session.request("postil/compose", { overallRequirement: typed });
    };
    await box.begin(
      {
        kind: "overall",
        session,
        title: "Goes with the notes in the next message",
        heading: "Overall text",
        text,
        type: (typed) => {
          if (edited(typed)) session.type("overall", typed);
        },
        save,
        suspend: save,
        cancel: () => save(text),
      },
      await documents.transcript(session).end(),
    );
  },

  async addAttachment({ sessions }, from) {
    const session = sessions.require();
    const files =
      from instanceof vscode.Uri && from.scheme === "file"
        ? [from]
        : chosen(await vscode.window.showOpenDialog({ canSelectMany: true, openLabel: "Attach" }));
    const paths = files.map((file) => file.fsPath);
    await setAttachments(session, [...session.state.composer.attachments, ...paths]);
  },

  async removeAttachment(context, from) {
    const { session, attachment } = subjectOf(context, from);
    const { attachments } = session.state.composer;
    const describe = (path: string) => ({ label: basename(path), description: path });
    const removed = attachment ?? (await which(attachments, "attachment", describe));
    await setAttachments(
      session,
      attachments.filter((path) => path !== removed),
    );
  },

  async preview({ sessions }) {
    await show(previewUri(sessions.require()), { viewColumn: vscode.ViewColumn.Beside });
  },

  withdraw: (context, from) => settle(context, from, "withdraw"),
  retry: (context, from) => settle(context, from, "retry"),
  discard: (context, from) => settle(context, from, "discard"),

  stop: ({ sessions }) => sessions.require().request("postil/stop", {}),
};
