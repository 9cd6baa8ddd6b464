//! Keeps a worktree like a fresh copy of its commit: besides the commit's files, a run finds only
//! what `setup` and `copy` made, and the folders named in `caches`.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_engine::Sha;

use super::inventory::Inventory;
use super::{Workspace, copies, is_tool_cache};
use crate::Result;

/// The methods that take a `commit` need a worktree that has just been reset to it.
impl Workspace {
    /// Deletes every file that `commit` lacks, except caches, and brings in the files of `copy`.
    /// Returns notes for the user.
    pub fn delete_untracked_files(&self, commit: &Sha) -> Result<Vec<String>> {
        let worktree = self.worktree();
        fs::remove_file(self.folders.inventory()).ok();
        for path in worktree.untracked(commit, &self.caches)? {
            worktree.delete(&path)?;
        }
        let mut warnings = Vec::new();
        // A linked worktree often lacks the ignored files that the main one has.
        let sources = [&*self.checkout, self.repo.main_worktree()];
        if copies::bring(sources, worktree.path(), &self.copy, &mut warnings) {
            worktree.ignore_untracked()?;
        }
        Ok(warnings)
    }

    /// Records the files that are here now as those that `setup` and `copy` made.
    pub fn take_inventory(&self, commit: &Sha) -> Result<()> {
        let worktree = self.worktree();
        let untracked = worktree.untracked(commit, &self.caches)?;
        Inventory::take(worktree.path(), &untracked, &self.copy).save(&self.folders.inventory())
    }

    /// Deletes what runs have added since the inventory was taken. Returns `false` if that is not
    /// enough, because there is no inventory, or one of its files is changed or gone.
    pub fn delete_added_files(&self, commit: &Sha) -> Result<bool> {
        let Some(inventory) = Inventory::load(&self.folders.inventory()) else { return Ok(false) };
        let worktree = self.worktree();
        let untracked = worktree.untracked(commit, &self.caches)?;
        let differences = inventory.compare(worktree.path(), &untracked);
        differences.added.iter().try_for_each(|path| worktree.delete(path))?;
        Ok(differences.is_intact)
    }

    /// The git-ignored paths, other than caches, that the last run wrote to. Those writes are not
    /// committed, and are discarded before the next run that may write.
    pub fn ignored_writes(&self) -> Result<Vec<String>> {
        let worktree = self.worktree();
        let inventory = Inventory::load(&self.folders.inventory()).unwrap_or_default();
        let is_cache = |folder: &Path| {
            self.caches.iter().any(|name| folder.ends_with(name))
                || is_tool_cache(&worktree.path().join(folder))
        };
        let mut ignored = worktree.ignored()?;
        ignored.retain(|entry| {
            let entry = PathBuf::from(entry.trim_end_matches('/'));
            let differences = inventory.compare(worktree.path(), &[entry]);
            let mut written = differences.added.iter().chain(&differences.changed);
            written.any(|path| !path.ancestors().any(is_cache))
        });
        Ok(ignored)
    }
}
