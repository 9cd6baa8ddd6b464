//! The caps on one loop.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Usd;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub max_rounds: u32,
    pub max_prompt_rounds: u32,
    /// How many reviews each line must have had, with nothing left to fix, for a loop to converge.
    pub clean_reviews: u32,
    pub max_cost: Usd,
    /// Running time: waits for a slot, a timer or the user do not count.
    pub max_time: Duration,
    /// Time spent waiting on usage limits.
    pub max_wait: Duration,
    /// With `--until-green`: how often fixes may be pushed.
    pub max_pushes: u32,
    /// Time spent waiting for CI after one push or rerun.
    pub max_ci_wait: Duration,
    /// The first wait between two polls of CI.
    pub ci_poll_interval: Duration,
    pub run_timeout: Duration,
    /// For agents only: a quiet build is not idle.
    pub idle_timeout: Duration,
    /// What a run is charged when it reports neither dollars nor tokens.
    pub unknown_run_cost: Usd,
    pub daily_cost: Usd,
    pub daily_rounds_per_branch: u32,
    pub concurrent_runs: u32,
    /// In one repository.
    pub concurrent_checks: u32,
    /// No run starts once the agent has used more than this percentage of its subscription's
    /// current usage limit.
    pub max_window_percent: u32,
}

impl Limits {
    /// `clean_reviews`, but at least 1.
    pub fn reviews_needed(&self) -> u32 {
        self.clean_reviews.max(1)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_rounds: 5,
            max_prompt_rounds: 20,
            clean_reviews: 2,
            max_cost: Usd::from_cents(500),
            max_time: MINUTE * 120,
            max_wait: MINUTE * 60 * 24,
            max_pushes: 3,
            max_ci_wait: MINUTE * 60,
            ci_poll_interval: Duration::from_secs(15),
            run_timeout: MINUTE * 30,
            idle_timeout: MINUTE * 10,
            unknown_run_cost: Usd::from_cents(10),
            daily_cost: Usd::from_cents(5000),
            daily_rounds_per_branch: 20,
            concurrent_runs: 8,
            concurrent_checks: 1,
            max_window_percent: 90,
        }
    }
}
