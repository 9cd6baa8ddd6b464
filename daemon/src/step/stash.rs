//! Reports changes to the user's stash during a run in their own folder.
//!
//! A run in one of rlctl's worktrees has a stash of its own, and needs none of this.

use std::fs;
use std::path::PathBuf;

use rlctl_git::StashEntry;

use super::Task;
use crate::Result;
use crate::error::At;

/// Writes down the stash's entries. They go to a file, since the run can outlive the daemon.
pub(super) fn record(task: &Task) -> Result<()> {
    let (entries, file) = (task.context.repo()?.stash()?, file(task));
    fs::write(&file, serde_json::to_vec(&entries)?).at(&file)
}

/// Returns a note for each entry that was removed or added since [`record`].
///
/// The user may have done that themselves, so nothing is undone. A ref keeps each removed entry.
pub(super) fn report_changes(task: &Task) -> Result<Vec<String>> {
    let Ok(recorded) = fs::read(file(task)) else { return Ok(Vec::new()) };
    let before: Vec<StashEntry> = serde_json::from_slice(&recorded)?;
    let repo = task.context.repo()?;
    let after = repo.stash()?;

    let mut notes = Vec::new();
    for StashEntry { commit, message } in before.iter().filter(|entry| !after.contains(entry)) {
        repo.set_ref(&format!("{}/stash-{commit}", task.context.folders.work_refs()), commit)?;
        notes.push(format!(
            "Your stash entry {message:?} was removed during a run. If that was not you, \
             `git stash store {}` puts it back.",
            commit.short()
        ));
    }
    for StashEntry { message, .. } in after.iter().filter(|entry| !before.contains(entry)) {
        notes.push(format!("The entry {message:?} was added to your stash during a run."));
    }
    Ok(notes)
}

fn file(task: &Task) -> PathBuf {
    task.dir().path().join("stash")
}
