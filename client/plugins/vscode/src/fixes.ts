// Shows a fix in the diff editor.

import * as vscode from "vscode";

export const SCHEME = "rlctl-fix";

/** The result of the server's `rlctl.showFix` command. */
export interface Fix {
  finding: string;
  files: { path: string; before: string; after: string }[];
}

export class FixViewer implements vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    return this.texts.get(uri.query);
  }

  async show(fix: Fix): Promise<void> {
    const title = `Fix of ${fix.finding}`;
    const files = fix.files.map(({ path, before, after }) => ({
      path,
      before: this.store(path, before),
      after: this.store(path, after),
    }));
    if (files.length === 1) {
      const { path, before, after } = files[0];
      await vscode.commands.executeCommand("vscode.diff", before, after, `${title}: ${path}`);
    } else {
      const changes = files.map(({ before, after }) => [after, before, after]);
      await vscode.commands.executeCommand("vscode.changes", title, changes);
    }
  }

  /** Returns the address of a read-only document. Its path gives it the file's language. */
  private store(path: string, text: string): vscode.Uri {
    const query = String(this.texts.size);
    this.texts.set(query, text);
    return vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query });
  }
}
