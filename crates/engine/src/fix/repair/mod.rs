//! Fixes confirmed findings one at a time, then checks and accepts the round's commits.

mod accept;
mod attempt;
mod stranded;
mod work;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use self::attempt::{Attempt, Progress};
use super::triage::CONFIRMED;
use super::{FixMachine, Mode, Stage};
use crate::control::{Allowance, Halt};
use crate::rules::Bar;
use crate::{
    Action, Book, CheckStatus, FileChange, Finding, FindingId, FindingStatus, Outcome, Revision,
    Role, Rule,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Repairs {
    /// The front one is being worked on.
    queue: VecDeque<Attempt>,
    /// Commits on top of the head that await the check, oldest first.
    made: Vec<Made>,
    /// Findings of the first round whose last try got no further than its verify run.
    refused: Vec<FindingId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Made {
    attempt: Attempt,
    revision: Revision,
    changes: Vec<FileChange>,
    message: String,
}

impl Repairs {
    /// Queues a confirmed finding: a failing check first, then by severity.
    pub fn enqueue(&mut self, book: &Book, id: FindingId) {
        if self.has(id) {
            return;
        }
        let rank = |id| {
            let finding = book.ledger.get(id);
            let weight = finding.map(|finding| (is_check(finding), finding.claim.severity));
            (std::cmp::Reverse(weight), id)
        };
        let later = |queued: &Attempt| queued.is_fresh() && rank(queued.finding) > rank(id);
        let position = self.queue.iter().position(later).unwrap_or(self.queue.len());
        self.queue.insert(position, Attempt::new(id, book.head.commit.clone()));
    }

    pub fn withdraw(&mut self, id: FindingId) {
        self.queue.retain(|attempt| attempt.finding != id);
    }

    /// A proof holds for the check that gave it, so a fix that rests on one starts again.
    pub fn forget_proofs(&mut self) {
        while let Some(made) = self.made.pop_if(|made| made.attempt.is_proven()) {
            self.queue.push_front(made.attempt);
        }
        for attempt in self.queue.iter_mut().filter(|attempt| attempt.is_proven()) {
            *attempt = Attempt::new(attempt.finding, attempt.confirmed_at.clone());
        }
    }

    pub fn has(&self, id: FindingId) -> bool {
        self.has_made(id) || self.queue.iter().any(|attempt| attempt.finding == id)
    }

    pub fn has_made(&self, id: FindingId) -> bool {
        self.made.iter().any(|made| made.attempt.finding == id)
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.made.is_empty()
    }

    pub fn is_verifying(&self) -> bool {
        self.queue
            .front()
            .is_some_and(|attempt| matches!(attempt.progress, Progress::Verify { .. }))
    }

    /// The commit that the next fix builds on.
    fn tip<'a>(&'a self, book: &'a Book) -> &'a Revision {
        self.made.last().map_or(&book.head, |made| &made.revision)
    }
}

fn is_check(finding: &Finding) -> bool {
    finding.rule == Some(Rule::CheckFails)
}

impl FixMachine {
    /// `None` when something was decided, and the machine should look again.
    pub(super) fn repair(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Option<Action>, Halt> {
        self.repairs.queue.retain(|attempt| book.ledger.is_open(attempt.finding));
        let red = book.check == CheckStatus::Failed;
        // On a head that fails the check, one fix must mend that before any other can be judged.
        // And a test that fails proves nothing unless the check passed without it.
        let one_by_one = red || self.brief.mode == Mode::Prove;
        let check_now = one_by_one && !self.repairs.made.is_empty();
        let Some(front) = self.repairs.queue.front().filter(|_| !check_now) else {
            if self.repairs.made.is_empty() {
                self.stage = Stage::Decide;
                return Ok(None);
            }
            return Ok(self.check_made(book));
        };
        if !front.is_fresh() {
            return Ok(self.continue_attempt(book));
        }

        let id = front.finding;
        let mends_check = book.ledger.get(id).is_some_and(is_check);
        let obstacle = match self.brief.mode {
            Mode::NoFix => Some("this loop does not fix"),
            _ if red && !mends_check => Some("no fix can be accepted while the check fails"),
            Mode::Prove if !self.checker.has_check() => Some("with no check, no fix can be proven"),
            Mode::Fix | Mode::Prove => None,
        };
        if let Some(obstacle) = obstacle {
            if let Some(finding) = book.ledger.get_mut(id) {
                let why = finding.reason.strip_prefix(CONFIRMED).unwrap_or(&finding.reason);
                let reason = format!("confirmed, but {obstacle}: {why}");
                finding.decide(FindingStatus::Unresolved, &reason);
            }
            return Ok(None);
        }

        let prove = self.brief.mode == Mode::Prove && !mends_check;
        match self.shortfall(book, allowance, prove) {
            None => {
                let tip = self.repairs.tip(book).commit.clone();
                if let Some(front) = self.repairs.queue.front_mut() {
                    front.begin(prove, &tip);
                }
                Ok(None)
            }
            Some(_) if !self.repairs.made.is_empty() => Ok(self.check_made(book)),
            // The fixes that were accepted still get the review that was kept for them.
            Some(_) if book.reviews_of_head() == 0 && book.round() < allowance.last_round() => {
                self.stage = Stage::Decide;
                Ok(None)
            }
            Some(halt) => Err(halt),
        }
    }

    /// Where other fixes call for a new round anyway, the refused findings go back to triage in it.
    pub(super) fn reopen_refused(&mut self, book: &mut Book, allowance: &Allowance<'_>) {
        // This round's review, then those of the fix.
        let reviews = self.review_runs(allowance.limits).saturating_add(self.parts);
        let room = book.round() < allowance.last_round()
            && allowance.covers(&[(Role::Review, reviews), (Role::Fix, 1), (Role::Verify, 1)]);
        let due = room && book.reviews_of_head() == 0 && !book.fixes.is_empty();
        for id in std::mem::take(&mut self.repairs.refused).into_iter().filter(|_| due) {
            if book.ledger.get(id).is_some_and(|found| found.status == FindingStatus::Unresolved) {
                self.back_to_triage(book, id);
            }
        }
    }

    /// Triage has confirmed the finding before, so it does not rest on one review's word.
    fn back_to_triage(&mut self, book: &mut Book, id: FindingId) {
        book.ledger.decide(id, FindingStatus::Open, "awaits triage after other fixes");
        self.triages.enqueue(id, Bar::Normal);
        self.triages.corroborate(id);
    }

    /// No fix starts unless the rounds and the budget left cover the reviews that must follow it.
    fn shortfall(&self, book: &Book, allowance: &Allowance<'_>, prove: bool) -> Option<Halt> {
        let runs = [
            (Role::Reproduce, u32::from(prove)),
            (Role::Fix, 1),
            (Role::Verify, 1),
            (Role::Review, self.review_runs(allowance.limits)),
        ];
        if book.round() >= allowance.last_round() {
            let cap = allowance.round_cap_name();
            let reason = format!("a fix needs one more round to review it, and {cap} allows none");
            Some(Halt::End(Outcome::RoundCap, reason))
        } else if !allowance.covers(&runs) {
            let cap = allowance.limits.max_cost;
            let reason = format!("what is left of {cap} does not cover a fix and its reviews");
            Some(Halt::End(Outcome::CostCap, reason))
        } else {
            None
        }
    }
}
