//! What a repository's recent runs cost, beside what they were expected to.

use rlctl_engine::{Role, Usd};
use rlctl_protocol::Seat;
use rusqlite::params;

use crate::{Result, Store};

/// Limits on how far back to look, so that the figures follow a change of habits.
const RECENT_LOOPS: u32 = 50;
const RECENT_RUNS: u32 = 20;

/// Totals over some successful runs. Both are zero if there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecentRuns {
    pub cost: Usd,
    /// What they were expected to cost at list prices.
    pub list_cost: Usd,
}

impl Store {
    pub fn recent_runs(&self, repo: &str, seat: &Seat, role: Role) -> Result<RecentRuns> {
        let sql = "SELECT coalesce(sum(cost), 0), coalesce(sum(list_cost), 0) FROM (
                       SELECT cost, list_cost FROM runs
                       WHERE loop_id IN (SELECT id FROM loops WHERE repo = ? ORDER BY id DESC LIMIT ?)
                         AND agent = ? AND requested_model IS ? AND role = ?
                         AND status = 'succeeded' AND list_cost IS NOT NULL
                       ORDER BY loop_id DESC, key DESC LIMIT ?)";
        let params =
            params![repo, RECENT_LOOPS, seat.agent, seat.model, role.to_string(), RECENT_RUNS];
        let (cost, list_cost) = self.db.query_row(sql, params, |row| row.try_into())?;
        Ok(RecentRuns { cost: Usd::from_micros(cost), list_cost: Usd::from_micros(list_cost) })
    }
}
