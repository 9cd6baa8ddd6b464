//! The files of a worktree that git does not track.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use crate::Result;
use crate::error::At;

/// Folders that tools rebuild from the sources, and that any run of the tests writes to.
const CACHES: [&str; 7] =
    [".cache", ".gradle", ".turbo", ".vite", ".vite-temp", ".vitest", "__pycache__"];

/// Copies those of `paths` that the worktree lacks, each from the first checkout that has it.
/// Returns whether there were any.
pub(super) fn copy(
    [own, main]: [&Path; 2],
    worktree: &Path,
    paths: &[String],
    warnings: &mut Vec<String>,
) -> bool {
    let mut copied = false;
    for path in paths.iter().filter(|path| worktree.join(path).symlink_metadata().is_err()) {
        let checkout = if own.join(path).exists() { own } else { main };
        match copy_one(checkout, worktree, Path::new(path)) {
            Ok(()) => copied = true,
            Err(error) => {
                warnings.push(format!("`copy` names {path}, which was not copied: {error}"))
            }
        }
    }
    copied
}

fn copy_one(checkout: &Path, worktree: &Path, path: &Path) -> io::Result<()> {
    // The branch decides what the folders on the way are, and could lead a secret anywhere.
    let on_the_way = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
    if on_the_way.map(|folder| worktree.join(folder)).any(|folder| folder.is_symlink()) {
        return Err(io::Error::other("a folder on its way is a symbolic link"));
    }
    // Links are followed, or a run could write through one to the user's files.
    for entry in WalkDir::new(checkout.join(path)).follow_links(true) {
        let entry = entry?;
        let to = worktree.join(entry.path().strip_prefix(checkout).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(to)?;
        } else if entry.file_type().is_file() {
            to.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(entry.path(), to)?;
        }
    }
    Ok(())
}

/// Deletes each of the `ignored` entries in which something was written after `since`, and returns them.
pub(super) fn discard(
    worktree: &Path,
    ignored: &[String],
    since: SystemTime,
) -> Result<Vec<String>> {
    let is_recent = |entry: &DirEntry| {
        let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
        !entry.file_type().is_dir() && modified.is_some_and(|modified| modified >= since)
    };
    let mut discarded = Vec::new();
    for name in ignored {
        let path = worktree.join(name.trim_end_matches('/'));
        let entries = WalkDir::new(&path).follow_root_links(false).into_iter();
        if entries.filter_entry(|entry| !is_cache(entry)).flatten().any(|entry| is_recent(&entry)) {
            let is_folder = path.is_dir() && !path.is_symlink();
            if is_folder { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.at(&path)?;
            discarded.push(name.clone());
        }
    }
    Ok(discarded)
}

/// The paths from `root` of all that is in `folder`, caches apart.
pub(crate) fn files_under(root: &Path, folder: &str) -> Vec<String> {
    let entries = WalkDir::new(root.join(folder)).into_iter().filter_entry(|it| !is_cache(it));
    let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.into())).collect()
}

/// uv tags a virtualenv as a cache too, but what is installed there decides what a test does.
fn is_cache(entry: &DirEntry) -> bool {
    let has = |name| entry.path().join(name).exists();
    entry.file_type().is_dir()
        && (CACHES.iter().any(|name| entry.file_name() == *name)
            || (has("CACHEDIR.TAG") && !has("pyvenv.cfg")))
}
