//! The one owner of what loops share: run slots, turns at a repository's check, the day's money,
//! and waits on an agent's usage limit.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rlctl_agents::Window;
use rlctl_engine::{Failure, FailureKind, Limits, Time, Usd};
use rlctl_protocol::LoopId;
use tokio::sync::Notify;

use crate::{clock, lock};

/// Seconds that other loops hold back after a usage limit that names no reset time.
const BLIND_WAIT: Time = 15 * 60;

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
    /// The repositories in which a check is running.
    checking: Vec<PathBuf>,
    today: Time,
    spent: Usd,
    reserved: Usd,
    /// By agent: when its usage limit ends, and what it said.
    limited: HashMap<String, (Time, String)>,
    windows: HashMap<String, Window>,
}

#[derive(Clone, Debug)]
pub(crate) enum Demand {
    Agent { name: String, budget: Usd, floor: Usd },
    Check { repo: PathBuf },
    Command,
}

/// The right to run. Dropping it frees the slot.
#[derive(Debug)]
pub(crate) struct Ticket {
    admission: Arc<Admission>,
    demand: Demand,
    /// The money reserved, which the day's limit may have cut.
    pub budget: Usd,
}

impl Admission {
    pub fn new(today: Time, spent: Usd, unadopted: Vec<LoopId>) -> Arc<Self> {
        Arc::new(Self {
            state: State { unadopted, today, spent, ..State::default() }.into(),
            freed: Notify::new(),
        })
    }

    /// Waits for a turn, and calls `queued` if it has to. Refuses what no wait in line would cure.
    pub async fn admit(
        self: &Arc<Self>,
        demand: Demand,
        limits: &Limits,
        mut queued: impl FnMut(),
    ) -> Result<Ticket, Failure> {
        loop {
            let freed = self.freed.notified();
            let budget =
                lock(&self.state).offer(&demand, limits, clock::now(), clock::start_of_today())?;
            if let Some(budget) = budget {
                return Ok(self.issue(demand, budget));
            }
            queued();
            freed.await;
        }
    }

    /// For a run that is already under way.
    pub fn adopt(self: &Arc<Self>, demand: Demand) -> Ticket {
        let budget = if let Demand::Agent { budget, .. } = demand { budget } else { Usd::ZERO };
        self.issue(demand, budget)
    }

    /// Whatever runs the loop had under way hold their tickets now.
    pub fn adopted(&self, id: LoopId) {
        let mut state = lock(&self.state);
        if state.unadopted.contains(&id) {
            state.unadopted.retain(|other| *other != id);
            self.freed.notify_waiters();
        }
    }

    pub fn charge(&self, cost: Usd) {
        let mut state = lock(&self.state);
        state.turn_to(clock::start_of_today());
        state.spent += cost;
    }

    /// The user may have changed account, so let the next run find out.
    pub fn forget_limits(&self, agent: &str) {
        let mut state = lock(&self.state);
        state.limited.remove(agent);
        state.windows.remove(agent);
    }

    fn issue(self: &Arc<Self>, demand: Demand, budget: Usd) -> Ticket {
        let mut state = lock(&self.state);
        state.running += 1;
        state.reserved += budget;
        if let Demand::Check { repo } = &demand {
            state.checking.push(repo.clone());
        }
        Ticket { admission: self.clone(), demand, budget }
    }
}

impl State {
    /// The budget for a run that may start now, or `None` if it has to wait.
    fn offer(
        &mut self,
        demand: &Demand,
        limits: &Limits,
        now: Time,
        today: Time,
    ) -> Result<Option<Usd>, Failure> {
        self.turn_to(today);
        let granted = match demand {
            Demand::Command => Some(Usd::ZERO),
            Demand::Check { repo } => (!self.checking.contains(repo)).then_some(Usd::ZERO),
            Demand::Agent { name, budget, floor } => {
                self.respect_usage_limit(name, limits, now)?;
                let left = limits.daily_cost - self.spent;
                if left < *floor {
                    let (spent, cap) = (self.spent, limits.daily_cost);
                    let message =
                        format!("today's loops have spent {spent} of the {cap} daily_cost");
                    let hint = "raise `limits.daily_cost` in your config, or resume tomorrow";
                    return Err(Failure::new(FailureKind::DailyCost, message).with_hint(hint));
                }
                // A sliver of the budget would only waste a run, when others are about to give
                // back what they did not need.
                let free = left - self.reserved;
                (free >= *budget || self.reserved == Usd::ZERO).then_some(free.min(*budget))
            }
        };
        Ok(granted.filter(|_| self.unadopted.is_empty() && self.running < limits.concurrent_runs))
    }

    fn respect_usage_limit(&self, agent: &str, limits: &Limits, now: Time) -> Result<(), Failure> {
        let share = limits.max_window_percent;
        let window = self.windows.get(agent).filter(|window| window.percent > f64::from(share));
        let window = window.map(|Window { percent, resets_at }| {
            let full = format!("{agent}'s subscription window is {percent:.0}% full");
            (*resets_at, format!("{full}, and max_window_percent is {share}"))
        });
        let waits = self.limited.get(agent).cloned().into_iter().chain(window);
        match waits.filter(|(until, _)| *until > now).max() {
            Some((until, why)) => {
                Err(Failure::new(FailureKind::UsageLimit { resets_at: Some(until) }, why))
            }
            None => Ok(()),
        }
    }

    fn turn_to(&mut self, today: Time) {
        if self.today != today {
            (self.today, self.spent) = (today, Usd::ZERO);
        }
    }
}

impl Ticket {
    /// Charges the run to the day, and passes on what it learnt of its agent's limits.
    pub fn settle(&self, cost: Usd, failure: Option<&Failure>, window: Option<Window>) {
        let Demand::Agent { name, .. } = &self.demand else { return };
        self.admission.charge(cost);
        let mut state = lock(&self.admission.state);
        state.windows.extend(window.map(|window| (name.clone(), window)));
        if let Some(Failure { kind: FailureKind::UsageLimit { resets_at }, message, .. }) = failure
        {
            let until = resets_at.unwrap_or(clock::now().saturating_add(BLIND_WAIT));
            state.limited.insert(name.clone(), (until, message.clone()));
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.admission.state);
        state.running -= 1;
        state.reserved = state.reserved - self.budget;
        if let Demand::Check { repo } = &self.demand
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

    fn offer(mut state: State, today: Time) -> Result<Option<Usd>, FailureKind> {
        let (budget, floor) = (Usd::from_cents(500), Usd::from_cents(50));
        let demand = Demand::Agent { name: "a".into(), budget, floor };
        state.offer(&demand, &Limits::default(), 100, today).map_err(|failure| failure.kind)
    }

    #[test]
    fn the_days_money_is_reserved_cut_and_refused() {
        let cents = |cents| Ok(Some(Usd::from_cents(cents)));
        let cases = [
            (0, 0, 0, cents(500)),
            (0, 4500, 0, cents(500)),
            (100, 4500, 0, Ok(None)),
            (4800, 0, 0, cents(200)),
            (4960, 0, 0, Err(FailureKind::DailyCost)),
            (4960, 0, 1, cents(500)),
        ];
        for (spent, reserved, today, expected) in cases {
            let (spent, reserved) = (Usd::from_cents(spent), Usd::from_cents(reserved));
            assert_eq!(
                offer(State { spent, reserved, ..State::default() }, today),
                expected,
                "{spent}"
            );
        }
        assert_eq!(offer(State { unadopted: vec![1], ..State::default() }, 0), Ok(None));
        assert_eq!(offer(State { running: 8, ..State::default() }, 0), Ok(None));
    }

    #[test]
    fn a_full_window_defers_runs_until_it_resets() {
        let deferred = Err(FailureKind::UsageLimit { resets_at: Some(200) });
        let granted = Ok(Some(Usd::from_cents(500)));
        let cases = [
            ("a", 91.0, 200, deferred),
            ("a", 90.0, 200, granted),
            ("a", 99.0, 100, granted),
            ("b", 99.0, 200, granted),
        ];
        for (agent, percent, resets_at, expected) in cases {
            let windows = [(agent.into(), Window { percent, resets_at })].into();
            assert_eq!(offer(State { windows, ..State::default() }, 0), expected, "{percent}");
        }
    }
}
