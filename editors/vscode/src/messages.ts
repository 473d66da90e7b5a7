/** Notifications and dialogs. */

import * as vscode from "vscode";
import { unlinked } from "./untrusted";

/** Something that the user must put right, with the buttons that help. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly remedies: vscode.Command[] = [],
  ) {
    super(message);
  }
}

export function inform(message: string, ...buttons: vscode.Command[]): void {
  void vscode.window.showInformationMessage(unlinked(message), ...buttons).then(run);
}

export function warn(message: string, ...buttons: vscode.Command[]): void {
  void vscode.window.showWarningMessage(unlinked(message), ...buttons).then(run);
}

export function report(error: unknown): void {
  if (error instanceof vscode.CancellationError) return;
  const buttons = error instanceof Problem ? error.remedies : [];
  void vscode.window.showErrorMessage(unlinked(describe(error)), ...buttons).then(run);
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Asks in a dialog. Dismissing it cancels the command. */
export async function ask<T extends vscode.MessageItem>(
  question: string,
  detail: string,
  ...choices: T[]
): Promise<T> {
  return chosen(
    await vscode.window.showWarningMessage(question, { modal: true, detail }, ...choices),
  );
}

export function chosen<T>(choice: T | undefined): T {
  if (choice === undefined) throw new vscode.CancellationError();
  return choice;
}

function run(button: vscode.Command | undefined): void {
  if (!button) return;
  const args: unknown[] = button.arguments ?? [];
  void vscode.commands.executeCommand(button.command, ...args);
}
