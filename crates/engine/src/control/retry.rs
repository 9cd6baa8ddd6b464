//! Decides what follows a failed step: another try, a wait, a pause or an end, or passing the
//! failure to the machine.

use serde::{Deserialize, Serialize};

use super::Halt;
use crate::{Action, Cost, Failure, FailureKind, Limits, Outcome, Pause, Reason, Step, Time, Usd};

/// Seconds before each retry of a transient failure. The CLIs have retried already by then.
const BACKOFF: [Time; 3] = [1, 4, 16];
/// Seconds to wait on a usage limit that names no reset time.
pub const DEFAULT_LIMIT_WAIT: Time = 15 * 60;
/// Seconds for which a backup agent stays, so that a wrong reset time does not cause rapid retries.
const MIN_TIME_UNAVAILABLE: Time = 60;
const MAX_LOST_RUN_RETRIES: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Retries {
    tries: Vec<(Action, Tries)>,
    #[serde(rename = "hold")]
    delay: Option<RetryDelay>,
    /// Seconds spent on usage limits.
    waited: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tries {
    transient: usize,
    #[serde(rename = "losses")]
    lost_runs: u32,
    #[serde(rename = "limits")]
    usage_limit_hits: u32,
    #[serde(rename = "complaint")]
    schema_error: Option<String>,
    #[serde(rename = "floor")]
    min_budget: Usd,
}

/// No step starts before `until`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RetryDelay {
    pub until: Time,
    pub reason: Reason,
}

pub(super) enum RetryDecision {
    /// The machine gets the result.
    Final,
    /// The machine is not given the result, so it asks for the step again.
    Again,
    Halt(Halt),
}

impl Retries {
    pub fn decide_retry(
        &mut self,
        now: Time,
        limits: &Limits,
        step: &Step,
        cost: Cost,
        failure: &Failure,
    ) -> RetryDecision {
        let mut tries = self.of(&step.action).cloned().unwrap_or_default();
        let failure = failure.clone();
        let decision = match failure.kind {
            FailureKind::Stopped | FailureKind::NeedsSetup => RetryDecision::Again,
            FailureKind::Lost if tries.lost_runs < MAX_LOST_RUN_RETRIES => {
                tries.lost_runs += 1;
                RetryDecision::Again
            }
            FailureKind::BadAnswer if tries.schema_error.is_none() => {
                tries.schema_error = Some(failure.message_and_hint());
                RetryDecision::Again
            }
            FailureKind::Transient if tries.transient < BACKOFF.len() => {
                let until = now.saturating_add(BACKOFF[tries.transient]);
                self.delay_until(until, Reason::Retrying { failure });
                tries.transient += 1;
                RetryDecision::Again
            }
            FailureKind::UsageLimit { resets_at } => {
                // Back off exponentially, so that a wrong reset time does not cause rapid retries.
                let soonest = now.saturating_add(4_i64.pow(tries.usage_limit_hits.min(5)));
                let until =
                    resets_at.unwrap_or(now.saturating_add(DEFAULT_LIMIT_WAIT)).max(soonest);
                tries.usage_limit_hits = tries.usage_limit_hits.saturating_add(1);
                self.wait_for_limit(now, until, limits, failure)
            }
            FailureKind::Budget if step.action.role().is_some() => {
                // Try again only with twice the budget. The minimum doubles each time, so
                // `max_cost` ends this.
                let minimum = cost.amount.max(step.min_budget).max(Usd::from_cents(1));
                tries.min_budget = minimum * 2;
                RetryDecision::Again
            }
            FailureKind::DailyCost => {
                RetryDecision::Halt(Halt::End(Outcome::CostCap, Reason::DailyLimit { failure }))
            }
            FailureKind::Storage => RetryDecision::Halt(Halt::failed(failure)),
            FailureKind::Auth | FailureKind::Credit => {
                RetryDecision::Halt(Halt::Pause(Pause::NeedsLogin, Reason::StepFailed { failure }))
            }
            FailureKind::Signing => {
                RetryDecision::Halt(Halt::Pause(Pause::Signing, Reason::StepFailed { failure }))
            }
            FailureKind::Lost
            | FailureKind::BadAnswer
            | FailureKind::Transient
            | FailureKind::Budget
            | FailureKind::TooLong
            | FailureKind::TimedOut
            | FailureKind::Idle
            | FailureKind::ReadOnlyRunWrote
            | FailureKind::RemoteIsAhead
            | FailureKind::NotReady
            | FailureKind::NotReviewed
            | FailureKind::SessionNotUnique
            | FailureKind::WrongModel
            | FailureKind::Other => RetryDecision::Final,
        };
        self.forget(&step.action);
        self.tries.push((step.action.clone(), tries));
        decision
    }

    /// When to try an agent again, if `failure` shows a usage limit, or an outage that the quick
    /// retries have not outlasted.
    pub fn unavailable_until(&self, now: Time, action: &Action, failure: &Failure) -> Option<Time> {
        let retries = self.of(action).map_or(0, |tries| tries.transient);
        let resets_at = match failure.kind {
            FailureKind::UsageLimit { resets_at } => resets_at,
            FailureKind::Transient if retries >= BACKOFF.len() => None,
            _ => return None,
        };
        let until = resets_at.unwrap_or(now.saturating_add(DEFAULT_LIMIT_WAIT));
        Some(until.max(now.saturating_add(MIN_TIME_UNAVAILABLE)))
    }

    pub fn forget(&mut self, action: &Action) {
        self.tries.retain(|(tried, _)| !is_same(tried, action));
    }

    pub fn schema_error(&self, action: &Action) -> Option<String> {
        self.of(action)?.schema_error.clone()
    }

    pub fn min_budget(&self, action: &Action) -> Usd {
        self.of(action).map_or(Usd::ZERO, |tries| tries.min_budget)
    }

    pub fn delay(&self) -> Option<&RetryDelay> {
        self.delay.as_ref()
    }

    /// The end of the delay, if that is later than `now`.
    pub fn delay_at(&mut self, now: Time) -> Option<Time> {
        self.end_delay(now);
        self.delay.as_ref().map(|delay| delay.until)
    }

    pub fn end_delay(&mut self, at: Time) {
        self.delay.take_if(|delay| delay.until <= at);
    }

    fn of(&self, action: &Action) -> Option<&Tries> {
        self.tries.iter().find(|(tried, _)| is_same(tried, action)).map(|(_, tries)| tries)
    }

    fn delay_until(&mut self, until: Time, reason: Reason) {
        if self.delay.as_ref().is_none_or(|delay| delay.until < until) {
            self.delay = Some(RetryDelay { until, reason });
        }
    }

    fn wait_for_limit(
        &mut self,
        now: Time,
        until: Time,
        limits: &Limits,
        failure: Failure,
    ) -> RetryDecision {
        // Parallel runs hit the same limit, so only the time beyond the current delay counts.
        let from = self.delay.as_ref().map_or(now, |delay| delay.until.max(now));
        let more = u64::try_from(until.saturating_sub(from)).unwrap_or(0);
        self.waited = self.waited.saturating_add(more);
        if self.waited > limits.max_wait.as_secs() {
            let reason = Reason::UsageLimitTooLong { failure };
            return RetryDecision::Halt(Halt::End(Outcome::TimeCap, reason));
        }
        self.delay_until(until, Reason::UsageLimit { failure });
        RetryDecision::Again
    }
}

/// Whether two actions are tries of the same thing. The tries of a prompt loop's round start from
/// different commits, because each keeps the files of the one before.
fn is_same(tried: &Action, action: &Action) -> bool {
    tried == action || (tried.is_work() && action.is_work())
}
