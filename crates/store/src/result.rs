//! Reads a loop's full result, and its runs.

use rlctl_engine::{Archived, FindingId, History, Note, StepKey};
use rlctl_protocol::{Cost, Kind, LoopId, LoopResult, Run, Tokens, parts};
use rusqlite::{Row, Transaction, TransactionBehavior, params};

use crate::column::{RowExt, SqlResult, all, clamped, first};
use crate::{Error, Result, Store, Summary, rows, wire};

impl Store {
    pub fn result(&self, id: LoopId) -> Result<(Summary, LoopResult)> {
        // One transaction, so that all the queries see the same state.
        let _transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Deferred)?;
        let summary = self.summary(id)?;
        let history = self.history(id)?;

        let reviewed_fixes = history.fixes_on_branch.len() + history.reviewed_fixes();
        let reviewed_commit = match history.reviews_of_head() {
            0 => history.rounds.iter().rfind(|round| round.reviews > 0).map(|round| &round.commit),
            _ => Some(&history.head.commit),
        };
        let reviewed_commit = reviewed_commit.map(ToString::to_string);
        let old_failures = history.old_failures().to_vec();
        let all_fixes = history.all_fixes();
        let findings = history.ledger.iter().cloned();
        let fixes = all_fixes.iter().cloned().enumerate();
        let rounds = history.rounds.into_iter().map(|round| {
            self.round_totals(id, round.number).map(|totals| wire::round(round, totals))
        });
        let queue = history.prompt_state.filter(|_| summary.kind == Kind::Queue);
        let result = parts::LoopResult {
            summary: wire::summary(&summary),
            findings: findings.map(|finding| wire::finding(finding, &all_fixes)).collect(),
            fixes: fixes.map(|(index, fix)| wire::fix(fix, index >= reviewed_fixes)).collect(),
            rounds: rounds.collect::<SqlResult<_>>()?,
            reviewed_commit,
            runs: self.runs(id)?,
            left_out: history.left_out.into_iter().map(wire::left_out).collect(),
            edited_tests: history.edited_tests.map(wire::edited_tests),
            old_failures,
            notes: history.notes.iter().map(Note::to_string).collect(),
            note_codes: history.notes.iter().map(|note| <&str>::from(note).into()).collect(),
            review: None,
            answer: None,
            queue: queue.map(|queue| queue.prompts.into()).unwrap_or_default(),
            steering: history.steering.into_iter().map(wire::steering).collect(),
        };
        Ok((summary, result.into()))
    }

    pub(crate) fn round_totals(&self, id: LoopId, round: u32) -> SqlResult<RoundTotals> {
        // Agents report the token counts, which could make `sum` fail on an overflow. `total` cannot.
        let sql = "SELECT coalesce(sum(cost), 0) AS cost, coalesce(max(estimated), 0) AS estimated,
                          iif(count(input_tokens), CAST(total(input_tokens) AS INT), NULL) AS input_tokens,
                          CAST(total(output_tokens) AS INT) AS output_tokens,
                          CAST(total(cache_read_tokens) AS INT) AS cache_read_tokens,
                          CAST(total(cache_write_tokens) AS INT) AS cache_write_tokens
                   FROM runs WHERE loop_id = ? AND round = ?";
        let totals = |row: &Row<'_>| Ok((wire::cost(row.cost()?), tokens(row)?));
        Ok(first(&self.db, sql, params![id, round], totals)?.unwrap_or_default())
    }

    /// The loop's history, including the items that the engine has archived.
    pub fn history(&self, id: LoopId) -> Result<History> {
        let read = |row: &Row<'_>| rows::history(&self.db, row, Archived::default());
        let sql = "SELECT * FROM loops WHERE id = ?";
        first(&self.db, sql, [clamped(id)], read)?.ok_or(Error::NoSuchLoop(id))
    }

    pub fn runs(&self, id: LoopId) -> Result<Vec<Run>> {
        Ok(all(&self.db, "SELECT * FROM runs WHERE loop_id = ? ORDER BY key", [id], run)?)
    }

    pub fn run(&self, id: LoopId, key: StepKey) -> Result<Option<Run>> {
        let sql = "SELECT * FROM runs WHERE loop_id = ? AND key = ?";
        Ok(first(&self.db, sql, params![clamped(id), key.0], run)?)
    }

    pub fn runs_in_flight(&self, id: LoopId) -> Result<Vec<StepKey>> {
        let sql = "SELECT key FROM runs WHERE loop_id = ? AND status = 'running'";
        Ok(all(&self.db, sql, [id], |row| row.get(0).map(StepKey))?)
    }
}

/// The engine keeps no record of runs, so they are read directly as the protocol's type.
fn run(row: &Row<'_>) -> SqlResult<Run> {
    let has_cost = row.get::<_, Option<u64>>("cost")?.is_some();
    Ok(Run::from(parts::Run {
        id: row.get("key")?,
        round: row.get("round")?,
        role: row.parse("role")?,
        agent: row.get("agent")?,
        model: row.get("model")?,
        finding: row.get::<_, Option<_>>("finding")?.map(|id| FindingId(id).to_string()),
        status: row.parse("status")?,
        failure: row.get("failure")?,
        error: row.get("error")?,
        cost: if has_cost { Some(wire::cost(row.cost()?)) } else { None },
        tokens: tokens(row)?,
        started_at: row.get("started_at")?,
        seconds: row.get::<_, Option<f64>>("took_ms")?.map(|millis| millis / 1000.0),
    }))
}

/// The cost and the tokens of all of a round's runs.
pub(crate) type RoundTotals = (Cost, Option<Tokens>);

fn tokens(row: &Row<'_>) -> SqlResult<Option<Tokens>> {
    let Some(input) = row.get("input_tokens")? else { return Ok(None) };
    Ok(Some(Tokens::from(parts::Tokens {
        input,
        output: row.get("output_tokens")?,
        cache_read: row.get("cache_read_tokens")?,
        cache_write: row.get("cache_write_tokens")?,
    })))
}
