//! What all the fix loops of a branch add up to, for its comment.

use rlctl_engine::{FindingId, Published, Sha};
use rlctl_protocol::{Cost, EditedTests, Finding, LoopId};
use rusqlite::params;

use crate::column::{all, clamped, first};
use crate::{Error, Result, Store, account};

/// The loop `?1`, and the fix loops of its ledger between the loop `?2` and it.
const LOOPS: &str = "(SELECT id FROM loops WHERE id = ?1 OR (id < ?1 AND id > ?2 AND kind = 'fix'
                      AND ledger_id = (SELECT ledger_id FROM loops WHERE id = ?1 AND kind = 'fix')))";

#[derive(Clone, Debug)]
pub struct Whole {
    /// The last word on each.
    pub findings: Vec<Finding>,
    /// Each finding's commits and their messages, from the last loop that fixed it.
    pub fixes: Vec<(FindingId, Sha, String)>,
    /// Of each loop, newest first.
    pub shared: Vec<Published>,
    /// Of each loop that has any, oldest first.
    pub edited_tests: Vec<EditedTests>,
    pub rounds: u32,
    pub cost: Cost,
}

impl Store {
    /// A branch's name may be used again, so this goes back only to the last loop on another pull
    /// request than `pull`, or than the latest that a loop knew.
    pub fn whole(&self, id: LoopId, pull: Option<u64>) -> Result<Whole> {
        let (db, id_key) = (&self.db, clamped(id));
        let sql = format!(
            "SELECT id, coalesce(shared ->> '$.comment.pull', plan ->> '$.pull_request.number') AS pull
             FROM loops WHERE id IN {LOOPS} AND pull IS NOT NULL ORDER BY id DESC"
        );
        let pulls: Vec<(i64, Option<u64>)> =
            all(db, &sql, params![id_key, 0], |row| Ok((row.at(0)?, row.at(1).ok())))?;
        let pull = pull.or_else(|| pulls.first()?.1);
        let after = pulls.iter().find(|(_, other)| *other != pull).map_or(0, |(id, _)| *id);
        let key = params![id_key, after];
        let sql = format!(
            "SELECT loop_id, number, max(written) FROM findings WHERE loop_id IN {LOOPS}
             GROUP BY number ORDER BY number"
        );
        let mut findings = Vec::new();
        for (of, number) in all(db, &sql, key, |row| Ok((row.at(0)?, row.at(1)?)))? {
            findings.extend(account::findings(db, of, Some(FindingId(number)))?);
        }
        let sql = format!(
            "SELECT * FROM fixes WHERE (finding, loop_id) IN
                 (SELECT finding, max(loop_id) FROM fixes WHERE loop_id IN {LOOPS} GROUP BY finding)
             ORDER BY position"
        );
        let fixes = all(db, &sql, key, |row| {
            Ok((FindingId(row.get("finding")?), row.word("sha")?, row.get("message")?))
        })?;
        let sql = format!("SELECT shared FROM loops WHERE id IN {LOOPS} ORDER BY id DESC");
        let shared = all(db, &sql, key, |row| row.json("shared"))?;
        let sql = format!(
            "SELECT edited_tests FROM loops WHERE id IN {LOOPS} AND edited_tests != 'null' ORDER BY id"
        );
        let edited_tests = all(db, &sql, key, |row| row.json("edited_tests"))?;
        let sql = format!(
            "SELECT sum(round) AS rounds, sum(cost) AS cost, max(estimated) AS estimated
             FROM loops WHERE id IN {LOOPS} HAVING count(*)"
        );
        let totals = first(db, &sql, key, |row| Ok((row.get("rounds")?, row.cost()?)))?;
        let (rounds, cost) = totals.ok_or(Error::NoSuchLoop(id))?;
        Ok(Whole { findings, fixes, shared, edited_tests, rounds, cost })
    }
}
