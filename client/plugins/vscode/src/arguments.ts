// Asks the user for what a command needs and was not given.

import * as vscode from "vscode";

import type { Finding, Status } from "./status";

/** The one argument of the server's commands. */
export interface Argument {
  loop?: number | null;
  finding?: string;
  why?: string;
}

const isUnfixed = (finding: Finding): boolean => !finding.hasFix;

/** For each command that is about one finding, the findings that it can take. */
const TAKES: Partial<Record<string, (finding: Finding) => boolean>> = {
  "rlctl.showFix": (finding) => finding.hasFix,
  "rlctl.fix": isUnfixed,
  "rlctl.dismiss": isUnfixed,
};

/** Returns `undefined` if the user backs out. */
export async function complete(
  command: string,
  given: Argument,
  status: Status,
): Promise<Argument | undefined> {
  const argument = { ...given };
  const takes = TAKES[command];
  if (takes && !argument.finding) {
    argument.loop = status.loop;
    argument.finding = await choose(status.findings.filter(takes));
    if (!argument.finding) {
      return undefined;
    }
  }
  if (command === "rlctl.dismiss" && !argument.why) {
    argument.why = await vscode.window.showInputBox({ prompt: `Why dismiss ${argument.finding}?` });
    if (!argument.why) {
      return undefined;
    }
  }
  return argument;
}

async function choose(findings: Finding[]): Promise<string | undefined> {
  if (findings.length === 0) {
    void vscode.window.showInformationMessage("This branch's loop has no such finding.");
    return undefined;
  }
  const items = findings.map(({ id, title, status }) => ({
    label: id,
    description: status,
    detail: title,
  }));
  const options = { placeHolder: "Which finding?", matchOnDetail: true };
  return (await vscode.window.showQuickPick(items, options))?.label;
}
