/** What Postil adds to a document before it has any note: the comment gutter and a code lens. */

import * as vscode from "vscode";
import type { Documents } from "./documents";
import { fromWire } from "./protocol";

export function commentingRanges(documents: Documents): vscode.CommentingRangeProvider {
  return {
    provideCommentingRanges({ uri, lineCount }) {
      const transcript = documents.transcriptAt(uri);
      if (transcript) {
        const replies = transcript.shown?.messages.filter(({ role }) => role === "assistant");
        return replies?.map(({ range }) => fromWire(range));
      }
      const wanted =
        uri.scheme !== "file" ||
        vscode.workspace.getConfiguration("postil", uri).get<boolean>("gutterInFiles");
      return wanted && documents.sessionAt(uri) ? [new vscode.Range(0, 0, lineCount - 1, 0)] : [];
    },
  };
}

export function olderTurnsLens(documents: Documents): vscode.CodeLensProvider {
  const command = { title: "$(fold-up) Show older turns", command: "postil.older" };
  return {
    onDidChangeCodeLenses: (listener) => documents.onDidShow(() => void listener()),
    provideCodeLenses: ({ uri }) =>
      documents.transcriptAt(uri)?.shown?.hasOlder
        ? [new vscode.CodeLens(new vscode.Range(0, 0, 0, 0), command)]
        : [],
  };
}
