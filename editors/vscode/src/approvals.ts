/** Requests to use a tool, from an agent that Postil started. */

import * as vscode from "vscode";
import type * as lsp from "vscode-languageclient/node";
import type { Documents } from "./documents";
import { unlinked } from "./untrusted";

/** VS Code cuts a notification here, and makes spaces of its line breaks. */
const MAX_LENGTH = 1000;
const READ = { title: "Read It All" };

/** Never a dialog: that would take the keyboard, and the next Enter would approve a tool. */
export async function askApproval(
  documents: Documents,
  { message, actions = [] }: lsp.ShowMessageRequestParams,
): Promise<lsp.MessageActionItem | null> {
  const brief = unlinked(message).replace(/\r\n?|\n/g, " ⏎ ");
  if (brief.length > MAX_LENGTH) {
    if (!(await vscode.window.showWarningMessage(brief, READ))) return null;
    await documents.showOutput("Tool request", message);
  }
  return (await vscode.window.showWarningMessage(brief, ...actions)) ?? null;
}
