//! Reads loops as clients see them, from the history tables alone.

use std::path::PathBuf;

use rlctl_engine::{FindingId, Note, Published, Reason, Sha, StepKey, Time, Usd};
use rlctl_protocol::{Finding, Fix, Kind, Loop, LoopId, LoopResult, Round, Run, Tokens, parts};
use rusqlite::{Connection, ToSql, params};

use crate::column::{Read, Row, all, clamped, first};
use crate::{Error, LedgerName, Result, Store};

const SUMMARY: &str = "SELECT *,
    (SELECT count(*) FROM fixes WHERE loop_id = id) AS fixes,
    (SELECT count(*) FROM findings WHERE loop_id = id AND status IN ('open', 'unresolved')) AS blocking,
    (SELECT count(*) FROM findings WHERE loop_id = id AND status = 'suggestion') AS suggestions,
    (SELECT coalesce(max(seq), 0) FROM events WHERE loop_id = id) AS seq,
    (SELECT deliveries.fixes FROM deliveries WHERE loop_id = id ORDER BY position DESC LIMIT 1) AS delivered,
    (SELECT max(id) FROM loops AS later
     WHERE later.ledger_id = loops.ledger_id AND later.kind = loops.kind) AS latest
    FROM loops";

/// A loop, and what the daemon needs to add the parts that no table holds.
#[derive(Clone, Debug)]
pub struct Summary {
    pub wire: Loop,
    pub reason: Option<Reason>,
    pub uuid: String,
    pub git_dir: Option<PathBuf>,
    pub checkout: Option<PathBuf>,
    /// The trees of `start` and `head`.
    pub trees: [Option<Sha>; 2],
    /// The head as it was when it was last applied.
    pub delivered: Option<Sha>,
    /// The newest loop of its kind and its ledger.
    pub latest: LoopId,
    /// Its last push was refused because the remote had moved.
    pub is_behind: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub repo: Option<String>,
    pub ledger: Option<LedgerName>,
    pub branch: Option<String>,
    pub kinds: Option<Vec<Kind>>,
    pub done: Option<bool>,
    /// Without the ended reviews that a later one of their ledger has superseded.
    pub current: bool,
    /// Only lower ids.
    pub before: Option<LoopId>,
    pub limit: u32,
}

impl Store {
    pub fn summary(&self, id: LoopId) -> Result<Summary> {
        let found = first(&self.db, &format!("{SUMMARY} WHERE id = ?"), [clamped(id)], summary)?;
        found.ok_or(Error::NoSuchLoop(id))
    }

    pub fn summary_of_uuid(&self, uuid: &str) -> Result<Option<Summary>> {
        Ok(first(&self.db, &format!("{SUMMARY} WHERE uuid = ?"), [uuid], summary)?)
    }

    /// Newest first.
    pub fn list(&self, filter: &Filter) -> Result<Vec<Summary>> {
        let before = filter.before.map_or(i64::MAX, clamped);
        let mut sql = format!("{SUMMARY} WHERE id < ?");
        let mut values: Vec<&dyn ToSql> = vec![&before];
        if let Some(ledger) = &filter.ledger {
            sql += " AND ledger_id = (SELECT id FROM ledgers WHERE repo = ? AND name = ?)";
            values.extend([&ledger.repo as &dyn ToSql, &ledger.name]);
        }
        for (clause, value) in
            [(" AND repo = ?", &filter.repo), (" AND branch = ?", &filter.branch)]
        {
            if let Some(value) = value {
                sql += clause;
                values.push(value);
            }
        }
        let kinds = filter.kinds.as_ref().map(serde_json::to_string).transpose()?;
        if let Some(kinds) = &kinds {
            sql += " AND kind IN (SELECT value FROM json_each(?))";
            values.push(kinds);
        }
        sql += match filter.done {
            Some(true) => " AND state = 'done'",
            Some(false) => " AND state != 'done'",
            None => "",
        };
        if filter.current {
            // Word for word the condition of the `loops_current` indexes.
            sql += " AND NOT (superseded AND state = 'done')";
        }
        sql += " ORDER BY id DESC LIMIT ?";
        values.push(&filter.limit);
        Ok(all(&self.db, &sql, values.as_slice(), summary)?)
    }

    pub fn result(&self, id: LoopId) -> Result<(Summary, LoopResult)> {
        // One snapshot, or the parts could be from either side of a commit.
        let db = rusqlite::Transaction::new_unchecked(
            &self.db,
            rusqlite::TransactionBehavior::Deferred,
        )?;
        let summary = self.summary(id)?;
        let sql = "SELECT * FROM steering WHERE loop_id = ? ORDER BY position";
        let steering = all(&db, sql, [id], |row| {
            Ok(parts::Steering { round: row.get("round")?, text: row.get("text")? }.into())
        })?;
        let queue = self.prompt_state(id)?.filter(|_| summary.wire.kind == Kind::Queue);
        let sql = "SELECT * FROM left_out WHERE loop_id = ? ORDER BY position";
        let left_out = all(&db, sql, [id], |row| {
            Ok(parts::LeftOut { path: row.get("path")?, why: row.get("why")? }.into())
        })?;
        let sql = "SELECT edited_tests FROM loops WHERE id = ?";
        let edited_tests = first(&db, sql, [id], |row| row.json("edited_tests"))?.flatten();
        let notes = notes(&db, id)?;
        let result = parts::LoopResult {
            summary: summary.wire.clone(),
            findings: findings(&db, id, None)?,
            fixes: fixes(&db, id)?,
            rounds: rounds(&db, id, None)?,
            runs: runs(&db, id, None)?,
            left_out,
            edited_tests,
            notes: notes.iter().map(Note::to_string).collect(),
            note_codes: notes.iter().map(|note| <&str>::from(note).into()).collect(),
            review: None,
            answer: None,
            queue: queue.map(|prompt_state| prompt_state.prompts.into()).unwrap_or_default(),
            steering,
        };
        Ok((summary, result.into()))
    }

    pub fn run(&self, id: LoopId, key: StepKey) -> Result<Option<Run>> {
        Ok(runs(&self.db, id, Some(key))?.pop())
    }

    pub fn runs_in_flight(&self, id: LoopId) -> Result<Vec<StepKey>> {
        let sql = "SELECT key FROM runs WHERE loop_id = ? AND status = 'running'";
        Ok(all(&self.db, sql, [id], |row| row.at(0).map(StepKey))?)
    }

    pub fn loop_of_request(&self, request_id: &str) -> Result<Option<LoopId>> {
        let sql = "SELECT id FROM loops WHERE request_id = ?";
        Ok(first(&self.db, sql, [request_id], |row| row.at(0))?)
    }

    /// The loop that has not ended and works in the files of this checkout or folder.
    pub fn loop_in_place(&self, checkout: &str) -> Result<Option<LoopId>> {
        let sql = "SELECT id FROM loops WHERE state != 'done' AND checkout = ?
                   AND plan ->> 'in_place' IS NOT NULL";
        Ok(first(&self.db, sql, [checkout], |row| row.at(0))?)
    }

    /// The loops that have steps in flight.
    pub fn busy_loops(&self) -> Result<Vec<LoopId>> {
        Ok(all(&self.db, "SELECT id FROM loops WHERE busy", [], |row| row.at(0))?)
    }

    /// The loops that ended by `time` and still have their transcripts, each with its last key.
    pub fn unswept(&self, time: Time) -> Result<Vec<(LoopId, StepKey)>> {
        let sql = "SELECT id, last_key FROM loops WHERE NOT swept AND ended_at <= ? AND NOT busy";
        Ok(all(&self.db, sql, [time], |row| Ok((row.at(0)?, StepKey(row.at(1)?))))?)
    }

    /// What the runs that have ended since `time` cost, across all loops.
    pub fn spent_since(&self, time: Time) -> Result<Usd> {
        let sql = "SELECT coalesce(sum(cost), 0) FROM runs WHERE ended_at >= ?";
        Ok(Usd::from_micros(first(&self.db, sql, [time], |row| row.at(0))?.unwrap_or(0)))
    }
}

fn summary(row: &Row<'_>) -> Read<Summary> {
    let tally = parts::Tally {
        fixes: row.get("fixes")?,
        blocking: row.get("blocking")?,
        suggestions: row.get("suggestions")?,
    };
    let (Published { push, comment, is_behind }, head) = (row.json("shared")?, row.word("head")?);
    let reason: Option<Reason> = row.json("reason_detail")?;
    let wire = parts::Loop {
        id: row.get("id")?,
        kind: row.word("kind")?,
        state: row.word("state")?,
        phase: row.word("phase")?,
        outcome: row.word("outcome")?,
        pause: row.word("pause")?,
        reason: row.get("reason")?,
        reason_code: reason.as_ref().map(|reason| <&str>::from(reason).into()),
        next: None,
        next_action: None,
        repo: row.get("repo")?,
        checkout: row.get("checkout")?,
        branch: row.get("branch")?,
        base: row.get("base")?,
        start: row.get("start")?,
        head: row.get("head")?,
        round: row.get("round")?,
        cost: row.cost()?,
        check: row.word("check_status")?,
        tally: tally.into(),
        changed: row.get::<Option<String>>("head_tree")? != row.get("start_tree")?
            || row.get("fixes")?,
        applied: row.get("applied")?,
        pushed_to: push
            .filter(|push| Some(&push.fixes) == Option::as_ref(&head))
            .map(|push| push.to),
        comment_url: comment.map(|comment| comment.url),
        stale: row.get("altered")?,
        created_at: row.get("created_at")?,
        ended_at: row.get("ended_at")?,
        waiting_until: row.get("waiting_until")?,
        last_output_at: None,
        running_seconds: row.get::<f64>("running_ms")? / 1000.0,
        seq: row.get("seq")?,
        plan: row.json("plan")?,
    };
    Ok(Summary {
        uuid: row.get("uuid")?,
        git_dir: row.word("git_dir")?,
        checkout: row.word("checkout")?,
        trees: [row.word("start_tree")?, row.word("head_tree")?],
        delivered: row.word("delivered")?,
        latest: row.get::<Option<_>>("latest")?.unwrap_or(wire.id),
        is_behind,
        reason,
        wire: wire.into(),
    })
}

fn fixes(db: &Connection, id: LoopId) -> Read<Vec<Fix>> {
    // A review of a later fix's commit has read this fix too.
    let sql = "SELECT *, NOT EXISTS (
                   SELECT 1 FROM fixes AS later
                   JOIN rounds ON rounds.loop_id = later.loop_id AND reviewed = later.sha
                   WHERE later.loop_id = ?1 AND later.position >= fixes.position AND reviews > 0
               ) AS unreviewed
               FROM fixes WHERE loop_id = ?1 ORDER BY position";
    all(db, sql, [id], |row| {
        let fix = parts::Fix {
            finding: FindingId(row.get("finding")?).to_string(),
            round: row.get("round")?,
            commit: row.get("sha")?,
            message: row.get("message")?,
            proven: row.get("proven")?,
            unreviewed: row.get("unreviewed")?,
        };
        Ok(fix.into())
    })
}

pub(crate) fn findings(db: &Connection, id: LoopId, only: Option<FindingId>) -> Read<Vec<Finding>> {
    let sql = "SELECT *, EXISTS (SELECT 1 FROM fixes WHERE loop_id = ?1 AND sha = fixed_by AND proven) AS proven
               FROM findings WHERE loop_id = ?1 AND number BETWEEN ?2 AND ?3 ORDER BY number";
    let (from, to) = only.map_or((0, u32::MAX), |id| (id.0, id.0));
    all(db, sql, params![id, from, to], |row| {
        let finding = parts::Finding {
            id: FindingId(row.get("number")?).to_string(),
            title: row.get("title")?,
            body: row.get("body")?,
            file: row.get("file")?,
            line: row.get("line")?,
            severity: row.word("severity")?,
            category: row.word("category")?,
            failure_scenario: row.get("failure_scenario")?,
            same_as: row.get("same_as")?,
            status: row.word("status")?,
            reason: row.get("reason")?,
            rule: row.get("rule")?,
            commit: row.get("fixed_by")?,
            proven: row.get("proven")?,
            round: row.get("round")?,
            reported_by: row.json("reported_by")?,
            remainder: row.json("remainder")?,
        };
        Ok(finding.into())
    })
}

pub(crate) fn runs(db: &Connection, id: LoopId, only: Option<StepKey>) -> Read<Vec<Run>> {
    let sql = "SELECT * FROM runs WHERE loop_id = ? AND key BETWEEN ? AND ? ORDER BY key";
    let (from, to) = only.map_or((0, u32::MAX), |key| (key.0, key.0));
    all(db, sql, params![clamped(id), from, to], |row| {
        let run = parts::Run {
            id: row.get("key")?,
            round: row.get("round")?,
            role: row.word("role")?,
            agent: row.get("agent")?,
            model: row.get("model")?,
            finding: row.get::<Option<_>>("finding")?.map(|id| FindingId(id).to_string()),
            status: row.word("status")?,
            failure: row.get("failure")?,
            error: row.get("error")?,
            cost: row.get::<Option<u64>>("cost")?.map(|_| row.cost()).transpose()?,
            tokens: tokens(row)?,
            started_at: row.get("started_at")?,
            seconds: row.get::<Option<f64>>("took_ms")?.map(|took| took / 1000.0),
        };
        Ok(run.into())
    })
}

pub(crate) fn rounds(db: &Connection, id: LoopId, only: Option<u32>) -> Read<Vec<Round>> {
    // `total`, since `sum` fails on an overflow, and the counts come from agents.
    let sql = "SELECT number, reviewed, reviews, summary, turn, coalesce(sum(cost), 0) AS cost,
                      coalesce(max(estimated), 0) AS estimated,
                      iif(count(input_tokens), CAST(total(input_tokens) AS INT), NULL) AS input_tokens,
                      CAST(total(output_tokens) AS INT) AS output_tokens,
                      CAST(total(cache_read_tokens) AS INT) AS cache_read_tokens,
                      CAST(total(cache_write_tokens) AS INT) AS cache_write_tokens
               FROM rounds LEFT JOIN runs ON runs.loop_id = rounds.loop_id AND round = number
               WHERE rounds.loop_id = ? AND number BETWEEN ? AND ? GROUP BY number ORDER BY number";
    all(db, sql, params![id, only.unwrap_or(0), only.unwrap_or(u32::MAX)], |row| {
        let round = parts::Round {
            number: row.get("number")?,
            commit: row.get("reviewed")?,
            reviews: row.get("reviews")?,
            summary: row.get("summary")?,
            cost: row.cost()?,
            tokens: tokens(row)?,
            // It is stored under the names that it has on the wire.
            turn: row.json("turn")?,
        };
        Ok(round.into())
    })
}

fn tokens(row: &Row<'_>) -> Read<Option<Tokens>> {
    let Some(input) = row.get("input_tokens")? else { return Ok(None) };
    let tokens = parts::Tokens {
        input,
        output: row.get("output_tokens")?,
        cache_read: row.get("cache_read_tokens")?,
        cache_write: row.get("cache_write_tokens")?,
    };
    Ok(Some(tokens.into()))
}

fn notes(db: &Connection, id: LoopId) -> Read<Vec<Note>> {
    all(db, "SELECT detail FROM notes WHERE loop_id = ? ORDER BY position", [id], |row| {
        row.json("detail")
    })
}
