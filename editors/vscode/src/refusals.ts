/** The daemon refuses what needs the user's word. This asks, and repeats the request. */

import { LSPErrorCodes, ResponseError } from "vscode-languageclient";
import { ask } from "./messages";
import type { Arguments, Method, Result } from "./protocol";
import type { Session } from "./sessions";

export type Refusal = ResponseError<Record<string, unknown>> & { data: { reason: string } };

export interface FollowUp<A> {
  question: string;
  choices: {
    title: string;
    /** What the repeated request says differently. */
    with?: Partial<A>;
    /** What must happen before it. */
    first?: () => Promise<unknown>;
  }[];
}

export function isRefusal(error: unknown, reason?: string): error is Refusal {
  if (!(error instanceof ResponseError) || error.code !== LSPErrorCodes.RequestFailed) return false;
  const given = (error.data as { reason?: unknown } | undefined)?.reason;
  return typeof given === "string" && (reason === undefined || given === reason);
}

export async function negotiate<M extends Method>(
  session: Session,
  method: M,
  args: Arguments<M>,
  followUps: Record<string, (refusal: Refusal, args: Arguments<M>) => FollowUp<Arguments<M>>>,
): Promise<Result<M>> {
  for (;;) {
    try {
      return await session.request(method, args);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const followUp = followUps[error.data.reason]?.(error, args);
      if (!followUp) throw error;
      const choice = await ask(followUp.question, error.message, ...followUp.choices);
      await choice.first?.();
      args = { ...args, ...choice.with };
    }
  }
}

export function startAgent(session: Session): FollowUp<{ startAgent?: boolean }> {
  return {
    question: `Start ${session.agent}?`,
    choices: [{ title: `Start ${session.agent}`, with: { startAgent: true } }],
  };
}
