//! Decides when a run may start. It holds what loops share: run slots, turns at a repository's
//! check, the daily spend, and waits on an agent's usage limit.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rlctl_agents::Window;
use rlctl_engine::{DEFAULT_LIMIT_WAIT, Failure, FailureKind, Limits, Reason, Time, Usd};
use rlctl_protocol::LoopId;
use tokio::sync::Notify;

use crate::shared_limits::SharedLimits;
use crate::{clock, lock};

#[derive(Debug)]
pub(crate) struct Admission {
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// The loops whose runs from an earlier daemon are not counted yet. Nothing starts until they are.
    unadopted: Vec<LoopId>,
    running: u32,
    /// The repository of each check that is running.
    checking: Vec<PathBuf>,
    today: Time,
    /// The cost of the runs that have ended today.
    spent: Usd,
    /// What the runs in flight have reported spending so far.
    spent_in_flight: Usd,
    /// The sum, over the runs in flight, of each one's forecast or its spend, whichever is more.
    reserved: Usd,
    /// The sum of the budgets of the runs in flight.
    total_budgets: Usd,
    /// For each agent at its usage limit: when the limit ends, and the agent's message.
    limited: HashMap<String, (Time, String)>,
    /// For each agent: how much of its subscription's usage limit is used, and when that resets.
    windows: HashMap<String, Window>,
}

#[derive(Clone, Debug)]
pub(crate) enum RunRequirements {
    Agent {
        name: String,
        budget: Usd,
        min_budget: Usd,
        forecast: Usd,
        /// Whether the agent reports its spend while it runs, so that rlctl can stop it at the
        /// daily cap.
        is_metered: bool,
    },
    Check {
        repo: PathBuf,
    },
    Command,
}

/// Why a run may not start yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Recovery,
    Check,
    Money { daily_cost: Usd },
    Slot { concurrent_runs: u32 },
}

impl From<Wait> for Reason {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Recovery => Self::WaitingForRecovery,
            Wait::Check => Self::WaitingForCheck,
            Wait::Money { daily_cost } => Self::WaitingForMoney { daily_cost },
            Wait::Slot { concurrent_runs } => Self::WaitingForSlot { concurrent_runs },
        }
    }
}

/// Permission for one run. Dropping it frees the run's slot.
#[derive(Debug)]
pub(crate) struct Permit {
    admission: Arc<Admission>,
    requirements: RunRequirements,
    /// The most that the run may spend, which the day's limit may have cut.
    pub budget: Usd,
    /// This run's shares of the totals in [`State`].
    reserved: Usd,
    spent: Usd,
    is_charged: bool,
}

impl Admission {
    pub fn new(today: Time, spent: Usd, unadopted: Vec<LoopId>) -> Arc<Self> {
        Arc::new(Self {
            state: State { unadopted, today, spent, ..State::default() }.into(),
            freed: Notify::new(),
        })
    }

    /// Waits until the run may start, and calls `queued` if it has to wait. Fails at once if
    /// waiting would not help.
    pub async fn admit(
        self: &Arc<Self>,
        requirements: RunRequirements,
        limits: &SharedLimits,
        mut queued: impl FnMut(Wait),
    ) -> Result<Permit, Failure> {
        loop {
            let freed = self.freed.notified();
            let limits = limits.current();
            let decide = lock(&self.state).decide(
                &requirements,
                &limits,
                clock::now(),
                clock::start_of_today(),
            )?;
            match decide {
                Decision::Start { budget } => return Ok(self.issue(requirements, budget)),
                Decision::Wait(wait) => queued(wait),
            }
            freed.await;
        }
    }

    /// Issues a permit without waiting, for a run that is already under way.
    pub fn adopt(self: &Arc<Self>, requirements: RunRequirements) -> Permit {
        let budget = if let RunRequirements::Agent { budget, .. } = requirements {
            budget
        } else {
            Usd::ZERO
        };
        self.issue(requirements, budget)
    }

    /// Records that all of the loop's runs from an earlier daemon now have permits.
    pub fn adopted(&self, id: LoopId) {
        let mut state = lock(&self.state);
        if state.unadopted.contains(&id) {
            state.unadopted.retain(|other| *other != id);
            self.freed.notify_waiters();
        }
    }

    pub fn charge(&self, cost: Usd) {
        let mut state = lock(&self.state);
        state.start_day(clock::start_of_today());
        state.spent += cost;
    }

    /// Forgets the agent's usage limit. The user may have changed account, which the next run finds
    /// out.
    pub fn forget_limits(&self, agent: &str) {
        let mut state = lock(&self.state);
        state.limited.remove(agent);
        state.windows.remove(agent);
    }

    fn issue(self: &Arc<Self>, requirements: RunRequirements, budget: Usd) -> Permit {
        let mut state = lock(&self.state);
        state.running += 1;
        let reserved = match requirements {
            RunRequirements::Agent { forecast, .. } => forecast.min(budget),
            _ => Usd::ZERO,
        };
        state.reserved += reserved;
        state.total_budgets += budget;
        if let RunRequirements::Check { repo } = &requirements {
            state.checking.push(repo.clone());
        }
        Permit {
            admission: self.clone(),
            requirements,
            budget,
            reserved,
            spent: Usd::ZERO,
            is_charged: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decision {
    Start { budget: Usd },
    Wait(Wait),
}

impl State {
    fn decide(
        &mut self,
        requirements: &RunRequirements,
        limits: &Limits,
        now: Time,
        today: Time,
    ) -> Result<Decision, Failure> {
        self.start_day(today);
        let budget = match requirements {
            RunRequirements::Check { repo }
                if self.checks_in(repo) >= limits.concurrent_checks as usize =>
            {
                return Ok(Decision::Wait(Wait::Check));
            }
            RunRequirements::Check { .. } | RunRequirements::Command => Usd::ZERO,
            RunRequirements::Agent { name, budget, min_budget, forecast, is_metered } => {
                self.respect_usage_limit(name, limits, now)?;
                let left = limits.daily_cost - self.spent;
                if left < *min_budget {
                    let spent = self.spent;
                    let cap = limits.daily_cost;
                    let message =
                        format!("today's loops have spent {spent} of the {cap} daily_cost");
                    let hint = "raise `limits.daily_cost` in your config, or resume tomorrow";
                    return Err(Failure::new(FailureKind::DailyCost, message).with_hint(hint));
                }
                let free = left - self.reserved;
                if free < (*forecast).max(*min_budget) && self.reserved > Usd::ZERO {
                    return Ok(Decision::Wait(Wait::Money { daily_cost: limits.daily_cost }));
                }
                // rlctl cannot stop a run that does not report its spend live. So limit its budget
                // to the part of today's money that is in no other run's budget, or to twice its
                // forecast or its minimum if either is larger.
                let unmetered = (left - self.total_budgets).max(*forecast * 2).max(*min_budget);
                free.min(*budget).min(if *is_metered { free } else { unmetered })
            }
        };
        Ok(if !self.unadopted.is_empty() {
            Decision::Wait(Wait::Recovery)
        } else if self.running >= limits.concurrent_runs {
            Decision::Wait(Wait::Slot { concurrent_runs: limits.concurrent_runs })
        } else {
            Decision::Start { budget }
        })
    }

    fn respect_usage_limit(&self, agent: &str, limits: &Limits, now: Time) -> Result<(), Failure> {
        let max_percent = limits.max_window_percent;
        let window =
            self.windows.get(agent).filter(|window| window.percent > f64::from(max_percent));
        let window = window.map(|Window { percent, resets_at }| {
            let full =
                format!("{agent} has used {percent:.0}% of its subscription's current usage limit");
            (*resets_at, format!("{full}, and max_window_percent is {max_percent}"))
        });
        let waits = self.limited.get(agent).cloned().into_iter().chain(window);
        match waits.filter(|(until, _)| *until > now).max() {
            Some((until, why)) => {
                Err(Failure::new(FailureKind::UsageLimit { resets_at: Some(until) }, why))
            }
            None => Ok(()),
        }
    }

    fn checks_in(&self, repo: &Path) -> usize {
        self.checking.iter().filter(|other| *other == repo).count()
    }

    fn start_day(&mut self, today: Time) {
        if self.today != today {
            self.today = today;
            self.spent = Usd::ZERO;
        }
    }
}

impl Permit {
    /// Records what the run has spent so far, and returns the most that it may spend now. That is
    /// less than its budget if other runs have used up the daily limit since it started.
    pub fn note_spend(&mut self, spent: Usd, limits: &Limits) -> Usd {
        let mut state = lock(&self.admission.state);
        state.start_day(clock::start_of_today());
        let by_others = state.spent_in_flight - self.spent;
        state.spent_in_flight = by_others + spent;
        state.reserved += spent - self.reserved;
        self.reserved = self.reserved.max(spent);
        self.spent = spent;
        self.budget.min(limits.daily_cost - state.spent - by_others)
    }

    pub fn is_charged(&self) -> bool {
        self.is_charged
    }

    /// Adds the run's cost to today's spend, once, and records any usage limit that the run met.
    pub fn record_final_cost(
        &mut self,
        cost: Usd,
        failure: Option<&Failure>,
        window: Option<Window>,
    ) {
        let RunRequirements::Agent { name, .. } = &self.requirements else { return };
        if std::mem::replace(&mut self.is_charged, true) {
            return;
        }
        self.admission.charge(cost);
        let mut state = lock(&self.admission.state);
        state.spent_in_flight = state.spent_in_flight - std::mem::take(&mut self.spent);
        state.windows.extend(window.map(|window| (name.clone(), window)));
        if let Some(Failure { kind: FailureKind::UsageLimit { resets_at }, message, .. }) = failure
        {
            let until = resets_at.unwrap_or(clock::now().saturating_add(DEFAULT_LIMIT_WAIT));
            state.limited.insert(name.clone(), (until, message.clone()));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = lock(&self.admission.state);
        state.running -= 1;
        state.reserved = state.reserved - self.reserved;
        state.total_budgets = state.total_budgets - self.budget;
        state.spent_in_flight = state.spent_in_flight - self.spent;
        if let RunRequirements::Check { repo } = &self.requirements
            && let Some(position) = state.checking.iter().position(|other| other == repo)
        {
            state.checking.swap_remove(position);
        }
        self.admission.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run with a budget of $5, which is likely to cost $1 and needs at least $0.50.
    fn requirements() -> RunRequirements {
        let [budget, forecast, min_budget] = [500, 100, 50].map(Usd::from_cents);
        RunRequirements::Agent { name: "a".into(), budget, min_budget, forecast, is_metered: true }
    }

    fn decide(mut state: State, today: Time) -> Result<Decision, FailureKind> {
        state
            .decide(&requirements(), &Limits::default(), 100, today)
            .map_err(|failure| failure.kind)
    }

    fn start(cents: u64) -> Result<Decision, FailureKind> {
        Ok(Decision::Start { budget: Usd::from_cents(cents) })
    }

    #[test]
    fn a_run_reserves_its_forecast_until_it_has_spent_more() {
        let limits = Limits::default();
        let admission = Admission::new(clock::start_of_today(), Usd::from_cents(4400), Vec::new());
        let reserved = || lock(&admission.state).reserved.dollars();
        let mut first = admission.adopt(requirements());
        let mut second = admission.adopt(requirements());
        assert_eq!(reserved(), 2.0);

        assert_eq!(first.note_spend(Usd::from_cents(400), &limits).dollars(), 5.0);
        assert_eq!(reserved(), 5.0);
        // Of the day's $50, $44 were spent before, and the first run has spent $4.
        assert_eq!(second.note_spend(Usd::from_cents(10), &limits).dollars(), 2.0);
        first.record_final_cost(Usd::from_cents(400), None, None);
        assert_eq!(second.note_spend(Usd::from_cents(20), &limits).dollars(), 2.0);
        drop((first, second));
        assert_eq!(reserved(), 0.0);
    }

    #[test]
    fn the_days_money_is_reserved_cut_and_refused() {
        let daily_cost = Limits::default().daily_cost;
        let cases = [
            (0, 0, 0, start(500)),
            (0, 4500, 0, start(500)),
            (100, 4800, 0, start(100)),
            (101, 4800, 0, Ok(Decision::Wait(Wait::Money { daily_cost }))),
            (4940, 0, 0, start(60)),
            (4960, 0, 0, Err(FailureKind::DailyCost)),
            (4960, 0, 1, start(500)),
        ];
        for (spent, reserved, today, expected) in cases {
            let spent = Usd::from_cents(spent);
            let reserved = Usd::from_cents(reserved);
            assert_eq!(
                decide(State { spent, reserved, ..State::default() }, today),
                expected,
                "{spent}"
            );
        }
        assert_eq!(
            decide(State { unadopted: vec![1], ..State::default() }, 0),
            Ok(Decision::Wait(Wait::Recovery))
        );
        assert_eq!(
            decide(State { running: 8, ..State::default() }, 0),
            Ok(Decision::Wait(Wait::Slot { concurrent_runs: 8 }))
        );
    }

    #[test]
    fn a_full_window_defers_runs_until_it_resets() {
        let deferred = Err(FailureKind::UsageLimit { resets_at: Some(200) });
        let starts = start(500);
        let cases = [
            ("a", 91.0, 200, deferred),
            ("a", 90.0, 200, starts),
            ("a", 99.0, 100, starts),
            ("b", 99.0, 200, starts),
        ];
        for (agent, percent, resets_at, expected) in cases {
            let windows = [(agent.into(), Window { percent, resets_at })].into();
            assert_eq!(decide(State { windows, ..State::default() }, 0), expected, "{percent}");
        }
    }
}
