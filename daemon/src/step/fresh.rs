//! Before a run that may write, makes the worktree like a fresh copy of its commit.

use std::fs;

use rlctl_engine::{Action, Failure, FailureKind, Sha};

use super::StepTask;
use crate::Result;
use crate::error::At;

/// Returns notes for the user. Fails with [`FailureKind::NeedsSetup`] if an earlier run has changed
/// files that only `setup` can restore.
pub(super) fn prepare(task: &StepTask, at: &Sha) -> Result<Vec<String>> {
    let workspace = task.context.workspace()?;
    if matches!(task.step.action, Action::Setup { .. }) {
        // Delete what an earlier `setup` installed, since installers seldom remove packages that a
        // manifest has dropped.
        return workspace.delete_untracked_files(at);
    }
    if workspace.delete_added_files(at)? && has_packages_for_check(task, at)? {
        return Ok(Vec::new());
    }
    if task.context.spec.settings.has_setup() {
        let message = "the files that setup made have changed";
        return Err(Failure::new(FailureKind::NeedsSetup, message).into());
    }
    let warnings = workspace.delete_untracked_files(at)?;
    workspace.take_inventory(at)?;
    Ok(warnings)
}

/// Records the files that `setup` made, whether or not it passed. Resets the worktree first, so
/// that the inventory lists no file that a later reset would delete.
pub(super) fn note_setup(task: &StepTask, at: &Sha) -> Result<()> {
    let workspace = task.context.workspace()?;
    workspace.reset(at)?;
    let file = task.context.folders.prepared_packages();
    fs::write(&file, serde_json::to_vec(&task.packages(at)?)?).at(&file)?;
    workspace.take_inventory(at)
}

/// False for a check of a package that `setup` has not prepared, since only a fix has touched it.
fn has_packages_for_check(task: &StepTask, at: &Sha) -> Result<bool> {
    let settings = &task.context.spec.settings;
    if !matches!(task.step.action, Action::Check { .. }) || settings.packages.is_empty() {
        return Ok(true);
    }
    let list = fs::read(task.context.folders.prepared_packages()).unwrap_or_default();
    let prepared = settings.setups(&serde_json::from_slice(&list).unwrap_or_default());
    Ok(settings.setups(&task.packages(at)?).iter().all(|setup| prepared.contains(setup)))
}
