//! What has become of a branch's base: where it is after a rebase, and whether it has the branch.

use rlctl_engine::Sha;

use super::Refs;
use crate::reflog::Reflog;
use crate::refs::{HEADS, REMOTES, Ref};
use crate::{Presence, Repo, Result, Span};

/// The local and remote-tracking branches of a repository, read once for many questions.
#[derive(Debug)]
pub struct Branches(Refs);

impl Branches {
    /// The tip of a local branch.
    pub fn tip(&self, name: &str) -> Option<&Sha> {
        self.0.get(&format!("{HEADS}{name}")).map(|found| &found.sha)
    }

    /// The tips of the branches that `branch` may be merged into or rebased onto: the default
    /// branches, and each copy of the branch called `base_name`. Copies of `branch` are left out.
    pub fn merge_targets(&self, branch: &str, base_name: &str) -> Vec<&Sha> {
        let base = self.0.branches().find(|found| found.short() == base_name).map(Ref::branch);
        let copies = self.0.branches().filter(|found| Some(found.branch()) == base);
        let targets = copies.chain(self.0.trunks(Some(branch)));
        let mut tips: Vec<_> =
            targets.filter(|found| found.branch() != branch).map(|found| &found.sha).collect();
        tips.sort();
        tips.dedup();
        tips
    }

    /// Whether `base_name` is a remote copy of `branch`, as when the work is done on `main`.
    pub fn is_own_upstream(&self, branch: &str, base_name: &str) -> bool {
        self.0.branches().any(|found| found.short() == base_name && found.branch() == branch)
    }

    /// The tips of the remote copies of `branch`.
    fn remote_copies(&self, branch: &str) -> impl Iterator<Item = &Sha> {
        let copies = self.0.branches().filter(|found| found.remote().is_some());
        copies.filter(move |found| found.branch() == branch).map(|found| &found.sha)
    }
}

impl Repo {
    pub fn all_branches(&self) -> Result<Branches> {
        Ok(Branches(Refs(self.refs(&[HEADS, REMOTES])?)))
    }

    /// The base of `branch`, which was at `old` and is now at `tip`.
    ///
    /// The base moves forward only over commits that a rebase or a merge has brought in from one of
    /// the branch's merge targets, so the branch's own commits stay in the change.
    pub fn moved_base(
        &self,
        branches: &Branches,
        branch: &str,
        base_name: &str,
        old: &Span,
        tip: &Sha,
    ) -> Result<Option<Sha>> {
        let has_merges =
            || self.shas(&["--merges", "--max-count=1", &format!("{}..{tip}", old.tip)]);
        if self.is_ancestor(&old.tip, tip)? && has_merges()?.is_empty() {
            return Ok(Some(old.base.clone()));
        }
        let mut targets = branches.merge_targets(branch, base_name);
        if branches.is_own_upstream(branch, base_name) {
            targets.extend(branches.remote_copies(branch));
        }
        let mut base = self.merge_base(&old.base, tip)?;
        for target in targets {
            let Some(candidate) = self.merge_base(target, tip)? else { continue };
            let is_nearer = match &base {
                Some(base) => self.count(&candidate, tip)? < self.count(base, tip)?,
                None => true,
            };
            if is_nearer && !self.is_ancestor(&candidate, &old.tip)? {
                base = Some(candidate);
            }
        }
        Ok(base)
    }

    /// Whether one of the branch's merge targets has its work, even squashed or rebased. `base` is
    /// where the branch's own commits began.
    pub fn is_merged(
        &self,
        branches: &Branches,
        branch: &str,
        base_name: &str,
        base: &Sha,
    ) -> Result<bool> {
        let Some(tip) = branches.tip(branch) else { return Ok(false) };
        let targets = branches.merge_targets(branch, base_name);
        for target in targets.into_iter().filter(|target| *target != base) {
            let Some(fork_point) = self.merge_base(target, tip)? else { continue };
            let has_work = if fork_point == *tip {
                // A branch that was reset to its base has no work to merge.
                !Reflog::read(self, branch)?.ends_with_reset()
            } else {
                self.presence_in_files(&fork_point, tip, target)? == Presence::All
                    && self.tree_of(&fork_point)? != self.tree_of(tip)?
            };
            if has_work {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
