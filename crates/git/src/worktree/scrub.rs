//! Readies a worktree for a loop that has nothing to do with the last one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};

use super::leftovers::pattern;
use super::{Worktree, isolation, restore, untracked};
use crate::command::{path, records, terminated};
use crate::index::{PLAIN_INDEX, ScratchIndex};
use crate::layout::Site;
use crate::tree::{Item, Mode};
use crate::{Result, files};

/// In the git folder: the tracked folders in which the last scrub spared a cache.
const HOLDERS: &str = "rlctl-caches";

impl Worktree {
    /// Deletes every untracked or ignored file outside the folders named in `caches`, the paths in
    /// `copies` wherever they are, and what runs left in the git folder. The next
    /// [`reset`](Self::reset) sees to the tracked files.
    pub fn scrub(&self, caches: &[String], copies: &[String]) -> Result<()> {
        let site = self.site()?;
        self.link(&site)?;
        for copy in copies.iter().map(Path::new) {
            if files::blocking_parent(&site.root, copy).is_none() {
                files::remove(&site.root.join(copy))?;
            }
        }
        // The reflog would keep every loop's commits from git's garbage collection.
        let private = ["logs/HEAD", "refs/bisect", "refs/worktree"].map(|it| site.git_dir.join(it));
        for file in private.into_iter().chain([site.own_excludes()]) {
            files::remove(&file)?;
        }
        isolation::forget(&site)?;
        scrub(&site, caches)
    }
}

fn scrub(site: &Site, caches: &[String]) -> Result<()> {
    restore::forget_state(site)?;
    let mut spared = BTreeSet::new();
    let mut holders = BTreeSet::new();
    let others = untracked::others(site)?;
    for entry in records(&others).map(path) {
        for (holder, cache) in untracked::caches_at(entry, caches) {
            // With the slash, a link of that name is not spared.
            let pattern = pattern(cache.as_os_str().as_bytes());
            spared.insert(OsString::from_vec([b"--exclude=", &pattern[..], b"/"].concat()));
            holders.insert(holder.as_os_str().as_bytes());
        }
    }
    site.command("clean").config(PLAIN_INDEX).arg("-qffdx").args(spared).run()?;
    files::replace(&site.git_dir.join(HOLDERS), &terminated(holders))?;

    let entries = ScratchIndex::copy(site, &restore::baseline(site))?.reveal()?;
    for entry in entries.iter().filter(|entry| entry.mode == Mode::SUBMODULE) {
        if files::blocking_parent(&site.root, path(&entry.path)).is_some() {
            continue;
        }
        let nested = restore::submodule(site, &site.root.join(path(&entry.path)));
        if restore::is_filled(&nested) {
            scrub(&nested, caches)?;
        } else {
            files::remove(&nested.root)?;
        }
    }
    Ok(())
}

/// Deletes the folders that the last scrub left for their caches, and that are not `tracked` any more.
pub(super) fn drop_stray_caches(site: &Site, tracked: &[Item]) -> Result<()> {
    let list = site.git_dir.join(HOLDERS);
    let Ok(holders) = fs::read(&list) else { return Ok(()) };
    let tracked: BTreeSet<_> = tracked.iter().map(|item| path(&item.path)).collect();
    for holder in records(&holders).map(path) {
        let is_stray = |dir: &&Path| dir.file_name().is_some() && !tracked.contains(dir);
        // A run can write to the list, and a branch can put a link or a file on the way.
        if let Some(stray) = holder.ancestors().filter(is_stray).last()
            && stray.components().all(|part| matches!(part, Component::Normal(_)))
            && files::is_dir(&site.root.join(stray))
        {
            files::remove(&site.root.join(stray))?;
        }
    }
    files::remove(&list)
}
