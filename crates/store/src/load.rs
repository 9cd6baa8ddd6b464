//! Reads back what an actor needs to carry a loop on.

use std::time::Duration;

use rlctl_engine::{
    Archived, CHECKPOINT_VERSION, Cost, Delivery, FindingId, Fix, History, Ledger, LeftOut, Move,
    PromptState, Round, Status, Steer, StepKey, Usd,
};
use rlctl_protocol::{LoopId, Plan};
use rusqlite::params;

use crate::column::{Read, Row, all, clamped, first};
use crate::{Account, Error, LedgerName, Result, Store, ledger};

#[derive(Clone, Debug)]
pub struct Saved {
    pub spec: String,
    pub plan: Plan,
    /// `None` if another version of the engine wrote it.
    pub checkpoint: Option<String>,
    pub account: Account,
    pub last_key: StepKey,
}

impl Store {
    pub fn spec(&self, id: LoopId) -> Result<String> {
        let sql = "SELECT spec FROM specs WHERE loop_id = ?";
        first(&self.db, sql, [clamped(id)], |row| row.at(0))?.ok_or(Error::NoSuchLoop(id))
    }

    pub fn load(&self, id: LoopId) -> Result<Saved> {
        let sql = "SELECT loops.*, spec, ledgers.repo AS ledger_repo, name, checkpoints.state AS checkpoint FROM loops
                   JOIN specs ON specs.loop_id = loops.id
                   JOIN ledgers ON ledgers.id = ledger_id
                   LEFT JOIN checkpoints ON checkpoints.loop_id = loops.id AND version = ?
                   WHERE loops.id = ?";
        let found = first(&self.db, sql, params![CHECKPOINT_VERSION, clamped(id)], |row| {
            let saved = Saved {
                spec: row.get("spec")?,
                plan: row.json("plan")?,
                checkpoint: row.get("checkpoint")?,
                account: Account { status: status(row)?, history: self.history(id, row)? },
                last_key: StepKey(row.get("last_key")?),
            };
            let name = LedgerName { repo: row.get("ledger_repo")?, name: row.get("name")? };
            Ok((saved, (row.get::<String>("kind")? == "fix").then_some(name)))
        })?;
        let (mut saved, name) = found.ok_or(Error::NoSuchLoop(id))?;
        let Some(name) = name else { return Ok(saved) };

        let history = &mut saved.account.history;
        let mut findings = self.ledger_history(&name)?.findings;
        findings.retain(|finding| history.ledger.get(finding.id).is_none());
        findings.extend(history.ledger.iter().cloned());
        history.ledger = Ledger::new(findings);
        Ok(saved)
    }

    pub(crate) fn prompt_state(&self, id: LoopId) -> Read<Option<PromptState>> {
        first(&self.db, "SELECT agenda FROM agendas WHERE loop_id = ?", [id], |row| {
            row.json("agenda")
        })
    }

    fn history(&self, id: LoopId, row: &Row<'_>) -> Read<History> {
        /// `skipped` is the number of rows to leave out at the start.
        fn rows<T>(
            store: &Store,
            table: &str,
            id: LoopId,
            skipped: usize,
            read: fn(&Row<'_>) -> Read<T>,
        ) -> Read<Vec<T>> {
            // Numbers count from 1, and positions from 0.
            let is_numbered = matches!(table, "rounds" | "findings");
            let is_kept = if is_numbered { "number > ?" } else { "position >= ?" };
            let sql = format!("SELECT * FROM {table} WHERE loop_id = ? AND {is_kept} ORDER BY 2");
            all(&store.db, &sql, params![id, skipped], read)
        }
        let archived: Archived = row.json("archived")?;
        let head = row.revision(["head", "head_tree", "head_dependencies"])?;
        let mut history =
            History::new(head, Ledger::new(rows(self, "findings", id, 0, ledger::finding)?));
        history.check = row.word("check_status")?;
        history.has_dropped_fix = row.get("altered")?;
        history.published = row.json("shared")?;
        history.edited_tests = row.json("edited_tests")?;
        history.prompt_state = self.prompt_state(id)?;
        history.steering = rows(self, "steering", id, archived.steering, |row| {
            Ok(Steer { round: row.get("round")?, text: row.get("text")? })
        })?;
        history.review_record = self.review_record(id)?;
        history.notes = rows(self, "notes", id, archived.notes, |row| row.json("detail"))?;
        history.rounds = rows(self, "rounds", id, archived.rounds, |row| {
            Ok(Round {
                number: row.get("number")?,
                commit: row.word("reviewed")?,
                reviews: row.get("reviews")?,
                only_fixes: row.get("only_fixes")?,
                summary: row.get("summary")?,
                turn: row.json("turn")?,
            })
        })?;
        history.fixes = rows(self, "fixes", id, 0, |row| {
            Ok(Fix {
                finding: FindingId(row.get("finding")?),
                round: row.get("round")?,
                revision: row.revision(["sha", "tree", "dependencies"])?,
                message: row.get("message")?,
                proven: row.get("proven")?,
            })
        })?;
        history.left_out = rows(self, "left_out", id, 0, |row| {
            Ok(LeftOut { path: row.get("path")?, why: row.word("why")? })
        })?;
        history.deliveries = rows(self, "deliveries", id, 0, |row| {
            let (from, to) = (row.word("moved_from")?, row.word("moved_to")?);
            let moved = Move { from, to, replayed: row.get("replayed")? };
            Ok(Delivery { fixes: row.word("fixes")?, moved })
        })?;
        history.archived = archived;
        Ok(history)
    }
}

fn status(row: &Row<'_>) -> Read<Status> {
    Ok(Status {
        state: row.word("state")?,
        phase: row.word("phase")?,
        outcome: row.word("outcome")?,
        pause: row.word("pause")?,
        reason: row.json("reason_detail")?,
        waiting_until: row.get("waiting_until")?,
        cost: Cost { amount: Usd::from_micros(row.get("cost")?), estimated: row.get("estimated")? },
        running_time: Duration::from_millis(row.get("running_ms")?),
    })
}
