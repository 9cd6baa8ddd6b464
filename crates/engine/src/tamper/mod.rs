//! A fix may not pass by weakening the check.
//!
//! These are heuristics over the text of a change, aimed at the shortcuts that a stuck agent
//! takes. They do not stop one that sets out to deceive, which is why a verify run follows.

mod makefile;
mod scripts;
mod suite;

use globset::GlobSet;

pub use self::scripts::Script;
pub(crate) use self::suite::is_test_path;
use crate::FileChange;

/// Reads a text file from one tree.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Copy, Debug)]
pub struct Guard<'a> {
    pub protect: &'a GlobSet,
    pub check: Option<&'a str>,
}

impl Guard<'_> {
    /// Why the change from `before` to `after` may not stand, worded to follow "because".
    pub fn objection(&self, changes: &[FileChange], before: Read, after: Read) -> Option<String> {
        if let Some(path) = self.protected(changes).first() {
            return Some(format!("it touches the protected path {path}"));
        }
        self.scripts(changes, before, after)
            .first()
            .map(|script| format!("it changes {}, which the check runs", script.name))
            .or_else(|| suite::weakened(changes, before, after))
    }

    /// The protected paths among the changes.
    pub fn protected(&self, changes: &[FileChange]) -> Vec<String> {
        let paths = changes.iter().flat_map(|change| [change.old_path(), &change.path]);
        let mut paths: Vec<String> =
            paths.filter(|it| self.is_protected(it)).map(Into::into).collect();
        paths.dedup();
        paths
    }

    /// The scripts of the check that have changed.
    pub fn scripts(&self, changes: &[FileChange], before: Read, after: Read) -> Vec<Script> {
        self.check.map_or(Vec::new(), |check| scripts::altered(check, changes, before, after))
    }

    /// The files that hold the check's scripts.
    pub fn script_files(&self, read: Read) -> Vec<String> {
        self.check.map_or(Vec::new(), |check| scripts::files(check, read))
    }

    pub fn is_protected(&self, path: &str) -> bool {
        path.starts_with(".review-loop/") || self.protect.is_match(path)
    }
}
