//! Tells whether a branch still holds the work that it held earlier, or its name has been reused.

use std::collections::HashSet;

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::reflog::Reflog;
use crate::{Error, Repo, Result};

/// Larger changes are not compared line by line, and count as the same work.
const MAX_PATCH_BYTES: usize = 16 << 20;
/// Shorter lines, such as a closing brace, appear in any change.
const MIN_LINE_BYTES: usize = 8;

/// A branch's own commits, `base..tip`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub base: Sha,
    pub tip: Sha,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuity {
    /// The branch has grown, or been amended, rebased or squashed.
    SameWork,
    /// The branch was reset to its base, and now holds other work.
    Restarted,
    /// The branch was deleted, and another was given its name.
    Replaced,
}

impl Repo {
    /// How `branch`, which is now at `new`, relates to what it was at `old`.
    pub fn continuity(&self, branch: &str, old: &Span, new: &Span) -> Result<Continuity> {
        let has_old_tip = self.has_commit(&old.tip)?;
        let descends_from_old_tip = has_old_tip && self.is_ancestor(&old.tip, &new.tip)?;
        if descends_from_old_tip && !self.is_ancestor(&old.tip, &new.base)? {
            return Ok(Continuity::SameWork);
        }
        // A pull request that was fetched has no local branch, and so no reflog.
        let entries = match self.branch_tip(branch)? {
            Some(_) => Reflog::read(self, branch)?.0,
            None => Vec::new(),
        };
        let Some(position) = entries.iter().position(|entry| entry.commit == old.tip) else {
            let is_same = (entries.is_empty() && descends_from_old_tip)
                || (has_old_tip
                    && !self.commit_labels(old)?.is_disjoint(&self.commit_labels(new)?));
            return Ok(if is_same { Continuity::SameWork } else { Continuity::Replaced });
        };
        for reset in entries[..position].iter().filter(|entry| entry.is_reset()) {
            // A squash can begin with such a reset too.
            if self.is_ancestor(&reset.commit, &new.base)? && !self.share_lines(old, new)? {
                return Ok(Continuity::Restarted);
            }
        }
        Ok(Continuity::SameWork)
    }

    /// The author date and subject of each commit, which a rebase keeps.
    fn commit_labels(&self, span: &Span) -> Result<HashSet<Vec<u8>>> {
        let range = format!("{}..{}", span.base, span.tip);
        let output = self.rev_list(&["--no-commit-header", "--format=%at %s", &range]).run()?;
        Ok(output.lines().map(Vec::from).collect())
    }

    /// Whether at least a third of the smaller change's lines are in the other change too.
    fn share_lines(&self, old: &Span, new: &Span) -> Result<bool> {
        let patch = |span: &Span| self.patch(&span.base, &span.tip, MAX_PATCH_BYTES);
        let (old, new) = match (patch(old), patch(new)) {
            (Err(Error::TooLarge { .. }), _) | (_, Err(Error::TooLarge { .. })) => return Ok(true),
            (old, new) => (old?, new?),
        };
        let old = changed_lines(&old);
        let new = changed_lines(&new);
        let shared = old.intersection(&new).count();
        Ok(shared > 0 && shared * 3 >= old.len().min(new.len()))
    }
}

fn changed_lines(patch: &[u8]) -> HashSet<&[u8]> {
    let is_changed = |line: &&[u8]| match line {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => false,
        [b'+' | b'-', text @ ..] => text.trim_ascii().len() >= MIN_LINE_BYTES,
        _ => false,
    };
    patch.lines().filter(is_changed).collect()
}
