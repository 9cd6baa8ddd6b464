//! The files that `copy` brings from the user's checkout. They are often secrets.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::Result;
use crate::error::At;

/// Copies those of `paths` that the worktree lacks, each from the first checkout that has it.
/// Returns whether there were any.
pub(super) fn bring(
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
    if is_behind_link(worktree, path) {
        return Err(io::Error::other("its path in the worktree goes through a symbolic link"));
    }
    // Links are copied as files, or a run could write through one to the user's files.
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

/// Moves those of `paths` that are among the worktree's `untracked` entries to the folder `hidden_dir`.
pub(super) fn hide(
    worktree: &Path,
    hidden_dir: &Path,
    paths: &[String],
    untracked: &[PathBuf],
) -> Result<()> {
    for (number, path) in paths.iter().map(Path::new).enumerate() {
        let is_untracked = untracked.iter().any(|entry| path.starts_with(entry));
        if is_untracked && !is_behind_link(worktree, path) && worktree.join(path).exists() {
            let to = hidden_dir.join(number.to_string());
            fs::create_dir_all(hidden_dir).at(hidden_dir)?;
            fs::remove_dir_all(&to).or_else(|_| fs::remove_file(&to)).ok();
            fs::rename(worktree.join(path), &to).at(&to)?;
        }
    }
    Ok(())
}

/// Undoes [`hide`]. A file that cannot be moved back is deleted, so the inventory check copies it
/// again.
pub(super) fn show(worktree: &Path, hidden_dir: &Path, paths: &[String]) {
    for (number, path) in paths.iter().map(Path::new).enumerate().rev() {
        let to = worktree.join(path);
        if !is_behind_link(worktree, path) && !to.exists() {
            fs::rename(hidden_dir.join(number.to_string()), to).ok();
        }
    }
    fs::remove_dir_all(hidden_dir).ok();
}

/// Whether `path` or one of its parent folders is a link. The branch controls those, and could send
/// a secret anywhere.
fn is_behind_link(worktree: &Path, path: &Path) -> bool {
    let on_the_way = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
    on_the_way.map(|folder| worktree.join(folder)).any(|folder| folder.is_symlink())
}
