//! The only code that changes the user's branches, index or files.

use std::collections::HashSet;

use bstr::ByteSlice;
use rlctl_engine::{BranchMove, Sha};

use super::guard;
use super::write::{self, Sparse, Write};
use crate::command::{Command, path, text};
use crate::diff::Pair;
use crate::index::ScratchIndex;
use crate::layout::{self, Site};
use crate::merge::Merged;
use crate::refs::HEADS;
use crate::snapshot::Submodules;
use crate::{Checkout, Error, Operation, Repo, Result, Snapshot, files, worktree};

impl Repo {
    /// Moves `branch`, along with the index and files of any worktree that has it checked out.
    ///
    /// Unrelated edits stay as they are, staged or not. If anything of the user's is in the way,
    /// nothing changes. Being at `step.to` already is success.
    pub fn move_branch(&self, branch: &str, step: &BranchMove) -> Result<()> {
        let tip = self.require_branch(branch)?;
        if tip == step.to {
            return Ok(());
        }
        if tip != step.from {
            return Err(Error::Moved { name: branch.to_owned(), found: Some(tip) });
        }
        for git_dir in self.git_dirs().filter(|git_dir| !worktree::is_ours(git_dir)) {
            if let Some(operation) = Operation::claiming(&git_dir, branch) {
                let path = self.root_of(&git_dir).unwrap_or(git_dir);
                return Err(Error::Busy { operation, path });
            }
        }
        let sites = self.checkouts_of(branch)?;
        // Run where the branch is checked out, git also writes to the reflog of that HEAD.
        let update = match sites.first() {
            Some(site) => site.command("update-ref"),
            None => self.command("update-ref"),
        };
        self.land(&sites, step, update.arg("--create-reflog"), &format!("{HEADS}{branch}"))
    }

    /// Rolls back the writes that a crash has cut short, in all of the user's worktrees.
    ///
    /// Each write does that for its own checkout, but the user may have switched branch there.
    pub fn recover_writes(&self) -> Result<()> {
        for git_dir in self.git_dirs() {
            if let Some(root) = self.root_of(&git_dir).filter(|root| root.is_dir()) {
                write::recover(self, &self.site(root, git_dir))?;
            }
        }
        Ok(())
    }

    /// Files and index first, then the ref, whose move is what makes the change final.
    fn land(
        &self,
        sites: &[Site],
        step: &BranchMove,
        update: Command<'_>,
        name: &str,
    ) -> Result<()> {
        let reason = format!("rlctl: moving from {} to {}", step.from.short(), step.to.short());
        let update = update.args(["-m", &reason, name, step.to.as_str(), step.from.as_str()]);
        let Some(first) = sites.first() else { return update.run().map(drop) };
        let pairs = self.pairs(&step.from, &step.to)?;
        write::transaction(self, sites, |writes| {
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
                // The move is made by now, and the user's next `git status` refreshes the index too.
                write.refresh_index().ok();
            }
            Ok(())
        })
    }

    /// The user's worktrees that have `branch` checked out; more than one only by `--force`.
    fn checkouts_of(&self, branch: &str) -> Result<Vec<Site>> {
        let listing = self.command("worktree").args(["list", "--porcelain", "-z"]).run()?;
        let wanted = format!("branch {HEADS}{branch}");
        let mut sites = Vec::new();
        for (position, entry) in listing.split_str("\0\0").enumerate() {
            let facts: Vec<_> = entry.split_str("\0").collect();
            let listed = facts.first().and_then(|fact| fact.strip_prefix(b"worktree "));
            let Some(listed) = listed.filter(|_| facts.contains(&wanted.as_bytes())) else {
                continue;
            };
            let listed = files::canonical_place(path(listed));
            let git_dir = match position {
                0 => Some(self.common_dir().to_owned()),
                _ => layout::linked_git_dir(self.common_dir(), &listed),
            };
            if git_dir.as_deref().is_some_and(worktree::is_ours) {
                continue;
            }
            match git_dir.and_then(|git_dir| Some(self.site(self.root_of(&git_dir)?, git_dir))) {
                Some(site) if site.root.is_dir() => sites.push(site),
                // Deleted by hand. A locked one may just be on a disk that is not mounted.
                _ if facts.iter().any(|fact| fact.starts_with(b"prunable")) => {}
                _ => {
                    return Err(Error::WorktreeUnreachable { branch: branch.into(), path: listed });
                }
            }
        }
        Ok(sites)
    }
}

impl Checkout {
    /// [`Repo::move_branch`] for this worktree's detached HEAD.
    pub fn move_detached(&self, step: &BranchMove) -> Result<()> {
        let site = self.site()?;
        let (branch, head) = self.read_head()?;
        if head.as_ref() == Some(&step.to) {
            return Ok(());
        }
        if branch.is_some() || head.as_ref() != Some(&step.from) {
            return Err(Error::Moved { name: "HEAD".to_owned(), found: head });
        }
        let update = site.command("update-ref").arg("--no-deref");
        self.repo.land(std::slice::from_ref(site), step, update, "HEAD")
    }

    /// Merges the change `from..to`, of trees or commits, into the working files and not the index.
    ///
    /// All or nothing. Repeating it changes nothing, and swapping the arguments undoes it.
    pub fn patch_files(&self, from: &Sha, to: &Sha) -> Result<()> {
        let sites = std::slice::from_ref(self.site()?);
        write::transaction(&self.repo, sites, |writes| {
            writes.iter().try_for_each(|write| self.patch(write, from, to))
        })
    }

    fn patch(&self, write: &Write<'_>, from: &Sha, to: &Sha) -> Result<()> {
        let site = write.site();
        let pairs = self.repo.pairs(from, to)?;
        let index = ScratchIndex::copy(site, &site.index())?;
        // A snapshot passes over ignored files, but here they may be the very ones to change.
        let touched = pairs.iter().map(|pair| pair.path.clone()).filter(|name| {
            let file = site.root.join(path(name));
            files::blocking_parent(&site.root, path(name)).is_none()
                && files::exists(&file)
                && !files::is_dir(&file)
        });
        index.reveal()?;
        index.add(&touched.collect::<Vec<_>>())?;
        let now = Snapshot::take(&index, Submodules::Follow)?.tree;

        let added: HashSet<_> =
            pairs.iter().filter(|pair| pair.old.is_none()).map(|pair| text(&pair.path)).collect();
        let merged = match self.repo.transplant(from, to, &now)? {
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
        guard::check_additions(&site.root, &changes)?;
        write.prepare(&changes, &merged, Sparse::Ignore)?;

        // A slow filter gives the user time to save a file again.
        let later = Snapshot::take(&index, Submodules::Follow)?.tree;
        if later != now {
            let written: HashSet<_> = changes.iter().map(|change| &change.path).collect();
            let edited = self.repo.pairs(&now, &later)?.into_iter().map(|pair| pair.path);
            guard::refuse(edited.filter(|name| written.contains(name)).collect())?;
        }
        guard::check_additions(&site.root, &changes)?;
        write.install(&changes)
    }
}

/// Returns the changes that the checkout needs.
fn prepare_move<'a>(
    write: &Write<'_>,
    step: &BranchMove,
    pairs: &'a [Pair],
) -> Result<Vec<&'a Pair>> {
    let site = write.site();
    if let Some(operation) = Operation::detect(&site.git_dir) {
        return Err(Error::Busy { operation, path: site.root.clone() });
    }
    write.lock_index()?;
    let changes = guard::check_checkout(site, pairs)?;
    write.prepare(&changes, &step.to, Sparse::Respect)?;
    write.prepare_index(step, &changes)?;
    // A slow filter gives the user time to edit a file.
    guard::check_checkout(site, pairs)?;
    Ok(changes)
}
