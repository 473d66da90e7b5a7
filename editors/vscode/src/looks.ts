/** The words, icons and colours for what the daemon reports. */

import * as vscode from "vscode";
import type { Annotation, Submission } from "./generated/protocol";

/** Each has the theme colours `postil.<tone>` and `postil.<tone>Background`. */
export const TONES = ["draft", "pending", "working", "skipped", "failed", "processed"] as const;
export type Tone = (typeof TONES)[number];

export interface Look {
  label: string;
  icon: string;
  tone: Tone;
}

/** In the order that the status bar counts them: trouble first, since a narrow bar cuts the end. */
export const PHASES: Record<Annotation["phase"], Look> = {
  failed: { label: "failed", icon: "error", tone: "failed" },
  waiting: { label: "waiting for you", icon: "bell", tone: "skipped" },
  draft: { label: "draft", icon: "edit", tone: "draft" },
  sending: { label: "sending", icon: "arrow-up", tone: "pending" },
  queued: { label: "queued", icon: "watch", tone: "pending" },
  handedOff: { label: "handed off", icon: "clippy", tone: "pending" },
  working: { label: "working", icon: "sync", tone: "working" },
  skipped: { label: "skipped", icon: "debug-step-over", tone: "skipped" },
  processed: { label: "processed", icon: "pass", tone: "processed" },
};

const SUBMISSIONS: Record<Submission["status"], Look> = {
  ready: PHASES.sending,
  sending: PHASES.sending,
  accepted: PHASES.sending,
  queued: PHASES.queued,
  sent: { label: "sent", icon: "mail", tone: "pending" },
  failed: PHASES.failed,
  handedOff: PHASES.handedOff,
  withdrawn: { label: "withdrawn", icon: "discard", tone: "pending" },
  discarded: { label: "discarded", icon: "trash", tone: "pending" },
};

/** An avatar is an image, which cannot use theme colours. These suit light and dark. */
const AVATAR_FILLS: Record<Tone, string> = {
  draft: "#2b74d4",
  pending: "#6e7781",
  working: "#8250df",
  skipped: "#b06a00",
  failed: "#d1242f",
  processed: "#1f883d",
};

/** A newer daemon may report what this release does not know. */
function lookUp(looks: Partial<Record<string, Look>>, name: string): Look {
  return looks[name] ?? { label: name, icon: "circle-outline", tone: "pending" };
}

export function noteLook(note: Annotation): Look {
  return lookUp(PHASES, note.phase);
}

export function submissionLook(submission: Submission): Look {
  return submission.waitingOn ? PHASES.waiting : lookUp(SUBMISSIONS, submission.status);
}

export function themeIcon({ icon, tone }: Look): vscode.ThemeIcon {
  return new vscode.ThemeIcon(icon, new vscode.ThemeColor(`postil.${tone}`));
}

export function avatar(tone: Tone, mark: string): vscode.Uri {
  const svg =
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 28 28">` +
    `<circle cx="14" cy="14" r="13" fill="${AVATAR_FILLS[tone]}"/>` +
    `<text x="14" y="19" text-anchor="middle" fill="#fff" font-family="sans-serif" ` +
    `font-size="14" font-weight="600">${mark.replace(/[<&]/g, "")}</text></svg>`;
  return vscode.Uri.parse(`data:image/svg+xml;base64,${Buffer.from(svg).toString("base64")}`);
}

export function noteName(note: Annotation): string {
  const kind = note.supplementalTo ? "Supplement" : "Note";
  return note.ordinal === undefined ? kind : `${kind} ${note.ordinal}`;
}

export function noteStatus(note: Annotation): string {
  const parts = [noteLook(note).label];
  if (note.status === "draft" && !note.selected) parts.push("detached");
  if (note.status !== "draft" && note.selected) parts.push("attached again");
  if (!note.inContext) parts.push("out of context");
  return parts.join(" · ");
}

/** The words that a note is on. */
export function passage({ source, quote }: Pick<Annotation, "source" | "quote">): string {
  if (source.whole) return source.path ?? "The whole reply";
  return `“${oneLine(quote.exact, 60)}”`;
}

/** The states of a note that menus depend on; see the `when` clauses in package.json. */
export function noteFlags(note: Annotation, submission: Submission | undefined): string {
  const sent = note.status === "sent" || note.status === "processed";
  const flags = ["note", sent ? "sent" : note.status];
  if (submission) flags.push(...submissionFlags(submission));
  if (note.status !== "queued") flags.push("deletable", note.selected ? "selected" : "selectable");
  if (note.answer) flags.push("answered");
  return flags.join(" ");
}

export function submissionFlags({ actions, prompt }: Submission): string[] {
  return prompt === undefined ? actions : [...actions, "copyable"];
}

export function oneLine(text: string, limit = 120): string {
  const characters = Array.from(
    text
      .trim()
      .slice(0, limit * 4)
      .replace(/\s+/g, " "),
  );
  return characters.slice(0, limit).join("") + (characters.length > limit ? "…" : "");
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** A time of day for today, else a date. Unlike "5 minutes ago", it does not go stale. */
export function when(time: number): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString(vscode.env.language, { timeStyle: "short" })
    : date.toLocaleDateString(vscode.env.language, { dateStyle: "medium" });
}
