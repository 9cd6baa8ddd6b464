//! Queries for one-shot reviews, and for the conversations of the Stop gate.

use rlctl_engine::{Gate, Sha, StepKey, Time};
use rlctl_protocol::LoopId;
use rusqlite::{Row, params};

use crate::column::{RowExt, SqlResult, all, execute, first};
use crate::{LedgerName, Result, Store};

/// A conversation that has been silent for this long is forgotten.
const GATE_MEMORY: Time = 30 * 24 * 3600;

/// One conversation in one checkout.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub baseline: Option<GateBaseline>,
    pub gate: Gate,
}

/// The state from which an agent's work is measured.
#[derive(Clone, Debug)]
pub struct GateBaseline {
    pub head: Sha,
    /// The files, as a commit on `head`.
    pub snapshot: Sha,
}

impl Store {
    /// Whether no other run has used this agent session.
    pub fn is_session_unused(&self, session: &str, id: LoopId, key: StepKey) -> Result<bool> {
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
        Ok(first(&self.db, sql, [&ledger.repo, &ledger.name, digest], |row| row.get(0))?)
    }

    pub fn conversation(&self, checkout: &str, name: &str) -> Result<Conversation> {
        let sql = "SELECT * FROM gates WHERE checkout = ? AND conversation = ?";
        let read =
            |row: &Row<'_>| Ok(Conversation { baseline: baseline(row)?, gate: row.json("state")? });
        Ok(first(&self.db, sql, [checkout, name], read)?.unwrap_or_default())
    }

    /// The baseline of the checkout's most recent conversation.
    pub fn last_baseline(&self, checkout: &str) -> Result<Option<GateBaseline>> {
        let sql = "SELECT * FROM gates WHERE checkout = ? AND head IS NOT NULL
                   ORDER BY seen_at DESC, rowid DESC";
        Ok(first(&self.db, sql, [checkout], baseline)?.flatten())
    }

    /// Saves a conversation and deletes the expired ones, returning their checkouts and names.
    pub fn remember(
        &mut self,
        checkout: &str,
        name: &str,
        Conversation { baseline, gate }: &Conversation,
        now: Time,
    ) -> Result<Vec<(String, String)>> {
        let head = baseline.as_ref().map(|baseline| baseline.head.as_str());
        let snapshot = baseline.as_ref().map(|baseline| baseline.snapshot.as_str());
        let row = params![checkout, name, head, snapshot, serde_json::to_string(gate)?, now];
        let db = self.db.transaction()?;
        execute(&db, "REPLACE INTO gates VALUES (?, ?, ?, ?, ?, ?)", row)?;
        let sql = "DELETE FROM gates WHERE seen_at < ? RETURNING checkout, conversation";
        let forgotten = all(&db, sql, [now - GATE_MEMORY], |row| Ok((row.get(0)?, row.get(1)?)))?;
        db.commit()?;
        Ok(forgotten)
    }
}

fn baseline(row: &Row<'_>) -> SqlResult<Option<GateBaseline>> {
    let (head, snapshot): (Option<_>, Option<_>) = (row.parse("head")?, row.parse("snapshot")?);
    Ok(head.zip(snapshot).map(|(head, snapshot)| GateBaseline { head, snapshot }))
}
