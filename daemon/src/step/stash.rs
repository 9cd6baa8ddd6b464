//! Watches the user's stash across a run. The record is a file, so that it outlives the daemon.

use std::fs;
use std::path::PathBuf;

use rlctl_git::Stashed;

use super::Task;
use crate::Result;
use crate::error::At;

pub(super) fn record(task: &Task) -> Result<()> {
    let (stash, file) = (task.context.workspace()?.worktree().stash()?, file(task));
    if stash.is_empty() { Ok(()) } else { fs::write(&file, serde_json::to_vec(&stash)?).at(&file) }
}

/// Returns what the user should know.
pub(super) fn rescue(task: &Task) -> Result<Vec<String>> {
    let Ok(recorded) = fs::read(file(task)) else { return Ok(Vec::new()) };
    let before: Vec<Stashed> = serde_json::from_slice(&recorded)?;
    let refs = task.context.folders.work_refs();
    Ok(task.context.workspace()?.worktree().rescue_stash(&before, Some(&refs))?)
}

fn file(task: &Task) -> PathBuf {
    task.dir().path().join("stash")
}
