//! Writes one change to a loop, with its events, in one transaction.

use rlctl_engine::{
    CHECKPOINT_VERSION, Failure, FailureKind, Finding, FindingId, History, Revision, Round, Sha,
    State, Steer, Tokens, Usd,
};
use rlctl_protocol::{Kind, LoopId, RunStatus};
use rusqlite::{Connection, params};
use serde_json::{json, to_string};

use crate::column::{clamped, execute, first};
use crate::{Account, Change, Error, NewLoop, Result, RunChange, Store, account, events, ledger};

impl Store {
    pub fn create(&mut self, new: &NewLoop, change: &Change) -> Result<LoopId> {
        let db = self.db.transaction()?;
        let ledger_id = ledger::ensure(&db, &new.ledger)?;
        if new.kind == Kind::Fix
            && let Some(other) = ledger::live_loop(&db, &new.ledger)?
        {
            return Err(Error::BranchBusy(other));
        }
        if new.kind == Kind::Review {
            let sql = "UPDATE loops SET superseded = 1
                       WHERE id = (SELECT max(id) FROM loops WHERE ledger_id = ? AND kind = 'review')";
            execute(&db, sql, [ledger_id])?;
        }
        let id = db.query_row(
            "INSERT INTO loops (uuid, request_id, kind, ledger_id, repo, git_dir, checkout, branch,
                                base, start, start_tree, digest, created_at, plan, state)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '{}', 'queued') RETURNING id",
            params![
                new.uuid,
                new.request_id,
                new.kind.as_str(),
                ledger_id,
                new.place.repo,
                new.place.git_dir,
                new.place.checkout,
                new.place.branch,
                new.place.base.as_str(),
                new.place.start.commit.as_str(),
                new.place.start.tree.as_str(),
                new.digest,
                change.now,
            ],
            |row| row.get(0),
        )?;
        Writer { db: &db, id, change }.write()?;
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
        let db = self.db.transaction()?;
        let ended = |account: &Account| account.status.state == State::Done;
        if change.before.as_ref().is_some_and(ended) && !ended(&change.after) {
            let sql = "SELECT id FROM loops WHERE state != 'done' AND kind = 'fix'
                       AND ledger_id = (SELECT ledger_id FROM loops WHERE id = ? AND kind = 'fix')";
            if let Some(other) = first(&db, sql, [id], |row| row.at(0))? {
                return Err(Error::BranchBusy(other));
            }
        }
        Writer { db: &db, id, change }.write()?;
        Ok(db.commit()?)
    }

    /// Records that the loop's transcripts are gone.
    pub fn mark_swept(&mut self, id: LoopId) -> Result<()> {
        execute(&self.db, "UPDATE loops SET swept = 1 WHERE id = ?", [id])?;
        Ok(())
    }
}

struct Writer<'a> {
    db: &'a Connection,
    id: LoopId,
    change: &'a Change,
}

impl Writer<'_> {
    fn write(&self) -> Result<()> {
        let Self { db, id, change } = *self;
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
        self.write_lists()?;
        let shared = &change.after.history.published;
        if change.before.as_ref().is_some_and(|was| was.history.published != *shared) {
            execute(
                db,
                "UPDATE loops SET shared = ? WHERE id = ?",
                params![to_string(shared)?, id],
            )?;
        }
        let edited = &change.after.history.edited_tests;
        if change.before.as_ref().is_some_and(|was| was.history.edited_tests != *edited) {
            let sql = "UPDATE loops SET edited_tests = ? WHERE id = ?";
            execute(db, sql, params![to_string(edited)?, id])?;
        }
        if let Some(review_record) = &change.after.history.review_record {
            execute(
                db,
                "REPLACE INTO opinions VALUES (?, ?)",
                params![id, to_string(review_record)?],
            )?;
        }
        if let Some(prompt_state) = &change.after.history.prompt_state
            && change
                .before
                .as_ref()
                .is_none_or(|was| was.history.prompt_state.as_ref() != Some(prompt_state))
        {
            execute(
                db,
                "REPLACE INTO agendas VALUES (?, ?)",
                params![id, to_string(prompt_state)?],
            )?;
            let origin =
                params![prompt_state.origin.commit.as_str(), prompt_state.origin.tree.as_str(), id];
            execute(db, "UPDATE loops SET start = ?, start_tree = ? WHERE id = ?", origin)?;
        }
        let known = |finding: &Finding| change.before.as_ref()?.history.ledger.get(finding.id);
        for finding in change.after.history.ledger.current() {
            if known(finding) != Some(finding) {
                self.write_finding(finding)?;
            }
        }
        self.announce_progress()
    }

    fn write_status(&self) -> Result<()> {
        let Change { now, after: Account { status, history }, busy, last_key, .. } = self.change;
        execute(
            self.db,
            "UPDATE loops SET state = ?2, phase = ?3, outcome = ?4, pause = ?5, reason = ?6,
                 waiting_until = ?7, round = ?8, cost = ?9, estimated = ?10, running_ms = ?11,
                 head = ?12, head_tree = ?13, head_dependencies = ?14, check_status = ?15,
                 applied = ?16, altered = ?17, busy = ?18, last_key = ?19, swept = swept AND NOT ?18,
                 ended_at = CASE WHEN ?2 = 'done' THEN coalesce(ended_at, ?20) END, archived = ?21,
                 reason_detail = ?22
             WHERE id = ?1",
            params![
                self.id, word(status.state), status.phase.map(word), status.outcome.map(word),
                status.pause.map(word), status.reason.as_ref().map(ToString::to_string), status.waiting_until, history.round(),
                status.cost.amount.micros(), status.cost.estimated,
                clamped(status.running_time.as_millis()), history.head.commit.as_str(),
                history.head.tree.as_str(), history.head.dependencies, word(history.check),
                history.is_applied(), history.has_dropped_fix, busy, last_key.0, now, to_string(&history.archived)?, to_string(&status.reason)?,
            ],
        )?;
        Ok(())
    }

    fn write_run(&self, run: &RunChange) -> Result<()> {
        let Self { db, id, change } = *self;
        let (key, written) = match run {
            // An adopted run announces itself a second time.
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
                        id, key.0, status.as_str(), kind.map(word),
                        run.failure.as_ref().map(Failure::message_and_hint), run.cost.amount.micros(),
                        run.cost.estimated, tokens(|t| t.input), tokens(|t| t.output),
                        tokens(|t| t.cache_read), tokens(|t| t.cache_write), run.model,
                        clamped(run.took.as_millis()), change.now, run.session,
                    ],
                )?)
            }
        };
        if written > 0 {
            self.announce("run", &account::runs(db, id, Some(*key))?.first())?;
        }
        Ok(())
    }

    fn write_lists(&self) -> Result<()> {
        let Self { db, id, change } = *self;
        for (_, round) in self.changed_since(|history| (history.archived.rounds, &history.rounds)) {
            let Round { number, commit, reviews, only_fixes, summary, turn } = round;
            execute(
                db,
                "INSERT INTO rounds VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                 ON CONFLICT DO UPDATE
                 SET reviewed = ?3, reviews = ?4, summary = ?5, turn = ?7, only_fixes = ?8",
                params![
                    id,
                    number,
                    commit.as_str(),
                    reviews,
                    summary,
                    change.now,
                    turn.as_ref().map(to_string).transpose()?,
                    only_fixes,
                ],
            )?;
            let before = change
                .before
                .iter()
                .flat_map(|was| &was.history.rounds)
                .rfind(|it| it.number == *number);
            let verdict = |round: &Round| round.turn.as_ref()?.verdict;
            if verdict(round) != before.and_then(verdict) {
                self.announce("round", &account::rounds(db, id, Some(*number))?.first())?;
            }
        }
        for (position, Steer { round, text }) in
            self.changed_since(|history| (history.archived.steering, &history.steering))
        {
            execute(
                db,
                "REPLACE INTO steering VALUES (?, ?, ?, ?)",
                params![id, position, round, text],
            )?;
        }
        for (position, fix) in self.changed(|history| &history.fixes) {
            let Revision { commit, tree, dependencies } = &fix.revision;
            execute(
                db,
                "REPLACE INTO fixes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    id,
                    position,
                    fix.finding.0,
                    fix.round,
                    commit.as_str(),
                    tree.as_str(),
                    dependencies,
                    fix.message,
                    fix.proven,
                ],
            )?;
        }
        for (position, delivery) in self.changed(|history| &history.deliveries) {
            let moved = &delivery.moved;
            execute(
                db,
                "REPLACE INTO deliveries VALUES (?, ?, ?, ?, ?, ?)",
                params![
                    id,
                    position,
                    delivery.fixes.as_str(),
                    moved.from.as_str(),
                    moved.to.as_str(),
                    moved.replayed,
                ],
            )?;
        }
        for (position, file) in self.changed(|history| &history.left_out) {
            let row = params![id, position, file.path, word(file.why)];
            execute(db, "REPLACE INTO left_out VALUES (?, ?, ?, ?)", row)?;
        }
        for (position, note) in
            self.changed_since(|history| (history.archived.notes, &history.notes))
        {
            let text = note.to_string();
            execute(
                db,
                "REPLACE INTO notes VALUES (?, ?, ?, ?)",
                params![id, position, text, to_string(note)?],
            )?;
            // A note that has only moved up, because an earlier one was removed, is no news.
            if !change.before.as_ref().is_some_and(|before| before.history.notes.contains(note)) {
                self.announce("note", &json!({ "text": text }))?;
            }
        }

        let history = &change.after.history;
        let notes = history.archived.notes + history.notes.len();
        for (sql, length) in [
            ("DELETE FROM rounds WHERE loop_id = ? AND number > ?", history.round() as usize),
            ("DELETE FROM fixes WHERE loop_id = ? AND position >= ?", history.fixes.len()),
            (
                "DELETE FROM deliveries WHERE loop_id = ? AND position >= ?",
                history.deliveries.len(),
            ),
            ("DELETE FROM notes WHERE loop_id = ? AND position >= ?", notes),
            ("DELETE FROM left_out WHERE loop_id = ? AND position >= ?", history.left_out.len()),
        ] {
            execute(db, sql, params![id, length])?;
        }
        Ok(())
    }

    /// The items of one of the book's lists that differ from what is stored at their position.
    fn changed<T: PartialEq>(&self, list: fn(&History) -> &Vec<T>) -> Vec<(usize, &T)> {
        self.changed_since(|history| (0, list(history)))
    }

    /// The same for a list whose start is archived. `list` also gives its first item's position.
    fn changed_since<T: PartialEq>(
        &self,
        list: impl Fn(&History) -> (usize, &Vec<T>),
    ) -> Vec<(usize, &T)> {
        let stored = |position: usize| {
            let (first, items) = list(&self.change.before.as_ref()?.history);
            items.get(position.checked_sub(first)?)
        };
        let (first, items) = list(&self.change.after.history);
        (first..).zip(items).filter(|&(position, item)| stored(position) != Some(item)).collect()
    }

    fn write_finding(&self, finding: &Finding) -> Result<()> {
        let Self { db, id, .. } = *self;
        let Finding { id: FindingId(number), claim, .. } = finding;
        execute(
            db,
            "REPLACE INTO findings VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                number,
                finding.round,
                claim.title,
                claim.body,
                claim.file,
                claim.line,
                word(claim.severity),
                word(claim.category),
                claim.failure_scenario,
                claim.same_as,
                to_string(&finding.anchor)?,
                word(finding.status),
                finding.reason,
                finding.rule.map(word),
                finding.commit.as_ref().map(Sha::as_str),
                to_string(&finding.reported_by)?,
                finding.remainder.as_ref().map(to_string).transpose()?,
                finding.was_dropped,
            ],
        )?;
        let seq =
            self.announce("finding", &account::findings(db, id, Some(finding.id))?.first())?;
        let sql = "UPDATE findings SET written = ? WHERE loop_id = ? AND number = ?";
        execute(db, sql, params![seq, id, number])?;
        Ok(())
    }

    /// Keeps one `ended` event, as the last of a loop that is done and of no other.
    fn announce_progress(&self) -> Result<()> {
        let Self { db, id, change } = *self;
        let was_done = change.before.as_ref().is_some_and(|was| was.status.state == State::Done);
        if change.before.as_ref() == Some(&change.after) && change.runs.is_empty() {
            return Ok(());
        }
        if was_done {
            let sql = "UPDATE events SET type = 'progress' WHERE loop_id = ? AND type = 'ended'";
            execute(db, sql, [id])?;
        }
        let progress = events::progress(&change.after);
        if change.after.status.state == State::Done {
            self.announce("ended", &progress)?;
        } else if change.before.as_ref().map(events::progress).as_ref() != Some(&progress) {
            self.announce("progress", &progress)?;
        }
        Ok(())
    }

    fn announce(&self, kind: &str, data: &impl serde::Serialize) -> Result<i64> {
        let sql = "INSERT INTO events (loop_id, time, type, data) VALUES (?, ?, ?, ?)";
        execute(self.db, sql, params![self.id, self.change.now, kind, to_string(data)?])?;
        Ok(self.db.last_insert_rowid())
    }
}

fn word(word: impl Into<&'static str>) -> &'static str {
    word.into()
}
