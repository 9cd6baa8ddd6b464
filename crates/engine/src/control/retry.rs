//! What becomes of a failed step: another try, a wait, a halt, or a failure for the machine.

use serde::{Deserialize, Serialize};

use super::Halt;
use crate::{Action, Cost, Failure, FailureKind, Limits, Outcome, Pause, Reason, Step, Time, Usd};

/// Seconds before each retry of a transient failure. The CLIs have retried already by then.
const BACKOFF: [Time; 3] = [1, 4, 16];
/// Seconds to wait on a usage limit that names no reset time.
const BLIND_WAIT: Time = 15 * 60;
const MAX_LOSSES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Retries {
    tries: Vec<(Action, Tries)>,
    hold: Option<Hold>,
    /// Seconds spent on usage limits.
    waited: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tries {
    transient: usize,
    losses: u32,
    limits: u32,
    complaint: Option<String>,
    floor: Usd,
}

/// No step starts before `until`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Hold {
    pub until: Time,
    pub reason: Reason,
}

pub(super) enum RetryDecision {
    /// The machine gets the result.
    Final,
    /// The machine hears nothing, so it asks again.
    Again,
    Halt(Halt),
}

impl Retries {
    pub fn rule_on(
        &mut self,
        now: Time,
        limits: &Limits,
        step: &Step,
        cost: Cost,
        failure: &Failure,
    ) -> RetryDecision {
        let mut tries = self.of(&step.action).cloned().unwrap_or_default();
        let failure = failure.clone();
        let ruling = match failure.kind {
            FailureKind::Stopped | FailureKind::NeedsSetup => RetryDecision::Again,
            FailureKind::Lost if tries.losses < MAX_LOSSES => {
                tries.losses += 1;
                RetryDecision::Again
            }
            FailureKind::BadAnswer if tries.complaint.is_none() => {
                tries.complaint = Some(failure.message_and_hint());
                RetryDecision::Again
            }
            FailureKind::Transient if tries.transient < BACKOFF.len() => {
                let until = now.saturating_add(BACKOFF[tries.transient]);
                self.hold_until(until, Reason::Retrying { failure });
                tries.transient += 1;
                RetryDecision::Again
            }
            FailureKind::UsageLimit { resets_at } => {
                // A reset time that keeps proving wrong must not make a busy loop.
                let soonest = now.saturating_add(4_i64.pow(tries.limits.min(5)));
                let until = resets_at.unwrap_or(now.saturating_add(BLIND_WAIT)).max(soonest);
                tries.limits = tries.limits.saturating_add(1);
                self.wait_out(now, until, limits, failure)
            }
            FailureKind::Budget if step.action.role().is_some() => {
                // Worth another try only with clearly more. The floor grows, so this ends.
                let least = cost.amount.max(step.floor).max(Usd::from_cents(1));
                tries.floor = least * 2;
                RetryDecision::Again
            }
            FailureKind::DailyCost => {
                RetryDecision::Halt(Halt::End(Outcome::CostCap, Reason::DailyLimit { failure }))
            }
            FailureKind::Storage => RetryDecision::Halt(Halt::failed(failure)),
            FailureKind::Auth | FailureKind::Credit => {
                RetryDecision::Halt(Halt::Pause(Pause::NeedsLogin, Reason::StepFailed { failure }))
            }
            FailureKind::Lost
            | FailureKind::BadAnswer
            | FailureKind::Transient
            | FailureKind::Budget
            | FailureKind::TooLong
            | FailureKind::TimedOut
            | FailureKind::Idle
            | FailureKind::Wrote
            | FailureKind::Behind
            | FailureKind::NotReady
            | FailureKind::NotReviewed
            | FailureKind::Unidentified
            | FailureKind::WrongModel
            | FailureKind::Other => RetryDecision::Final,
        };
        self.forget(&step.action);
        self.tries.push((step.action.clone(), tries));
        ruling
    }

    pub fn forget(&mut self, action: &Action) {
        self.tries.retain(|(tried, _)| !is_same(tried, action));
    }

    pub fn complaint(&self, action: &Action) -> Option<String> {
        self.of(action)?.complaint.clone()
    }

    pub fn floor(&self, action: &Action) -> Usd {
        self.of(action).map_or(Usd::ZERO, |tries| tries.floor)
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// The end of the hold, if it lasts beyond `now`.
    pub fn hold_at(&mut self, now: Time) -> Option<Time> {
        self.woke(now);
        self.hold.as_ref().map(|hold| hold.until)
    }

    pub fn woke(&mut self, at: Time) {
        self.hold.take_if(|hold| hold.until <= at);
    }

    fn of(&self, action: &Action) -> Option<&Tries> {
        self.tries.iter().find(|(tried, _)| is_same(tried, action)).map(|(_, tries)| tries)
    }

    fn hold_until(&mut self, until: Time, reason: Reason) {
        if self.hold.as_ref().is_none_or(|hold| hold.until < until) {
            self.hold = Some(Hold { until, reason });
        }
    }

    fn wait_out(
        &mut self,
        now: Time,
        until: Time,
        limits: &Limits,
        failure: Failure,
    ) -> RetryDecision {
        // Parallel runs meet the same limit, and the wait is charged once.
        let from = self.hold.as_ref().map_or(now, |hold| hold.until.max(now));
        let more = u64::try_from(until.saturating_sub(from)).unwrap_or(0);
        self.waited = self.waited.saturating_add(more);
        if self.waited > limits.max_wait.as_secs() {
            let reason = Reason::UsageLimitTooLong { failure };
            return RetryDecision::Halt(Halt::End(Outcome::TimeCap, reason));
        }
        self.hold_until(until, Reason::UsageLimit { failure });
        RetryDecision::Again
    }
}

/// Each try of a prompt loop's round starts at the files that the one before left.
fn is_same(tried: &Action, action: &Action) -> bool {
    tried == action || (tried.is_work() && action.is_work())
}
