//! Checks a round's commits: all at once, and one by one only if that fails.

use super::{PendingCommit, is_failing_check_finding};
use crate::control::Halt;
use crate::fix::FixMachine;
use crate::fix::baseline::close_check_finding;
use crate::fix::checker::{CheckState, TestEditDecision};
use crate::{
    Action, CheckStatus, FailedTry, FileChange, FindingStatus, Fix, History, Outcome, Reason, Sha,
};

impl FixMachine {
    pub(super) fn check_pending_commits(&mut self, history: &mut History) -> Option<Action> {
        let pending = &self.fix_queue.pending_commits;
        let mut failure = None;
        for PendingCommit { revision, .. } in [pending.last()?, pending.first()?] {
            match self.checker.state_at(revision) {
                CheckState::NeedsStep(action) => return Some(action),
                CheckState::Pass(_) => match self.checker.decide_test_edits(revision) {
                    TestEditDecision::NeedsStep(action) => return Some(action),
                    TestEditDecision::Allowed => {
                        return Some(Action::Accept { to: revision.commit.clone() });
                    }
                    TestEditDecision::Refused { files, output } => {
                        let why = format!(
                            "the check passes only thanks to the fix's edits to {files}, and a \
                             fix may change only tests that the branch wrote"
                        );
                        failure = Some((why, output));
                    }
                },
                CheckState::Fail { command, output } => {
                    failure = Some((format!("{command} fails with the fix"), output));
                }
            }
        }

        // The first commit is the one that fails. The later ones are made again without it, and
        // then it is retried.
        let (why, output) = failure?;
        let mut pending = std::mem::take(&mut self.fix_queue.pending_commits).into_iter();
        let PendingCommit { attempt, revision, .. } = pending.next()?;
        let failed_try = FailedTry { why, output: Some(output), work: Some(revision.commit) };
        self.needs_second_opinions = true;
        let retry = attempt.roll_back(history, failed_try);
        let replays = pending.map(PendingCommit::into_attempt);
        for attempt in replays.chain(retry).rev() {
            self.fix_queue.queue.push_front(attempt);
        }
        None
    }

    /// Records the commits up to `to` as accepted fixes. Ends the loop if the fixes undo each other
    /// or keep rewriting the same lines.
    pub(in crate::fix) fn accept(&mut self, history: &mut History, to: &Sha) -> Result<(), Halt> {
        let last = self
            .fix_queue
            .pending_commits
            .iter()
            .position(|pending| pending.revision.commit == *to);
        let Some(last) = last else { return Ok(()) };
        let round = history.round();
        let check_was_failing = history.check == CheckStatus::Failed;
        let mut stall = None;
        for PendingCommit { attempt, revision, changes, message } in
            self.fix_queue.pending_commits.drain(..=last)
        {
            let finding = history.ledger.get_mut(attempt.finding);
            let proven = attempt.is_proven()
                || (check_was_failing && finding.as_deref().is_some_and(is_failing_check_finding));
            let fix = Fix { finding: attempt.finding, round, revision, message, proven };
            if let Some(finding) = finding {
                finding.decide(FindingStatus::Fixed, fix.subject());
                finding.commit = Some(fix.revision.commit.clone());
                finding.remainder = None;
            }
            history.head = fix.revision.clone();
            history.fixes.push(fix);

            let reworked = self.reworked_lines.record(round, &changes);
            let reworked = reworked.map(|place| Reason::FixesKeepReworking { place });
            stall = handle_undone_fixes(history, &self.config.start.tree, &changes)
                .or(stall)
                .or(reworked);
        }
        history.edited_tests = self.checker.edited_tests(&history.head);
        if let CheckState::Pass(status) = self.checker.state_at(&history.head) {
            history.check = status;
            close_check_finding(history);
        }
        stall.map_or(Ok(()), |reason| Err(Halt::End(Outcome::Stalled, reason)))
    }
}

/// Detects that the last fix has restored an earlier tree. The findings that were fixed since that
/// tree then count as unresolved.
fn handle_undone_fixes(
    history: &mut History,
    start: &Sha,
    changes: &[FileChange],
) -> Option<Reason> {
    let (last, earlier) = history.fixes.split_last()?;
    let mut trees = std::iter::once(start).chain(earlier.iter().map(|fix| &fix.revision.tree));
    let first_undone = trees.position(|tree| *tree == last.revision.tree)?;

    let place = changes.first().map_or("the code".into(), |change| match change.hunks.first() {
        Some(hunk) => format!("{}:{}", change.path, hunk.new.range().start),
        None => change.path.clone(),
    });
    let reason = Reason::FixesUndoEachOther { place };
    for fix in history.fixes.iter().skip(first_undone) {
        history.ledger.decide(fix.finding, FindingStatus::Unresolved, &reason.to_string());
    }
    Some(reason)
}
