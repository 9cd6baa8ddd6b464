//! What only reviews and the Stop gate keep.

use rlctl_engine::{Gate, ReviewRecord, Sha, StepKey, Time};
use rlctl_protocol::LoopId;
use rusqlite::params;

use crate::column::{Read, Row, all, clamped, execute, first};
use crate::{LedgerName, Result, Store};

/// A conversation that has been silent for this long is forgotten.
const GATE_MEMORY: Time = 30 * 24 * 3600;

/// One conversation in one checkout.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub baseline: Option<Baseline>,
    pub gate: Gate,
}

/// The state from which an agent's work is measured.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub head: Sha,
    /// The files, as a commit on `head`.
    pub snapshot: Sha,
}

impl Store {
    pub fn review_record(&self, id: LoopId) -> Read<Option<ReviewRecord>> {
        let sql = "SELECT opinion FROM opinions WHERE loop_id = ?";
        first(&self.db, sql, [clamped(id)], |row| row.json("opinion"))
    }

    /// Whether no run but this one has had the session.
    pub fn is_fresh(&self, session: &str, id: LoopId, key: StepKey) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE session = ? AND (loop_id, key) != (?, ?)";
        Ok(first(&self.db, sql, params![session, id, key.0], |_| Ok(()))?.is_none())
    }

    /// The last review with this digest that is under way, or that got an answer.
    pub fn review_of(&self, ledger: &LedgerName, digest: &str) -> Result<Option<LoopId>> {
        let sql = "SELECT id FROM loops
                   WHERE ledger_id = (SELECT id FROM ledgers WHERE repo = ? AND name = ?)
                   AND kind = 'review' AND digest = ? AND (state != 'done' OR outcome IN
                       ('approved', 'changes_requested', 'unresolved', 'invalid_review_evidence'))
                   ORDER BY id DESC";
        Ok(first(&self.db, sql, [&ledger.repo, &ledger.name, digest], |row| row.at(0))?)
    }

    pub fn conversation(&self, checkout: &str, name: &str) -> Result<Conversation> {
        let sql = "SELECT * FROM gates WHERE checkout = ? AND conversation = ?";
        let read =
            |row: &Row<'_>| Ok(Conversation { baseline: baseline(row)?, gate: row.json("state")? });
        Ok(first(&self.db, sql, [checkout, name], read)?.unwrap_or_default())
    }

    /// That of whichever conversation in the checkout was seen last.
    pub fn last_baseline(&self, checkout: &str) -> Result<Option<Baseline>> {
        let sql = "SELECT * FROM gates WHERE checkout = ? AND head IS NOT NULL
                   ORDER BY seen_at DESC, rowid DESC";
        Ok(first(&self.db, sql, [checkout], baseline)?.flatten())
    }

    /// Returns the checkout and the name of each old conversation that is now forgotten.
    pub fn remember(
        &mut self,
        checkout: &str,
        name: &str,
        it: &Conversation,
        now: Time,
    ) -> Result<Vec<(String, String)>> {
        let (head, snapshot) =
            it.baseline.as_ref().map(|at| (at.head.as_str(), at.snapshot.as_str())).unzip();
        let row = params![checkout, name, head, snapshot, serde_json::to_string(&it.gate)?, now];
        let db = self.db.transaction()?;
        execute(&db, "REPLACE INTO gates VALUES (?, ?, ?, ?, ?, ?)", row)?;
        let sql = "DELETE FROM gates WHERE seen_at < ? RETURNING checkout, conversation";
        let forgotten = all(&db, sql, [now - GATE_MEMORY], |row| Ok((row.at(0)?, row.at(1)?)))?;
        db.commit()?;
        Ok(forgotten)
    }
}

fn baseline(row: &Row<'_>) -> Read<Option<Baseline>> {
    let (head, snapshot): (Option<_>, Option<_>) = (row.word("head")?, row.word("snapshot")?);
    Ok(head.zip(snapshot).map(|(head, snapshot)| Baseline { head, snapshot }))
}
