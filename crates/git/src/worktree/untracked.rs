//! The files of a worktree that its commit does not hold, whether git ignores them or not.

use std::path::{Path, PathBuf};

use rlctl_engine::Sha;

use super::{Worktree, restore};
use crate::command::{path, records};
use crate::index::PLAIN_INDEX;
use crate::layout::Site;
use crate::tree::{self, Item, Mode};
use crate::{Result, files};

impl Worktree {
    /// Lists them from the worktree's root, submodules included, without the folders named in
    /// `caches`. A folder stands for all that is in it. The worktree must have just been
    /// [`reset`](Self::reset) to `commit`.
    pub fn untracked(&self, commit: &Sha, caches: &[String]) -> Result<Vec<PathBuf>> {
        list(&self.site()?, &self.outline(commit)?, caches)
    }

    /// Deletes a file or a folder, read-only or not. It follows no symbolic link.
    pub fn delete(&self, path: &Path) -> Result<()> {
        match files::blocking_parent(&self.path, path) {
            None => files::remove(&self.path.join(path)),
            Some(_) => Ok(()),
        }
    }
}

fn list(site: &Site, outline: &[Item], caches: &[String]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in records(&others(site)?).map(path) {
        let caches: Vec<_> = caches_at(entry, caches).map(|(_, cache)| cache).collect();
        add_without(&site.root, entry.components().collect(), &caches, &mut found);
    }
    for item in outline.iter().filter(|item| item.mode == Mode::SUBMODULE) {
        let folder = path(&item.path);
        let nested = restore::submodule(site, &site.root.join(folder));
        if restore::is_filled(&nested) {
            let ls_tree = |args: &[&str]| tree::list(nested.command("ls-tree"), args);
            let inside = list(&nested, &restore::outline(ls_tree, &item.sha)?, caches)?;
            found.extend(inside.iter().map(|path| folder.join(path)));
        }
    }
    Ok(found)
}

/// Adds `entry`, or if a cache lies inside it, all the rest of it.
fn add_without(root: &Path, entry: PathBuf, caches: &[PathBuf], found: &mut Vec<PathBuf>) {
    let holds = |cache: &PathBuf| cache.starts_with(&entry) && files::is_dir(&root.join(cache));
    if caches.iter().any(|cache| entry.starts_with(cache) && *cache != entry) {
        return;
    }
    if !files::is_dir(&root.join(&entry)) || !caches.iter().any(holds) {
        found.push(entry);
    } else if !caches.contains(&entry) {
        for child in files::children(&root.join(&entry)) {
            add_without(root, entry.join(child.file_name().unwrap_or_default()), caches, found);
        }
    }
}

/// The untracked and ignored entries, as records of git's output.
pub(super) fn others(site: &Site) -> Result<Vec<u8>> {
    site.command("ls-files").config(PLAIN_INDEX).args(["-z", "--others", "--directory"]).run()
}

/// The caches that an untracked `entry` is, holds or lies in, each after the tracked folder from
/// which it is named.
///
/// A name counts only from a tracked folder. A cache that lies deeper would keep a part of its
/// parent, such as a virtualenv that only seems to be there.
pub(super) fn caches_at<'a>(
    entry: &'a Path,
    names: &'a [String],
) -> impl Iterator<Item = (&'a Path, PathBuf)> {
    let named_from = move |folder: &'a Path| {
        names.iter().map(move |name| (folder, folder.join(name.trim_end_matches('/'))))
    };
    let caches = entry.ancestors().skip(1).flat_map(named_from);
    caches.filter(move |(_, cache)| cache.starts_with(entry) || entry.starts_with(cache))
}
