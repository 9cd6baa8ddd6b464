//! The loop's money: what it has spent, what a run is likely to cost, and who gets what is left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Cost, Limits, Role, Time, Usd};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Purse {
    pub spent: Cost,
    /// The total and the number of each role's successful runs.
    history: BTreeMap<Role, (Usd, u32)>,
}

/// What one run needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    /// To start when no other run holds a reservation.
    pub least: Usd,
    /// To start beside others. More than `least` while the role's cost is a guess, so that a wrong
    /// guess overshoots the cap once and not once per finding.
    pub safe: Usd,
}

impl Purse {
    pub(super) fn settle(&mut self, role: Option<Role>, cost: Cost, succeeded: bool) {
        self.spent += cost;
        if let Some(role) = role.filter(|_| succeeded) {
            let (total, runs) = self.history.entry(role).or_default();
            *total += cost.amount;
            *runs = runs.saturating_add(1);
        }
    }

    pub(super) fn need(&self, role: Role, floor: Usd) -> Need {
        let mean = |&(total, runs): &(Usd, u32)| total / runs;
        let (least, safe) = match self.history.get(&role).map(mean) {
            Some(known) => (known, known),
            None => {
                let dearest = self.history.values().map(mean).max().unwrap_or_default();
                (dearest / 4, dearest)
            }
        };
        let floor = floor.max(Usd::from_micros(1));
        Need { least: least.max(floor), safe: safe.max(floor) }
    }

    pub(super) fn cost_of(&self, runs: &[(Role, u32)]) -> Usd {
        runs.iter().map(|&(role, times)| self.need(role, Usd::ZERO).least * times).sum()
    }
}

/// The budgets of the first runs that `free` covers. Each gets its need and an equal part of the
/// rest, apart from what is `kept` for later runs.
pub(super) fn allot(free: Usd, kept: Usd, needs: &[Need], alone: bool) -> Vec<Usd> {
    let mut left = free;
    let mut budgets = Vec::new();
    for need in needs {
        if need.safe > left {
            break;
        }
        left = left - need.safe;
        budgets.push(need.safe);
    }
    match needs.first() {
        Some(first) if budgets.is_empty() && alone && first.least <= free => {
            vec![(free - kept).max(first.least)]
        }
        _ => {
            let extra = (left - kept) / u32::try_from(budgets.len()).unwrap_or(u32::MAX);
            budgets.into_iter().map(|budget| budget + extra).collect()
        }
    }
}

/// What a machine may ask of the caps before it commits to a course.
pub(crate) struct Allowance<'a> {
    pub limits: &'a Limits,
    pub last_round_today: u32,
    pub purse: &'a Purse,
    pub now: Time,
    /// The user wants no new round to start.
    pub pausing: bool,
}

impl Allowance<'_> {
    pub fn last_round(&self) -> u32 {
        self.limits.max_rounds.min(self.last_round_today)
    }

    /// The setting that [`Self::last_round`] comes from.
    pub fn round_cap_name(&self) -> &'static str {
        if self.last_round_today < self.limits.max_rounds {
            "daily_rounds_per_branch"
        } else {
            "max_rounds"
        }
    }

    pub fn covers(&self, runs: &[(Role, u32)]) -> bool {
        self.purse.spent.amount + self.purse.cost_of(runs) <= self.limits.max_cost
    }
}
