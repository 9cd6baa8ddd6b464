//! Fixes confirmed findings one at a time, then checks and accepts the round's commits.

mod accept;
mod attempt;
mod unaccepted;
mod work;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use self::attempt::{FixAttempt, Progress};
use super::triage::may_work_on_optional;
use super::{FixMachine, Mode, Stage};
use crate::control::{ControlState, Halt};
use crate::{
    Action, CheckStatus, FileChange, Finding, FindingId, FindingStatus, History, Outcome, Reason,
    Revision, Role, Rule, Triage,
};

/// If a later review finds a fix incomplete, its finding gets one more fix.
const MAX_FIXES_PER_FINDING: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FixQueue {
    /// The front one is being worked on.
    queue: VecDeque<FixAttempt>,
    /// Commits on top of the head that await the check, oldest first.
    #[serde(rename = "made")]
    pending_commits: Vec<PendingCommit>,
    /// The conversation in which this round's fixes are made.
    session: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PendingCommit {
    attempt: FixAttempt,
    revision: Revision,
    changes: Vec<FileChange>,
    message: String,
}

impl PendingCommit {
    /// The attempt, set back to commit the same change on another commit.
    fn into_attempt(self) -> FixAttempt {
        let candidate = self.revision.commit;
        let progress = Progress::Commit { candidate, message: self.message, rewritten: false };
        FixAttempt { progress, ..self.attempt }
    }
}

impl FixQueue {
    /// Queues a confirmed finding: a failing check first, then those that block, then by severity.
    pub fn enqueue(&mut self, history: &History, id: FindingId, triage: Option<Triage>) {
        if self.has(id) {
            return;
        }
        let weight = |found: &Finding| {
            (is_failing_check_finding(found), found.status.blocks(), found.claim.severity)
        };
        let rank = |id| (std::cmp::Reverse(history.ledger.get(id).map(weight)), id);
        let later = |queued: &FixAttempt| queued.is_fresh() && rank(queued.finding) > rank(id);
        let position = self.queue.iter().position(later).unwrap_or(self.queue.len());
        let mut attempt = FixAttempt::new(id, history.head.commit.clone());
        if let Some(triage) = triage {
            attempt.evidence = triage.reason;
            attempt.duplicate_of = triage.duplicate_of.and_then(|id| id.parse().ok());
        }
        self.queue.insert(position, attempt);
    }

    /// Marks as duplicates the queued findings that triage says have the same cause as the first
    /// one. Only queued findings are merged, so one that is reported after the fix is handled
    /// separately.
    fn merge_duplicates(&mut self, history: &mut History) {
        let Some(front) = self.queue.pop_front() else { return };
        self.queue.retain(|other| {
            let is_same = other.duplicate_of == Some(front.finding)
                || front.duplicate_of == Some(other.finding);
            let finding = history.ledger.get_mut(other.finding);
            let Some(finding) = finding.filter(|found| is_same && found.remainder.is_none()) else {
                return true;
            };
            let reason = format!("it has the same cause as {}: {}", front.finding, other.evidence);
            finding.decide(FindingStatus::Duplicate, &reason);
            finding.claim.same_as = Some(front.finding.to_string());
            false
        });
        self.queue.push_front(front);
    }

    pub fn end_conversation(&mut self) {
        self.session = None;
    }

    /// How many findings that block are waiting for their fix.
    pub fn blocking(&self, history: &History) -> u32 {
        self.queue.iter().map(|attempt| u32::from(history.ledger.is_open(attempt.finding))).sum()
    }

    pub fn withdraw(&mut self, id: FindingId) {
        self.queue.retain(|attempt| attempt.finding != id);
    }

    /// Starts again each fix that was proven by a failing test, because the check has been
    /// replaced.
    pub fn forget_proofs(&mut self) {
        while let Some(pending) = self.pending_commits.pop_if(|pending| pending.attempt.is_proven())
        {
            self.queue.push_front(pending.attempt);
        }
        for attempt in self.queue.iter_mut().filter(|attempt| attempt.is_proven()) {
            let evidence = std::mem::take(&mut attempt.evidence);
            *attempt = FixAttempt {
                evidence,
                ..FixAttempt::new(attempt.finding, attempt.confirmed_at.clone())
            };
        }
    }

    /// Starts every fix again on a new head. Work that is already paid for is committed anew.
    pub fn restart_on_new_head(&mut self) {
        self.session = None;
        for attempt in &mut self.queue {
            if !attempt.has_work_to_commit() {
                attempt.progress = Progress::Unstarted;
            }
        }
        for pending in self.pending_commits.drain(..).rev() {
            self.queue.push_front(pending.into_attempt());
        }
    }

    /// Whether an agent has already made the finding's fix, which awaits its commit.
    pub fn has_work_to_commit(&self, id: FindingId) -> bool {
        self.queue.iter().any(|attempt| attempt.finding == id && attempt.has_work_to_commit())
    }

    pub fn has(&self, id: FindingId) -> bool {
        self.has_pending_commit(id) || self.queue.iter().any(|attempt| attempt.finding == id)
    }

    pub fn has_pending_commit(&self, id: FindingId) -> bool {
        self.pending_commits.iter().any(|pending| pending.attempt.finding == id)
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.pending_commits.is_empty()
    }

    /// The commit that the next fix builds on.
    fn tip<'a>(&'a self, history: &'a History) -> &'a Revision {
        self.pending_commits.last().map_or(&history.head, |pending| &pending.revision)
    }
}

fn is_failing_check_finding(finding: &Finding) -> bool {
    finding.rule == Some(Rule::CheckFails)
}

impl FixMachine {
    /// The next step, or `None` if the machine's state has changed and the caller should ask again.
    pub(super) fn repair(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Option<Action>, Halt> {
        // The finding about the failing check needs no fix once the check passes.
        let is_settled =
            |finding: &Finding| is_failing_check_finding(finding) && !finding.status.blocks();
        self.fix_queue
            .queue
            .retain(|attempt| !history.ledger.get(attempt.finding).is_some_and(is_settled));
        // Check each fix by itself in two cases. If the head fails the check, that must be fixed
        // before other fixes can be judged. With `--prove`, a failing test counts only if the check
        // passed without it.
        let one_by_one = history.check == CheckStatus::Failed || self.config.mode == Mode::Prove;
        let check_now = one_by_one && !self.fix_queue.pending_commits.is_empty();
        let front =
            self.fix_queue.queue.front().and_then(|attempt| history.ledger.get(attempt.finding));
        // Optional fixes wait while a blocking finding awaits triage.
        let is_due = self.fix_queue.blocking(history) > 0 || !self.triages.has_blocking(history);
        let Some(finding) = front.filter(|_| is_due && !check_now).cloned() else {
            if self.fix_queue.pending_commits.is_empty() {
                self.stage = Stage::Triage;
            }
            return Ok(self.check_pending_commits(history));
        };
        if self.fix_queue.queue.front().is_some_and(FixAttempt::is_fresh) {
            self.begin_attempt(history, &finding);
            return Ok(None);
        }

        let Some(action) = self.continue_attempt(history) else { return Ok(None) };
        if !action.role().is_some_and(Role::may_edit) || control.running.contains(&&action) {
            return Ok(Some(action));
        }
        match self.cap_reached(history, control, &finding, &action) {
            None => Ok(Some(action)),
            Some(_) if !finding.status.blocks() => {
                self.fix_queue.withdraw(finding.id);
                Ok(None)
            }
            Some(_) if !self.fix_queue.pending_commits.is_empty() => {
                Ok(self.check_pending_commits(history))
            }
            Some(halt) => Err(halt),
        }
    }

    fn begin_attempt(&mut self, history: &mut History, finding: &Finding) {
        self.fix_queue.merge_duplicates(history);
        let fixes = history.fixes.iter().filter(|fix| fix.finding == finding.id).count();
        // What a requested fix broke or left undone is part of the request.
        let is_unrequested = self.config.only_requested
            && !finding.is_requested()
            && !is_failing_check_finding(finding)
            && finding.remainder.is_none()
            && !self.triages.is_regression(finding);
        let obstacle = match self.config.mode {
            Mode::NoFix if !finding.is_requested() => Some("fixing is turned off for this loop"),
            _ if is_failing_check_finding(finding) => None,
            _ if is_unrequested => Some("you did not ask for its fix"),
            _ if history.check == CheckStatus::Failed => {
                Some("no fix can be accepted while the check fails")
            }
            _ if fixes >= MAX_FIXES_PER_FINDING && !finding.is_requested() => {
                Some("its second fix is incomplete too")
            }
            Mode::Prove if !self.checker.notices_new_failures() => {
                Some("without a working check, no fix can be proven")
            }
            Mode::Fix | Mode::Prove | Mode::NoFix => None,
        };
        let tip = self.fix_queue.tip(history).commit.clone();
        let Some(front) = self.fix_queue.queue.front_mut() else { return };
        let (Some(obstacle), Some(found)) = (obstacle, history.ledger.get_mut(finding.id)) else {
            // A failing check or job is its own proof, and what a person asks for needs none.
            let needs_no_proof = is_failing_check_finding(finding) || finding.is_required();
            return front.begin(self.config.mode == Mode::Prove && !needs_no_proof, &tip);
        };
        if is_unrequested {
            found.rule = Some(Rule::NotRequested);
        }
        found.leave_unfixed(&format!("confirmed, but {obstacle}: {}", front.evidence));
        self.fix_queue.withdraw(finding.id);
    }

    /// The cap that keeps this run from starting, if any. A blocking finding is fixed even if no
    /// money would be left to review the fix. A non-blocking one is fixed only if the review is
    /// affordable too.
    fn cap_reached(
        &self,
        history: &History,
        control: &ControlState<'_>,
        finding: &Finding,
        run: &Action,
    ) -> Option<Halt> {
        let blocks = finding.status.blocks();
        let pushes = history.published.pushes;
        if self.config.until_green && pushes >= control.limits.max_pushes {
            let reason = Reason::NoPushLeft { pushes, finding: finding.id };
            return Some(Halt::End(Outcome::RoundCap, reason));
        }
        if history.round() >= control.last_round_allowed()
            || !(blocks || may_work_on_optional(finding, history, control))
        {
            let reason = Reason::NoRoundForFix { cap: control.round_limit() };
            return Some(Halt::End(Outcome::RoundCap, reason));
        }
        let estimate = control.estimate(std::slice::from_ref(run));
        let needed = if blocks {
            estimate.minimum
        } else {
            estimate.likely.max(self.cost_of_fix(control)) + self.cost_of_reviewing_fixes(control)
        };
        (needed > control.money_left()).then(|| {
            let reason = Reason::NoMoneyForFix { spend: control.spend(), finding: finding.id };
            Halt::End(Outcome::CostCap, reason)
        })
    }
}
