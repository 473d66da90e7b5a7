import * as vscode from "vscode";
import * as addresses from "./addresses";
import { commentGutter, olderTurnsLens } from "./affordances";
import { askApproval } from "./approvals";
import { Box } from "./box";
import type { Commands, Context } from "./commands/context";
import { noting } from "./commands/noting";
import { openSession, reading } from "./commands/reading";
import { rewriting } from "./commands/rewriting";
import { sending } from "./commands/sending";
import { Connection } from "./connection";
import { Documents } from "./documents";
import { Margin } from "./margin";
import { describe, report } from "./messages";
import { NoteTree } from "./note-tree";
import { SessionTree } from "./session-list";
import { Sessions } from "./sessions";
import { statusBar } from "./status-bar";
import { followTabs, lastOnScreen } from "./tabs";

let running: Connection | undefined;

/** Starts no process: the daemon is reached when a command, a view or a restored tab needs it. */
export function activate(extension: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Postil", { log: true });
  const controller = vscode.comments.createCommentController("postil", "Postil");
  const connection: Connection = new Connection(log, (asked) => askApproval(documents, asked));
  running = connection;
  const sessions = new Sessions(connection);
  const documents = new Documents(connection, sessions);
  const box = new Box(controller, connection, sessions);
  const margin = new Margin(controller, connection, sessions, documents, box);
  const sessionTree = new SessionTree(connection, sessions);
  const memory = extension.workspaceState;
  const context: Context = { connection, sessions, documents, margin, box, memory };

  const walkthrough = `${extension.extension.id}#start`;
  const commands: Commands = { ...reading, ...noting, ...sending, ...rewriting };

  controller.options = { placeHolder: "Note", prompt: "Note" };
  const setContext = (key: string, value: boolean) =>
    void vscode.commands.executeCommand("setContext", `postil.${key}`, value);

  extension.subscriptions.push(
    log,
    controller,
    box,
    margin,
    sessionTree,
    new NoteTree(sessions),
    statusBar(connection, sessions),
    followTabs(sessions, box, memory),
    vscode.workspace.registerTextDocumentContentProvider(addresses.SCHEME, documents),
    vscode.languages.registerInlayHintsProvider(
      [{ scheme: addresses.SCHEME }, { scheme: "file" }],
      margin,
    ),
    vscode.languages.registerCodeLensProvider(addresses.TRANSCRIPTS, olderTurnsLens(documents)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => sessionTree.refresh()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("postil.path")) sessionTree.refresh();
    }),
    commentGutter(controller, sessions, documents),
    sessions.onDidUpdate(() => {
      setContext("hasSession", sessions.current !== undefined);
      setContext("running", sessions.current?.state.activity === "running");
    }),
    vscode.commands.registerCommand("postil.walkthrough", () =>
      vscode.commands.executeCommand("workbench.action.openWalkthrough", walkthrough),
    ),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`postil.${name}`, async (from?: unknown) => {
        try {
          await connection.wake();
          await run(context, from);
        } catch (error) {
          report(error);
        }
      }),
    ),
  );

  for (const { session, column } of lastOnScreen(memory)) {
    openSession(context, session, { viewColumn: column, preserveFocus: true }).catch(
      (error: unknown) => log.warn(describe(error)),
    );
  }
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
