//! Reads a branch's ledger: the findings and reviews that its fix loops pass on to each other.

use rlctl_engine::{Finding, FindingId, Sha, Time};
use rlctl_protocol::LoopId;
use rusqlite::{Row, params};

use crate::column::{RowExt, all, first};
use crate::{Result, Store, rows};

/// Selects a ledger's fix loops. Loops of other kinds add no findings to it.
const LOOPS: &str = "(SELECT loops.id FROM loops JOIN ledgers ON ledgers.id = ledger_id
                      WHERE ledgers.repo = ?1 AND name = ?2 AND kind = 'fix')";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerName {
    pub repo: String,
    pub(crate) name: String,
}

impl LedgerName {
    /// The ledger of `branch`, or with none that of the detached worktree at `checkout`.
    pub fn new(repo: &str, branch: Option<&str>, checkout: &str) -> Self {
        let name =
            branch.map_or_else(|| format!("worktree:{checkout}"), |name| format!("branch:{name}"));
        Self { repo: repo.into(), name }
    }
}

/// What a new loop inherits.
#[derive(Clone, Debug, Default)]
pub struct LedgerHistory {
    /// None has a `round`, since none has come up in the new loop.
    pub findings: Vec<Finding>,
    /// The findings that were last updated by a loop whose fixes were never applied.
    pub unapplied: Vec<FindingId>,
    /// Each round with a complete review of the whole change, oldest first.
    pub reviewed: Vec<Reviewed>,
}

/// What one round's reviewers were shown.
#[derive(Clone, Debug)]
pub struct Reviewed {
    pub base: Sha,
    pub commit: Sha,
    /// The files that the last review of that loop did not see.
    pub left_out: Vec<String>,
}

impl Store {
    /// The fix loop of this ledger that has not ended.
    pub fn live_loop(&self, ledger: &LedgerName) -> Result<Option<LoopId>> {
        let sql = format!("SELECT id FROM loops WHERE id IN {LOOPS} AND state != 'done'");
        Ok(first(&self.db, &sql, [&ledger.repo, &ledger.name], |row| row.get(0))?)
    }

    pub fn ledger_history(&self, ledger: &LedgerName) -> Result<LedgerHistory> {
        let key = [&ledger.repo, &ledger.name];
        let mut history = LedgerHistory::default();
        // With max(), SQLite takes the other columns from the row that has it.
        let sql = format!(
            "SELECT findings.*, applied, max(written) FROM findings JOIN loops ON id = loop_id
             WHERE loop_id IN {LOOPS} GROUP BY number"
        );
        let read = |row: &Row<'_>| Ok((rows::finding(row)?, row.get::<_, bool>("applied")?));
        for (finding, was_applied) in all(&self.db, &sql, key, read)? {
            if !was_applied {
                history.unapplied.push(finding.id);
            }
            history.findings.push(Finding {
                round: None,
                reported_by: Vec::new(),
                was_dropped: false,
                ..finding
            });
        }
        let sql = format!(
            "SELECT base, reviewed,
                 (SELECT json_group_array(path) FROM left_out WHERE loop_id = loops.id) AS paths
             FROM rounds JOIN loops ON loops.id = loop_id
             WHERE loop_id IN {LOOPS} AND reviews > 0 AND NOT only_fixes
             ORDER BY loop_id DESC, number DESC LIMIT 100"
        );
        history.reviewed = all(&self.db, &sql, key, |row| {
            Ok(Reviewed {
                base: row.parse("base")?,
                commit: row.parse("reviewed")?,
                left_out: row.json("paths")?,
            })
        })?;
        history.reviewed.reverse();
        Ok(history)
    }

    pub fn rounds_since(&self, ledger: &LedgerName, time: Time) -> Result<u32> {
        let sql =
            format!("SELECT count(*) FROM rounds WHERE loop_id IN {LOOPS} AND started_at >= ?3");
        Ok(self.db.query_row(&sql, params![ledger.repo, ledger.name, time], |row| row.get(0))?)
    }

    /// The last loop that reached a verdict with this digest, unless a decision on one of the
    /// branch's findings has been made since.
    pub fn stored_verdict(&self, ledger: &LedgerName, digest: &str) -> Result<Option<LoopId>> {
        let sql = format!(
            "SELECT id FROM loops WHERE id IN {LOOPS} AND digest = ?3
             AND outcome IN ('converged', 'unresolved')
             AND NOT EXISTS (
                 SELECT 1 FROM findings WHERE loop_id IN {LOOPS} AND written > (
                     SELECT min(seq) FROM events WHERE loop_id = loops.id AND data ->> 'state' = 'done'))
             ORDER BY id DESC"
        );
        Ok(first(&self.db, &sql, [&ledger.repo, &ledger.name, digest], |row| row.get(0))?)
    }
}
