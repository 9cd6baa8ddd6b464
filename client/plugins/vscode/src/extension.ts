// Starts `rlctl lsp`. The server supplies the diagnostics, the quick fixes and the commands.

import * as vscode from "vscode";
import { LanguageClient, type LanguageClientOptions, RevealOutputChannelOn } from "vscode-languageclient/node";

import { type Argument, complete } from "./arguments";
import { type Fix, FixViewer, SCHEME } from "./fixes";
import { type Status, StatusBar } from "./status";

let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const workspaceFolder = vscode.workspace.workspaceFolders?.[0];
  if (!workspaceFolder) {
    return;
  }
  const statusBar = new StatusBar();
  const viewer = new FixViewer();
  context.subscriptions.push(
    statusBar,
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, viewer),
  );

  const options: LanguageClientOptions = {
    workspaceFolder,
    documentSelector: [{ scheme: "file" }],
    initializationOptions: { status: true, returnFixes: true },
    revealOutputChannelOn: RevealOutputChannelOn.Never,
    middleware: {
      async executeCommand(command, [given], next) {
        const argument = await complete(command, (given ?? {}) as Argument, statusBar.status);
        const fix = argument && ((await next(command, [argument])) as Fix | null);
        if (fix) {
          await viewer.show(fix);
        }
      },
      // The status bar item shows the progress already.
      handleWorkDoneProgress: () => undefined,
    },
  };
  const program = vscode.workspace.getConfiguration("rlctl").get("program", "rlctl");
  client = new LanguageClient("rlctl", { command: program, args: ["lsp"] }, options);
  client.onNotification("rlctl/status", (status: Status) => statusBar.update(status));
  try {
    await client.start();
    // Its commands exist only now.
    statusBar.show();
  } catch {
    const message = `Cannot run \`${program} lsp\`. Install rlctl, or set \`rlctl.program\`.`;
    void vscode.window.showErrorMessage(message);
  }
}

export async function deactivate(): Promise<void> {
  await client?.stop();
}
