//! The control layer, which drives any [`Machine`](crate::machine::Machine). It gives each step a
//! key, and handles cancel, pause, caps, retries and usage limits.

mod budget;
mod hooks;
mod request;
mod retry;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::budget::Caps;
use self::budget::{Budget, Estimate};
pub use self::hooks::Hook;
pub use self::request::{Commands, Refusal, SettingsChange};
use self::retry::{Retries, RetryDecision, RetryDelay};
use crate::machine::AnyMachine;
use crate::operation::{Context, Operations};
use crate::{
    Action, Cost, Failure, FailureKind, History, LeftOutReason, Limits, LoopConfig, Note, Outcome,
    Pause, PublishOptions, Rates, Reason, Role, Spend, State, Status, Step, StepKey, StepResult,
    Time, Usd,
};

/// Raise this when a serialized [`Loop`] of the previous version would be misread.
pub const CHECKPOINT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    limits: Limits,
    /// The number of the last round that `daily_rounds_per_branch` allows today.
    last_round_today: u32,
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
    #[serde(rename = "errands")]
    operations: Operations,
    /// Running time along the longest chain of steps. It comes from their results, not from a
    /// clock, so neither a laptop's sleep nor a dead daemon can distort it.
    clock: Duration,
    holds_worktree: bool,
    /// The loop is to pause once the current round is over.
    pausing: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<(StepKey, Hook)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum RunState {
    #[serde(rename = "Going")]
    Active,
    /// The loop is about to pause or end, and waits for the steps in flight.
    Halting(Halt, Urgency),
    Halted(Halt),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Halt {
    Pause(Pause, Reason),
    End(Outcome, Reason),
}

impl Halt {
    pub fn by_user() -> Self {
        Self::Pause(Pause::User, Reason::PausedByUser)
    }

    pub fn failed(failure: Failure) -> Self {
        Self::End(Outcome::Failed, Reason::StepFailed { failure })
    }

    pub fn internal_error(what: &str) -> Self {
        Self::End(Outcome::Failed, Reason::InternalError { what: what.into() })
    }

    /// Ends the loop as unresolved if the last review skipped any file as too large. Otherwise
    /// `None`.
    pub fn too_large(history: &History) -> Option<Self> {
        let files =
            history.left_out.iter().filter(|file| file.why == LeftOutReason::TooLarge).count();
        (files > 0).then_some(Self::End(Outcome::Unresolved, Reason::FilesTooLarge { files }))
    }

    fn time_cap() -> Self {
        Self::End(Outcome::TimeCap, Reason::OutOfTime)
    }
}

/// What happens to the steps in flight when a loop is about to pause or end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Urgency {
    /// Runs that have started may finish, since they are paid for. Timers and queued runs stop.
    AfterRuns,
    Now,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pending {
    step: Step,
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
            last_round_today: history.round().saturating_add(rounds_left_today),
            operations: Operations::new(config.applies_at_end()),
            machine: AnyMachine::new(config),
            history,
            run_state: RunState::Active,
            pending: BTreeMap::new(),
            next_key: StepKey(1),
            budget: Budget::default(),
            retries: Retries::default(),
            clock: Duration::ZERO,
            holds_worktree: false,
            pausing: false,
            hooks: Vec::new(),
        }
    }

    #[must_use]
    pub fn publish_options(mut self, publish_options: PublishOptions) -> Self {
        self.operations.publish_options = publish_options;
        self
    }

    /// Sets what the loop's runs are expected to cost.
    pub fn set_rates(&mut self, rates: Rates) {
        self.budget.rates = rates;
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
        self.clock = status.running_time;
        self.holds_worktree = status.outcome.is_none();
        self
    }

    /// The steps to start now. Each is handed out once, and stays pending until it is recorded.
    pub fn next(&mut self, now: Time) -> Vec<Step> {
        let first_new = self.next_key;
        if self.run_state == RunState::Active
            && let Err(halt) = self.advance(now)
        {
            self.halt(halt, Urgency::AfterRuns);
        }
        if self.run_state != RunState::Active && self.pending.is_empty() {
            self.finish_stopping();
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
            self.clock = self.clock.max(issued_at.saturating_add(result.took));
        }
        result.output = self.machine.record_try(&mut self.history, &step.action, result.output);
        self.budget.settle(&step.action, result.cost, result.output.is_ok());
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
                let decision = match &result.output {
                    Ok(_) => RetryDecision::Final,
                    Err(failure) => self.decide_retry(now, &step, result.cost, failure),
                };
                let halt = match decision {
                    RetryDecision::Final => {
                        self.retries.forget(&step.action);
                        self.machine.record(&mut self.history, &step.action, result.output).err()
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
    pub fn archive(&mut self) -> bool {
        self.machine.archive(&mut self.history)
    }

    pub fn note(&mut self, note: Note) {
        self.history.note(note);
    }

    pub fn status(&self) -> Status {
        let mut status = Status {
            state: State::Running,
            phase: None,
            outcome: None,
            pause: None,
            reason: None,
            waiting_until: None,
            cost: self.budget.spent,
            running_time: self.clock,
        };
        let phase = self.pending().find_map(|step| step.action.phase());
        match &self.run_state {
            RunState::Active => match (self.retries.delay(), self.pending().next()) {
                (Some(RetryDelay { until, reason }), _) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason = Some(reason.clone());
                }
                (None, Some(Step { action: Action::Sleep { until }, .. })) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason =
                        Some(Reason::WaitingForNextRound { round: self.history.round() + 1 });
                }
                _ => {
                    status.phase = phase;
                    status.reason = self.pausing.then_some(Reason::PausingAfterRound);
                }
            },
            RunState::Halting(halt, _) => {
                status.phase = phase;
                if let Halt::Pause(..) = halt {
                    status.reason = Some(Reason::PausingAfterRuns);
                }
            }
            RunState::Halted(Halt::Pause(pause, reason)) => {
                status.state = State::Paused;
                status.pause = Some(*pause);
                status.reason = Some(reason.clone());
            }
            RunState::Halted(Halt::End(outcome, reason)) => {
                status.state = State::Done;
                status.outcome = Some(*outcome);
                status.reason = Some(reason.clone());
            }
        }
        status
    }

    fn advance(&mut self, now: Time) -> Result<(), Halt> {
        self.update_prompt();
        let caps = Caps {
            limits: &self.limits,
            last_round_today: self.last_round_today,
            budget: &self.budget,
            retries: &self.retries,
            running: self.pending.values().map(|pending| &pending.step.action).collect(),
            now,
            pausing: self.pausing,
        };
        let mut wanted = self.machine.next(&mut self.history, &caps)?;
        // A step that is no longer wanted, such as for a dismissed finding, still uses the
        // worktree.
        if self.pending().any(|step| !step.action.is_sleep() && !wanted.contains(&step.action)) {
            return Ok(());
        }
        wanted.retain(|action| self.pending().all(|step| step.action != *action));
        if wanted.is_empty() {
            return Ok(());
        }
        if self.clock >= self.limits.max_time && wanted.iter().any(Action::is_run) {
            return Err(Halt::time_cap());
        }
        let (agents, others): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|action| action.role().is_some());
        let estimates: Vec<_> = agents.chunks(1).map(|action| caps.estimate(action)).collect();
        let reserved_for_later = self.machine.reserved_for_later(&self.history, &caps);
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
        let (mut timeout, time_left) =
            (self.limits.run_timeout, self.limits.max_time.saturating_sub(self.clock));
        if self.run_state == RunState::Active {
            timeout = timeout.min(time_left);
        }
        self.holds_worktree |= action.is_run();
        let key = self.take_key();
        let schema_error = self.retries.schema_error(&action);
        let step = Step {
            key,
            round: self.history.round(),
            action,
            budget,
            floor: estimate.least,
            forecast: estimate.likely.min(budget),
            timeout,
            time_left,
            schema_error,
        };
        self.pending.insert(key, Pending { step, issued_at: self.clock, is_obsolete: false });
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
        if failure.kind == FailureKind::TimedOut && self.clock >= self.limits.max_time {
            return RetryDecision::Halt(Halt::time_cap());
        }
        if !failure.kind.is_interruption() && !self.machine.retries_agents() {
            return RetryDecision::Final;
        }
        self.retries.decide_retry(now, &self.limits, step, cost, failure)
    }

    fn update_outcome(&mut self) {
        if let RunState::Halting(halt, _) | RunState::Halted(halt) = &mut self.run_state {
            self.machine.update_outcome(halt, &self.history, &self.limits);
        }
    }

    /// The operations and what they work on, unless the loop is still going.
    fn operations_in_context(&mut self) -> Option<(&mut Operations, Context<'_>)> {
        let (RunState::Halting(halt, _) | RunState::Halted(halt)) = &self.run_state else {
            return None;
        };
        let context = Context { machine: &mut *self.machine, history: &mut self.history, halt };
        Some((&mut self.operations, context))
    }

    /// Begins to pause or end the loop. If it is already doing so, the first reason is kept, except
    /// that an end replaces a pause.
    fn halt(&mut self, halt: Halt, urgency: Urgency) {
        match &mut self.run_state {
            RunState::Active => self.run_state = RunState::Halting(halt, urgency),
            RunState::Halting(first, current_urgency) => {
                if matches!((&*first, &halt), (Halt::Pause(..), Halt::End(..))) {
                    *first = halt;
                }
                *current_urgency = urgency.max(*current_urgency);
            }
            RunState::Halted(_) => {}
        }
    }

    /// Called when no step is in flight. Runs the operations, releases the worktree, and only then
    /// marks the loop as paused or ended.
    fn finish_stopping(&mut self) {
        let (RunState::Halting(halt, _) | RunState::Halted(halt)) = self.run_state.clone() else {
            return;
        };
        let is_end = matches!(halt, Halt::End(..));
        if let Some(action) = self.machine.detach_action(&self.history)
            && (is_end || self.operations.is_active())
        {
            return self.issue(action);
        }
        if let RunState::Halting(Halt::End(outcome, _), _) = self.run_state {
            self.machine.on_end(&mut self.history);
            self.operations.on_end(outcome, &*self.machine, &mut self.history);
            if self.history.steering.iter().any(|steer| steer.round > self.history.round()) {
                self.history.note(Note::MessageNotDelivered);
            }
        }
        if let Some((operations, context)) = self.operations_in_context()
            && let Some(action) = operations.next(context)
        {
            return self.issue(action);
        }
        if is_end && self.holds_worktree {
            return self.issue(Action::Release);
        }
        self.operations.on_stopped();
        self.pausing = false;
        self.run_state = RunState::Halted(match halt {
            Halt::End(..) | Halt::Pause(Pause::ProtectedPath, _) => halt,
            Halt::Pause(..) => self.machine.required_pause().unwrap_or(halt),
        });
    }
}
