//! What the loops of one branch have in common.

use rlctl_engine::{Claim, Finding, FindingId, Sha, Time};
use rlctl_protocol::LoopId;
use rusqlite::{Connection, params};

use crate::column::{Read, Row, all, execute, first};
use crate::{Result, Store};

/// Loops of other kinds are listed under a ledger, and add nothing to it.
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
    /// Those whose last word is from a loop that was never applied.
    pub unapplied: Vec<FindingId>,
    /// Each round with a complete review of the whole change, oldest first.
    pub reviewed: Vec<Reviewed>,
}

/// What one round's reviewers were shown.
#[derive(Clone, Debug)]
pub struct Reviewed {
    pub base: Sha,
    pub commit: Sha,
    /// As of its loop's last round.
    pub left_out: Vec<String>,
}

impl Store {
    /// The fix loop of this ledger that has not ended.
    pub fn live_loop(&self, ledger: &LedgerName) -> Result<Option<LoopId>> {
        Ok(live_loop(&self.db, ledger)?)
    }

    pub fn ledger_history(&self, ledger: &LedgerName) -> Result<LedgerHistory> {
        let key = [&ledger.repo, &ledger.name];
        let mut history = LedgerHistory::default();
        // With max(), SQLite takes the other columns from the row that has it.
        let sql = format!(
            "SELECT findings.*, applied, max(written) FROM findings JOIN loops ON id = loop_id
             WHERE loop_id IN {LOOPS} GROUP BY number"
        );
        for (finding, applied) in
            all(&self.db, &sql, key, |row| Ok((finding(row)?, row.get::<bool>("applied")?)))?
        {
            history.unapplied.extend((!applied).then_some(finding.id));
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
                base: row.word("base")?,
                commit: row.word("reviewed")?,
                left_out: row.json("paths")?,
            })
        })?;
        history.reviewed.reverse();
        Ok(history)
    }

    pub fn rounds_since(&self, ledger: &LedgerName, time: Time) -> Result<u32> {
        let sql =
            format!("SELECT count(*) FROM rounds WHERE loop_id IN {LOOPS} AND started_at >= ?3");
        let count =
            first(&self.db, &sql, params![ledger.repo, ledger.name, time], |row| row.at(0))?;
        Ok(count.unwrap_or(0))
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
        Ok(first(&self.db, &sql, [&ledger.repo, &ledger.name, digest], |row| row.at(0))?)
    }
}

pub(crate) fn ensure(db: &Connection, ledger: &LedgerName) -> Read<Option<i64>> {
    let key = [&ledger.repo, &ledger.name];
    execute(db, "INSERT OR IGNORE INTO ledgers (repo, name) VALUES (?, ?)", key)?;
    first(db, "SELECT id FROM ledgers WHERE repo = ? AND name = ?", key, |row| row.at(0))
}

pub(crate) fn live_loop(db: &Connection, ledger: &LedgerName) -> Read<Option<LoopId>> {
    let sql = format!("SELECT id FROM loops WHERE id IN {LOOPS} AND state != 'done'");
    first(db, &sql, [&ledger.repo, &ledger.name], |row| row.at(0))
}

pub(crate) fn finding(row: &Row<'_>) -> Read<Finding> {
    Ok(Finding {
        id: FindingId(row.get("number")?),
        claim: Claim {
            title: row.get("title")?,
            body: row.get("body")?,
            file: row.get("file")?,
            line: row.get("line")?,
            severity: row.word("severity")?,
            category: row.word("category")?,
            failure_scenario: row.get("failure_scenario")?,
            same_as: row.get("same_as")?,
        },
        anchor: row.json("anchor")?,
        status: row.word("status")?,
        reason: row.get("reason")?,
        rule: row.word("rule")?,
        commit: row.word("fixed_by")?,
        round: row.get("round")?,
        reported_by: row.json("reported_by")?,
        remainder: row.json("remainder")?,
        was_dropped: row.get("was_dropped")?,
    })
}
