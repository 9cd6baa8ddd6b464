//! What steps do differently under `--in-place`, where the agent works in the user's own folder.
//!
//! rlctl can reset a worktree, but not that folder. So it records the folder's state before a run,
//! and compares afterwards.

mod checkpoint;
mod ignored;
mod stash;

use std::fs;
use std::path::Path;

use rlctl_engine::Job;

use super::StepTask;
use crate::Result;
use crate::error::At;

/// A file in a read-only run's folder, with the tree of the user's files when the run started.
const TREE_BEFORE: &str = "tree";

/// A step of a loop that works in the user's folder.
#[derive(Clone, Copy)]
pub(super) struct InPlace<'a> {
    task: &'a StepTask,
    /// Where runs happen, which may be below the root of the checkout.
    folder: &'a Path,
}

impl StepTask {
    /// `None` for a loop that works in a worktree.
    pub(super) fn in_place(&self) -> Option<InPlace<'_>> {
        let folder = self.context.spec.target.in_place.as_deref()?;
        Some(InPlace { task: self, folder })
    }
}

impl<'a> InPlace<'a> {
    /// The path from the root of the checkout to where runs happen, unless that is the root.
    pub fn subfolder(self) -> Option<&'a Path> {
        let relative = self.folder.strip_prefix(self.root()).ok()?;
        (relative != Path::new("")).then_some(relative)
    }

    /// Records what is needed to tell, after the agent's run, what it changed.
    pub fn before_agent(self, job: &Job) -> Result<()> {
        if matches!(job, Job::Work { .. }) {
            return self.record_ignored();
        }
        let file = self.task.dir().path().join(TREE_BEFORE);
        fs::write(&file, self.task.context.snapshot_files()?.tree.as_str()).at(&file)
    }

    /// Whether a read-only run has left the files as they were.
    pub fn is_untouched(self) -> Result<bool> {
        let before = fs::read_to_string(self.task.dir().path().join(TREE_BEFORE));
        Ok(self.task.context.snapshot_files()?.tree.as_str() == before.unwrap_or_default())
    }

    fn root(self) -> &'a Path {
        &self.task.context.spec.target.checkout
    }
}
