//! When a fix loop looks for new commits on its branch, and how it takes them in.

use serde::{Deserialize, Serialize};

use super::{FixMachine, Stage};
use crate::{
    CatchUp, CaughtUp, CheckStatus, Finding, FindingStatus, Fix, History, MoveResult, MovedFix,
    Rule, Topic,
};

/// When the loop next has to look at its branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum CatchUpDue {
    /// Nothing slow has happened since it last looked.
    #[default]
    No,
    /// Before the next round, or before the verdict.
    BetweenRounds,
    /// Before any other step, since the loop has been stopped for a while.
    Now,
}

impl FixMachine {
    pub(super) fn request_catch_up(&mut self, due: CatchUpDue) {
        if self.config.catches_up {
            self.catch_up_due = self.catch_up_due.max(due);
        }
    }

    /// Continues from the branch's new tip. Rounds in progress were about older code, and are
    /// abandoned.
    pub fn catch_up(&mut self, history: &mut History, catch_up: CatchUp) {
        history.head = catch_up.head().clone();
        let CatchUp { base, start, fixes, reviewed, left_out, changes, returns_to_older_code } =
            catch_up;
        let reviewed_fixes = fixes
            .iter()
            .filter(|fix| fix.was_reviewed && matches!(fix.result, MoveResult::Moved(_)))
            .count();

        self.fix_queue.restart_on_new_head();
        history.ledger.follow_renamed_files(&changes);
        if returns_to_older_code {
            self.reopen_findings_without_own_fix(history);
        }
        self.record_moved_fixes(history, fixes);
        // The user may have fixed by hand what the loop has not.
        for finding in history.ledger.iter_mut().filter(|finding| awaits_fix(finding)) {
            let has_changed = match &finding.claim.file {
                Some(file) => changes.iter().any(|change| change.path == *file),
                None => !changes.is_empty(),
            };
            if has_changed && !self.fix_queue.has_work_to_commit(finding.id) {
                self.triage_again(finding, "the branch has changed its file; awaits triage");
            }
        }

        for known in &reviewed {
            let paths = left_out.iter().map(|file| file.path.clone()).collect();
            self.config.left_out_by_commit.insert(known.commit.clone(), paths);
        }
        history.caught_up = Some(CaughtUp {
            base: base.commit.clone(),
            start: start.clone(),
            after_round: history.round(),
            reviewed,
            reviewed_fixes,
        });
        history.left_out = left_out;
        history.check = CheckStatus::Pending;
        history.edited_tests = None;
        // What was applied or pushed is now part of the loop's start.
        history.deliveries.clear();
        history.deliveries_are_incomplete = false;
        history.published.push = None;
        history.published.is_behind = false;
        for topic in [Topic::Apply, Topic::Push, Topic::CatchingUp] {
            history.remove_notes(topic);
        }

        self.config.base = base;
        self.config.start = start;
        self.checker.forget_test_edits(&history.fixes);
        self.reworked_lines = Default::default();
        self.has_baseline = false;
        self.needs_classifying = true;
        self.stage = Stage::Decide;
    }

    /// The change that removed such a finding may be gone, and no new review would report it.
    fn reopen_findings_without_own_fix(&mut self, history: &mut History) {
        let round = history.round().max(1);
        for finding in history.ledger.iter_mut() {
            if matches!(finding.status, FindingStatus::FixedByHand | FindingStatus::FixedIndirectly)
            {
                finding.round.get_or_insert(round);
                self.triage_again(finding, "the branch has gone back to older code; awaits triage");
            }
        }
    }

    fn record_moved_fixes(&mut self, history: &mut History, fixes: Vec<MovedFix>) {
        let round = history.round().max(1);
        let mut conflicting = Vec::new();
        let mut has_lost_a_fix = false;
        history.fixes.clear();
        history.fixes_on_branch.clear();
        for MovedFix { fix, result, .. } in fixes {
            let Some(finding) = history.ledger.get_mut(fix.finding) else { continue };
            finding.round.get_or_insert(round);
            has_lost_a_fix |= matches!(result, MoveResult::Removed | MoveResult::Conflict);
            match result {
                MoveResult::Moved(revision) => {
                    // A fix that is taken over from an earlier loop is new to this loop's ledger.
                    if finding.commit.is_none() {
                        finding.decide(FindingStatus::Fixed, fix.subject());
                    }
                    finding.commit = Some(revision.commit.clone());
                    history.fixes.push(Fix { revision, ..fix });
                }
                MoveResult::OnBranch => history.fixes_on_branch.push(fix),
                MoveResult::FixedByHand => {
                    finding.commit = None;
                    finding.decide(FindingStatus::FixedByHand, "the branch has the same change");
                }
                MoveResult::Removed => finding.mark_taken_off_branch(),
                MoveResult::Conflict => conflicting.push(fix.finding),
            }
        }
        for finding in history.ledger.iter_mut().filter(|finding| finding.round.is_some()) {
            if conflicting.contains(&finding.id) && finding.status != FindingStatus::Dismissed {
                finding.commit = None;
                finding.remainder = None;
                // If the user asked for the fix, they still want it.
                finding.status = FindingStatus::Open;
                self.triage_again(finding, "its fix conflicts with the branch's new commits");
            } else if has_lost_a_fix && finding.status == FindingStatus::FixedIndirectly {
                self.triage_again(finding, "a fix that may have removed it is gone");
            }
        }
    }
}

/// Whether this loop has the finding as one that is still to be fixed.
fn awaits_fix(finding: &Finding) -> bool {
    finding.round.is_some()
        && finding.status.blocks()
        && !finding.was_dropped
        && !matches!(finding.rule, Some(Rule::CheckFails | Rule::NotRequested))
}
