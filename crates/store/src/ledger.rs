//! Reads a branch's ledger: the findings and reviews that its fix loops pass on to each other.

use rlctl_engine::{Finding, FindingId, Sha, Time};
use rlctl_protocol::LoopId;
use rusqlite::{Connection, Row, params};

use crate::column::{RowExt, SqlResult, all, clamped, first};
use crate::{Error, Result, Store, rows};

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

/// The ledger's row id. Creates the ledger if there is none.
pub(crate) fn ledger_id(db: &Connection, ledger: &LedgerName) -> SqlResult<i64> {
    let sql = "INSERT INTO ledgers (repo, name) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET name = excluded.name RETURNING id";
    db.query_row(sql, [&ledger.repo, &ledger.name], |row| row.get(0))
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
    /// The fix loop of this ledger that has not ended, or that follows the branch.
    pub fn live_loop(&self, ledger: &LedgerName) -> Result<Option<LoopId>> {
        let sql =
            format!("SELECT id FROM loops WHERE id IN {LOOPS} AND (state != 'done' OR following)");
        Ok(first(&self.db, &sql, [&ledger.repo, &ledger.name], |row| row.get(0))?)
    }

    pub fn ledger_history(&self, ledger: &LedgerName) -> Result<LedgerHistory> {
        let key = [&ledger.repo, &ledger.name];
        let mut history = LedgerHistory::default();
        // With max(), SQLite takes the other columns from the row that has it.
        let sql = format!(
            "SELECT findings.*, max(written), applied OR head IS start OR EXISTS (
                    SELECT 1 FROM fixes WHERE fixes.loop_id = id AND finding = number AND on_branch
                ) AS is_on_branch
            FROM findings JOIN loops ON id = loop_id
             WHERE loop_id IN {LOOPS} GROUP BY number"
        );
        let read = |row: &Row<'_>| Ok((rows::finding(row)?, row.get::<_, bool>("is_on_branch")?));
        for (finding, was_applied) in all(&self.db, &sql, key, read)? {
            if !was_applied {
                history.unapplied.push(finding.id);
            }
            history.findings.push(Finding { round: None, reported_by: Vec::new(), ..finding });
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

    /// The findings that the user has dismissed on the ledger's one-shot reviews, each with its
    /// review, oldest first. With `since_loop`, only those dismissed since that loop started.
    pub fn dismissed_on_reviews(
        &self,
        ledger: &LedgerName,
        since_loop: Option<LoopId>,
    ) -> Result<Vec<(LoopId, Finding)>> {
        let sql = "SELECT findings.* FROM findings INDEXED BY findings_dismissed
            CROSS JOIN loops ON loops.id = loop_id JOIN ledgers ON ledgers.id = ledger_id
            WHERE status = 'dismissed' AND kind = 'review' AND ledgers.repo = ? AND name = ?
                AND written > (SELECT coalesce(min(seq), 0) FROM events WHERE events.loop_id = ?)
            ORDER BY written";
        let read = |row: &Row<'_>| Ok((row.get("loop_id")?, rows::finding(row)?));
        Ok(all(&self.db, sql, params![ledger.repo, ledger.name, since_loop], read)?)
    }

    /// The ledger that the loop belongs to now.
    pub fn ledger_of(&self, id: LoopId) -> Result<LedgerName> {
        let sql = "SELECT ledgers.repo, name FROM loops JOIN ledgers ON ledgers.id = ledger_id
            WHERE loops.id = ?";
        let read =
            |row: &Row<'_>| Ok(LedgerName { repo: row.get("repo")?, name: row.get("name")? });
        first(&self.db, sql, [clamped(id)], read)?.ok_or(Error::NoSuchLoop(id))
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
            "SELECT id FROM loops WHERE id IN {LOOPS} AND digest = ?3 AND NOT discarded
                AND outcome IN ('converged', 'unresolved')
             AND NOT EXISTS (
                 SELECT 1 FROM findings WHERE loop_id IN {LOOPS} AND written > (
                     SELECT min(seq) FROM events WHERE loop_id = loops.id AND data ->> 'state' = 'done'))
             ORDER BY id DESC"
        );
        Ok(first(&self.db, &sql, [&ledger.repo, &ledger.name, digest], |row| row.get(0))?)
    }
}
