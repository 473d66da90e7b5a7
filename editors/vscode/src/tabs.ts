/** Keeps the open sessions in step with the window's tabs. */

import * as vscode from "vscode";
import * as addresses from "./addresses";
import type { Box } from "./box";
import type { Sessions } from "./sessions";

const ON_SCREEN = "onScreen";

/** VS Code does not restore a virtual document's tab after a restart, so Postil does. */
export interface OnScreen {
  session: string;
  column: vscode.ViewColumn;
}

export function lastOnScreen(memory: vscode.Memento): OnScreen[] {
  return memory.get(ON_SCREEN, []);
}

export function followTabs(sessions: Sessions, box: Box, memory: vscode.Memento) {
  const followFocus = (editor: vscode.TextEditor | undefined) => {
    const key = editor && addresses.parse(editor.document.uri)?.session;
    // A tab can come back, by "Reopen Closed Editor", after its session was closed.
    if (key) void sessions.open(key).then((session) => (sessions.current = session));
  };
  const followLayout = () => {
    const groups = vscode.window.tabGroups.all;
    const shown = new Set(groups.flatMap(({ tabs }) => tabs.map((tab) => addressOf(tab)?.session)));
    for (const session of sessions.all) {
      const inUse = session === sessions.current || session === box.writing?.session;
      if (!inUse && !shown.has(session.key)) sessions.close(session);
    }
    const onScreen = groups.flatMap(({ activeTab, viewColumn }): OnScreen[] => {
      const { kind, session } = (activeTab && addressOf(activeTab)) ?? {};
      return kind === "transcript" && session ? [{ session, column: viewColumn }] : [];
    });
    void memory.update(ON_SCREEN, onScreen);
  };
  return vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(followFocus),
    vscode.window.tabGroups.onDidChangeTabs(followLayout),
  );
}

function addressOf({ input }: vscode.Tab): addresses.Address | undefined {
  return input instanceof vscode.TabInputText ? addresses.parse(input.uri) : undefined;
}
