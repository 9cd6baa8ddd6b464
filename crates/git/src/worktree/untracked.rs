//! The files of a worktree that its commit does not hold, whether git ignores them or not.

use std::path::{Path, PathBuf};

use rlctl_engine::Sha;

use super::{Worktree, restore};
use crate::command::{path, records};
use crate::index::PLAIN_INDEX;
use crate::layout::Workdir;
use crate::tree::{self, Mode, TreeEntry};
use crate::{Result, files};

impl Worktree {
    /// Lists untracked and ignored paths relative to the root, including those in submodules, but
    /// not the folders named in `caches`. A folder's contents are not listed separately. The
    /// worktree must have just been [`reset`](Self::reset) to `commit`.
    pub fn untracked(&self, commit: &Sha, caches: &[String]) -> Result<Vec<PathBuf>> {
        list(&self.workdir()?, &self.folders(commit)?, caches)
    }

    /// Deletes a file or a folder, read-only or not. It follows no symbolic link.
    pub fn delete(&self, path: &Path) -> Result<()> {
        match files::blocking_parent(&self.path, path) {
            None => files::remove(&self.path.join(path)),
            Some(_) => Ok(()),
        }
    }
}

fn list(workdir: &Workdir, folders: &[TreeEntry], caches: &[String]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in records(&others(workdir)?).map(path) {
        let caches: Vec<_> = caches_at(entry, caches).map(|(_, cache)| cache).collect();
        add_without(&workdir.root, entry.components().collect(), &caches, &mut found);
    }
    for item in folders.iter().filter(|item| item.mode == Mode::SUBMODULE) {
        let folder = path(&item.path);
        let nested = restore::submodule(workdir, &workdir.root.join(folder));
        if restore::is_checked_out(&nested) {
            let ls_tree = |args: &[&str]| tree::list(nested.command("ls-tree"), args);
            let inside = list(&nested, &restore::folders(ls_tree, &item.sha)?, caches)?;
            found.extend(inside.iter().map(|path| folder.join(path)));
        }
    }
    Ok(found)
}

/// Adds `entry` to `found`. If it contains a cache, adds its other contents instead.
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
pub(super) fn others(workdir: &Workdir) -> Result<Vec<u8>> {
    workdir.command("ls-files").config(PLAIN_INDEX).args(["-z", "--others", "--directory"]).run()
}

/// The caches that an untracked `entry` is, contains or is inside, as `(tracked parent, cache)`.
///
/// A cache's name is matched only relative to a tracked folder. Keeping a deeper one would keep a
/// part of its untracked parent, such as a virtualenv that exists but does not work.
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
