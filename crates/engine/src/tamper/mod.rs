//! A fix may not pass by weakening the check.
//!
//! These are heuristics over the text of a change, aimed at the shortcuts that a stuck agent
//! takes. They do not stop one that sets out to deceive, which is why a verify run follows.

mod makefile;
mod scripts;
mod suite;

use globset::GlobSet;

use crate::FileChange;

macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($pattern).expect("the tests compile every pattern")
        });
    };
}
use pattern;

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
        let mut paths = changes.iter().flat_map(|change| [change.old_path(), &change.path]);
        if let Some(path) = paths.find(|path| self.is_protected(path)) {
            return Some(format!("it touches the protected path {path}"));
        }
        let script = self.check.and_then(|check| scripts::altered(check, changes, before, after));
        script
            .map(|script| format!("it changes {script}, which the check runs"))
            .or_else(|| suite::weakened(changes, before, after))
    }

    fn is_protected(&self, path: &str) -> bool {
        path.starts_with(".review-loop/") || self.protect.is_match(path)
    }
}
