/** Counts the current session's notes that are not yet dealt with. */

import * as vscode from "vscode";
import type { Connection } from "./connection";
import { count, PHASES } from "./looks";
import type { Session, Sessions } from "./sessions";
import { iconless } from "./untrusted";

export function statusBar(connection: Connection, sessions: Sessions): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "Postil";

  const update = () => {
    const session = sessions.current;
    if (!session) {
      item.hide();
      return;
    }
    const online = connection.state === "online";
    const asking = online && session.state.activity === "needsApproval";
    const failed = session.state.submissions.some(({ status }) => status === "failed");
    const busy =
      connection.state === "reconnecting" || (online && session.state.activity === "running");
    const parts = !online ? [connection.state] : asking ? ["needs approval"] : counts(session);
    const icon = busy ? "sync~spin" : "comment-discussion";
    item.text = `$(${icon}) ${[iconless(session.agent), ...parts].join(" · ")}`;
    item.tooltip = `Postil: ${session.name}`;
    item.command = !online
      ? "postil.reconnect"
      : asking
        ? "notifications.showList"
        : "postil.notes.focus";
    item.backgroundColor = failed
      ? new vscode.ThemeColor("statusBarItem.errorBackground")
      : asking || connection.state === "offline"
        ? new vscode.ThemeColor("statusBarItem.warningBackground")
        : undefined;
    item.show();
  };
  return vscode.Disposable.from(
    item,
    sessions.onDidUpdate(update),
    connection.onDidChangeState(update),
  );
}

function counts(session: Session): string[] {
  const parts = Object.entries(PHASES).flatMap(([phase, { label }]) => {
    const { length } = session.notes.filter((note) => note.phase === phase);
    if (!length || phase === "processed") return [];
    return phase === "draft" ? count(length, label) : `${length} ${label}`;
  });
  const { length } = session.unfinished;
  return length ? [...parts, `${length} unfinished`] : parts;
}
