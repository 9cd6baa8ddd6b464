//! Tracked files whose names differ only in case. A file system that ignores case holds only one of
//! them, so git finds the other changed, whatever a run does.

use std::collections::HashMap;
use std::path::Path;

use rlctl_engine::Sha;
use rlctl_git::Repo;

use crate::folders::LOCK;
use crate::{Error, Result};

/// Fails if `commit` cannot be checked out in the `state` folder. Returns a warning if only the
/// user's own checkout ignores case.
pub(super) fn check(repo: &Repo, commit: &Sha, state: &Path) -> Result<Option<String>> {
    let is_worktree_affected = state.join(LOCK.to_uppercase()).exists();
    if !is_worktree_affected && !repo.ignores_case()? {
        return Ok(None);
    }
    let mut by_lowercase = HashMap::new();
    let mut files = repo.list_files(commit, "")?.into_iter();
    let Some((first, second)) = files.find_map(|file| {
        Some((by_lowercase.insert(file.path.to_lowercase(), file.path.clone())?, file.path))
    }) else {
        return Ok(None);
    };
    let clash = format!("the names {first} and {second} differ only in case");
    if !is_worktree_affected {
        return Ok(Some(format!(
            "{clash}, and your checkout ignores case, so fixes to them may not apply"
        )));
    }
    Err(Error::invalid(format!("{clash}, so this file system cannot hold both"))
        .hint("rename one with `git mv`, or set RLCTL_HOME to a folder on a case-sensitive volume"))
}
