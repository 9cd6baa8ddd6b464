//! Combines the results of a branch's fix loops, for its pull request comment.

use rlctl_engine::{Fix, Published};
use rlctl_protocol::{Cost, EditedTests, Finding, LoopId};
use rusqlite::params;

use crate::column::{RowExt, all, clamped, first};
use crate::{Error, Result, Store, rows, wire};

/// The loop `?1`, and the fix loops of its ledger between the loop `?2` and it.
const LOOPS: &str = "(SELECT id FROM loops WHERE id = ?1 OR (id < ?1 AND id > ?2 AND kind = 'fix'
                      AND ledger_id = (SELECT ledger_id FROM loops WHERE id = ?1 AND kind = 'fix')))";

#[derive(Clone, Debug)]
pub struct BranchHistory {
    /// The latest state of each finding.
    pub findings: Vec<Finding>,
    /// Each finding's fixes, from the last loop that fixed it.
    pub fixes: Vec<Fix>,
    /// What each loop has pushed and posted, newest first.
    pub published: Vec<Published>,
    /// The tests that each loop has edited, oldest loop first.
    pub edited_tests: Vec<EditedTests>,
    pub rounds: u32,
    pub cost: Cost,
}

impl Store {
    /// A branch's name can be reused, so this stops at the last loop that was on a different pull
    /// request than `pull`. Without `pull`, the most recent one that a loop recorded is used.
    pub fn branch_history(&self, id: LoopId, pull: Option<u64>) -> Result<BranchHistory> {
        let db = &self.db;
        let sql = format!(
            "SELECT id, coalesce(shared ->> '$.comment.pull', plan ->> '$.pull_request.number') AS pull
             FROM loops WHERE id IN {LOOPS} AND pull IS NOT NULL ORDER BY id DESC"
        );
        let pulls: Vec<(i64, Option<u64>)> =
            all(db, &sql, params![clamped(id), 0], |row| Ok((row.get(0)?, row.get(1).ok())))?;
        let pull = pull.or_else(|| pulls.first()?.1);
        let after = pulls.iter().find(|(_, other)| *other != pull).map_or(0, |(id, _)| *id);
        let key = params![clamped(id), after];
        let sql = format!(
            "SELECT *, max(written) FROM findings WHERE loop_id IN {LOOPS}
             GROUP BY number ORDER BY number"
        );
        let findings = all(db, &sql, key, |row| {
            let fixes = rows::list(db, "fixes", row.get("loop_id")?, 0, rows::fix)?;
            Ok(wire::finding(rows::finding(row)?, &fixes))
        })?;
        let sql = format!(
            "SELECT * FROM fixes WHERE (finding, loop_id) IN
                 (SELECT finding, max(loop_id) FROM fixes WHERE loop_id IN {LOOPS} GROUP BY finding)
             ORDER BY position"
        );
        let fixes = all(db, &sql, key, rows::fix)?;
        let sql = format!("SELECT shared FROM loops WHERE id IN {LOOPS} ORDER BY id DESC");
        let published = all(db, &sql, key, |row| row.json("shared"))?;
        let sql = format!(
            "SELECT edited_tests FROM loops WHERE id IN {LOOPS} AND edited_tests != 'null' ORDER BY id"
        );
        let edited_tests =
            all(db, &sql, key, |row| row.json("edited_tests").map(wire::edited_tests))?;
        let sql = format!(
            "SELECT sum(round) AS rounds, sum(cost) AS cost, max(estimated) AS estimated
             FROM loops WHERE id IN {LOOPS} HAVING count(*)"
        );
        let totals = first(db, &sql, key, |row| Ok((row.get("rounds")?, row.cost()?)))?;
        let (rounds, cost) = totals.ok_or(Error::NoSuchLoop(id))?;
        Ok(BranchHistory {
            findings,
            fixes,
            published,
            edited_tests,
            rounds,
            cost: wire::cost(cost),
        })
    }
}
