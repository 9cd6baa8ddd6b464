//! Checks whether `--in-place --checkpoint` may commit.
//!
//! It commits everything in the user's checkout onto the current branch, so it must not run if that
//! would include the user's own changes, or if the branch has changed.

use std::collections::HashSet;

use rlctl_engine::{Failure, Sha, clip};
use rlctl_git::Checkout;

use super::InPlace;
use crate::Result;
use crate::spec::{KindSettings, PromptRequest};
use crate::step::{deliver, snapshot};

impl InPlace<'_> {
    /// The user's checkout, provided that a commit there would extend the loop's branch.
    pub fn checkout_for_commit(self) -> Result<Checkout> {
        let checkout = deliver::checkout(self.task)?;
        match checkout.in_progress.clone() {
            Some(operation) => {
                Err(rlctl_git::Error::Busy { operation, path: checkout.root }.into())
            }
            None => Ok(checkout),
        }
    }

    /// Records the files as `setup` or the check has left them, so that they are not taken for the
    /// user's own changes.
    pub fn record_files_left_by_command(self) -> Result<()> {
        if !self.makes_checkpoints() {
            return Ok(());
        }
        let repo = self.task.context.repo()?;
        let head = &self.task.history.head.commit;
        let commit = repo.commit_tree(
            &self.task.context.snapshot_files()?.tree,
            head,
            "As a command left it",
        )?;
        Ok(repo.set_ref(&self.left_by_command_ref(), &commit)?)
    }

    /// Returns the reason, if any, why the files of `commit` may not be committed. Also updates
    /// `uncommitted`: adds the paths that the user has just `changed`, and removes those that they
    /// have since committed or reverted.
    pub fn commit_blocker(
        self,
        commit: &Sha,
        mut changed: Vec<String>,
        uncommitted: &mut Vec<String>,
    ) -> Result<Option<String>> {
        if !self.makes_checkpoints() {
            return Ok(None);
        }
        let repo = self.task.context.repo()?;
        if let Some(after_command) = repo.read_ref(&self.left_by_command_ref())? {
            let since: HashSet<_> =
                HashSet::from_iter(snapshot::paths(&repo.changes(&after_command, commit, &[])?));
            changed.retain(|path| since.contains(path));
        }
        let user_changed_paths: HashSet<_> = uncommitted.drain(..).chain(changed).collect();
        *uncommitted = self.task.context.checkout()?.uncommitted()?;
        uncommitted.retain(|path| user_changed_paths.contains(path));

        if let Err(error) = self.checkout_for_commit() {
            return Ok(Some(format!(
                "no checkpoint can be made: {}",
                Failure::from(error).message_and_hint()
            )));
        }
        Ok((!uncommitted.is_empty()).then(|| {
            let paths = clip(&uncommitted.join(", "), 1000);
            format!(
                "a checkpoint would commit your own changes to {paths}; commit or stash them first"
            )
        }))
    }

    fn makes_checkpoints(self) -> bool {
        let kind_settings = &self.task.context.spec.kind_settings;
        matches!(kind_settings, KindSettings::Prompt(PromptRequest { checkpoint: true, .. }))
    }

    /// The ref for [`Self::record_files_left_by_command`]. It keeps the name that rlctl 0.1 gave
    /// it, so that loops of that version can be resumed.
    fn left_by_command_ref(self) -> String {
        format!(
            "{}/litter-on-{}",
            self.task.context.folders.work_refs(),
            self.task.history.head.commit
        )
    }
}
