//! Tracks the untracked files that `setup` or the check has left in a prompt loop's worktree.
//!
//! They are treated as ignored, since an agent that runs the check creates them too. But if the
//! agent gives one different content, it is part of the agent's work.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::StepTask;
use super::digest::digest;
use crate::Result;
use crate::error::At;

/// Records each file's digest. Called after a command.
pub(super) fn record(task: &StepTask) -> Result<()> {
    if task.history.prompt_state.is_none() {
        return Ok(());
    }
    // Files copied from the user's checkout must never be committed.
    let copy = &task.context.spec.settings.copy;
    let is_copied = |path: &str| copy.iter().any(|copied| Path::new(path).starts_with(copied));
    let mut digests = load(task);
    for path in task.context.workspace()?.worktree().ignored()? {
        if let Some(digest) =
            digest(&task.worktree_path().join(&path)).filter(|_| !is_copied(&path))
        {
            digests.insert(path, digest);
        }
    }
    let file = task.context.folders.left_by_commands();
    fs::write(&file, serde_json::to_vec(&digests)?).at(&file)
}

/// Stops ignoring the files that a `work` run has rewritten, so that the next snapshot includes
/// them.
pub(super) fn keep_rewritten(task: &StepTask) -> Result<()> {
    let mut digests = load(task);
    digests.retain(|path, before| {
        digest(&task.worktree_path().join(path)).is_some_and(|now| now != *before)
    });
    Ok(task.context.workspace()?.worktree().unignore(digests.keys())?)
}

fn load(task: &StepTask) -> BTreeMap<String, String> {
    let bytes = fs::read(task.context.folders.left_by_commands()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}
