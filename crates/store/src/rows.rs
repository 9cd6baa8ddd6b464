//! Reads rows as engine types. Each record has one reader, which every query uses.

use std::time::Duration;

use rlctl_engine::{
    Archived, BranchMove, Claim, Delivery, Finding, FindingId, Fix, History, Ledger, LeftOut,
    Revision, Round, Status, Steer,
};
use rlctl_protocol::LoopId;
use rusqlite::{Connection, Row, params};

use crate::column::{RowExt, SqlResult, all, first};

/// Reads the status from a row of `loops`.
pub(crate) fn status(row: &Row<'_>) -> SqlResult<Status> {
    Ok(Status {
        state: row.parse("state")?,
        phase: row.parse("phase")?,
        outcome: row.parse("outcome")?,
        pause: row.parse("pause")?,
        reason: row.json("reason_detail")?,
        waiting_until: row.get("waiting_until")?,
        cost: row.cost()?,
        running_time: Duration::from_millis(row.get("running_ms")?),
    })
}

/// Reads the history for a row of `loops`, without the items that `archived` counts.
pub(crate) fn history(db: &Connection, row: &Row<'_>, archived: Archived) -> SqlResult<History> {
    let id: LoopId = row.get("id")?;
    let opinion = "SELECT opinion FROM opinions WHERE loop_id = ?";
    let agenda = "SELECT agenda FROM agendas WHERE loop_id = ?";
    let findings = "SELECT * FROM findings WHERE loop_id = ?";
    let rounds = "SELECT * FROM rounds WHERE loop_id = ? AND number > ? ORDER BY number";
    let fixes = "SELECT * FROM fixes WHERE loop_id = ? AND on_branch = ? ORDER BY position";
    Ok(History {
        head: revision(row, ["head", "head_tree", "head_dependencies"])?,
        check: row.parse("check_status")?,
        ledger: Ledger::new(all(db, findings, [id], finding)?),
        rounds: all(db, rounds, params![id, archived.rounds], round)?,
        fixes: all(db, fixes, params![id, false], fix)?,
        fixes_on_branch: all(db, fixes, params![id, true], fix)?,
        caught_up: row.json("caught_up")?,
        is_following: row.get("following")?,
        is_discarded: row.get("discarded")?,
        left_out: list(db, "left_out", id, 0, |row| {
            Ok(LeftOut { path: row.get("path")?, why: row.parse("why")? })
        })?,
        notes: list(db, "notes", id, archived.notes, |row| row.json("detail"))?,
        deliveries: list(db, "deliveries", id, 0, delivery)?,
        deliveries_are_incomplete: false,
        has_dropped_fix: row.get("altered")?,
        review_record: first(db, opinion, [id], |row| row.json("opinion"))?,
        prompt_state: first(db, agenda, [id], |row| row.json("agenda"))?,
        steering: list(db, "steering", id, archived.steering, |row| {
            Ok(Steer { round: row.get("round")?, text: row.get("text")? })
        })?,
        published: row.json("shared")?,
        edited_tests: row.json("edited_tests")?,
        archived,
    })
}

/// Reads a loop's rows of `table` in order, from the position `start` on.
pub(crate) fn list<T>(
    db: &Connection,
    table: &str,
    id: LoopId,
    start: usize,
    read: fn(&Row<'_>) -> SqlResult<T>,
) -> SqlResult<Vec<T>> {
    let sql =
        format!("SELECT * FROM {table} WHERE loop_id = ? AND position >= ? ORDER BY position");
    all(db, &sql, params![id, start], read)
}

pub(crate) fn finding(row: &Row<'_>) -> SqlResult<Finding> {
    Ok(Finding {
        id: FindingId(row.get("number")?),
        claim: Claim {
            title: row.get("title")?,
            body: row.get("body")?,
            file: row.get("file")?,
            line: row.get("line")?,
            severity: row.parse("severity")?,
            category: row.parse("category")?,
            failure_scenario: row.get("failure_scenario")?,
            same_as: row.get("same_as")?,
        },
        anchor: row.json("anchor")?,
        status: row.parse("status")?,
        reason: row.get("reason")?,
        rule: row.parse("rule")?,
        commit: row.parse("fixed_by")?,
        round: row.get("round")?,
        reported_by: row.json("reported_by")?,
        sources: row.json("sources")?,
        remainder: row.json("remainder")?,
        was_dropped: row.get("was_dropped")?,
    })
}

pub(crate) fn fix(row: &Row<'_>) -> SqlResult<Fix> {
    Ok(Fix {
        finding: FindingId(row.get("finding")?),
        round: row.get("round")?,
        revision: revision(row, ["sha", "tree", "dependencies"])?,
        message: row.get("message")?,
        proven: row.get("proven")?,
    })
}

fn round(row: &Row<'_>) -> SqlResult<Round> {
    Ok(Round {
        number: row.get("number")?,
        commit: row.parse("reviewed")?,
        reviews: row.get("reviews")?,
        only_fixes: row.get("only_fixes")?,
        summary: row.get("summary")?,
        turn: row.json("turn")?,
    })
}

fn delivery(row: &Row<'_>) -> SqlResult<Delivery> {
    let from = row.parse("moved_from")?;
    let moved = BranchMove { from, to: row.parse("moved_to")?, replayed: row.get("replayed")? };
    Ok(Delivery { head: row.parse("fixes")?, moved })
}

fn revision(row: &Row<'_>, [commit, tree, dependencies]: [&str; 3]) -> SqlResult<Revision> {
    let dependencies = row.get(dependencies)?;
    Ok(Revision { commit: row.parse(commit)?, tree: row.parse(tree)?, dependencies })
}
