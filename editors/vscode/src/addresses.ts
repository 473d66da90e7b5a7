/**
 * The URIs of Postil's tabs. The daemon's URIs are opaque, so ours carry them in the query, along
 * with the session and the tab's title (see `resourceLabelFormatters` in package.json).
 */

import * as vscode from "vscode";

export const SCHEME = "postil";
export const TRANSCRIPTS = { scheme: SCHEME, language: "postil" };

/** The extension of each path chooses the language. */
const PATHS = {
  transcript: "/session.postil",
  diff: "/turn.diff",
  preview: "/preview.txt",
  output: "/output.txt",
};

export interface Address {
  kind: keyof typeof PATHS;
  title: string;
  session?: string;
  /** The daemon's name for this document. */
  uri?: string;
  turn?: number;
}

/** The URI of the document that is already open, if any, since a title can change. */
export function toUri(address: Address): vscode.Uri {
  const title = address.title.replace(/\s+/g, " ").replace(/[/\\]/g, "∕");
  const query = JSON.stringify({ ...address, title });
  return (
    openDocument(address.uri)?.uri ??
    vscode.Uri.from({ scheme: SCHEME, path: PATHS[address.kind], query })
  );
}

export function parse(uri: vscode.Uri): Address | undefined {
  return uri.scheme === SCHEME ? (JSON.parse(uri.query) as Address) : undefined;
}

export function toDaemon(uri: vscode.Uri): string {
  return parse(uri)?.uri ?? uri.toString();
}

export function fromDaemon(uri: string): vscode.Uri {
  return openDocument(uri)?.uri ?? vscode.Uri.parse(uri);
}

export function openDocument(uri: string | undefined): vscode.TextDocument | undefined {
  if (uri === undefined) return undefined;
  return vscode.workspace.textDocuments.find((document) => parse(document.uri)?.uri === uri);
}

export function same(one: vscode.Uri, other: vscode.Uri): boolean {
  return one.toString() === other.toString();
}
