//! Cleans a pooled worktree before another loop uses it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use super::leftovers::pattern;
use super::{Worktree, isolation, restore, untracked};
use crate::command::{nul_terminated, path, records};
use crate::index::{PLAIN_INDEX, ScratchIndex};
use crate::layout::Workdir;
use crate::tree::{Mode, TreeEntry};
use crate::{Result, files};

/// A file in the git folder that lists the tracked folders in which the last scrub kept a cache.
const CACHE_PARENTS: &str = "rlctl-caches";

impl Worktree {
    /// Deletes every untracked or ignored file outside the folders named in `caches`, the paths in
    /// `copies` wherever they are, and what runs left in the git folder. The next
    /// [`reset`](Self::reset) restores the tracked files.
    pub fn scrub(&self, caches: &[String], copies: &[String]) -> Result<()> {
        let workdir = self.workdir()?;
        self.link(&workdir)?;
        for copy in copies.iter().map(Path::new) {
            if files::blocking_parent(&workdir.root, copy).is_none() {
                files::remove(&workdir.root.join(copy))?;
            }
        }
        // The reflog would keep every loop's commits from git's garbage collection.
        let private =
            ["logs/HEAD", "refs/bisect", "refs/worktree"].map(|name| workdir.git_dir.join(name));
        for file in private.into_iter().chain([workdir.own_excludes()]) {
            files::remove(&file)?;
        }
        isolation::forget(&workdir)?;
        scrub(&workdir, caches)
    }
}

fn scrub(workdir: &Workdir, caches: &[String]) -> Result<()> {
    restore::forget_state(workdir)?;
    let mut exclude_args = BTreeSet::new();
    let mut parents = BTreeSet::new();
    let others = untracked::others(workdir)?;
    for entry in records(&others).map(path) {
        for (parent, cache) in untracked::caches_at(entry, caches) {
            // The trailing slash matches only a folder, so a link with that name is deleted.
            let pattern = pattern(cache.as_os_str().as_bytes());
            exclude_args.insert(OsString::from_vec([b"--exclude=", &pattern[..], b"/"].concat()));
            parents.insert(parent.as_os_str().as_bytes());
        }
    }
    workdir.command("clean").config(PLAIN_INDEX).arg("-qffdx").args(exclude_args).run()?;
    files::replace(&workdir.git_dir.join(CACHE_PARENTS), &nul_terminated(parents))?;

    let entries =
        ScratchIndex::copy(workdir, &restore::baseline(workdir))?.list_and_clear_flags()?;
    for entry in entries.iter().filter(|entry| entry.mode == Mode::SUBMODULE) {
        if files::blocking_parent(&workdir.root, path(&entry.path)).is_some() {
            continue;
        }
        let nested = restore::submodule(workdir, &workdir.root.join(path(&entry.path)));
        if restore::is_checked_out(&nested) {
            scrub(&nested, caches)?;
        } else {
            files::remove(&nested.root)?;
        }
    }
    Ok(())
}

/// Deletes the folders that the last scrub left for their caches, and that are not `tracked` any more.
pub(super) fn drop_stray_caches(workdir: &Workdir, tracked: &[TreeEntry]) -> Result<()> {
    let list = workdir.git_dir.join(CACHE_PARENTS);
    let Ok(parents) = fs::read(&list) else { return Ok(()) };
    let tracked: BTreeSet<_> = tracked.iter().map(|item| path(&item.path)).collect();
    for parent in records(&parents).map(path) {
        let is_stray = |dir: &&Path| dir.file_name().is_some() && !tracked.contains(dir);
        // Check the path: a run can edit the list, and a branch can replace a folder with a link.
        if let Some(stray) = parent.ancestors().filter(is_stray).last()
            && stray.components().all(|part| matches!(part, Component::Normal(_)))
            && files::is_dir(&workdir.root.join(stray))
        {
            files::remove(&workdir.root.join(stray))?;
        }
    }
    files::remove(&list)
}
