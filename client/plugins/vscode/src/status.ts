// The status bar item, and the list of commands behind it.

import * as vscode from "vscode";

/** The server's `rlctl/status` notification. */
export interface Status {
  loop: number | null;
  text: string | null;
  detail: string | null;
  isRunning: boolean;
  findings: Finding[];
}

export interface Finding {
  id: string;
  title: string;
  status: string;
  hasFix: boolean;
}

export class StatusBar implements vscode.Disposable {
  status: Status = { loop: null, text: null, detail: null, isRunning: false, findings: [] };
  private readonly item = vscode.window.createStatusBarItem("loop", vscode.StatusBarAlignment.Left);

  constructor() {
    this.item.name = "rlctl";
    this.item.command = {
      title: "Show rlctl's commands",
      command: "workbench.action.quickOpen",
      arguments: [">rlctl: "],
    };
    this.update(this.status);
  }

  show(): void {
    this.item.show();
  }

  update(status: Status): void {
    this.status = status;
    const spinner = status.isRunning ? "$(sync~spin) " : "";
    this.item.text = spinner + (status.text ? `rlctl: ${status.text}` : "rlctl");
    this.item.tooltip = status.detail ?? "This branch has no loop, or rlctl's daemon is not running.";
  }

  dispose(): void {
    this.item.dispose();
  }
}
