//! The data with which a fix loop catches up: it moves its fixes, and the record of what has been
//! reviewed, onto the newest commit of its branch. A new loop takes over from an earlier one in the
//! same way.

use serde::{Deserialize, Serialize};

use crate::{FileChange, Fix, History, LeftOut, Revision, Sha};

/// A loop's work as the daemon has moved it onto the branch's tip.
#[derive(Clone, Debug, PartialEq)]
pub struct CatchUp {
    pub base: Revision,
    /// The branch's tip.
    pub start: Revision,
    /// Oldest first.
    pub fixes: Vec<MovedFix>,
    /// Earlier reviews, as commits on the new base. The closest to the new head comes last.
    pub reviewed: Vec<ReviewedCommit>,
    /// The changed files that reviewers will not see.
    pub left_out: Vec<LeftOut>,
    /// How the new head differs from the old one.
    pub changes: Vec<FileChange>,
    /// An older reviewed commit is closer to the new head than the latest one is, as after a revert.
    pub returns_to_older_code: bool,
}

impl CatchUp {
    /// The last of the moved fixes, or else the branch's tip.
    pub fn head(&self) -> &Revision {
        let last_moved = self.fixes.iter().rev().find_map(|fix| match &fix.result {
            MoveResult::Moved(revision) => Some(revision),
            _ => None,
        });
        last_moved.unwrap_or(&self.start)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MovedFix {
    /// As it was before the move.
    pub fix: Fix,
    pub was_reviewed: bool,
    pub result: MoveResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MoveResult {
    /// The branch lacks the fix, so it was replayed on the tip as this commit.
    Moved(Revision),
    /// The branch has the fix, or a rebased copy of it.
    OnBranch,
    /// The user has made the same change in a commit of their own.
    FixedByHand,
    /// The fix was applied, and the user has since reverted it or reset the branch.
    Removed,
    /// The fix does not apply to the tip.
    Conflict,
}

/// A commit, and how many reviews each of its changed lines has had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewedCommit {
    pub commit: Sha,
    pub reviews: u32,
}

/// What a loop's history keeps of its last catch-up. It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaughtUp {
    pub base: Sha,
    pub start: Revision,
    /// The rounds up to this one were about older commits. `reviewed` stands in for them.
    pub after_round: u32,
    /// As in [`CatchUp::reviewed`].
    pub reviewed: Vec<ReviewedCommit>,
    /// How many of the moved fixes, counted from the oldest, had been reviewed.
    pub reviewed_fixes: usize,
}

impl History {
    /// The number of the last round before the latest catch-up, or 0.
    pub(crate) fn round_before_catch_up(&self) -> u32 {
        self.caught_up.as_ref().map_or(0, |caught_up| caught_up.after_round)
    }

    /// How many rounds have begun since the loop started or last caught up.
    pub(crate) fn rounds_since_catch_up(&self) -> u32 {
        self.round().saturating_sub(self.round_before_catch_up())
    }

    /// The commits on the current base that have had reviews. Those of the loop's latest rounds
    /// come last.
    ///
    /// A review of only what is new counts for the whole commit, because the lines that it skips
    /// were reviewed earlier.
    pub fn reviewed_commits(&self) -> Vec<ReviewedCommit> {
        let carried = self.caught_up.iter().flat_map(|caught_up| &caught_up.reviewed);
        let mut reviewed: Vec<_> = carried.cloned().collect();
        let rounds = self.rounds.iter().filter(|round| round.number > self.round_before_catch_up());
        for round in rounds.filter(|round| round.reviews > 0) {
            let known = reviewed.iter().position(|known| known.commit == round.commit);
            let earlier_reviews = known.map_or(0, |index| reviewed.remove(index).reviews);
            let reviews = earlier_reviews + round.reviews;
            reviewed.push(ReviewedCommit { commit: round.commit.clone(), reviews });
        }
        reviewed
    }

    /// How many reviews each line of `commit` has had.
    pub(crate) fn reviews_of(&self, commit: &Sha) -> u32 {
        let found = self.reviewed_commits().into_iter().find(|known| known.commit == *commit);
        found.map_or(0, |found| found.reviews)
    }

    /// How many of `fixes`, counted from the oldest, have been reviewed. A review of one fix's
    /// commit has also read all the fixes before it.
    pub fn reviewed_fixes(&self) -> usize {
        let reviewed = self.reviewed_commits();
        let is_reviewed =
            |fix: &Fix| reviewed.iter().any(|known| known.commit == fix.revision.commit);
        let since_catch_up = self.fixes.iter().rposition(is_reviewed).map_or(0, |last| last + 1);
        since_catch_up.max(self.caught_up.as_ref().map_or(0, |caught_up| caught_up.reviewed_fixes))
    }

    /// `fixes_on_branch`, and then `fixes`.
    pub fn all_fixes(&self) -> Vec<Fix> {
        [self.fixes_on_branch.as_slice(), &self.fixes].concat()
    }

    /// How many of `fixes`, counted from the oldest, rlctl has applied.
    pub fn applied_fixes(&self) -> usize {
        let Some(last) = self.deliveries.last() else { return 0 };
        self.fixes
            .iter()
            .rposition(|fix| fix.revision.commit == last.head)
            .map_or(0, |index| index + 1)
    }

    /// Whether a branch at `tip` holds nothing new: it is at the loop's `start` or at one of its
    /// fixes, and has lost no fix that was applied.
    pub fn is_up_to_date_with(&self, start: &Sha, tip: &Sha) -> bool {
        let commits =
            std::iter::once(start).chain(self.fixes.iter().map(|fix| &fix.revision.commit));
        commits.skip(self.applied_fixes()).any(|commit| commit == tip)
    }
}
