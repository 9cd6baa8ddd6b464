//! Combines the results of a branch's fix loops, for its pull request comment.

use rlctl_engine::Fix;
use rlctl_protocol::{EditedTests, Finding, LoopId};
use rusqlite::params;

use crate::column::{RowExt, all, clamped};
use crate::summary::{SUMMARY, Summary, summary};
use crate::{Result, Store, rows, wire};

/// The loop `?1`, and the fix loops of its ledger between the loop `?2` and it.
const LOOPS: &str = "(SELECT id FROM loops WHERE id = ?1 OR (id < ?1 AND id > ?2 AND kind = 'fix'
                      AND ledger_id = (SELECT ledger_id FROM loops WHERE id = ?1 AND kind = 'fix')))";

#[derive(Clone, Debug)]
pub struct BranchHistory {
    /// Newest first.
    pub loops: Vec<Summary>,
    /// The latest state of each finding.
    pub findings: Vec<Finding>,
    /// Each finding's fixes, from the last loop that fixed it.
    pub fixes: Vec<Fix>,
    /// The tests that each loop has edited, oldest loop first.
    pub edited_tests: Vec<EditedTests>,
}

impl Store {
    /// A branch's name can be reused, so this stops at the last loop that was on a different pull
    /// request than `pull`. Without `pull`, the most recent one that a loop recorded is used.
    pub fn branch_history(&self, id: LoopId, pull: Option<u64>) -> Result<BranchHistory> {
        let db = &self.db;
        let sql = format!("{SUMMARY} WHERE id IN {LOOPS} ORDER BY id DESC");
        let mut loops = all(db, &sql, params![clamped(id), 0], summary)?;
        let pull = pull.or_else(|| loops.iter().find_map(pull_number));
        let differs = |other: &&Summary| pull_number(other).is_some() && pull_number(other) != pull;
        let after = loops.iter().find(differs).map_or(0, |other| other.id);
        loops.retain(|other| other.id == id || other.id > after);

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
        let sql = format!(
            "SELECT edited_tests FROM loops WHERE id IN {LOOPS} AND edited_tests != 'null' ORDER BY id"
        );
        let edited_tests =
            all(db, &sql, key, |row| row.json("edited_tests").map(wire::edited_tests))?;
        Ok(BranchHistory { loops, findings, fixes, edited_tests })
    }
}

fn pull_number(summary: &Summary) -> Option<u64> {
    let commented_on = summary.published.comment.as_ref().and_then(|comment| comment.pull);
    commented_on.or_else(|| Some(summary.plan.pull_request.as_ref()?.number))
}
