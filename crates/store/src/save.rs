//! Writes one change to a loop, with its events, in one transaction.

use rlctl_engine::{
    BranchMove, CHECKPOINT_VERSION, CaughtUp, Claim, Delivery, Failure, FailureKind, Finding, Fix,
    History, LeftOut, Revision, Round, Sha, State, Status, Steer, Tokens, Usd,
};
use rlctl_protocol::{Kind, LoopId, Progress, RunStatus};
use rusqlite::{Transaction, TransactionBehavior::Immediate, named_params, params};
use serde_json::{json, to_string};

use crate::column::{clamped, execute, first};
use crate::ledger::ledger_id;
use crate::{Change, Error, LoopRecord, NewLoop, Result, RunChange, Store, wire};

impl Store {
    pub fn create(&mut self, new: &NewLoop, change: &Change) -> Result<LoopId> {
        let db = Transaction::new_unchecked(&self.db, Immediate)?;
        let ledger_id = ledger_id(&db, &new.ledger)?;
        if new.kind == Kind::Fix
            && let Some(other) = self.live_loop(&new.ledger)?
        {
            return Err(Error::BranchBusy(other));
        }
        if new.kind == Kind::Review {
            let sql = "UPDATE loops SET superseded = 1
                       WHERE id = (SELECT max(id) FROM loops WHERE ledger_id = ? AND kind = 'review')";
            execute(&db, sql, [ledger_id])?;
        }
        if let Some(replaced) = new.replaces {
            self.supersede(replaced)?;
        }
        let sql =
            "INSERT INTO loops (uuid, request_id, kind, ledger_id, repo, git_dir, checkout, branch,
                                      base, start, start_tree, digest, created_at, plan, state)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '{}', 'queued') RETURNING id";
        let row = params! {
            new.uuid, new.request_id, new.kind.as_str(), ledger_id, new.repo, new.git_dir,
            new.checkout, new.branch, new.base.as_str(), new.start.commit.as_str(),
            new.start.tree.as_str(), new.digest, change.now,
        };
        let id = db.query_row(sql, row, |row| row.get(0))?;
        Writer { store: self, id, change }.write()?;
        db.commit()?;
        Ok(id)
    }

    pub fn save(&mut self, id: LoopId, change: &Change) -> Result<()> {
        if change.durable {
            return self.commit(id, change);
        }
        self.db.pragma_update(None, "synchronous", "NORMAL")?;
        let saved = self.commit(id, change);
        self.db.pragma_update(None, "synchronous", "FULL")?;
        saved
    }

    fn commit(&mut self, id: LoopId, change: &Change) -> Result<()> {
        let db = Transaction::new_unchecked(&self.db, Immediate)?;
        if change.before.as_ref().is_some_and(is_done) && !is_done(&change.after) {
            let sql = "SELECT id FROM loops WHERE (state != 'done' OR following) AND kind = 'fix' AND id != ?1
                AND ledger_id = (SELECT ledger_id FROM loops WHERE id = ?1 AND kind = 'fix')";
            if let Some(other) = first(&db, sql, [id], |row| row.get(0))? {
                return Err(Error::BranchBusy(other));
            }
        }
        Writer { store: self, id, change }.write()?;
        Ok(db.commit()?)
    }

    /// Leaves the loop out of listings of current loops, whenever it is done.
    pub fn supersede(&self, id: LoopId) -> Result<()> {
        execute(&self.db, "UPDATE loops SET superseded = 1 WHERE id = ?", [id])?;
        Ok(())
    }

    /// Records that the loop's transcripts are gone.
    pub fn mark_swept(&mut self, id: LoopId) -> Result<()> {
        execute(&self.db, "UPDATE loops SET swept = 1 WHERE id = ?", [id])?;
        Ok(())
    }
}

struct Writer<'a> {
    store: &'a Store,
    id: LoopId,
    change: &'a Change,
}

impl Writer<'_> {
    fn write(&self) -> Result<()> {
        let Self { store: Store { db }, id, change } = *self;
        self.write_status()?;
        if let Some((spec, plan)) = &change.settings {
            execute(db, "REPLACE INTO specs VALUES (?, ?)", params![id, spec])?;
            execute(db, "UPDATE loops SET plan = ? WHERE id = ?", params![to_string(plan)?, id])?;
        }
        let checkpoint = params![id, CHECKPOINT_VERSION, change.checkpoint];
        execute(db, "REPLACE INTO checkpoints VALUES (?, ?, ?)", checkpoint)?;

        for run in &change.runs {
            self.write_run(run)?;
        }
        self.write_catch_up()?;
        self.write_rounds()?;
        self.write_lists()?;
        let history = &change.after.history;
        if let Some(review_record) = &history.review_record {
            let row = params![id, to_string(review_record)?];
            execute(db, "REPLACE INTO opinions VALUES (?, ?)", row)?;
        }
        if let Some(state) = &history.prompt_state
            && self.stored().and_then(|stored| stored.prompt_state.as_ref()) != Some(state)
        {
            execute(db, "REPLACE INTO agendas VALUES (?, ?)", params![id, to_string(state)?])?;
            let branch_point =
                params![state.branch_point.commit.as_str(), state.branch_point.tree.as_str(), id];
            execute(db, "UPDATE loops SET start = ?, start_tree = ? WHERE id = ?", branch_point)?;
        }
        for finding in history.ledger.current() {
            if self.stored().and_then(|stored| stored.ledger.get(finding.id)) != Some(finding) {
                self.write_finding(finding)?;
            }
        }
        self.announce_progress()
    }

    /// The history as it was before this change. `None` for a new loop.
    fn stored(&self) -> Option<&History> {
        self.change.before.as_ref().map(|before| &before.history)
    }

    fn write_status(&self) -> Result<()> {
        let Change { now, after: LoopRecord { status, history }, busy, last_key, .. } = self.change;
        execute(
            &self.store.db,
            "UPDATE loops SET state = ?2, phase = ?3, outcome = ?4, pause = ?5, reason = ?6,
                 waiting_until = ?7, round = ?8, cost = ?9, estimated = ?10, running_ms = ?11,
                 head = ?12, head_tree = ?13, head_dependencies = ?14, check_status = ?15,
                 applied = ?16, altered = ?17, busy = ?18, last_key = ?19, swept = swept AND NOT ?18,
                 ended_at = CASE WHEN ?2 = 'done' THEN coalesce(ended_at, ?20) END, archived = ?21,
                 reason_detail = ?22, shared = ?23, edited_tests = ?24,
                following = ?25, discarded = ?26, superseded = superseded OR ?26
            WHERE id = ?1",
            params![
                self.id, name(status.state), status.phase.map(name), status.outcome.map(name),
                status.pause.map(name), status.reason.as_ref().map(ToString::to_string),
                status.waiting_until, history.round(), status.cost.amount.micros(), status.cost.estimated,
                clamped(status.running_time.as_millis()), history.head.commit.as_str(),
                history.head.tree.as_str(), history.head.dependencies, name(history.check),
                history.is_applied(), history.has_dropped_fix, busy, last_key.0, now,
                to_string(&history.archived)?, to_string(&status.reason)?,
                to_string(&history.published)?, to_string(&history.edited_tests)?,
                history.is_following, history.is_discarded,
            ],
        )?;
        Ok(())
    }

    fn write_run(&self, run: &RunChange) -> Result<()> {
        let Self { store: Store { db }, id, change } = *self;
        let (key, written) = match run {
            // After a daemon restart, a run that is still going reports its start again.
            RunChange::Started(key, run) => (key, execute(
                db,
                "INSERT OR IGNORE INTO runs (loop_id, key, round, role, agent, model, finding, status,
                                             started_at, list_cost, requested_model)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'running', ?8, ?9, ?6)",
                params![
                    id, key.0, run.round, run.role.as_str(), run.agent, run.model,
                    run.finding.map(|finding| finding.0), change.now, run.list_cost.map(Usd::micros),
                ],
            )?),
            RunChange::Ended(key, run) => {
                let kind = run.failure.as_ref().map(|failure| failure.kind);
                let status = match kind {
                    None => RunStatus::Succeeded,
                    Some(FailureKind::Stopped) => RunStatus::Stopped,
                    Some(_) => RunStatus::Failed,
                };
                let tokens = |count: fn(Tokens) -> u64| run.tokens.map(count).map(clamped);
                (key, execute(
                    db,
                    "UPDATE runs SET status = ?3, failure = ?4, error = ?5, cost = ?6, estimated = ?7,
                         input_tokens = ?8, output_tokens = ?9, cache_read_tokens = ?10,
                         cache_write_tokens = ?11, model = coalesce(?12, model), took_ms = ?13,
                         ended_at = ?14, session = ?15
                     WHERE loop_id = ?1 AND key = ?2 AND status = 'running'",
                    params![
                        id, key.0, status.as_str(), kind.map(name),
                        run.failure.as_ref().map(Failure::message_and_hint), run.cost.amount.micros(),
                        run.cost.estimated, tokens(|t| t.input), tokens(|t| t.output),
                        tokens(|t| t.cache_read), tokens(|t| t.cache_write), run.model,
                        clamped(run.took.as_millis()), change.now, run.session,
                    ],
                )?)
            }
        };
        if written > 0 {
            self.announce("run", &self.store.run(id, *key)?)?;
        }
        Ok(())
    }

    fn write_rounds(&self) -> Result<()> {
        let Self { store: Store { db }, id, change } = *self;
        let sql = "INSERT INTO rounds VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
                   SET reviewed = ?3, reviews = ?4, summary = ?5, turn = ?7, only_fixes = ?8";
        for (_, round) in self.changed_since(|history| (history.archived.rounds, &history.rounds)) {
            let Round { number, commit, reviews, only_fixes, summary, turn } = round;
            let commit = commit.as_str();
            let turn = turn.as_ref().map(to_string).transpose()?;
            let row = params![id, number, commit, reviews, summary, change.now, turn, only_fixes];
            execute(db, sql, row)?;

            let stored_rounds = self.stored().map_or(&[][..], |stored| &stored.rounds);
            let stored = stored_rounds.iter().rfind(|stored| stored.number == *number);
            let verdict = |round: &Round| round.turn.as_ref()?.verdict;
            if verdict(round) != stored.and_then(verdict) {
                let totals = self.store.round_totals(id, *number)?;
                self.announce("round", &wire::round(round.clone(), totals))?;
            }
        }
        let sql = "DELETE FROM rounds WHERE loop_id = ? AND number > ?";
        execute(db, sql, params![id, change.after.history.round()])?;
        Ok(())
    }

    fn write_lists(&self) -> Result<()> {
        let Self { store: Store { db }, id, change } = *self;
        let steering = self.changed_since(|history| (history.archived.steering, &history.steering));
        for (position, Steer { round, text }) in steering {
            let row = params![id, position, round, text];
            execute(db, "REPLACE INTO steering VALUES (?, ?, ?, ?)", row)?;
        }
        self.write_fixes()?;
        for (position, Delivery { head, moved }) in self.changed(|history| &history.deliveries) {
            let BranchMove { from, to, replayed } = moved;
            let row = params![id, position, head.as_str(), from.as_str(), to.as_str(), replayed];
            execute(db, "REPLACE INTO deliveries VALUES (?, ?, ?, ?, ?, ?)", row)?;
        }
        for (position, LeftOut { path, why }) in self.changed(|history| &history.left_out) {
            let row = params![id, position, path, name(why)];
            execute(db, "REPLACE INTO left_out VALUES (?, ?, ?, ?)", row)?;
        }
        let notes = self.changed_since(|history| (history.archived.notes, &history.notes));
        for (position, note) in notes {
            let text = note.to_string();
            let row = params![id, position, text, to_string(note)?];
            execute(db, "REPLACE INTO notes VALUES (?, ?, ?, ?)", row)?;
            // A note that only moved up, because an earlier one was removed, was announced before.
            if !self.stored().is_some_and(|stored| stored.notes.contains(note)) {
                self.announce("note", &json!({ "text": text }))?;
            }
        }

        // Delete the rows past the end of each list that can shrink.
        let history = &change.after.history;
        for (table, length) in [
            ("fixes", history.fixes_on_branch.len() + history.fixes.len()),
            ("deliveries", history.deliveries.len()),
            ("notes", history.archived.notes + history.notes.len()),
            ("left_out", history.left_out.len()),
        ] {
            let sql = format!("DELETE FROM {table} WHERE loop_id = ? AND position >= ?");
            execute(db, &sql, params![id, length])?;
        }
        Ok(())
    }

    fn write_fixes(&self) -> Result<()> {
        fn with_on_branch(history: &History) -> impl Iterator<Item = (&Fix, bool)> {
            let on_branch = history.fixes_on_branch.iter().map(|fix| (fix, true));
            on_branch.chain(history.fixes.iter().map(|fix| (fix, false)))
        }
        let stored: Vec<_> = self.stored().into_iter().flat_map(with_on_branch).collect();
        for (position, (fix, on_branch)) in with_on_branch(&self.change.after.history).enumerate() {
            if stored.get(position) == Some(&(fix, on_branch)) {
                continue;
            }
            let Fix { finding, round, revision, message, proven } = fix;
            let Revision { commit, tree, dependencies } = revision;
            let row = params! {
                self.id, position, finding.0, round, commit.as_str(), tree.as_str(), dependencies,
                message, proven, on_branch,
            };
            execute(
                &self.store.db,
                "REPLACE INTO fixes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                row,
            )?;
        }
        Ok(())
    }

    /// Moves the loop's base and start to where it has caught up.
    fn write_catch_up(&self) -> Result<()> {
        let Some(caught_up) = &self.change.after.history.caught_up else { return Ok(()) };
        if self.stored().and_then(|stored| stored.caught_up.as_ref()) == Some(caught_up) {
            return Ok(());
        }
        // The digest is that of the commit at which the loop started.
        let sql = "UPDATE loops SET caught_up = ?2, base = ?3, start = ?4, start_tree = ?5,
            digest = iif(start = ?4, digest, NULL) WHERE id = ?1";
        let CaughtUp { base, start, .. } = caught_up;
        let row = params![
            self.id,
            to_string(caught_up)?,
            base.as_str(),
            start.commit.as_str(),
            start.tree.as_str()
        ];
        execute(&self.store.db, sql, row)?;
        Ok(())
    }

    /// The items of one of the history's lists that differ from what is stored at their position.
    fn changed<T: PartialEq>(&self, list: fn(&History) -> &Vec<T>) -> Vec<(usize, &T)> {
        self.changed_since(|history| (0, list(history)))
    }

    /// The same for a list whose start is archived. `list` also gives its first item's position.
    fn changed_since<T: PartialEq>(
        &self,
        list: impl Fn(&History) -> (usize, &Vec<T>),
    ) -> Vec<(usize, &T)> {
        let stored = |position: usize| {
            let (first, items) = list(self.stored()?);
            items.get(position.checked_sub(first)?)
        };
        let (first, items) = list(&self.change.after.history);
        (first..).zip(items).filter(|&(position, item)| stored(position) != Some(item)).collect()
    }

    fn write_finding(&self, finding: &Finding) -> Result<()> {
        let fixes = self.change.after.history.all_fixes();
        let seq = self.announce("finding", &wire::finding(finding.clone(), &fixes))?;
        // No `..` here, so that a new field does not compile until it is stored.
        let Finding {
            id,
            claim: Claim { title, body, file, line, severity, category, failure_scenario, same_as },
            anchor,
            status,
            reason,
            rule,
            commit,
            round,
            reported_by,
            sources,
            remainder,
            was_dropped,
        } = finding;
        execute(
            &self.store.db,
            "REPLACE INTO findings (loop_id, number, written, round, title, body, file, line,
                 severity, category, failure_scenario, same_as, anchor, status, reason, rule,
                 fixed_by, reported_by, sources, remainder, was_dropped)
             VALUES (:loop_id, :number, :written, :round, :title, :body, :file, :line,
                 :severity, :category, :failure_scenario, :same_as, :anchor, :status, :reason, :rule,
                 :fixed_by, :reported_by, :sources, :remainder, :was_dropped)",
            named_params! {
                ":loop_id": self.id, ":number": id.0, ":written": seq, ":round": round,
                ":title": title, ":body": body, ":file": file, ":line": line,
                ":severity": name(severity), ":category": name(category),
                ":failure_scenario": failure_scenario, ":same_as": same_as,
                ":anchor": to_string(anchor)?, ":status": name(status), ":reason": reason,
                ":rule": rule.map(name), ":fixed_by": commit.as_ref().map(Sha::as_str),
                ":reported_by": to_string(reported_by)?, ":was_dropped": was_dropped,
                ":sources": to_string(sources)?,
                ":remainder": remainder.as_ref().map(to_string).transpose()?,
            },
        )?;
        Ok(())
    }

    /// A loop has an `ended` event only while it is done, and then that is its last event.
    fn announce_progress(&self) -> Result<()> {
        let Self { store: Store { db }, id, change } = *self;
        if change.before.as_ref() == Some(&change.after) && change.runs.is_empty() {
            return Ok(());
        }
        if change.before.as_ref().is_some_and(is_done) {
            let sql = "UPDATE events SET type = 'progress' WHERE loop_id = ? AND type = 'ended'";
            execute(db, sql, [id])?;
        }
        // The running time changes with nearly every save, and is not a part of the event.
        let LoopRecord { status, history } = &change.after;
        let is_unchanged = change.before.as_ref().is_some_and(|before| {
            let previous = Status { running_time: status.running_time, ..before.status.clone() };
            previous == *status && before.history.round() == history.round()
        });
        if is_done(&change.after) || !is_unchanged {
            let kind = if is_done(&change.after) { "ended" } else { "progress" };
            self.announce(kind, &Progress::from(&wire::summary(&self.store.summary(id)?)))?;
        }
        Ok(())
    }

    fn announce(&self, kind: &str, data: &impl serde::Serialize) -> Result<i64> {
        let sql = "INSERT INTO events (loop_id, time, type, data) VALUES (?, ?, ?, ?)";
        execute(&self.store.db, sql, params![self.id, self.change.now, kind, to_string(data)?])?;
        Ok(self.store.db.last_insert_rowid())
    }
}

fn is_done(record: &LoopRecord) -> bool {
    record.status.state == State::Done
}

/// The name under which an enum variant is stored.
fn name(variant: impl Into<&'static str>) -> &'static str {
    variant.into()
}
