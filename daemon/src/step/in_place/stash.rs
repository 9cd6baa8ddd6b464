//! Reports changes to the user's stash during a run in their own folder.
//!
//! A run in one of rlctl's worktrees has a stash of its own, and needs none of this.

use std::fs;
use std::path::PathBuf;

use rlctl_git::StashEntry;

use super::InPlace;
use crate::Result;
use crate::error::At;

impl InPlace<'_> {
    /// Records the stash's entries. They go to a file, since the run can outlive the daemon.
    pub fn record_stash(self) -> Result<()> {
        let entries = self.task.context.repo()?.stash()?;
        let file = self.stash_file();
        fs::write(&file, serde_json::to_vec(&entries)?).at(&file)
    }

    /// Returns a note for each entry that was removed or added since [`Self::record_stash`].
    ///
    /// The user may have done that themselves, so nothing is undone. A ref keeps each removed
    /// entry.
    pub fn stash_changes(self) -> Result<Vec<String>> {
        let Ok(recorded) = fs::read(self.stash_file()) else { return Ok(Vec::new()) };
        let before: Vec<StashEntry> = serde_json::from_slice(&recorded)?;
        let repo = self.task.context.repo()?;
        let after = repo.stash()?;

        let mut notes = Vec::new();
        for StashEntry { commit, message } in before.iter().filter(|entry| !after.contains(entry)) {
            repo.set_ref(
                &format!("{}/stash-{commit}", self.task.context.folders.work_refs()),
                commit,
            )?;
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

    fn stash_file(self) -> PathBuf {
        self.task.dir().path().join("stash")
    }
}
