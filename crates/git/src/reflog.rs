//! Reads the reflogs of branches.

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{sha, text};
use crate::refs::HEADS;
use crate::{Repo, Result};

const RENAMED: &str = "Branch: renamed ";

/// The entries of one branch's reflog, newest first. Empty if git keeps none.
pub(crate) struct Reflog(pub Vec<ReflogEntry>);

pub(crate) struct ReflogEntry {
    /// Where the branch was afterwards.
    pub commit: Sha,
    /// Git's own words, such as `reset: moving to HEAD~1`.
    pub action: String,
}

/// One `git branch -m`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub from: String,
    pub to: String,
    /// In Unix seconds.
    pub time: i64,
}

impl Reflog {
    pub fn read(repo: &Repo, branch: &str) -> Result<Self> {
        let output = repo
            .command("log")
            .args(["--walk-reflogs", "--no-show-signature", "--format=%H %gs"])
            .args([&format!("{HEADS}{branch}"), "--"])
            .run()?;
        let entry = |line: &[u8]| {
            let (commit, action) = line.split_once_str(" ").unwrap_or((line, b""));
            Ok(ReflogEntry { commit: sha(commit)?, action: text(action) })
        };
        output.lines().map(entry).collect::<Result<_>>().map(Self)
    }

    pub fn ends_with_reset(&self) -> bool {
        self.0.first().is_some_and(ReflogEntry::is_reset)
    }
}

impl ReflogEntry {
    /// Whether the user put the branch on a commit of their choice.
    pub fn is_reset(&self) -> bool {
        ["reset:", "branch: Reset to", "branch: Created from"]
            .iter()
            .any(|start| self.action.starts_with(start))
    }
}

impl Repo {
    /// The renames that led to the names of today's branches, oldest first.
    pub fn renames(&self) -> Result<Vec<Rename>> {
        let output = self
            .command("log")
            .args(["--walk-reflogs", "--branches", "--no-show-signature", "--date=unix"])
            .args([
                "--fixed-strings",
                &format!("--grep-reflog={RENAMED}"),
                "--format=%gd %gs",
                "--",
            ])
            .run()?;
        let mut renames: Vec<_> =
            output.lines().filter_map(|line| parse_rename(&text(line))).collect();
        // Each reflog is printed newest first, and renames can share a second.
        renames.reverse();
        renames.sort_by_key(|rename| rename.time);
        Ok(renames)
    }
}

/// Reads `new@{1700000000} Branch: renamed refs/heads/old to refs/heads/new`.
fn parse_rename(line: &str) -> Option<Rename> {
    let (selector, action) = line.split_once(' ')?;
    let (_, time) = selector.strip_suffix('}')?.rsplit_once("@{")?;
    let (from, to) = action.strip_prefix(RENAMED)?.split_once(" to ")?;
    Some(Rename {
        from: from.strip_prefix(HEADS)?.into(),
        to: to.strip_prefix(HEADS)?.into(),
        time: time.parse().ok()?,
    })
}
