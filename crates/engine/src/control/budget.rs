//! Tracks what a loop has spent, estimates what a run will cost, and divides the money that is
//! left.

use serde::{Deserialize, Serialize};

use super::retry::Retries;
use crate::{Action, Basis, Cost, Job, Limits, Rate, Rates, Role, RoundLimit, Spend, Time, Usd};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Budget {
    pub spent: Cost,
    #[serde(default)]
    pub rates: Rates,
    #[serde(default)]
    totals: Vec<Totals>,
}

/// The runs that are expected to cost about the same for the same diff.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct RunKind {
    role: Role,
    /// The agent's index among those that fill the role.
    agent: usize,
    #[serde(rename = "reviews_fixes")]
    is_review_of_fixes: bool,
}

/// What this loop's successful runs of one kind have cost, and what their rate had forecast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Totals {
    kind: RunKind,
    cost: Usd,
    forecast: Usd,
    #[serde(rename = "dearest")]
    highest_cost: Usd,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub likely: Usd,
    /// The smallest budget within which the run has a chance to finish.
    pub minimum: Usd,
}

impl Budget {
    pub(super) fn record_cost(&mut self, action: &Action, cost: Cost, succeeded: bool) {
        self.spent += cost;
        let (Action::Agent { job, .. }, true) = (action, succeeded) else { return };
        let (kind, diff_bytes) = self.classify(job);
        let forecast = self.rate(kind).cost(diff_bytes);
        match self.totals.iter_mut().find(|totals| totals.kind == kind) {
            Some(totals) => {
                totals.cost += cost.amount;
                totals.forecast += forecast;
                totals.highest_cost = totals.highest_cost.max(cost.amount);
            }
            None => self.totals.push(Totals {
                kind,
                cost: cost.amount,
                forecast,
                highest_cost: cost.amount,
            }),
        }
    }

    fn classify(&self, job: &Job) -> (RunKind, u64) {
        let kind = RunKind { role: job.role(), agent: 0, is_review_of_fixes: false };
        let kind = match job {
            Job::Review { review_index, diff, .. } => {
                self.review_kind(*review_index, diff.since.is_some())
            }
            Job::OneShotReview { route, .. } => RunKind { agent: *route as usize, ..kind },
            _ => kind,
        };
        (kind, job.diff_bytes())
    }

    /// A round's reviews are given to the reviewers in turn.
    fn review_kind(&self, review_index: u32, is_review_of_fixes: bool) -> RunKind {
        let reviewers = self.rates.get(&Role::Review).map_or(1, |rates| rates.len().max(1));
        RunKind { role: Role::Review, agent: review_index as usize % reviewers, is_review_of_fixes }
    }

    fn rate(&self, kind: RunKind) -> Rate {
        let rate = self.rates.get(&kind.role).and_then(|rates| rates.get(kind.agent));
        rate.copied().unwrap_or(Rate::UNKNOWN)
    }

    /// The rate's forecast, corrected by the most similar runs that this loop has had.
    fn estimate(&self, kind: RunKind, diff_bytes: u64) -> Estimate {
        let rate = self.rate(kind);
        let forecast = rate.cost(diff_bytes);
        if let Some(likely) = self.scale_by_earlier_runs(forecast, |other| other == kind) {
            return Estimate { likely, minimum: likely };
        }
        // This agent's runs of another kind, such as reviews of the whole change, are only a rough
        // guide.
        let same_agent = |other: RunKind| (other.role, other.agent) == (kind.role, kind.agent);
        if let (Some(likely), false) =
            (self.scale_by_earlier_runs(forecast, same_agent), rate.basis == Basis::EarlierRuns)
        {
            // If its price is unknown, do not assume that a smaller prompt costs less.
            let earlier = self.totals.iter().filter(|totals| same_agent(totals.kind));
            let highest_cost = earlier.map(|totals| totals.highest_cost).max();
            let unscaled = highest_cost.filter(|_| rate.basis == Basis::Guess);
            return Estimate { likely: unscaled.unwrap_or(likely), minimum: likely / 2 };
        }
        match rate.basis {
            Basis::EarlierRuns => Estimate { likely: forecast, minimum: forecast },
            Basis::ListPrice => Estimate { likely: forecast, minimum: forecast - rate.base / 2 },
            Basis::Guess => {
                let likely = self.scale_by_earlier_runs(forecast, |other| {
                    self.rate(other).basis == Basis::Guess
                });
                Estimate { likely: likely.unwrap_or(forecast), minimum: Usd::ZERO }
            }
        }
    }

    /// Scales a forecast by how the loop's earlier runs of a matching kind compared with their
    /// forecasts. `None` if there were none.
    fn scale_by_earlier_runs(&self, amount: Usd, is_like: impl Fn(RunKind) -> bool) -> Option<Usd> {
        let alike = || self.totals.iter().filter(|totals| is_like(totals.kind));
        amount.scaled(
            alike().map(|totals| totals.cost).sum(),
            alike().map(|totals| totals.forecast).sum(),
        )
    }
}

/// Returns a budget for each of the first runs that `free` can pay for.
///
/// Each gets its likely cost, plus an equal share of what then remains above `reserved_for_later`.
/// If no other run is in flight (`alone`), the first may start on less than its likely cost.
pub(super) fn divide_budget(
    free: Usd,
    reserved_for_later: Usd,
    estimates: &[Estimate],
    alone: bool,
) -> Vec<Usd> {
    let mut left = free;
    let mut budgets = Vec::new();
    for estimate in estimates {
        if estimate.likely > left {
            break;
        }
        left = left - estimate.likely;
        budgets.push(estimate.likely);
    }
    match estimates.first() {
        Some(first) if budgets.is_empty() && alone && first.minimum <= free => vec![free],
        _ => {
            let extra =
                (left - reserved_for_later) / u32::try_from(budgets.len()).unwrap_or(u32::MAX);
            budgets.into_iter().map(|budget| budget + extra).collect()
        }
    }
}

/// What a machine may know of the control layer when it chooses its next steps.
pub(crate) struct ControlState<'a> {
    pub limits: &'a Limits,
    pub last_round_allowed_today: u32,
    pub(super) budget: &'a Budget,
    pub(super) retries: &'a Retries,
    /// The actions that have started and have no result yet.
    pub running: Vec<&'a Action>,
    pub now: Time,
    /// The user wants no new round to start.
    pub pausing: bool,
}

impl ControlState<'_> {
    pub fn last_round_allowed(&self) -> u32 {
        self.limits.max_rounds.min(self.last_round_allowed_today)
    }

    /// The setting that [`Self::last_round_allowed`] comes from.
    pub fn round_limit(&self) -> RoundLimit {
        if self.last_round_allowed_today < self.limits.max_rounds {
            RoundLimit::DailyRoundsPerBranch
        } else {
            RoundLimit::MaxRounds
        }
    }

    /// The money that is not spent yet.
    pub fn money_left(&self) -> Usd {
        self.limits.max_cost - self.budget.spent.amount
    }

    pub fn spend(&self) -> Spend {
        Spend { spent: self.budget.spent.amount, max_cost: self.limits.max_cost }
    }

    /// The total for `actions`. A run that has already exceeded a budget is estimated higher.
    pub fn estimate(&self, actions: &[Action]) -> Estimate {
        let mut total = Estimate::default();
        for action in actions {
            let Action::Agent { job, .. } = action else { continue };
            let (kind, diff_bytes) = self.budget.classify(job);
            let estimate = self.budget.estimate(kind, diff_bytes);
            let min_budget = self.retries.min_budget(action).max(Usd::from_micros(1));
            total.likely += estimate.likely.max(min_budget);
            total.minimum += estimate.minimum.max(min_budget);
        }
        total
    }

    /// The likely cost of one run in each of these roles.
    pub fn cost_of(&self, roles: &[Role]) -> Usd {
        let kinds = roles.iter().map(|&role| RunKind { role, agent: 0, is_review_of_fixes: false });
        kinds.map(|kind| self.budget.estimate(kind, 0).likely).sum()
    }

    /// The likely cost of this many reviews of a round's fixes.
    pub fn cost_of_reviewing_fixes(&self, reviews: u32) -> Usd {
        let kinds = (0..reviews).map(|review_index| self.budget.review_kind(review_index, true));
        kinds.map(|kind| self.budget.estimate(kind, 0).likely).sum()
    }
}
