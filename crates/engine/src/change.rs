//! What git knows about a change, as plain data.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The full name of a git object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sha(String);

impl Sha {
    /// `None` unless `hex` is a full SHA-1 or SHA-256 hash. So git can never mistake a `Sha` for a
    /// command-line flag.
    pub fn parse(hex: &str) -> Option<Self> {
        let valid = matches!(hex.len(), 40 | 64) && hex.bytes().all(|b| b.is_ascii_hexdigit());
        valid.then(|| Self(hex.to_ascii_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A commit, with what the engine needs to know of its contents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: Sha,
    pub tree: Sha,
    /// A digest of its lockfiles and manifests. `setup` runs again when this changes.
    pub dependencies: String,
}

/// One file's part of a diff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// The path after the change, or before it for a deleted file. Invalid UTF-8 is replaced.
    pub path: String,
    pub kind: ChangeKind,
    /// In file order, with no context lines. Empty for a binary file or a submodule.
    pub hunks: Vec<Hunk>,
}

impl FileChange {
    /// The path before the change.
    pub fn old_path(&self) -> &str {
        match &self.kind {
            ChangeKind::Renamed { from } => from,
            _ => &self.path,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed { from: String },
}

/// Lines `old` were replaced by lines `new`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    pub old: Lines,
    pub new: Lines,
}

/// A range of lines, as in a hunk header. An empty range lies just after line `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lines {
    pub start: u32,
    pub count: u32,
}

impl Lines {
    pub fn contains(self, line: u32) -> bool {
        line >= self.start && line - self.start < self.count
    }

    /// Like `contains`, but an empty range, which is a deletion, covers the line on either side of
    /// it.
    pub(crate) fn affects(self, line: u32) -> bool {
        self.contains(line)
            || (self.count == 0 && matches!(line.checked_sub(self.start), Some(0 | 1)))
    }

    /// As a half-open range. An empty one starts at the line that follows it.
    pub(crate) fn range(self) -> Range<u32> {
        let start = self.start.saturating_add(u32::from(self.count == 0));
        start..start.saturating_add(self.count)
    }

    /// Whether an edit of these lines changes `other`. Adding lines next to it does not.
    pub(crate) fn touches(self, other: &Range<u32>) -> bool {
        let edit = self.range();
        edit == *other || (edit.start < other.end && other.start < edit.end)
    }

    /// Whether these lines overlap `other` or lie right next to it.
    pub(crate) fn adjoins(self, other: Self) -> bool {
        let one = self.range();
        let other = other.range();
        one.start <= other.end && other.start <= one.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_hexadecimal_name_is_a_sha() {
        let cases = [("A", 40, true), ("0", 64, true), ("a", 39, false), ("-", 40, false)];
        for (digit, length, is_valid) in cases {
            assert_eq!(Sha::parse(&digit.repeat(length)).is_some(), is_valid, "{length} × {digit}");
        }
    }
}
