//! The control layer, which drives any [`Machine`](crate::machine::Machine). It gives each step a
//! key, and handles cancel, pause, caps, retries and usage limits.

mod backup;
mod budget;
mod findings;
mod follow;
mod halt;
mod hooks;
mod request;
mod retry;
mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::backup::Backups;
pub(crate) use self::budget::ControlState;
use self::budget::{Budget, Estimate};
use self::follow::PassStart;
pub(crate) use self::halt::Halt;
use self::halt::RunState;
pub use self::halt::Urgency;
pub use self::hooks::Hook;
pub use self::request::{Commands, Refusal, SettingsChange};
pub use self::retry::DEFAULT_LIMIT_WAIT;
use self::retry::{Retries, RetryDecision};
use crate::machine::AnyMachine;
use crate::operation::Operations;
use crate::{
    Action, Cost, Failure, FailureKind, History, Limits, LoopConfig, Note, Outcome, Output,
    PublishOptions, Rates, Reason, Role, Spend, Status, Step, StepKey, StepResult, Time, Usd,
};

/// Raise this when a serialized [`Loop`] of the previous version would be misread.
pub const CHECKPOINT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    limits: Limits,
    /// The number of the last round that `daily_rounds_per_branch` allows today.
    #[serde(rename = "last_round_today")]
    last_round_allowed_today: u32,
    #[serde(rename = "book")]
    history: History,
    machine: AnyMachine,
    #[serde(rename = "course")]
    run_state: RunState,
    pending: BTreeMap<StepKey, Pending>,
    next_key: StepKey,
    #[serde(rename = "purse")]
    budget: Budget,
    retries: Retries,
    #[serde(default, skip_serializing_if = "Backups::is_empty")]
    backups: Backups,
    #[serde(rename = "errands")]
    operations: Operations,
    /// Running time along the longest chain of steps. It comes from their results, not from a
    /// clock, so neither a laptop's sleep nor a dead daemon can distort it.
    #[serde(rename = "clock")]
    running_time: Duration,
    holds_worktree: bool,
    /// The loop is to pause once the current round is over.
    pausing: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<(StepKey, Hook)>,
    #[serde(default)]
    pass_start: PassStart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pending {
    step: Step,
    /// The loop's running time when the step was issued.
    issued_at: Duration,
    /// The user has replaced the command that this step runs, so its result is ignored.
    #[serde(rename = "is_void")]
    is_obsolete: bool,
}

impl Loop {
    pub fn new(
        config: LoopConfig,
        limits: Limits,
        rounds_left_today: u32,
        history: History,
    ) -> Self {
        Self {
            limits,
            last_round_allowed_today: history.round().saturating_add(rounds_left_today),
            operations: Operations::new(config.applies_at_end()),
            machine: AnyMachine::new(config),
            history,
            run_state: RunState::Active,
            pending: BTreeMap::new(),
            next_key: StepKey(1),
            budget: Budget::default(),
            retries: Retries::default(),
            backups: Backups::default(),
            running_time: Duration::ZERO,
            holds_worktree: false,
            pausing: false,
            hooks: Vec::new(),
            pass_start: PassStart::default(),
        }
    }

    #[must_use]
    pub fn with_publish_options(mut self, publish_options: PublishOptions) -> Self {
        self.operations.publish_options = publish_options;
        self
    }

    /// Sets what the loop's runs are expected to cost.
    pub fn set_rates(&mut self, rates: Rates) {
        self.budget.rates = rates;
    }

    /// Names the agent that takes over each role on a usage limit or an outage.
    pub fn set_backup_agents(&mut self, agents: BTreeMap<Role, String>) {
        self.backups = Backups::new(agents);
    }

    /// Carries on from a loop whose checkpoint cannot be read, at its last accepted commit. `self`
    /// must be a new loop that was made from the stored history.
    pub fn restarted_from(mut self, status: &Status, last_key: StepKey) -> Self {
        let reason = status.reason.clone().unwrap_or(Reason::Unclassified(String::new()));
        self.run_state = match (status.outcome, status.pause) {
            (Some(outcome), _) => RunState::Halted(Halt::End(outcome, reason)),
            (None, Some(pause)) => RunState::Halted(Halt::Pause(pause, reason)),
            (None, None) => RunState::Active,
        };
        if self.history.rounds.last().is_some_and(|round| !round.has_result()) {
            self.history.rounds.pop();
            self.machine.restart_round();
        }
        self.next_key = StepKey(last_key.0.saturating_add(1));
        self.budget.spent = status.cost;
        self.running_time = status.running_time;
        self.holds_worktree = status.outcome.is_none();
        self
    }

    /// The steps to start now. Each is handed out once, and stays pending until it is recorded.
    pub fn next(&mut self, now: Time) -> Vec<Step> {
        let first_new = self.next_key;
        loop {
            if self.run_state == RunState::Active
                && let Err(halt) = self.advance(now)
            {
                self.halt(halt, Urgency::AfterRuns);
            }
            if self.run_state == RunState::Active || !self.pending.is_empty() {
                break;
            }
            self.finish_stopping();
            // A loop that stopped only to push is now active again.
            if self.run_state != RunState::Active {
                break;
            }
        }
        if self.history.has_dropped_fix {
            self.update_outcome();
        }
        self.pending.range(first_new..).map(|(_, pending)| pending.step.clone()).collect()
    }

    /// Takes the result of a pending step. A second result for one key is ignored.
    pub fn record(&mut self, now: Time, mut result: StepResult) {
        let Some(Pending { step, issued_at, is_obsolete }) = self.pending.remove(&result.key)
        else {
            return;
        };
        if result.output.as_ref().is_err_and(|failure| failure.kind == FailureKind::NeedsSetup) {
            // The machine now asks for `setup`, and then for this step again.
            return self.machine.forget_worktree();
        }
        if !step.action.is_sleep() {
            self.running_time = self.running_time.max(issued_at.saturating_add(result.took));
        }
        result.output = self.machine.record_try(&mut self.history, &step.action, result.output);
        self.budget.record_cost(&step.action, result.cost, result.output.is_ok());
        if let Some(attempt) =
            self.history.review_record.as_mut().and_then(|record| record.attempts.last_mut())
        {
            attempt.cost += result.cost;
        }

        match step.action {
            Action::Sleep { until } => {
                if result.output.is_ok() {
                    self.retries.end_delay(until);
                }
            }
            Action::Release => {
                self.holds_worktree = false;
                self.machine.forget_worktree();
                if let Err(failure) = result.output {
                    self.history.note(Note::WorktreeNotRemoved { failure });
                }
            }
            _ if is_obsolete => {}
            // While the loop is stopping, a failed refresh must not change its outcome or block an
            // operation.
            Action::Refresh { .. } if self.run_state != RunState::Active => {
                self.machine.record(&mut self.history, &step.action, result.output).ok();
            }
            _ if self.operations.is_active() => {
                if let Some((operations, context)) = self.operations_in_context() {
                    operations.record(context, &step.action, result.output);
                }
            }
            _ => {
                if self.history.is_following && matches!(result.output, Ok(Output::CatchUp(_))) {
                    self.renew_caps();
                }
                let decision = match &result.output {
                    Ok(_) => RetryDecision::Final,
                    Err(failure) => self.decide_retry(now, &step, result.cost, failure),
                };
                let halt = match decision {
                    RetryDecision::Final => {
                        self.retries.forget(&step.action);
                        let action = match step.uses_backup {
                            true => self.backups.as_done_by_backup(&step.action),
                            false => step.action,
                        };
                        self.machine.record(&mut self.history, &action, result.output).err()
                    }
                    RetryDecision::Again => None,
                    RetryDecision::Halt(halt) => Some(halt),
                };
                if let Some(halt) = halt {
                    self.halt(halt, Urgency::AfterRuns);
                }
            }
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Step> {
        self.pending.values().map(|pending| &pending.step)
    }

    /// The key of the last step handed out.
    pub fn last_key(&self) -> StepKey {
        StepKey(self.next_key.0.saturating_sub(1))
    }

    /// Whether the steps in flight should stop, and how soon.
    pub fn urgency(&self) -> Option<Urgency> {
        match self.run_state {
            _ if self.operations.is_cancelled => Some(Urgency::Now),
            RunState::Halting(_, urgency) if !self.operations.is_active() => Some(urgency),
            _ => None,
        }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Drops the old history that no later step reads, and returns whether there was any. Call it
    /// only when the history has just been saved.
    pub fn drop_old_history(&mut self) -> bool {
        self.machine.archive(&mut self.history)
    }

    pub fn note(&mut self, note: Note) {
        self.history.note(note);
    }

    fn advance(&mut self, now: Time) -> Result<(), Halt> {
        self.update_prompt();
        let control = ControlState {
            limits: &self.limits,
            last_round_allowed_today: self.last_round_allowed_today,
            budget: &self.budget,
            retries: &self.retries,
            running: self.pending.values().map(|pending| &pending.step.action).collect(),
            now,
            pausing: self.pausing,
        };
        let mut wanted = self.machine.next(&mut self.history, &control)?;
        // Start nothing while a step that is no longer wanted, such as one for a dismissed finding,
        // is in flight: it is still using the worktree.
        if self.pending().any(|step| !step.action.is_sleep() && !wanted.contains(&step.action)) {
            return Ok(());
        }
        wanted.retain(|action| self.pending().all(|step| step.action != *action));
        if wanted.is_empty() {
            return Ok(());
        }
        if self.running_time >= self.limits.max_time && wanted.iter().any(Action::runs_in_worktree)
        {
            return Err(Halt::time_cap());
        }
        let (agents, others): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|action| action.role().is_some());
        let estimates: Vec<_> = agents.chunks(1).map(|action| control.estimate(action)).collect();
        let reserved_for_later = self.machine.reserved_for_later(&self.history, &control);
        self.backups.hand_back(now);
        if let Some(until) = self.retries.delay_at(now) {
            if self.pausing {
                return Err(Halt::by_user());
            }
            if !self.pending().any(|step| step.action.is_sleep()) {
                self.issue(Action::Sleep { until });
            }
            return Ok(());
        }
        for action in others {
            self.issue(action);
        }
        if agents.is_empty() {
            Ok(())
        } else {
            self.issue_agent_runs(agents, &estimates, reserved_for_later)
        }
    }

    /// Starts as many of these runs as the budget covers. The others wait until those have ended.
    fn issue_agent_runs(
        &mut self,
        agents: Vec<Action>,
        estimates: &[Estimate],
        reserved_for_later: Usd,
    ) -> Result<(), Halt> {
        let reserved: Usd = self.pending().map(|step| step.budget).sum();
        let free = self.limits.max_cost - self.budget.spent.amount - reserved;
        let budgets =
            budget::divide_budget(free, reserved_for_later, estimates, reserved == Usd::ZERO);
        if budgets.is_empty() && self.pending.is_empty() {
            let spend = Spend { spent: self.budget.spent.amount, max_cost: self.limits.max_cost };
            let role = agents.first().and_then(Action::role).unwrap_or(Role::Review);
            return Err(Halt::End(Outcome::CostCap, Reason::NoMoneyForRun { spend, role }));
        }
        for ((action, budget), estimate) in agents.into_iter().zip(budgets).zip(estimates) {
            self.issue_run(action, budget, *estimate);
        }
        Ok(())
    }

    fn issue(&mut self, action: Action) {
        self.issue_run(action, Usd::ZERO, Estimate::default());
    }

    fn issue_run(&mut self, action: Action, budget: Usd, estimate: Estimate) {
        let mut timeout = self.limits.run_timeout;
        let time_left = self.limits.max_time.saturating_sub(self.running_time);
        if self.run_state == RunState::Active {
            timeout = timeout.min(time_left);
        }
        self.holds_worktree |= action.runs_in_worktree();
        let key = self.take_key();
        let schema_error = self.retries.schema_error(&action);
        let uses_backup = self.backups.needed_until(&action).is_some();
        let step = Step {
            key,
            round: self.history.round(),
            action,
            budget,
            min_budget: estimate.minimum,
            forecast: estimate.likely.min(budget),
            timeout,
            time_left,
            schema_error,
            uses_backup,
        };
        self.pending
            .insert(key, Pending { step, issued_at: self.running_time, is_obsolete: false });
    }

    fn take_key(&mut self) -> StepKey {
        let key = self.next_key;
        self.next_key = StepKey(key.0.saturating_add(1));
        key
    }

    fn decide_retry(
        &mut self,
        now: Time,
        step: &Step,
        cost: Cost,
        failure: &Failure,
    ) -> RetryDecision {
        if failure.kind == FailureKind::TimedOut && self.running_time >= self.limits.max_time {
            return RetryDecision::Halt(Halt::time_cap());
        }
        if !failure.kind.is_interruption() && !self.machine.retries_agents() {
            return RetryDecision::Final;
        }
        let Step { action, round, uses_backup, .. } = step;
        if !uses_backup
            && let Some((agent, role)) = self.backups.agent_for(action).cloned().zip(action.role())
            && let Some(until) = self.retries.unavailable_until(now, action, failure)
        {
            self.backups.take_over(action, until);
            self.retries.forget(action);
            let failure = failure.clone();
            self.history.note(Note::BackupTookOver { round: *round, role, agent, failure });
            return RetryDecision::Again;
        }
        // If both agents are at their limits, the wait is for whichever comes back first.
        let mut failure = failure.clone();
        if let FailureKind::UsageLimit { resets_at: Some(resets_at) } = &mut failure.kind
            && let Some(until) = self.backups.needed_until(action)
        {
            *resets_at = until.min(*resets_at);
        }
        self.retries.decide_retry(now, &self.limits, step, cost, &failure)
    }
}
