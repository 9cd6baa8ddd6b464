//! Takes one finding's fix out of the accepted commits.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::FixMachine;
use super::checker::{Standing, TestEditRuling};
use crate::text::last_lines;
use crate::{
    Action, Book, CheckStatus, Committed, DROPPED, Failure, FailureKind, FindingId, FindingStatus,
    Fix, Output, Refusal, Revision,
};

/// Nothing in the book changes until the commits that remain have passed the check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dropping {
    finding: FindingId,
    kept: Vec<Fix>,
    /// The later fixes, which are committed anew.
    to_replay: VecDeque<Fix>,
    tip: Revision,
    accepted: bool,
}

impl Dropping {
    pub fn new(machine: &FixMachine, book: &Book, finding: FindingId) -> Result<Self, Refusal> {
        book.ledger.get(finding).ok_or(Refusal::NoSuchFinding(finding))?;
        let first = book.fixes.iter().position(|fix| fix.finding == finding);
        let (kept, later) = book.fixes.split_at(first.ok_or(Refusal::NotFixed(finding))?);
        Ok(Self {
            finding,
            kept: kept.to_vec(),
            to_replay: later.iter().filter(|fix| fix.finding != finding).cloned().collect(),
            tip: kept.last().map_or(machine.start(), |fix| &fix.revision).clone(),
            accepted: false,
        })
    }

    /// `None` once the fix is gone.
    pub fn next(
        &mut self,
        machine: &mut FixMachine,
        book: &mut Book,
    ) -> Result<Option<Action>, Failure> {
        if let Some(fix) = self.to_replay.front() {
            let commit = Action::Commit {
                candidate: fix.revision.commit.clone(),
                onto: self.tip.commit.clone(),
                message: fix.message.clone(),
            };
            return Ok(machine.checker.preparation(&self.tip).or(Some(commit)));
        }
        let check = match machine.checker.verdict(&self.tip) {
            Standing::Ask(action) => return Ok(Some(action)),
            Standing::Pass(status) => status,
            // With no fix left, the branch is as the user made it.
            Standing::Fail { .. } if self.kept.is_empty() => CheckStatus::Failed,
            Standing::Fail { what, output } => {
                return Err(
                    self.refuse(&format!("{what} fails without it:\n{}", last_lines(&output)))
                );
            }
        };
        if let TestEditRuling::Ask(action) = machine.checker.rule_on_test_edits(&self.tip) {
            return Ok(Some(action));
        }
        if !self.accepted {
            let (from, to) = (book.head.commit.clone(), self.tip.commit.clone());
            return Ok(Some(Action::Accept { from, to }));
        }

        book.head = self.tip.clone();
        book.check = check;
        book.edited_tests = machine.checker.edited_tests(&self.tip);
        book.fixes = std::mem::take(&mut self.kept);
        book.altered = true;
        for fix in &book.fixes {
            if let Some(finding) = book.ledger.get_mut(fix.finding) {
                finding.commit = Some(fix.revision.commit.clone());
            }
        }
        for finding in book.ledger.iter_mut().filter(|finding| finding.round.is_some()) {
            if finding.status == FindingStatus::FixedIndirectly {
                let reason = format!("the dropped fix of {} may have been its fix", self.finding);
                finding.decide(FindingStatus::Unresolved, &reason);
            }
        }
        if let Some(finding) = book.ledger.get_mut(self.finding) {
            finding.commit = None;
            finding.remainder = None;
            finding.decide(FindingStatus::Unresolved, DROPPED);
        }
        // Whatever a capped loop had under way was built on the old commits.
        let checker = machine.checker.clone();
        *machine = FixMachine { checker, ..FixMachine::new(machine.brief.clone()) };
        Ok(None)
    }

    pub fn record(
        &mut self,
        machine: &mut FixMachine,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        if matches!(action, Action::Setup { .. } | Action::Check { .. }) {
            return machine.checker.record(book, action, output);
        }
        match output? {
            Output::Committed(Committed::Made { revision, test_edits, .. }) => {
                machine.checker.saw_commit(&revision, test_edits);
                self.tip = revision.clone();
                self.kept.extend(self.to_replay.pop_front().map(|fix| Fix { revision, ..fix }));
            }
            Output::Committed(Committed::Refused { output, .. }) => {
                return Err(self.refuse(&format!("git refused a commit:\n{}", last_lines(&output))));
            }
            Output::Committed(Committed::Conflict) => {
                let later = self.to_replay.front().map_or(self.finding, |fix| fix.finding);
                let failure = self.refuse(&format!("the fix of {later} builds on it"));
                return Err(failure.with_hint(format!("drop {later} first")));
            }
            _ => self.accepted = true,
        }
        Ok(())
    }

    fn refuse(&self, why: &str) -> Failure {
        Failure::new(
            FailureKind::Other,
            format!("the fix of {} stays, because {why}", self.finding),
        )
    }
}
