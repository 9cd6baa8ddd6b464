//! Keeps an agent from passing the check by weakening it.
//!
//! [`TamperGuard::reason_to_reject`] rejects common ways of weakening tests, such as skipping or deleting
//! them, by matching patterns. Patterns miss some, so [`TamperGuard::edited_tests`] also finds
//! every edit to a test, and the check runs again with those edits reverted.

mod edits;
mod makefile;
mod scripts;
mod suite;

use globset::GlobSet;

pub use self::edits::{Content, EditedFile};
pub use self::scripts::{Script, script_texts};
pub(crate) use self::suite::is_test_path;
use crate::FileChange;

/// Reads a text file from one tree.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Copy, Debug)]
pub struct TamperGuard<'a> {
    pub protect: &'a GlobSet,
    pub check: Option<&'a str>,
}

impl TamperGuard<'_> {
    /// Why the change from `before` to `after` must be rejected, worded to follow "because". Tests
    /// that are not in `base` were added by the branch, and the agent may change those.
    pub fn reason_to_reject(
        &self,
        changes: &[FileChange],
        [base, before, after]: [Read; 3],
    ) -> Option<String> {
        if let Some(path) = self.protected(changes).first() {
            return Some(format!("it touches the protected path {path}"));
        }
        self.scripts(changes, before, after)
            .first()
            .map(|script| format!("it changes {}, which the check runs", script.name))
            .or_else(|| suite::weakened(changes, [base, before, after]))
    }

    /// The test files that `changes` add.
    pub fn added_tests(changes: &[FileChange]) -> Vec<String> {
        let added = changes.iter().filter(|change| edits::adds_test(change));
        added.map(|change| change.path.clone()).collect()
    }

    /// The files in which `changes` edit or delete an existing test, or add or edit the test runner's
    /// configuration. `branch` is what the branch had changed before them.
    pub fn edited_tests(
        &self,
        changes: &[FileChange],
        branch: &[FileChange],
        before: Read,
        after: Read,
    ) -> Vec<EditedFile> {
        let files_run_by_check =
            self.check.map_or(Vec::new(), |check| scripts::standalone_scripts(check, before));
        let edited = |change: &FileChange| {
            let path = change.old_path();
            let by_branch = branch.iter().find(|other| other.path == path);
            let is_run_by_check = files_run_by_check.iter().any(|file| file == path);
            edits::edited_file(change, by_branch, is_run_by_check, before, after)
        };
        changes.iter().filter_map(edited).collect()
    }

    /// The protected paths among the changes.
    pub fn protected(&self, changes: &[FileChange]) -> Vec<String> {
        let paths = changes.iter().flat_map(|change| [change.old_path(), &change.path]);
        let mut paths: Vec<String> =
            paths.filter(|path| self.is_protected(path)).map(Into::into).collect();
        paths.dedup();
        paths
    }

    /// The scripts of the check that have changed.
    pub fn scripts(&self, changes: &[FileChange], before: Read, after: Read) -> Vec<Script> {
        self.check.map_or(Vec::new(), |check| scripts::changed(check, changes, before, after))
    }

    /// The files that hold the check's scripts.
    pub fn script_files(&self, read: Read) -> Vec<String> {
        self.check.map_or(Vec::new(), |check| scripts::files(check, read))
    }

    pub fn is_protected(&self, path: &str) -> bool {
        path.starts_with(".review-loop/") || self.protect.is_match(path)
    }
}
