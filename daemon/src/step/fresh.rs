//! Before a run that may write, makes the worktree like a fresh copy of its commit.

use rlctl_engine::{Action, Failure, FailureKind, Sha};

use super::Task;
use crate::Result;

/// Returns what the user should know. Fails with [`FailureKind::NeedsSetup`] if only `setup` can
/// bring back what an earlier run has changed.
pub(super) fn prepare(task: &Task, at: &Sha) -> Result<Vec<String>> {
    let workspace = task.context.workspace()?;
    if matches!(task.step.action, Action::Setup { .. }) {
        // An installer seldom removes what a manifest no longer names.
        return workspace.start_afresh(at);
    }
    if workspace.return_to_inventory(at)? {
        return Ok(Vec::new());
    }
    if task.context.spec.settings.setup.is_some() {
        let message = "the files that setup made have changed";
        return Err(Failure::new(FailureKind::NeedsSetup, message).into());
    }
    let warnings = workspace.start_afresh(at)?;
    workspace.take_inventory(at)?;
    Ok(warnings)
}

/// Called once `setup` has ended, passed or not. The reset comes first, or the inventory would hold
/// files that the next one removes.
pub(super) fn note_setup(task: &Task, at: &Sha) -> Result<()> {
    let workspace = task.context.workspace()?;
    workspace.reset(at)?;
    workspace.take_inventory(at)
}
