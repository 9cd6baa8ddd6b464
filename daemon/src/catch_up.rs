//! Moves fixes, and the record of what has been reviewed, onto a newer version of a branch.
//!
//! A loop does this when its branch moves. A new loop does it with the work of earlier loops.

use rlctl_config::Settings;
use rlctl_engine::{
    CatchUp, Fix, History, LeftOutReason, MoveResult, MovedFix, ReviewedCommit, Revision, Sha,
};
use rlctl_git::{Commit, Presence, Repo};

use crate::diff::Diff;
use crate::folders::Folders;
use crate::{Result, spec};

/// How many reviewed commits are compared with the new head, the newest first. Each takes a few
/// git commands.
const MAX_REVIEWED: usize = 8;

/// The fixes and the reviews to move.
#[derive(Debug, Default)]
pub(crate) struct EarlierWork {
    /// Oldest first.
    pub fixes: Vec<EarlierFix>,
    /// Each with its base, oldest first.
    pub reviewed: Vec<(Sha, ReviewedCommit)>,
}

#[derive(Debug)]
pub(crate) struct EarlierFix {
    pub fix: Fix,
    pub delivery: FixDelivery,
    pub was_reviewed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FixDelivery {
    NotApplied,
    Applied,
    /// An earlier catch-up found it on the branch.
    OnBranch,
}

impl EarlierWork {
    /// The work of one loop, whose change is measured from `base`.
    pub fn of(history: &History, base: &Sha) -> Self {
        let on_branch = history.fixes_on_branch.iter().map(|fix| EarlierFix {
            fix: fix.clone(),
            delivery: FixDelivery::OnBranch,
            was_reviewed: true,
        });
        let applied = history.applied_fixes();
        let reviewed = history.reviewed_fixes();
        let others = history.fixes.iter().enumerate().map(|(index, fix)| EarlierFix {
            fix: fix.clone(),
            delivery: if index < applied { FixDelivery::Applied } else { FixDelivery::NotApplied },
            was_reviewed: index < reviewed,
        });
        Self {
            fixes: on_branch.chain(others).collect(),
            reviewed: history
                .reviewed_commits()
                .into_iter()
                .map(|known| (base.clone(), known))
                .collect(),
        }
    }
}

/// The version of the branch that work is moved onto.
pub(crate) struct NewTip<'a> {
    pub repo: &'a Repo,
    pub settings: &'a Settings,
    pub base: &'a Revision,
    pub start: &'a Revision,
    /// The branch's own commits.
    pub commits: &'a [Commit],
}

impl NewTip<'_> {
    /// Makes the commits, and changes no ref.
    pub fn receive(&self, work: EarlierWork) -> Result<CatchUp> {
        let mut head = self.start.commit.clone();
        let mut fixes = Vec::new();
        for earlier in work.fixes {
            let result = self.move_fix(&earlier, &head)?;
            if let MoveResult::Moved(revision) = &result {
                head = revision.commit.clone();
            }
            fixes.push(MovedFix { fix: earlier.fix, was_reviewed: earlier.was_reviewed, result });
        }
        let whole = self.diff(&self.base.commit, &head)?;
        let (reviewed, returns_to_older_code) = self.move_reviews(work.reviewed, &head, &whole)?;
        Ok(CatchUp {
            base: self.base.clone(),
            start: self.start.clone(),
            fixes,
            reviewed,
            left_out: whole.left_out,
            changes: Vec::new(),
            returns_to_older_code,
        })
    }

    fn move_fix(
        &self,
        EarlierFix { fix, delivery, .. }: &EarlierFix,
        onto: &Sha,
    ) -> Result<MoveResult> {
        let commit = &fix.revision.commit;
        let parent = self.repo.parent_of(commit)?;
        let presence = self.repo.presence_on_branch(&parent, commit, &self.start.commit)?;
        let has_copy = || self.commits.iter().any(|other| other.message == fix.message.trim());
        Ok(match (presence, delivery) {
            (Presence::All, FixDelivery::NotApplied) if !has_copy() => MoveResult::FixedByHand,
            (Presence::All, _) => MoveResult::OnBranch,
            (Presence::None, FixDelivery::Applied | FixDelivery::OnBranch) => MoveResult::Removed,
            // The user has rewritten it, and the next review reads how.
            (_, FixDelivery::Applied | FixDelivery::OnBranch) => MoveResult::OnBranch,
            (_, FixDelivery::NotApplied) => match self.repo.plan_apply_at(onto, &parent, commit) {
                Ok(plan) if plan.to != plan.from => {
                    MoveResult::Moved(spec::revision(self.repo, plan.to, self.settings)?)
                }
                Ok(_) | Err(rlctl_git::Error::Conflict { .. }) => MoveResult::Conflict,
                Err(error) => return Err(error.into()),
            },
        })
    }

    /// Puts each reviewed change on the new base, and keeps those that leave less to review than
    /// the `whole` change. One that leaves nothing counts for `head` itself.
    ///
    /// Also returns whether an older one is closer to `head` than the newest.
    fn move_reviews(
        &self,
        reviewed: Vec<(Sha, ReviewedCommit)>,
        head: &Sha,
        whole: &Diff,
    ) -> Result<(Vec<ReviewedCommit>, bool)> {
        let mut kept: Vec<(usize, ReviewedCommit)> = Vec::new();
        let mut lines_since_newest = usize::MAX;
        let newest_first = reviewed.into_iter().rev().take(MAX_REVIEWED);
        for (age, (base, ReviewedCommit { commit, reviews })) in newest_first.enumerate() {
            if !self.repo.has_commit(&commit)?
                || self.left_out_needed_file(&base, &commit, whole)?
            {
                continue;
            }
            let Some(moved) = self.repo.move_change(&base, &commit, &self.base.commit)? else {
                continue;
            };
            let new_part = self.diff(&moved, head)?;
            let is_too_large =
                new_part.left_out.iter().any(|file| file.why == LeftOutReason::TooLarge);
            let lines = new_part.changed_lines();
            if age == 0 {
                lines_since_newest = lines;
            }
            if is_too_large || (!new_part.is_empty() && lines >= whole.changed_lines()) {
                continue;
            }
            let commit = if new_part.is_empty() { head.clone() } else { moved };
            match kept.iter_mut().find(|(_, known)| known.commit == commit) {
                Some((_, known)) => known.reviews = known.reviews.max(reviews),
                None => kept.push((lines, ReviewedCommit { commit, reviews })),
            }
        }
        kept.sort_by_key(|(lines, known)| (known.commit != *head, *lines));
        let is_older_closer = kept.iter().any(|(lines, _)| *lines < lines_since_newest);
        Ok((kept.into_iter().rev().map(|(_, known)| known).collect(), is_older_closer))
    }

    /// Whether the reviews of `base..commit` left out a file that reviewers would be shown now.
    fn left_out_needed_file(&self, base: &Sha, commit: &Sha, whole: &Diff) -> Result<bool> {
        let reviewed = Diff::new(self.repo, base, base, commit, &self.settings.exclude)?;
        Ok(reviewed.left_out.iter().any(|file| whole.shows_in_full(&file.path)))
    }

    fn diff(&self, from: &Sha, to: &Sha) -> Result<Diff> {
        Diff::new(self.repo, &self.base.commit, from, to, &self.settings.exclude)
    }
}

/// Points the loop's head ref at the moved fixes, and keeps the reviewed commits from `git gc`.
pub(crate) fn save_refs(repo: &Repo, folders: &Folders, catch_up: &CatchUp) -> Result<()> {
    for (index, known) in catch_up.reviewed.iter().enumerate() {
        repo.set_ref(&format!("{}/reviewed-{index}", folders.work_refs()), &known.commit)?;
    }
    Ok(repo.set_ref(&folders.head_ref(), &catch_up.head().commit)?)
}
