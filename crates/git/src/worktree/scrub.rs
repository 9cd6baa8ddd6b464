//! Readies a worktree for a loop that has nothing to do with the last one.

use std::path::Path;

use super::{Worktree, isolation, restore};
use crate::command::path;
use crate::index::{PLAIN_INDEX, ScratchIndex};
use crate::layout::Site;
use crate::tree::Mode;
use crate::{Result, files};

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
        for file in [site.own_excludes(), site.git_dir.join("logs/HEAD")] {
            files::remove(&file)?;
        }
        isolation::forget(&site)?;
        scrub(&site, caches)
    }
}

fn scrub(site: &Site, caches: &[String]) -> Result<()> {
    restore::forget_state(site)?;
    // With the slash, a link of that name is not spared.
    let spare = |name: &String| format!("--exclude=**/{}/", name.trim_end_matches('/'));
    site.command("clean").config(PLAIN_INDEX).arg("-qffdx").args(caches.iter().map(spare)).run()?;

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
