//! The file from which an agent can read the whole diff.
//!
//! Agents may read only where they work, so it is in the worktree, in a folder that git ignores. It
//! exists only while agents run, and never during `setup` or the check.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use crate::error::At;
use crate::{Result, lock};

const NAME: &str = "change.diff";

#[derive(Debug)]
pub(crate) struct DiffFile {
    /// Named after the loop, so that a branch cannot bring a file or a link of the same name.
    folder: String,
    /// Runs start in parallel, and none may see the folder half written.
    writing: Mutex<()>,
}

impl DiffFile {
    pub fn new(loop_uuid: &str) -> Self {
        let suffix: String = loop_uuid.chars().take(8).collect();
        Self { folder: format!(".rlctl-diff-{suffix}"), writing: Mutex::new(()) }
    }

    /// Writes the file unless it is there, and returns its path from the worktree.
    pub fn provide(&self, worktree: &Path, diff: impl FnOnce() -> String) -> Result<String> {
        let _writing = lock(&self.writing);
        let folder = worktree.join(&self.folder);
        if !folder.join(NAME).exists() {
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))
                .and_then(|()| fs::write(folder.join(NAME), diff()))
                .at(&folder)?;
        }
        Ok(format!("{}/{NAME}", self.folder))
    }

    /// No run may be using the worktree.
    pub fn remove(&self, worktree: &Path) {
        fs::remove_dir_all(worktree.join(&self.folder)).ok();
    }
}
