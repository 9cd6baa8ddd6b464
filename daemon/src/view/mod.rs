//! Loops as clients see them: what is stored, plus what git and the files on disk show now.

mod applied;
mod diff;
mod next;
mod stale;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use rlctl_engine::{FindingId, Pause, Role, Sha, State};
use rlctl_git::{Git, Presence, Repo};
use rlctl_protocol::Role::{Check, Setup};
use rlctl_protocol::{Env, Kind, Loop, LoopId, LoopResult, Run, method, parts};
use rlctl_store::{Filter, LedgerName, Store, Summary, wire};

pub(crate) use self::applied::find_deliveries;
use self::next::{Facts, next};
pub(crate) use self::stale::CurrentCode;
use crate::envelope::envelope;
use crate::folders::Folders;
use crate::spec::{KindSettings, Spec};
use crate::{Daemon, Error, Result, blocking, branch};

struct Described {
    shown: Loop,
    /// Its branch was merged or deleted, and the loop has ended for good.
    is_branch_finished: bool,
}

impl Daemon {
    pub async fn status(self: &Arc<Self>, id: LoopId) -> Result<Loop> {
        let summary = self.db.read(move |store| store.summary(id)).await?;
        Ok(self.describe(vec![summary], None).await?.remove(0).shown)
    }

    pub async fn result(self: &Arc<Self>, id: LoopId) -> Result<LoopResult> {
        let (summary, mut result) = self.db.read(move |store| store.result(id)).await?;
        result.summary = self.describe(vec![summary], None).await?.remove(0).shown;
        if result.summary.applied && !result.fixes.is_empty() {
            let history = self.db.read(move |store| store.history(id)).await?;
            let moved = history.deliveries.last().filter(|last| last.moved.to != last.head);
            if let Some(last) = moved {
                let from = last.moved.from.short();
                let to = last.moved.to.short();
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
            let saved = self.db.read(move |store| store.load(id)).await?;
            let spec: Spec = serde_json::from_str(&saved.spec)?;
            let history = saved.record.history;
            match &spec.kind_settings {
                KindSettings::Review(request) if !request.config.ask => {
                    let seats = spec.seats(Role::Review);
                    result.review = Some(envelope(&result, request, seats, history));
                }
                _ => {
                    let answer = history.review_record.map(|record| record.summary);
                    result.answer = answer.filter(|answer| !answer.is_empty());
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
        let mut own_repo = None;
        if let Some(cwd) = cwd {
            let env = env.clone();
            (filter, own_repo) =
                blocking(move || narrow(filter, &cwd, env, here == Some(true))).await?;
        } else if here == Some(true) {
            return Err(Error::invalid("`here` needs `cwd`"));
        }
        // The branch's loops may be stored under its old name, or another branch's under its name.
        if let (Some(repo), Some(name)) = (own_repo, &filter.repo) {
            branch::follow_renames(&self.db, repo, name).await?;
        }
        loop {
            let asked = filter.clone();
            let (last, mut page) = self
                .db
                .read(move |store| Ok((store.last_event(None)?, store.list(&asked)?)))
                .await?;
            let seq = last.map_or(0, |event| event.seq);
            let has_more = page.len() > limit as usize;
            page.truncate(limit as usize);
            let cursor = page.last().filter(|_| has_more).map(|last| last.id.to_string());
            let described = self.describe(page, env.clone()).await?;
            let finished =
                described.iter().filter(|found| found.is_branch_finished && filter.current);
            let finished: Vec<_> = finished.map(|found| found.shown.id).collect();
            if finished.is_empty() {
                let loops = described.into_iter().map(|found| found.shown).collect();
                return Ok(parts::Listing { loops, cursor, seq }.into());
            }
            // These leave the listing for good, and older loops fill the page.
            self.db
                .write(move |store| finished.into_iter().try_for_each(|id| store.supersede(id)))
                .await?;
        }
    }

    /// The tree of the branch or the files to which the loop delivers, if they are still there.
    pub async fn users_tree(&self, id: LoopId, env: Env) -> Result<Option<Sha>> {
        let summary = self.db.read(move |store| store.summary(id)).await?;
        let (summaries, mut code) = self.with_current_branches(vec![summary], Some(env)).await?;
        blocking(move || Ok(summaries.first().and_then(|summary| code.tree(summary)))).await
    }

    /// Reads the branches of these loops, and reads the loops again if one was renamed.
    async fn with_current_branches(
        &self,
        summaries: Vec<Summary>,
        env: Option<Env>,
    ) -> Result<(Vec<Summary>, CurrentCode)> {
        let (summaries, code, repos_to_check) = blocking(move || {
            let mut code = CurrentCode::new(env);
            let mut repos_to_check = BTreeMap::new();
            for summary in summaries
                .iter()
                .filter(|summary| matches!(summary.status.state, State::Done | State::Paused))
            {
                if code.may_be_renamed(summary) {
                    repos_to_check.extend(summary.repo.clone().zip(code.repo(summary)));
                }
            }
            Ok((summaries, code, repos_to_check))
        })
        .await?;
        if repos_to_check.is_empty() {
            return Ok((summaries, code));
        }
        for (name, repo) in repos_to_check {
            branch::follow_renames(&self.db, repo, &name).await?;
        }
        let read_again =
            move |store: &Store| summaries.iter().map(|old| store.summary(old.id)).collect();
        Ok((self.db.read(read_again).await?, code))
    }

    /// Converts each loop for clients, and adds what git and the running processes show.
    async fn describe(
        self: &Arc<Self>,
        summaries: Vec<Summary>,
        env: Option<Env>,
    ) -> Result<Vec<Described>> {
        let (summaries, mut code) = self.with_current_branches(summaries, env).await?;
        let with_runs = move |store: &Store| {
            let read = |summary: Summary| {
                let in_flight = match summary.status.state {
                    State::Running => store.runs_in_flight(summary.id)?,
                    _ => Vec::new(),
                };
                Ok((in_flight, broken_run(store, &summary)?, summary))
            };
            summaries.into_iter().map(read).collect::<rlctl_store::Result<Vec<_>>>()
        };
        let loops = self.db.read(with_runs).await?;
        let daemon = self.clone();
        blocking(move || {
            let loops = loops.into_iter().map(|(in_flight, broken_run, summary)| {
                let has_changed_since_verdict =
                    summary.status.state == State::Done && code.has_changed_since_verdict(&summary);

                let is_branch_finished = summary.status.state == State::Done
                    && (code.is_branch_missing(&summary) || code.is_branch_merged(&summary));
                let presence = code.presence(&summary);
                let facts = Facts {
                    is_applied: presence
                        .map_or(summary.was_applied, |found| found == Presence::All),
                    has_conflict: presence == Some(Presence::Unclear),
                    is_branch_finished,
                    is_stale: summary.has_dropped_fix || has_changed_since_verdict,
                    is_at_start: summary.latest != summary.id
                        && code.tree(&summary).as_ref() == Some(&summary.start_tree),
                    broken_run,
                };
                let mut shown = wire::summary(&summary);
                shown.applied = facts.is_applied;
                shown.stale = facts.is_stale;
                shown.next_action = next(&summary, facts);
                shown.next = shown.next_action.as_ref().map(ToString::to_string);
                let folders = Folders::new(&daemon.home, &summary.uuid);
                let times = in_flight.into_iter().filter_map(|key| folders.run(key).last_output());
                shown.last_output_at = times.max().and_then(|time| {
                    time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
                });
                if summary.repo.is_none() {
                    // These commits are in rlctl's own repository, so the user cannot look them up.
                    shown.base = None;
                    shown.start = None;
                    shown.head = None;
                }
                if let Some(save_failure) = daemon.supervisor.save_failure(summary.id) {
                    shown.reason = Some(save_failure.to_string());
                    shown.reason_code = Some(<&str>::from(save_failure).into());
                }
                Described { shown, is_branch_finished: is_branch_finished && !summary.is_following }
            });
            Ok(loops.collect())
        })
        .await
    }
}

/// The failed run of `setup` or the check that paused the loop.
fn broken_run(store: &Store, summary: &Summary) -> rlctl_store::Result<Option<Run>> {
    if summary.status.pause != Some(Pause::CheckBroken) {
        return Ok(None);
    }
    Ok(store.runs(summary.id)?.into_iter().rfind(|run| matches!(run.role, Setup | Check)))
}

/// Limits `filter` to the repository at `cwd`, or with `here` to that folder's branch. In that case
/// it also returns the repository.
fn narrow(
    filter: Filter,
    cwd: &Path,
    env: Option<Env>,
    here: bool,
) -> Result<(Filter, Option<Repo>)> {
    if !cwd.is_dir() {
        let message = format!("cannot work in {}: it is not a folder", cwd.display());
        return Err(Error::invalid(message).hint("name a folder with `-C DIR`"));
    }
    let git = git(env)?;
    if !here {
        let repo = git.find_repo(cwd)?.main_worktree().to_string_lossy().into();
        return Ok((Filter { repo: Some(repo), ..filter }, None));
    }
    let checkout = match git.discover(cwd) {
        Err(rlctl_git::Error::NotARepository { .. }) => {
            let folder = cwd.to_string_lossy();
            let ledger = Some(LedgerName::new(&folder, None, &folder));
            return Ok((Filter { ledger, ..filter }, None));
        }
        checkout => checkout?,
    };
    let repo = checkout.repo.main_worktree().to_string_lossy();
    let root = checkout.root.to_string_lossy();
    let ledger = Some(LedgerName::new(&repo, checkout.branch.as_deref(), &root));
    Ok((Filter { repo: Some(repo.into()), ledger, ..filter }, Some(checkout.repo.clone())))
}

pub(crate) fn finding_id(text: &str) -> Result<FindingId> {
    text.parse().map_err(|_| {
        Error::invalid(format!("{text:?} is not a valid finding id"))
            .hint("finding ids look like F1 or F2")
    })
}

/// The git for work outside a loop's steps. With no `env` it uses the daemon's own environment,
/// which no run ever gets.
pub(crate) fn git(env: Option<Env>) -> Result<Git> {
    let env = env.unwrap_or_else(|| {
        let mut own = rlctl_protocol::current_env();
        own.entry("PATH".into()).or_default().push_str(":/usr/local/bin:/usr/bin:/bin");
        own
    });
    Ok(Git::new(&env)?)
}
