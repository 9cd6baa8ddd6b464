//! Reads back what the daemon needs to continue a loop.

use rlctl_engine::{CHECKPOINT_VERSION, Ledger, StepKey};
use rlctl_protocol::{Kind, LoopId, Plan};
use rusqlite::params;

use crate::column::{RowExt, clamped, first};
use crate::{Error, LedgerName, LoopRecord, Result, Store, rows};

#[derive(Clone, Debug)]
pub struct Saved {
    pub spec: String,
    pub plan: Plan,
    /// `None` if another version of the engine wrote it.
    pub checkpoint: Option<String>,
    pub record: LoopRecord,
    pub last_key: StepKey,
}

impl Store {
    pub fn spec(&self, id: LoopId) -> Result<String> {
        let sql = "SELECT spec FROM specs WHERE loop_id = ?";
        first(&self.db, sql, [clamped(id)], |row| row.get(0))?.ok_or(Error::NoSuchLoop(id))
    }

    pub fn load(&self, id: LoopId) -> Result<Saved> {
        let sql = "SELECT loops.*, spec, ledgers.repo AS ledger_repo, name, checkpoints.state AS checkpoint FROM loops
                   JOIN specs ON specs.loop_id = loops.id
                   JOIN ledgers ON ledgers.id = ledger_id
                   LEFT JOIN checkpoints ON checkpoints.loop_id = loops.id AND version = ?
                   WHERE loops.id = ?";
        let found = first(&self.db, sql, params![CHECKPOINT_VERSION, clamped(id)], |row| {
            let history = rows::history(&self.db, row, row.json("archived")?)?;
            let saved = Saved {
                spec: row.get("spec")?,
                plan: row.json("plan")?,
                checkpoint: row.get("checkpoint")?,
                record: LoopRecord { status: rows::status(row)?, history },
                last_key: StepKey(row.get("last_key")?),
            };
            let ledger = LedgerName { repo: row.get("ledger_repo")?, name: row.get("name")? };
            Ok((saved, row.parse::<Kind>("kind")?, ledger))
        })?;
        let (mut saved, kind, ledger) = found.ok_or(Error::NoSuchLoop(id))?;
        if kind == Kind::Fix {
            // Add the findings that only the branch's other loops have seen.
            let history = &mut saved.record.history;
            let mut findings = self.ledger_history(&ledger)?.findings;
            findings.retain(|finding| history.ledger.get(finding.id).is_none());
            findings.extend(history.ledger.iter().cloned());
            history.ledger = Ledger::new(findings);
        }
        Ok(saved)
    }
}
