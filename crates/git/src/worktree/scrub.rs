//! Readies a worktree for a loop that has nothing to do with the last one.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::leftovers::pattern;
use super::{Worktree, isolation, restore};
use crate::command::{path, records};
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
    let others =
        site.command("ls-files").config(PLAIN_INDEX).args(["-z", "--others", "--directory"]);
    let others = others.run()?;
    let spared =
        records(&others).flat_map(|it| caches.iter().filter_map(move |name| spare(it, name)));
    site.command("clean").config(PLAIN_INDEX).arg("-qffdx").args(spared).run()?;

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

/// The option that spares the cache `name`, if it begins with this `untracked` folder. One that
/// lies deeper would leave a part of its parent, such as a virtualenv that only seems to be there.
fn spare(untracked: &[u8], name: &str) -> Option<OsString> {
    let folder = path(untracked.strip_suffix(b"/")?);
    let cache = folder.parent()?.join(name.trim_end_matches('/'));
    // With the slash, a link of that name is not spared.
    let option = [b"--exclude=", &pattern(cache.as_os_str().as_bytes())[..], b"/"].concat();
    cache.starts_with(folder).then(|| OsString::from_vec(option))
}
