//! Finds out whether a change is in the user's code, whatever they have done with it since.

use std::collections::HashSet;

use bstr::BString;
use rlctl_engine::Sha;

use super::plan::{History, RawCommit};
use crate::merge::Merged;
use crate::{Repo, Result};

/// How much of a change a commit or a tree has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    All,
    Part,
    None,
    /// The same lines have been changed in another way.
    Unclear,
}

impl Repo {
    /// How much of the commits `from..to` the branch at `tip` has.
    ///
    /// A commit counts as present if it is in the history, even rebased or amended, and has not
    /// been reverted. Later edits to its lines make no difference.
    pub fn presence_on_branch(&self, from: &Sha, to: &Sha, tip: &Sha) -> Result<Presence> {
        let in_files = self.presence_in_files(from, to, tip)?;
        if matches!(in_files, Presence::All | Presence::None) {
            return Ok(in_files);
        }
        let history = History::read(self, tip, from, to)?;
        let later = self.commits(&[&format!("{from}..{tip}")])?;
        for commit in self.first_parent_commits(from, to)? {
            let fix = RawCommit::read(self, commit)?;
            let has_same_message = later.iter().any(|commit| fix.has_message(&commit.message));
            if (history.lacks(&fix) && !has_same_message)
                || history.reverts(&fix)
                || self.lacks_all_of(&fix.parent, &fix.sha, tip)?
            {
                return Ok(in_files);
            }
        }
        Ok(Presence::All)
    }

    /// How much of the change `from..to` is in `files`. Each may be a tree or a commit.
    pub fn presence_in_files(&self, from: &Sha, to: &Sha, files: &Sha) -> Result<Presence> {
        if files == to {
            return Ok(Presence::All);
        }
        if files == from {
            return Ok(Presence::None);
        }
        // Usually the changed files are exactly as before or as after, which takes no merge.
        let changed = self.paths_between(from, to)?;
        for (side, presence) in [(to, Presence::All), (from, Presence::None)] {
            if self.paths_between(side, files)?.is_disjoint(&changed) {
                return Ok(presence);
            }
        }
        Ok(match self.merge_change(from, to, files)? {
            Merged::Tree(tree) if tree == self.tree_of(files)? => Presence::All,
            _ if self.lacks_all_of(from, to, files)? => Presence::None,
            Merged::Tree(_) => Presence::Part,
            Merged::Conflict(_) => Presence::Unclear,
        })
    }

    /// Whether `files` has nothing of the change `from..to`, so that undoing it there does nothing.
    pub fn lacks_all_of(&self, from: &Sha, to: &Sha, files: &Sha) -> Result<bool> {
        let undone = self.merge_change(to, from, files)?;
        Ok(matches!(undone, Merged::Tree(tree) if tree == self.tree_of(files)?))
    }

    fn paths_between(&self, from: &Sha, to: &Sha) -> Result<HashSet<BString>> {
        Ok(self.pairs(from, to)?.into_iter().map(|pair| pair.path).collect())
    }
}
