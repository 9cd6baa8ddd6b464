//! The only code that changes the user's branches, index or files.

use std::collections::HashSet;

use bstr::ByteSlice;
use rlctl_engine::Sha;

use super::{Move, guard};
use crate::command::{Command, path, text};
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
    pub fn move_branch(&self, branch: &str, step: &Move) -> Result<()> {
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

    /// Files first, then the ref: a repeat after a crash finds the ref unmoved, and finishes.
    fn land(&self, sites: &[Site], step: &Move, update: Command<'_>, name: &str) -> Result<()> {
        if !sites.is_empty() {
            let pairs = self.pairs(&step.from, &step.to)?;
            for site in sites {
                if let Some(operation) = Operation::detect(&site.git_dir) {
                    return Err(Error::Busy { operation, path: site.root.clone() });
                }
                guard::check_checkout(site, &pairs)?;
            }
        }
        let reason = format!("rlctl: moving from {} to {}", step.from.short(), step.to.short());
        let update = update.args(["-m", &reason, name, step.to.as_str(), step.from.as_str()]);
        let mut switched = Vec::new();
        let landed = sites
            .iter()
            .try_for_each(|site| switch(site, &step.from, &step.to).map(|()| switched.push(site)))
            .and_then(|()| update.run().map(drop));
        if landed.is_err() {
            for site in switched {
                // The first error is the one to report, and a repeat copes with either state.
                let _ = switch(site, &step.to, &step.from);
            }
        }
        landed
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
    pub fn move_detached(&self, step: &Move) -> Result<()> {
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
        let site = self.site()?;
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
        let writes = self.repo.pairs(&now, &merged)?;
        // Git sees no conflict between a new file and an empty one of the same name.
        let existing = writes.iter().filter(|pair| pair.old.is_some()).map(|pair| text(&pair.path));
        let paths: Vec<_> = existing.filter(|name| added.contains(name)).collect();
        if !paths.is_empty() {
            return Err(Error::WouldOverwrite { paths });
        }
        guard::check_additions(&site.root, &writes)?;
        two_way(|name| index.command(name), &now, &merged)
    }
}

fn switch(site: &Site, from: &Sha, to: &Sha) -> Result<()> {
    two_way(|name| site.command(name), from, to)
}

/// Takes an index and its files from one tree to another, as `git switch` does.
fn two_way<'a>(command: impl Fn(&'static str) -> Command<'a>, from: &Sha, to: &Sha) -> Result<()> {
    // `read-tree` takes a file that was merely touched for an edited one. Status 1 says that some
    // file is edited, which is no failure; `-q` would also silence the message about a held lock.
    command("update-index").args(["--ignore-submodules", "--refresh"]).ask()?;
    command("read-tree").args(["-m", "-u", from.as_str(), to.as_str()]).run().map(drop)
}
