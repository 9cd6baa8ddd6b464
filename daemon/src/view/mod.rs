//! A loop as clients see it: the stored account, and what only git or the disk can add.

mod applied;
mod diff;
mod next;
mod stale;

use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use rlctl_engine::{FindingId, Role, Sha};
use rlctl_git::Git;
use rlctl_protocol::{Env, Kind, Loop, LoopId, LoopResult, Pause, Run, State, method, parts};
use rlctl_store::{Filter, LedgerName, Summary};

pub(crate) use self::applied::{find_deliveries, is_applied};
use self::next::{Facts, next};
use self::stale::Present;
pub(crate) use self::stale::has_moved_on;
use crate::envelope::envelope;
use crate::folders::Folders;
use crate::spec::{Purpose, Spec};
use crate::{Daemon, Error, Result, blocking};

impl Daemon {
    pub async fn status(self: &Arc<Self>, id: LoopId) -> Result<Loop> {
        self.present_one(self.db.peek(|store| store.summary(id))?).await
    }

    pub async fn result(self: &Arc<Self>, id: LoopId) -> Result<LoopResult> {
        let (summary, mut result) = self.db.read(move |store| store.result(id)).await?;
        result.summary = self.present_one(summary).await?;
        if result.summary.applied && !result.fixes.is_empty() {
            let history = self.db.read(move |store| store.load(id)).await?.account.history;
            if let Some(last) = history.deliveries.last().filter(|it| it.moved.to != it.fixes) {
                let (from, to) = (last.moved.from.short(), last.moved.to.short());
                let how = match last.moved.replayed {
                    true => format!("the fixes were replayed on it as {from}..{to}"),
                    false => "it had the same changes already".into(),
                };
                result.note_codes.push("branch_had_moved".into());
                result.notes.push(format!(
                    "The commits named here are the loop's own. The branch had moved, and {how}."
                ));
            }
        }
        if result.summary.kind == Kind::Review {
            let (spec, review_record) =
                self.db.read(move |store| Ok((store.spec(id)?, store.review_record(id)?))).await?;
            let (spec, review_record): (Spec, _) =
                (serde_json::from_str(&spec)?, review_record.unwrap_or_default());
            match &spec.purpose {
                Purpose::Review(review_request) if !review_request.brief.ask => {
                    result.review = Some(envelope(
                        &result,
                        review_request,
                        spec.seats(Role::Review),
                        review_record,
                    ));
                }
                _ => {
                    result.answer = Some(review_record.summary).filter(|answer| !answer.is_empty())
                }
            }
        }
        Ok(result)
    }

    pub async fn list(self: &Arc<Self>, params: method::List) -> Result<method::Listing> {
        let method::List { cwd, here, branch, kinds, done, limit, cursor, env, .. } = params;
        let before = cursor.map(|cursor| cursor.parse()).transpose();
        let before =
            before.map_err(|_| Error::invalid("`cursor` must come from an earlier page"))?;
        let limit = limit.unwrap_or(50).clamp(1, 1000);
        let mut filter =
            Filter { branch, kinds, done, before, limit: limit + 1, ..Filter::default() };
        filter.current = params.current == Some(true);
        if let Some(cwd) = cwd {
            let env = env.clone();
            let (repo, ledger) = blocking(move || locate(&cwd, env, here == Some(true))).await?;
            (filter.repo, filter.ledger) = (repo, ledger);
        } else if here == Some(true) {
            return Err(Error::invalid("`here` needs `cwd`"));
        }
        let (last, mut page) =
            self.db.read(move |store| Ok((store.last_event(None)?, store.list(&filter)?))).await?;
        let seq = last.map_or(0, |event| event.seq);
        let has_more = page.len() > limit as usize;
        page.truncate(limit as usize);
        let cursor = page.last().filter(|_| has_more).map(|last| last.wire.id.to_string());
        Ok(parts::Listing { loops: self.present(page, env).await?, cursor, seq }.into())
    }

    /// The tree of the branch or the files to which the loop delivers, if they are still there.
    pub async fn users_tree(&self, id: LoopId, env: Env) -> Result<Option<Sha>> {
        let summary = self.db.read(move |store| store.summary(id)).await?;
        blocking(move || Ok(Present::new(Some(env)).tree(&summary))).await
    }

    /// The run of `setup` or the check on which the loop paused.
    async fn broken_run(&self, wire: &Loop) -> Result<Option<Run>> {
        use rlctl_protocol::Role::{Check, Setup};

        let id = wire.id;
        if wire.pause != Some(Pause::CheckBroken) {
            return Ok(None);
        }
        let (_, result) = self.db.read(move |store| store.result(id)).await?;
        Ok(result.runs.into_iter().rfind(|run| matches!(run.role, Setup | Check)))
    }

    async fn present_one(self: &Arc<Self>, summary: Summary) -> Result<Loop> {
        let id = summary.wire.id;
        Ok(self
            .present(vec![summary], None)
            .await?
            .pop()
            .ok_or(rlctl_store::Error::NoSuchLoop(id))?)
    }

    async fn present(
        self: &Arc<Self>,
        summaries: Vec<Summary>,
        env: Option<Env>,
    ) -> Result<Vec<Loop>> {
        let mut runs = Vec::new();
        for summary in &summaries {
            let (id, is_running) = (summary.wire.id, summary.wire.state == State::Running);
            let in_flight = if is_running {
                self.db.peek(|store| store.runs_in_flight(id))?
            } else {
                Vec::new()
            };
            runs.push((in_flight, self.broken_run(&summary.wire).await?));
        }
        let daemon = self.clone();
        let may_ask_git = summaries.iter().any(|it| {
            matches!(it.wire.state, State::Paused | State::Done) || it.latest != it.wire.id
        });
        let complete = move || {
            let mut present = Present::new(env);
            let loops = summaries.into_iter().zip(runs).map(|(summary, (runs, broken))| {
                let folders = Folders::new(&daemon.home, &summary.uuid);
                let last_output =
                    runs.into_iter().filter_map(|key| folders.run(key).last_output()).max();
                let moved_on = summary.wire.state == State::Done && present.has_moved_on(&summary);
                let is_latest = summary.latest == summary.wire.id;
                let is_at_start = !is_latest && present.tree(&summary) == summary.trees[0];
                let is_applied = present.is_applied(&summary);
                let (mut wire, is_behind) = (summary.wire, summary.is_behind);
                wire.applied = is_applied;
                wire.last_output_at = last_output.and_then(|time| {
                    time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
                });
                wire.stale |= moved_on;
                if wire.repo.is_none() {
                    (wire.base, wire.start, wire.head) = (None, None, None);
                }
                if let Some(trouble) = daemon.supervisor.trouble(wire.id) {
                    wire.reason = Some(trouble.to_string());
                    wire.reason_code = Some(<&str>::from(trouble).into());
                }
                let facts =
                    Facts { reason: summary.reason, is_latest, is_at_start, is_behind, broken };
                wire.next_action = next(&wire, facts);
                wire.next = wire.next_action.as_ref().map(ToString::to_string);
                wire
            });
            Ok(loops.collect())
        };
        if may_ask_git { blocking(complete).await } else { complete() }
    }
}

/// The repository at `cwd`, or with `here` its ledger, which a folder with no repository has too.
fn locate(
    cwd: &Path,
    env: Option<Env>,
    here: bool,
) -> Result<(Option<String>, Option<LedgerName>)> {
    if !cwd.is_dir() {
        let message = format!("cannot work in {}: it is not a folder", cwd.display());
        return Err(Error::invalid(message).hint("name a folder with `-C DIR`"));
    }
    let checkout = match git(env)?.whereabouts(cwd) {
        Err(rlctl_git::Error::NotARepository { .. }) if here => {
            let folder = cwd.to_string_lossy();
            return Ok((None, Some(LedgerName::new(&folder, None, &folder))));
        }
        checkout => checkout?,
    };
    let (repo, root) = (checkout.home.to_string_lossy(), checkout.root.to_string_lossy());
    let ledger = here.then(|| LedgerName::new(&repo, checkout.branch.as_deref(), &root));
    Ok((Some(repo.into()), ledger))
}

pub(crate) fn finding_id(text: &str) -> Result<FindingId> {
    text.parse().map_err(|_| {
        Error::invalid(format!("{text:?} is no finding's id")).hint("ids read F1, F2, ...")
    })
}

/// For reading only. No run ever gets the daemon's own environment.
pub(crate) fn git(env: Option<Env>) -> Result<Git> {
    let env = env.unwrap_or_else(|| {
        let mut own = rlctl_protocol::current_env();
        own.entry("PATH".into()).or_default().push_str(":/usr/local/bin:/usr/bin:/bin");
        own
    });
    Ok(Git::new(&env)?)
}
