//! Finds and lists loops.

use std::path::PathBuf;

use rlctl_engine::{CheckStatus, Published, Sha, Status, StepKey, Time, Usd};
use rlctl_protocol::{Kind, LoopId, Plan, Tally, parts};
use rusqlite::{Row, ToSql};

use crate::column::{RowExt, SqlResult, all, clamped, first};
use crate::{Error, LedgerName, Result, Store, rows};

pub(crate) const SUMMARY: &str = "SELECT *,
    (SELECT count(*) FROM fixes WHERE loop_id = id AND NOT on_branch) AS fixes,
    (SELECT count(*) FROM findings WHERE loop_id = id AND status IN ('open', 'unresolved')) AS blocking,
    (SELECT count(*) FROM findings WHERE loop_id = id AND status = 'suggestion') AS suggestions,
    (SELECT count(*) FROM findings WHERE loop_id = id AND status = 'needs_you') AS needs_you,
    (SELECT coalesce(max(seq), 0) FROM events WHERE loop_id = id) AS seq,
    (SELECT deliveries.fixes FROM deliveries WHERE loop_id = id ORDER BY position DESC LIMIT 1) AS delivered,
    (SELECT coalesce(max(later.id), loops.id) FROM loops AS later
     WHERE later.ledger_id = loops.ledger_id AND later.kind = loops.kind) AS latest
    FROM loops";

/// What is stored about a loop, without its lists of findings, rounds and runs.
#[derive(Clone, Debug)]
pub struct Summary {
    pub id: LoopId,
    pub uuid: String,
    pub kind: Kind,
    pub plan: Plan,
    pub status: Status,
    /// `None` for a folder that has no repository.
    pub repo: Option<String>,
    pub git_dir: PathBuf,
    pub checkout: String,
    pub branch: Option<String>,
    pub base: Sha,
    pub start: Sha,
    pub start_tree: Sha,
    pub head: Sha,
    pub head_tree: Sha,
    pub round: u32,
    pub check: CheckStatus,
    pub tally: Tally,
    /// rlctl applied `head`. The user may have undone that with git since.
    pub was_applied: bool,
    /// The loop's head at the time of the last `apply`.
    pub last_applied: Option<Sha>,
    pub has_dropped_fix: bool,
    pub is_following: bool,
    pub is_discarded: bool,
    /// Listings of current loops leave it out once it is done.
    pub is_superseded: bool,
    pub published: Published,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    /// The sequence number of the loop's last event.
    pub seq: u64,
    /// The newest loop of the same kind on the same branch.
    pub latest: LoopId,
}

impl Summary {
    pub fn has_changes(&self) -> bool {
        self.head_tree != self.start_tree || self.tally.fixes > 0
    }

    /// The remote branch to which the current head was pushed.
    pub fn pushed_to(&self) -> Option<&str> {
        let push = self.published.push.as_ref()?;
        (push.head == self.head).then_some(&push.to)
    }

    /// Whether the loop works on a fetched pull request, and so has no local branch.
    pub fn is_fetched(&self) -> bool {
        self.plan.pull_request.as_ref().is_some_and(|pull| pull.fetched)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub repo: Option<String>,
    pub ledger: Option<LedgerName>,
    pub branch: Option<String>,
    pub kinds: Option<Vec<Kind>>,
    pub done: Option<bool>,
    /// Leave out the loops that are done and [superseded](Summary::is_superseded).
    pub current: bool,
    /// List only the loops whose id is lower than this.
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
            // SQLite uses the `loops_current` indexes only if this matches their condition exactly.
            sql += " AND NOT (superseded AND state = 'done')";
        }
        sql += " ORDER BY id DESC LIMIT ?";
        values.push(&filter.limit);
        Ok(all(&self.db, &sql, values.as_slice(), summary)?)
    }

    pub fn loop_of_request(&self, request_id: &str) -> Result<Option<LoopId>> {
        let sql = "SELECT id FROM loops WHERE request_id = ?";
        Ok(first(&self.db, sql, [request_id], |row| row.get(0))?)
    }

    /// The loop that has not ended and works in the files of this checkout or folder.
    pub fn loop_in_place(&self, checkout: &str) -> Result<Option<LoopId>> {
        let sql = "SELECT id FROM loops WHERE state != 'done' AND checkout = ?
                   AND plan ->> 'in_place' IS NOT NULL";
        Ok(first(&self.db, sql, [checkout], |row| row.get(0))?)
    }

    /// The loops that have steps in flight.
    pub fn loops_with_pending_work(&self) -> Result<Vec<LoopId>> {
        Ok(all(&self.db, "SELECT id FROM loops WHERE busy", [], |row| row.get(0))?)
    }

    /// The loops that ended by `time` and still have their transcripts, each with its last key.
    pub fn unswept(&self, time: Time) -> Result<Vec<(LoopId, StepKey)>> {
        let sql = "SELECT id, last_key FROM loops WHERE NOT swept AND ended_at <= ? AND NOT busy";
        Ok(all(&self.db, sql, [time], |row| Ok((row.get(0)?, StepKey(row.get(1)?))))?)
    }

    /// What the runs that have ended since `time` cost, across all loops.
    pub fn spent_since(&self, time: Time) -> Result<Usd> {
        let sql = "SELECT coalesce(sum(cost), 0) FROM runs WHERE ended_at >= ?";
        Ok(Usd::from_micros(self.db.query_row(sql, [time], |row| row.get(0))?))
    }
}

pub(crate) fn summary(row: &Row<'_>) -> SqlResult<Summary> {
    let tally = parts::Tally {
        fixes: row.get("fixes")?,
        blocking: row.get("blocking")?,
        suggestions: row.get("suggestions")?,
        needs_you: row.get("needs_you")?,
    };
    Ok(Summary {
        id: row.get("id")?,
        uuid: row.get("uuid")?,
        kind: row.parse("kind")?,
        plan: row.json("plan")?,
        status: rows::status(row)?,
        repo: row.get("repo")?,
        git_dir: row.parse("git_dir")?,
        checkout: row.get("checkout")?,
        branch: row.get("branch")?,
        base: row.parse("base")?,
        start: row.parse("start")?,
        start_tree: row.parse("start_tree")?,
        head: row.parse("head")?,
        head_tree: row.parse("head_tree")?,
        round: row.get("round")?,
        check: row.parse("check_status")?,
        tally: tally.into(),
        was_applied: row.get("applied")?,
        last_applied: row.parse("delivered")?,
        has_dropped_fix: row.get("altered")?,
        is_following: row.get("following")?,
        is_discarded: row.get("discarded")?,
        is_superseded: row.get("superseded")?,
        published: row.json("shared")?,
        created_at: row.get("created_at")?,
        ended_at: row.get("ended_at")?,
        seq: row.get("seq")?,
        latest: row.get("latest")?,
    })
}
