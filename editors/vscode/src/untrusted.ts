/** Notes, replies and titles stay text: they run no command and load nothing. */

import * as vscode from "vscode";

const ZERO_WIDTH_SPACE = "\u200b";

/**
 * Untrusted Markdown has no command links and no HTML, but VS Code still fetches its images, so
 * they become links. An image needs an address in its own block or a definition anywhere; without
 * either, code such as `vec![1]` is left as it is.
 */
export function markdown(text: string): vscode.MarkdownString {
  const hasDefinitions = text.includes("]:");
  const blocks = text
    .split("\n\n")
    .map((block) =>
      hasDefinitions || block.includes("](")
        ? block.replaceAll("![", `!${ZERO_WIDTH_SPACE}[`)
        : block,
    );
  return new vscode.MarkdownString(blocks.join("\n\n"));
}

/** For notifications, which would make `[x](command:y)` a link that runs the command. */
export function unlinked(text: string): string {
  return text.replaceAll("](", `]${ZERO_WIDTH_SPACE}(`);
}

/** For quick picks and the status bar, which would make `$(x)` an icon. */
export function iconless(text: string): string {
  return text.replaceAll("$(", `$${ZERO_WIDTH_SPACE}(`);
}
