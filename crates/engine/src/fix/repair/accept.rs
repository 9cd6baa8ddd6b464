//! Checks a round's commits: all at once, and one by one only if that fails.

use super::attempt::Progress;
use super::{Made, is_check};
use crate::control::Halt;
use crate::fix::FixMachine;
use crate::fix::baseline::close_check_finding;
use crate::fix::checker::{Standing, TestEditRuling};
use crate::{Action, Book, CheckStatus, FileChange, FindingStatus, Fix, Outcome, Setback, Sha};

impl FixMachine {
    pub(super) fn check_made(&mut self, book: &mut Book) -> Option<Action> {
        let made = &self.repairs.made;
        let mut failure = None;
        for Made { revision, .. } in [made.last()?, made.first()?] {
            match self.checker.verdict(revision) {
                Standing::Ask(action) => return Some(action),
                Standing::Pass(_) => match self.checker.rule_on_test_edits(revision) {
                    TestEditRuling::Ask(action) => return Some(action),
                    TestEditRuling::Allowed => {
                        let (from, to) = (book.head.commit.clone(), revision.commit.clone());
                        return Some(Action::Accept { from, to });
                    }
                    TestEditRuling::Refused { files, output } => {
                        let why = format!(
                            "the check passes only thanks to the fix's edits to {files}, and a \
                             fix may change only tests that the branch wrote"
                        );
                        failure = Some((why, output));
                    }
                },
                Standing::Fail { what, output } => {
                    failure = Some((format!("{what} fails with the fix"), output));
                }
            }
        }

        // The first commit is at fault. The others are made again without it, ahead of its retry.
        let (why, output) = failure?;
        let mut made = std::mem::take(&mut self.repairs.made).into_iter();
        let Made { attempt, revision, .. } = made.next()?;
        let setback = Setback { why, output: Some(output), work: Some(revision.commit) };
        self.is_in_doubt = true;
        let retry = attempt.roll_back(book, setback);
        let replays = made.map(|Made { mut attempt, revision, message, .. }| {
            let candidate = revision.commit;
            attempt.progress = Progress::Commit { candidate, message, rewritten: false };
            attempt
        });
        for attempt in replays.chain(retry).rev() {
            self.repairs.queue.push_front(attempt);
        }
        None
    }

    /// Enters the commits up to `to` in the book, and ends the loop if they show it to be stalled.
    pub(in crate::fix) fn accept(&mut self, book: &mut Book, to: &Sha) -> Result<(), Halt> {
        let last = self.repairs.made.iter().position(|made| made.revision.commit == *to);
        let Some(last) = last else { return Ok(()) };
        let (round, red) = (book.round(), book.check == CheckStatus::Failed);
        let mut stall = None;
        for Made { attempt, revision, changes, message } in self.repairs.made.drain(..=last) {
            let finding = book.ledger.get_mut(attempt.finding);
            let proven = attempt.is_proven() || (red && finding.as_deref().is_some_and(is_check));
            let fix = Fix { finding: attempt.finding, round, revision, message, proven };
            if let Some(finding) = finding {
                finding.decide(FindingStatus::Fixed, fix.subject());
                finding.commit = Some(fix.revision.commit.clone());
                finding.remainder = None;
            }
            book.head = fix.revision.clone();
            book.fixes.push(fix);

            let worn = self.churn.record(round, &changes);
            let worn = worn.map(|place| format!("fixes reworked {place} in three rounds"));
            stall = undone(book, &self.brief.start.tree, &changes).or(stall).or(worn);
        }
        book.edited_tests = self.checker.edited_tests(&book.head);
        if let Standing::Pass(status) = self.checker.verdict(&book.head) {
            book.check = status;
            close_check_finding(book);
        }
        stall.map_or(Ok(()), |reason| Err(Halt::End(Outcome::Stalled, reason)))
    }
}

/// If the last fix returns to an earlier tree, nothing since that tree counts as fixed.
fn undone(book: &mut Book, start: &Sha, changes: &[FileChange]) -> Option<String> {
    let (last, earlier) = book.fixes.split_last()?;
    let mut trees = std::iter::once(start).chain(earlier.iter().map(|fix| &fix.revision.tree));
    let first_undone = trees.position(|tree| *tree == last.revision.tree)?;

    let place = changes.first().map_or("the code".into(), |change| match change.hunks.first() {
        Some(hunk) => format!("{}:{}", change.path, hunk.new.range().start),
        None => change.path.clone(),
    });
    let reason = format!("fixes undo each other at {place}");
    for fix in book.fixes.iter().skip(first_undone) {
        book.ledger.decide(fix.finding, FindingStatus::Unresolved, &reason);
    }
    Some(reason)
}
