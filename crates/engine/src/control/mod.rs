//! The control layer: keys, cancel, pause, caps, retries and usage limits, for every machine.

mod errand;
mod hooks;
mod purse;
mod request;
mod retry;
mod share;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::errand::Errand;
use self::errand::Errands;
pub use self::hooks::Hook;
pub(crate) use self::purse::Allowance;
use self::purse::{Estimate, Purse};
pub use self::request::{Amendment, Commands, Refusal};
use self::retry::{Hold, Retries, Ruling};
pub use self::share::{Posted, Pushed, Shared, Sharing};
use crate::machine::Machine;
use crate::{
    Action, Book, Brief, Cost, Failure, FailureKind, Gap, Limits, Outcome, Pause, Rates, State,
    Status, Step, StepKey, StepResult, Time, Usd, count,
};

/// Raise this when a serialized [`Loop`] of the previous version would be misread.
pub const CHECKPOINT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    limits: Limits,
    /// The last round that the branch's daily allowance covers.
    last_round_today: u32,
    book: Book,
    machine: Machine,
    course: Course,
    pending: BTreeMap<StepKey, Pending>,
    next_key: StepKey,
    purse: Purse,
    retries: Retries,
    errands: Errands,
    /// Running time along the longest chain of steps. It comes from their results, not from a
    /// clock, so neither a laptop's sleep nor a dead daemon can distort it.
    clock: Duration,
    holds_worktree: bool,
    /// It is to pause once its round is over.
    pausing: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<(StepKey, Hook)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Course {
    Going,
    /// Waits for the steps in flight.
    Halting(Halt, Urgency),
    Halted(Halt),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Halt {
    Pause(Pause, String),
    End(Outcome, String),
}

impl Halt {
    pub fn by_user() -> Self {
        Self::Pause(Pause::User, "paused by the user".into())
    }

    pub fn failed(failure: Failure) -> Self {
        Self::End(Outcome::Failed, failure.with_cure())
    }

    /// The end of a loop whose last review left out a file for its size, if it did.
    pub fn too_large(book: &Book) -> Option<Self> {
        let files = book.left_out.iter().filter(|file| file.why == Gap::TooLarge).count();
        let cure = "split the change, or `exclude` them";
        let reason = format!("{} too large to review; {cure}", count(files, "file"));
        (files > 0).then_some(Self::End(Outcome::Unresolved, reason))
    }

    fn time_cap() -> Self {
        Self::End(Outcome::TimeCap, "the loop has used up its running time (max_time)".into())
    }
}

/// What becomes of the steps in flight while a loop halts.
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
    /// Its command has been replaced, so its result counts for nothing.
    is_void: bool,
}

impl Loop {
    pub fn new(brief: Brief, limits: Limits, rounds_left_today: u32, book: Book) -> Self {
        Self {
            limits,
            last_round_today: book.round().saturating_add(rounds_left_today),
            errands: Errands::new(brief.applies_at_end()),
            machine: Machine::new(brief),
            book,
            course: Course::Going,
            pending: BTreeMap::new(),
            next_key: StepKey(1),
            purse: Purse::default(),
            retries: Retries::default(),
            clock: Duration::ZERO,
            holds_worktree: false,
            pausing: false,
            hooks: Vec::new(),
        }
    }

    #[must_use]
    pub fn sharing(mut self, sharing: Sharing) -> Self {
        self.errands.sharing = sharing;
        self
    }

    /// Sets what the loop's runs are expected to cost.
    pub fn set_rates(&mut self, rates: Rates) {
        self.purse.rates = rates;
    }

    /// Takes over from a loop whose checkpoint cannot be read. `self` must be new, made from that
    /// loop's book, so it starts again at the last accepted commit.
    pub fn succeeding(mut self, status: &Status, last_key: StepKey) -> Self {
        let reason = status.reason.clone().unwrap_or_default();
        self.course = match (status.outcome, status.pause) {
            (Some(outcome), _) => Course::Halted(Halt::End(outcome, reason)),
            (None, Some(pause)) => Course::Halted(Halt::Pause(pause, reason)),
            (None, None) => Course::Going,
        };
        if self.book.rounds.last().is_some_and(|round| !round.has_result()) {
            self.book.rounds.pop();
            if let Machine::Prompt(machine) = &mut self.machine {
                machine.lose_sight();
            }
        }
        self.next_key = StepKey(last_key.0.saturating_add(1));
        self.purse.spent = status.cost;
        self.clock = status.running_time;
        self.holds_worktree = status.outcome.is_none();
        self
    }

    /// The steps to start now. Each is handed out once, and stays pending until it is recorded.
    pub fn next(&mut self, now: Time) -> Vec<Step> {
        let first_new = self.next_key;
        if self.course == Course::Going
            && let Err(halt) = self.advance(now)
        {
            self.halt(halt, Urgency::AfterRuns);
        }
        if self.course != Course::Going && self.pending.is_empty() {
            self.wind_down();
        }
        if self.book.altered {
            self.restate();
        }
        self.pending.range(first_new..).map(|(_, pending)| pending.step.clone()).collect()
    }

    /// Takes the result of a pending step. A second result for one key is ignored.
    pub fn record(&mut self, now: Time, mut result: StepResult) {
        let Some(Pending { step, issued_at, is_void }) = self.pending.remove(&result.key) else {
            return;
        };
        if result.output.as_ref().is_err_and(|failure| failure.kind == FailureKind::NeedsSetup) {
            // The machine now asks for `setup`, and then for this step again.
            return self.machine.forget_worktree();
        }
        if !step.action.is_sleep() {
            self.clock = self.clock.max(issued_at.saturating_add(result.took));
        }
        if let (Machine::Prompt(machine), true) = (&mut self.machine, step.action.is_work()) {
            result.output = machine.salvage(&mut self.book, result.output);
        }
        self.purse.settle(&step.action, result.cost, result.output.is_ok());
        if let Some(attempt) = self.book.opinion.as_mut().and_then(|it| it.attempts.last_mut()) {
            attempt.cost += result.cost;
        }

        match step.action {
            Action::Sleep { until } => {
                if result.output.is_ok() {
                    self.retries.woke(until);
                }
            }
            Action::Release => {
                self.holds_worktree = false;
                self.machine.forget_worktree();
                if let Err(failure) = result.output {
                    self.book.note(format!("The worktree could not be removed: {failure}"));
                }
            }
            _ if is_void => {}
            // Its failure must not undo an end, or hold up an errand.
            Action::Gather { .. } if self.course != Course::Going => {
                self.machine.record(&mut self.book, &step.action, result.output).ok();
            }
            _ if self.errands.is_active() => {
                self.errands.record(&mut self.machine, &mut self.book, &step.action, result.output);
            }
            _ => {
                let ruling = match &result.output {
                    Ok(_) => Ruling::Final,
                    Err(failure) => self.rule_on(now, &step, result.cost, failure),
                };
                let halt = match ruling {
                    Ruling::Final => {
                        self.retries.forget(&step.action);
                        self.machine.record(&mut self.book, &step.action, result.output).err()
                    }
                    Ruling::Again => None,
                    Ruling::Halt(halt) => Some(halt),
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
        match self.course {
            _ if self.errands.is_cancelled => Some(Urgency::Now),
            Course::Halting(_, urgency) if !self.errands.is_active() => Some(urgency),
            _ => None,
        }
    }

    pub fn book(&self) -> &Book {
        &self.book
    }

    /// Drops the history that no later step reads, and returns whether there was any. Call it only
    /// when the book has just been saved. A fix loop judges by all its rounds, so it keeps them.
    pub fn archive(&mut self) -> bool {
        match &self.machine {
            Machine::Prompt(machine) => machine.archive(&mut self.book),
            Machine::Fix(_) | Machine::Review(_) => false,
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.book.note(note);
    }

    pub fn status(&self) -> Status {
        let mut status = Status {
            state: State::Running,
            phase: None,
            outcome: None,
            pause: None,
            reason: None,
            waiting_until: None,
            cost: self.purse.spent,
            running_time: self.clock,
        };
        let phase = self.pending().find_map(|step| step.action.phase());
        match &self.course {
            Course::Going => match (self.retries.hold(), self.pending().next()) {
                (Some(Hold { until, reason }), _) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason = Some(reason.clone());
                }
                (None, Some(Step { action: Action::Sleep { until }, .. })) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason = Some(format!("round {} is due then", self.book.round() + 1));
                }
                _ => {
                    status.phase = phase;
                    status.reason = self.pausing.then(|| "pausing after this round".into());
                }
            },
            Course::Halting(halt, _) => {
                status.phase = phase;
                if let Halt::Pause(..) = halt {
                    status.reason = Some("pausing once the runs in flight have ended".into());
                }
            }
            Course::Halted(Halt::Pause(pause, reason)) => {
                status.state = State::Paused;
                status.pause = Some(*pause);
                status.reason = Some(reason.clone());
            }
            Course::Halted(Halt::End(outcome, reason)) => {
                status.state = State::Done;
                status.outcome = Some(*outcome);
                status.reason = Some(reason.clone());
            }
        }
        status
    }

    fn advance(&mut self, now: Time) -> Result<(), Halt> {
        self.rebrief();
        let allowance = Allowance {
            limits: &self.limits,
            last_round_today: self.last_round_today,
            purse: &self.purse,
            retries: &self.retries,
            running: self.pending.values().map(|pending| &pending.step.action).collect(),
            now,
            pausing: self.pausing,
        };
        let mut wanted = self.machine.next(&mut self.book, &allowance)?;
        // A step for a finding that has since been dismissed still occupies the worktree.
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
        let estimates: Vec<_> = agents.chunks(1).map(|action| allowance.estimate(action)).collect();
        let kept = self.machine.kept_for_later(&self.book, &allowance);
        if let Some(until) = self.retries.hold_at(now) {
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
        if agents.is_empty() { Ok(()) } else { self.fund(agents, &estimates, kept) }
    }

    /// Starts as many of these runs as the budget covers. The others wait for those to settle.
    fn fund(&mut self, agents: Vec<Action>, estimates: &[Estimate], kept: Usd) -> Result<(), Halt> {
        let reserved: Usd = self.pending().map(|step| step.budget).sum();
        let free = self.limits.max_cost - self.purse.spent.amount - reserved;
        let budgets = purse::allot(free, kept, estimates, reserved == Usd::ZERO);
        if budgets.is_empty() && self.pending.is_empty() {
            let (spent, cap) = (self.purse.spent.amount, self.limits.max_cost);
            let role = agents.first().and_then(Action::role).map_or("", Into::into);
            let reason =
                format!("{spent} of {cap} is spent, which leaves no room for a {role} run");
            return Err(Halt::End(Outcome::CostCap, reason));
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
        if self.course == Course::Going {
            timeout = timeout.min(time_left);
        }
        self.holds_worktree |= action.is_run();
        let key = self.take_key();
        let complaint = self.retries.complaint(&action);
        let step = Step {
            key,
            round: self.book.round(),
            action,
            budget,
            floor: estimate.least,
            forecast: estimate.likely.min(budget),
            timeout,
            time_left,
            complaint,
        };
        self.pending.insert(key, Pending { step, issued_at: self.clock, is_void: false });
    }

    fn take_key(&mut self) -> StepKey {
        let key = self.next_key;
        self.next_key = StepKey(key.0.saturating_add(1));
        key
    }

    fn rule_on(&mut self, now: Time, step: &Step, cost: Cost, failure: &Failure) -> Ruling {
        if failure.kind == FailureKind::TimedOut && self.clock >= self.limits.max_time {
            return Ruling::Halt(Halt::time_cap());
        }
        if !failure.kind.is_interruption() && !self.machine.is_patient() {
            return Ruling::Final;
        }
        self.retries.rule_on(now, &self.limits, step, cost, failure)
    }

    fn restate(&mut self) {
        if let (Machine::Fix(_), Course::Halting(end, _) | Course::Halted(end)) =
            (&self.machine, &mut self.course)
        {
            crate::fix::restate(end, &self.book, &self.limits);
        }
    }

    /// The first reason stands, except that an end outranks a pause.
    fn halt(&mut self, halt: Halt, urgency: Urgency) {
        match &mut self.course {
            Course::Going => self.course = Course::Halting(halt, urgency),
            Course::Halting(first, sooner) => {
                if matches!((&*first, &halt), (Halt::Pause(..), Halt::End(..))) {
                    *first = halt;
                }
                *sooner = urgency.max(*sooner);
            }
            Course::Halted(_) => {}
        }
    }

    /// With nothing in flight: delivers, lets go of the worktree, and only then counts as halted.
    fn wind_down(&mut self) {
        let (Course::Halting(halt, _) | Course::Halted(halt)) = self.course.clone() else { return };
        let is_end = matches!(halt, Halt::End(..));
        if let Some(action) =
            self.machine.detaching(&self.book).filter(|_| is_end || self.errands.is_active())
        {
            return self.issue(action);
        }
        if let (Halt::End(outcome, _), Course::Halting(..)) = (&halt, &self.course) {
            if let Machine::Fix(machine) = &self.machine {
                machine.name_stranded(&mut self.book);
            }
            self.errands.at_end(*outcome, &self.machine, &mut self.book);
            if self.book.steering.iter().any(|steer| steer.round > self.book.round()) {
                self.book.note("The loop ended before a round could be told what you said.");
            }
        }
        let end = match &halt {
            Halt::End(outcome, reason) => Some((*outcome, reason.as_str())),
            Halt::Pause(..) => None,
        };
        let action = self.errands.next(&mut self.machine, &mut self.book, end);
        if let Some(action) = action.or((is_end && self.holds_worktree).then_some(Action::Release))
        {
            return self.issue(action);
        }
        self.errands.rearm();
        self.pausing = false;
        self.course = Course::Halted(self.machine.restate_pause(halt));
    }
}
