/** A note being written, in one of the daemon's buffers. */

import type { Writing } from "./box";
import type { Buffer } from "./generated/protocol";
import { noteName, passage } from "./looks";
import { isRefusal, negotiate } from "./refusals";
import type { Session } from "./sessions";

export class NoteWriting implements Writing {
  readonly kind = "note";
  readonly title: string;
  readonly heading: string;
  readonly text: string;
  readonly annotationId: string | undefined;
  private bufferId: string;

  /** `again` makes another buffer on the same words. */
  constructor(
    readonly session: Session,
    buffer: Buffer,
    private readonly again?: () => Promise<{ buffer: Buffer }>,
  ) {
    const edited = session.note(buffer.annotationId);
    const name = edited ? noteName(edited) : buffer.supplementalTo ? "Supplement" : "New note";
    this.title = passage(buffer);
    this.heading = buffer.source.kind === "file" ? `${name} for ${session.name}` : name;
    this.text = buffer.text;
    this.annotationId = buffer.annotationId;
    this.bufferId = buffer.bufferId;
  }

  type(text: string): void {
    this.session.type(this.bufferId, text);
  }

  async save(text: string): Promise<void> {
    await negotiate(
      this.session,
      "postil/save",
      { bufferId: this.bufferId, text },
      {
        LONG_SELECTION: () => ({
          question: "Quote this long passage?",
          choices: [{ title: "Save Note", with: { confirmLong: true } }],
        }),
        CONFLICT: () => ({
          question: "This note has changed.",
          choices: [
            { title: "Save as New Note", with: { onConflict: "copy" as const } },
            ...(this.session.note(this.annotationId)?.status === "draft"
              ? [{ title: "Overwrite", with: { onConflict: "overwrite" as const } }]
              : []),
          ],
        }),
      },
    );
  }

  async suspend(text: string): Promise<void> {
    const suspended = this.session.request("postil/suspend", { bufferId: this.bufferId, text });
    // If the buffer is gone, closing the box is safe only when it holds nothing new.
    await (text === this.text ? suspended.catch(unlessGone) : suspended);
  }

  async cancel(): Promise<void> {
    await this.session.request("postil/cancel", { bufferId: this.bufferId }).catch(unlessGone);
  }

  /** A restart suspends every buffer, and drops those that were still empty. */
  async recover(): Promise<void> {
    const { buffer } = await this.session
      .request("postil/resume", { bufferId: this.bufferId })
      .catch((error: unknown) => {
        if (this.again && isRefusal(error, "NOT_FOUND")) return this.again();
        throw error;
      });
    this.bufferId = buffer.bufferId;
  }
}

function unlessGone(error: unknown): void {
  if (!isRefusal(error, "NOT_FOUND")) throw error;
}
