//! `CLAUDE_CODE_SUBPROCESS_ENV_SCRUB`, which keeps credentials from the commands that claude runs.
//!
//! It has two more effects. Claude ignores `--permission-mode`, so edits need a rule. And it makes
//! empty files in its folder, to write-protect their names, and leaves them there.

use std::path::{Path, PathBuf};

pub(super) const VARIABLE: &str = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB";

/// Allows the edits that `--permission-mode acceptEdits` normally allows.
pub(super) const EDIT_RULE: &str = "Edit(./**)";

/// The empty files and folders that claude creates. Each folder is listed after its contents, so
/// they can be deleted in this order.
const PLACEHOLDERS: &[&str] = &[
    ".claude/.cc-writes",
    ".claude/agents",
    ".claude/commands",
    ".claude",
    ".env",
    ".env.development",
    ".env.development.local",
    ".env.local",
    ".env.production",
    ".env.production.local",
    ".env.test",
    ".env.test.local",
    ".gitmodules",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "node_modules/.bin",
    "node_modules",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "yarn.lock",
];

pub(super) fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str())
}

/// The files and folders that a run is going to add to `worktree`.
pub(super) fn placeholders(worktree: &Path) -> Vec<PathBuf> {
    let paths = PLACEHOLDERS.iter().map(|name| worktree.join(name));
    paths.filter(|path| path.symlink_metadata().is_err()).collect()
}
