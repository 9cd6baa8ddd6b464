//! The single files that `setup` or the check has left in a prompt loop's worktree.
//!
//! They count as ignored, since an agent that runs the check makes them too. But one to which the
//! agent gives other content is part of its work.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Task;
use super::ignored::digest;
use crate::Result;
use crate::error::At;

/// Called after a command. It notes what each file holds.
pub(super) fn record(task: &Task) -> Result<()> {
    if task.history.prompt_state.is_none() {
        return Ok(());
    }
    // What was copied from the user's checkout must reach no commit.
    let copy = &task.context.spec.settings.copy;
    let is_copied = |path: &str| copy.iter().any(|it| Path::new(path).starts_with(it));
    let mut digests = load(task);
    for path in task.context.workspace()?.worktree().ignored()? {
        if let Some(digest) = digest(task, &path).filter(|_| !is_copied(&path)) {
            digests.insert(path, digest);
        }
    }
    let file = task.context.folders.leftovers();
    fs::write(&file, serde_json::to_vec(&digests)?).at(&file)
}

/// Called after a `work` run, so that the next snapshot holds those that it has rewritten.
pub(super) fn keep_rewritten(task: &Task) -> Result<()> {
    let mut digests = load(task);
    digests.retain(|path, before| digest(task, path).is_some_and(|now| now != *before));
    Ok(task.context.workspace()?.worktree().unignore(digests.keys())?)
}

fn load(task: &Task) -> BTreeMap<String, String> {
    let bytes = fs::read(task.context.folders.leftovers()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}
