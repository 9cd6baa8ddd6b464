//! Moves the user's branches, and updates their index and files to match.

use std::collections::HashSet;

use bstr::ByteSlice;
use rlctl_engine::{BranchMove, Sha};

use super::guard;
use super::write::{self, Sparse, Write};
use crate::command::{Command, path, text};
use crate::diff::FilePair;
use crate::index::ScratchIndex;
use crate::layout::{self, Workdir};
use crate::merge::Merged;
use crate::refs::HEADS;
use crate::snapshot::Submodules;
use crate::{Checkout, Error, Operation, Repo, Result, Snapshot, files, worktree};

impl Repo {
    /// Moves `branch`, along with the index and files of any worktree that has it checked out.
    ///
    /// Unrelated edits stay as they are, staged or not. If uncommitted work would be overwritten,
    /// nothing changes. It succeeds if the branch is already at `step.to`.
    pub fn move_branch(&self, branch: &str, step: &BranchMove) -> Result<()> {
        let tip = self.require_branch(branch)?;
        if tip == step.to {
            return Ok(());
        }
        if tip != step.from {
            return Err(Error::Moved { name: branch.to_owned(), found: Some(tip) });
        }
        for git_dir in self.git_dirs().filter(|git_dir| !worktree::is_ours(git_dir)) {
            if let Some(operation) = Operation::using_branch(&git_dir, branch) {
                let path = self.root_of(&git_dir).unwrap_or(git_dir);
                return Err(Error::Busy { operation, path });
            }
        }
        let workdirs = self.checkouts_of(branch)?;
        // Run where the branch is checked out, git also writes to the reflog of that HEAD.
        let update = match workdirs.first() {
            Some(workdir) => workdir.command("update-ref"),
            None => self.command("update-ref"),
        };
        self.move_ref_and_files(
            &workdirs,
            step,
            update.arg("--create-reflog"),
            &format!("{HEADS}{branch}"),
        )
    }

    /// Rolls back the writes that a crash interrupted, in all of the user's worktrees.
    ///
    /// Each write also does this first, but only for the checkouts that it is about to change.
    pub fn recover_writes(&self) -> Result<()> {
        for git_dir in self.git_dirs() {
            if let Some(root) = self.root_of(&git_dir).filter(|root| root.is_dir()) {
                write::recover(self, &self.workdir(root, git_dir))?;
            }
        }
        Ok(())
    }

    /// Updates the files and the index, and then the ref. Moving the ref commits the transaction.
    fn move_ref_and_files(
        &self,
        workdirs: &[Workdir],
        step: &BranchMove,
        update: Command<'_>,
        name: &str,
    ) -> Result<()> {
        let reason = format!("rlctl: moving from {} to {}", step.from.short(), step.to.short());
        let update = update.args(["-m", &reason, name, step.to.as_str(), step.from.as_str()]);
        let Some(first) = workdirs.first() else { return update.run().map(drop) };
        let pairs = self.pairs(&step.from, &step.to)?;
        write::transaction(self, workdirs, |writes| {
            let prepared = writes.iter().map(|write| prepare_move(write, step, &pairs));
            for (write, changes) in writes.iter().zip(prepared.collect::<Result<Vec<_>>>()?) {
                write.install(&changes)?;
                write.install_index()?;
            }
            // Git may have been killed just after it moved the ref.
            if let Err(error) = update.run()
                && write::head(first)?.as_ref() != Some(&step.to)
            {
                return Err(error);
            }
            for write in writes {
                // Ignore errors: the ref has moved, and the next `git status` refreshes the index.
                write.refresh_index().ok();
            }
            Ok(())
        })
    }

    /// The user's worktrees that have `branch` checked out; more than one only by `--force`.
    fn checkouts_of(&self, branch: &str) -> Result<Vec<Workdir>> {
        let listing = self.command("worktree").args(["list", "--porcelain", "-z"]).run()?;
        let wanted = format!("branch {HEADS}{branch}");
        let mut workdirs = Vec::new();
        for (position, entry) in listing.split_str("\0\0").enumerate() {
            let attributes: Vec<_> = entry.split_str("\0").collect();
            let listed =
                attributes.first().and_then(|attribute| attribute.strip_prefix(b"worktree "));
            let Some(listed) = listed.filter(|_| attributes.contains(&wanted.as_bytes())) else {
                continue;
            };
            let listed = files::canonical_parent(path(listed));
            let git_dir = match position {
                0 => Some(self.common_dir().to_owned()),
                _ => layout::linked_git_dir(self.common_dir(), &listed),
            };
            if git_dir.as_deref().is_some_and(worktree::is_ours) {
                continue;
            }
            match git_dir.and_then(|git_dir| Some(self.workdir(self.root_of(&git_dir)?, git_dir))) {
                Some(workdir) if workdir.root.is_dir() => workdirs.push(workdir),
                // Deleted by hand. A locked one may just be on a disk that is not mounted.
                _ if attributes.iter().any(|attribute| attribute.starts_with(b"prunable")) => {}
                _ => {
                    return Err(Error::WorktreeUnreachable { branch: branch.into(), path: listed });
                }
            }
        }
        Ok(workdirs)
    }
}

impl Checkout {
    /// [`Repo::move_branch`] for this worktree's detached HEAD.
    pub fn move_detached(&self, step: &BranchMove) -> Result<()> {
        let workdir = self.workdir()?;
        let (branch, head) = self.read_head()?;
        if head.as_ref() == Some(&step.to) {
            return Ok(());
        }
        if branch.is_some() || head.as_ref() != Some(&step.from) {
            return Err(Error::Moved { name: "HEAD".to_owned(), found: head });
        }
        let update = workdir.command("update-ref").arg("--no-deref");
        self.repo.move_ref_and_files(std::slice::from_ref(workdir), step, update, "HEAD")
    }

    /// Merges the change `from..to`, of trees or commits, into the working files and not the index.
    ///
    /// All or nothing. Repeating it changes nothing, and swapping the arguments undoes it.
    pub fn patch_files(&self, from: &Sha, to: &Sha) -> Result<()> {
        let workdirs = std::slice::from_ref(self.workdir()?);
        write::transaction(&self.repo, workdirs, |writes| {
            writes.iter().try_for_each(|write| self.patch(write, from, to))
        })
    }

    fn patch(&self, write: &Write<'_>, from: &Sha, to: &Sha) -> Result<()> {
        let workdir = write.workdir();
        let pairs = self.repo.pairs(from, to)?;
        let index = ScratchIndex::copy(workdir, &workdir.index())?;
        // A snapshot skips ignored files, so add those that the change touches.
        let touched = pairs.iter().map(|pair| pair.path.clone()).filter(|name| {
            let file = workdir.root.join(path(name));
            files::blocking_parent(&workdir.root, path(name)).is_none()
                && files::exists(&file)
                && !files::is_dir(&file)
        });
        index.list_and_clear_flags()?;
        index.add(&touched.collect::<Vec<_>>())?;
        let now = Snapshot::take(&index, Submodules::Follow)?.tree;

        let added: HashSet<_> =
            pairs.iter().filter(|pair| pair.old.is_none()).map(|pair| text(&pair.path)).collect();
        let merged = match self.repo.merge_change(from, to, &now)? {
            Merged::Tree(tree) if tree == now => return Ok(()),
            Merged::Tree(tree) => tree,
            Merged::Conflict(paths) if paths.iter().any(|name| added.contains(name)) => {
                let paths = paths.into_iter().filter(|name| added.contains(name)).collect();
                return Err(Error::WouldOverwrite { paths });
            }
            Merged::Conflict(paths) => return Err(Error::Conflict { paths }),
        };
        let changes = self.repo.pairs(&now, &merged)?;
        // Git sees no conflict between a new file and an empty one of the same name.
        let existing =
            changes.iter().filter(|pair| pair.old.is_some()).map(|pair| text(&pair.path));
        let paths: Vec<_> = existing.filter(|name| added.contains(name)).collect();
        if !paths.is_empty() {
            return Err(Error::WouldOverwrite { paths });
        }
        let changes: Vec<_> = changes.iter().collect();
        guard::check_additions(&workdir.root, &changes)?;
        write.prepare(&changes, &merged, Sparse::Ignore)?;

        // A slow filter gives the user time to save a file again.
        let later = Snapshot::take(&index, Submodules::Follow)?.tree;
        if later != now {
            let written: HashSet<_> = changes.iter().map(|change| &change.path).collect();
            let edited = self.repo.pairs(&now, &later)?.into_iter().map(|pair| pair.path);
            guard::refuse(edited.filter(|name| written.contains(name)).collect())?;
        }
        guard::check_additions(&workdir.root, &changes)?;
        write.install(&changes)
    }
}

/// Checks the checkout, prepares its new files and index, and returns the changes that it needs.
fn prepare_move<'a>(
    write: &Write<'_>,
    step: &BranchMove,
    pairs: &'a [FilePair],
) -> Result<Vec<&'a FilePair>> {
    let workdir = write.workdir();
    if let Some(operation) = Operation::detect(&workdir.git_dir) {
        return Err(Error::Busy { operation, path: workdir.root.clone() });
    }
    write.lock_index()?;
    let changes = guard::check_checkout(workdir, pairs)?;
    write.prepare(&changes, &step.to, Sparse::Respect)?;
    write.prepare_index(step, &changes)?;
    // A slow filter gives the user time to edit a file.
    guard::check_checkout(workdir, pairs)?;
    Ok(changes)
}
