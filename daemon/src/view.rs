//! A loop as clients see it: the stored account, and what only git or the disk can add.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use rlctl_engine::{FailureKind, FindingId, REJECTION, Role, Sha};
use rlctl_git::Git;
use rlctl_protocol::{
    Env, ErrorKind, Kind, Loop, LoopId, LoopResult, Outcome, Pause, Run, Scope, State, method,
    parts,
};
use rlctl_store::{Filter, LedgerName, Summary};

use crate::envelope::envelope;
use crate::folders::Folders;
use crate::spec::{Purpose, Spec};
use crate::{Daemon, Error, Result, blocking};

const MAX_PATCH_BYTES: usize = 16 << 20;

impl Daemon {
    pub async fn status(self: &Arc<Self>, id: LoopId) -> Result<Loop> {
        let summary = self.db.read(move |store| store.summary(id)).await?;
        self.present_one(summary).await
    }

    pub async fn result(self: &Arc<Self>, id: LoopId) -> Result<LoopResult> {
        let (summary, mut result) = self.db.read(move |store| store.result(id)).await?;
        result.summary = self.present_one(summary).await?;
        if result.summary.applied && !result.fixes.is_empty() {
            let book = self.db.read(move |store| store.load(id)).await?.account.book;
            if let Some(last) = book.deliveries.last().filter(|it| it.moved.to != it.fixes) {
                let (from, to) = (last.moved.from.short(), last.moved.to.short());
                let how = match last.moved.replayed {
                    true => format!("the fixes were replayed on it as {from}..{to}"),
                    false => "it had the same changes already".into(),
                };
                result.notes.push(format!(
                    "The commits named here are the loop's own. The branch had moved, and {how}."
                ));
            }
        }
        if result.summary.kind == Kind::Review {
            let (spec, opinion) =
                self.db.read(move |store| Ok((store.spec(id)?, store.opinion(id)?))).await?;
            let (spec, opinion): (Spec, _) =
                (serde_json::from_str(&spec)?, opinion.unwrap_or_default());
            match &spec.purpose {
                Purpose::Review(inquiry) if !inquiry.brief.ask => {
                    result.review =
                        Some(envelope(&result, inquiry, spec.seats(Role::Review), opinion));
                }
                _ => result.answer = Some(opinion.summary).filter(|answer| !answer.is_empty()),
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

    pub async fn diff(&self, params: method::Diff) -> Result<method::Patch> {
        let method::Diff { id, finding, round, env, .. } = params;
        let (summary, result) = self.db.read(move |store| store.result(id)).await?;
        let spans = spans(&result, finding, round)?;
        blocking(move || {
            let repo = git(env)?.open(&summary.git_dir.unwrap_or_default());
            let mut bytes = Vec::new();
            for (from, to) in spans {
                bytes.extend(repo.patch(&from, &to, MAX_PATCH_BYTES)?);
            }
            let base64 = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
            Ok(parts::Patch { diff: String::from_utf8_lossy(&bytes).into(), base64 }.into())
        })
        .await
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
                self.db.read(move |store| store.runs_in_flight(id)).await?
            } else {
                Vec::new()
            };
            runs.push((in_flight, self.broken_run(&summary.wire).await?));
        }
        let daemon = self.clone();
        blocking(move || {
            let mut present = Present::new(env);
            let loops = summaries.into_iter().zip(runs).map(|(summary, (runs, broken))| {
                let folders = Folders::new(&daemon.home, &summary.uuid);
                let last_output =
                    runs.into_iter().filter_map(|key| folders.run(key).last_output()).max();
                let moved_on = summary.wire.state == State::Done && present.has_moved_on(&summary);
                let is_latest = summary.latest == summary.wire.id;
                let is_at_start = !is_latest && present.tree(&summary) == summary.trees[0];
                let (mut wire, is_behind) = (summary.wire, summary.is_behind);
                wire.last_output_at = last_output.and_then(|time| {
                    time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
                });
                wire.stale |= moved_on;
                if wire.repo.is_none() {
                    (wire.base, wire.start, wire.head) = (None, None, None);
                }
                wire.reason = daemon.supervisor.trouble(wire.id).or(wire.reason);
                wire.next = next(&wire, is_latest, is_at_start, broken);
                if is_behind && wire.next == Some(format!("rlctl push {}", wire.id)) {
                    let fetched = wire.plan.pull_request.as_ref().filter(|pull| pull.fetched);
                    wire.next = fetched.map(|pull| format!("rlctl start --pr {}", pull.number));
                }
                wire
            });
            Ok(loops.collect())
        })
        .await
    }
}

/// The pairs of commits between which the loop, a finding's fixes or a round made their changes.
fn spans(
    result: &LoopResult,
    finding: Option<String>,
    round: Option<u32>,
) -> Result<Vec<(Sha, Sha)>> {
    let (it, finding) = (&result.summary, finding.as_deref().map(finding_id).transpose()?);
    let span = |from: Option<&String>, to: Option<&String>| Sha::parse(from?).zip(Sha::parse(to?));
    if finding.is_none() && round.is_none() {
        return Ok(span(it.start.as_ref(), it.head.as_ref()).into_iter().collect());
    }
    let parents = it.start.iter().chain(result.fixes.iter().map(|fix| &fix.commit));
    let fixes = parents.zip(&result.fixes).filter(|(_, fix)| {
        finding.is_none_or(|id| fix.finding == id.to_string())
            && round.is_none_or(|it| fix.round == it)
    });
    let turns = result.rounds.iter().filter(|it| Some(it.number) == round && finding.is_none());
    let spans: Vec<_> = fixes
        .filter_map(|(parent, fix)| span(Some(parent), Some(&fix.commit)))
        .chain(
            turns.filter_map(|round| span(Some(&round.commit), round.turn.as_ref()?.end.as_ref())),
        )
        .collect();
    if spans.is_empty() {
        let hint = format!("`rlctl result {}` lists what it did", it.id);
        return Err(Error::new(ErrorKind::NotFound, format!("loop {} has no such change", it.id))
            .hint(hint));
    }
    Ok(spans)
}

/// The repository at `cwd`, or with `here` its ledger, which a folder with no repository has too.
fn locate(
    cwd: &Path,
    env: Option<Env>,
    here: bool,
) -> Result<(Option<String>, Option<LedgerName>)> {
    if !cwd.is_dir() {
        let message = format!("cannot work in {}: it is not a folder", cwd.display());
        return Err(Error::invalid(message).hint("name a folder with `-C DIR`".to_owned()));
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
        Error::invalid(format!("{text:?} is no finding's id"))
            .hint("ids read F1, F2, ...".to_owned())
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

/// Whether the user's code is no longer what the loop's verdict is about.
pub(crate) fn has_moved_on(summary: &Summary, env: &Env) -> bool {
    Present::new(Some(env.clone())).has_moved_on(summary)
}

/// What the user's code is at present, asked once per branch.
struct Present {
    git: Option<Git>,
    seen: HashMap<(Option<PathBuf>, Option<String>, bool), Option<Sha>>,
}

impl Present {
    fn new(env: Option<Env>) -> Self {
        Self { git: git(env).ok(), seen: HashMap::new() }
    }

    /// A verdict belongs to a tree, so an amended message or a replay that changes nothing keeps it.
    fn has_moved_on(&mut self, summary: &Summary) -> bool {
        let (wire, [start, head]) = (&summary.wire, &summary.trees);
        if self.git.is_none()
            || wire.repo.is_none()
            || wire.plan.scope == Some(Scope::None)
            || wire.plan.in_place.is_some()
            || is_fetched(wire)
        {
            return false;
        }
        let tree = self.tree(summary);
        // The work that is yet to be applied builds on that which has been.
        let applied_so_far = || {
            let repo = self.git.as_ref()?.open(summary.git_dir.as_ref()?);
            repo.tree_of(summary.delivered.as_ref()?).ok()
        };
        let is_behind = || tree == *start || (tree.is_some() && tree == applied_so_far());
        tree != *head && (wire.applied || !is_behind())
    }

    fn tree(&mut self, summary: &Summary) -> Option<Sha> {
        let (git, wire) = (self.git.as_ref()?, &summary.wire);
        let uncommitted = wire.plan.scope == Some(Scope::WorkingTree);
        let key = (summary.checkout.clone(), wire.branch.clone(), uncommitted);
        let tree = self.seen.entry(key).or_insert_with(|| {
            let checkout = || git.discover(summary.checkout.as_ref()?).ok();
            let repo = git.open(summary.git_dir.as_ref()?);
            match &wire.branch {
                _ if uncommitted => Some(checkout()?.snapshot().ok()?.tree),
                Some(branch) => match repo.glance_at(branch).ok()?? {
                    tip if wire.start.as_deref() == Some(tip.as_str()) => summary.trees[0].clone(),
                    tip => repo.tree_of(&tip).ok(),
                },
                None => repo.tree_of(&checkout()?.head?).ok(),
            }
        });
        tree.clone()
    }
}

fn is_fetched(wire: &Loop) -> bool {
    wire.plan.pull_request.as_ref().is_some_and(|pull| pull.fetched)
}

fn next(wire: &Loop, is_latest: bool, is_at_start: bool, broken: Option<Run>) -> Option<String> {
    let id = wire.id;
    let resume = |flag: String| Some(format!("rlctl resume {id}{flag}"));
    let can_apply =
        wire.changed && !wire.applied && wire.plan.in_place.is_none() && !is_fetched(wire);
    let wants_push = is_fetched(wire) || wire.plan.push;
    let can_push = wants_push && wire.changed && wire.pushed_to.is_none();
    let is_about = |key: &str| wire.reason.as_ref().is_some_and(|reason| reason.contains(key));
    match (&wire.state, &wire.outcome) {
        (State::Paused, _) if wire.pause == Some(Pause::CheckBroken) => resume(match broken {
            Some(run) if run.failure.as_deref() == Some(FailureKind::TimedOut.into()) => {
                format!(" --run-timeout {}m", (run.seconds.unwrap_or(0.0) / 30.0).round().max(1.0))
            }
            Some(run) if run.role == rlctl_protocol::Role::Setup => " --setup 'COMMAND'".into(),
            _ => " --check 'COMMAND'".into(),
        }),
        (State::Paused, _) if wire.pause == Some(Pause::ProtectedPath) || is_about(REJECTION) => {
            Some(format!("rlctl resume {id} --accept | --revert"))
        }
        (State::Paused, _) => resume(String::new()),
        (_, None) => Some(format!("rlctl watch {id}")),
        _ if !is_latest && wire.kind == Kind::Fix => {
            (can_apply && is_at_start).then(|| format!("rlctl apply {id}"))
        }
        _ if wire.kind == Kind::Review => (wire.tally.blocking > 0 && is_latest && !wire.stale)
            .then(|| format!("rlctl result {id}")),
        (_, Some(Outcome::Stalled)) if can_apply || can_push => Some(format!("rlctl diff {id}")),
        (_, Some(Outcome::RoundCap)) if can_apply && wire.kind == Kind::Every => {
            Some(format!("rlctl apply {id}"))
        }
        _ if wire.stale && wire.kind != Kind::Fix => can_apply.then(|| format!("rlctl apply {id}")),
        _ if wire.stale => {
            Some(if can_apply { format!("rlctl apply {id}") } else { "rlctl start".into() })
        }
        // These are cured in the config, or by waiting.
        (_, Some(Outcome::RoundCap | Outcome::CostCap)) if is_about("daily_") => {
            resume(String::new())
        }
        (_, Some(Outcome::TimeCap)) if is_about("max_wait") => resume(" --max-wait 7d".into()),
        (_, Some(Outcome::RoundCap)) => {
            resume(format!(" --max-rounds {}", wire.plan.max_rounds.max(wire.round + 2)))
        }
        (_, Some(Outcome::CostCap)) => {
            resume(format!(" --max-cost {}", (wire.plan.max_cost.max(wire.cost.usd) * 2.0).ceil()))
        }
        (_, Some(Outcome::TimeCap)) => {
            resume(format!(" --max-time {}h", (wire.running_seconds / 1800.0).floor() + 2.0))
        }
        (_, Some(Outcome::Failed)) => resume(String::new()),
        _ if can_push => Some(format!("rlctl push {id}")),
        _ if can_apply => Some(format!("rlctl apply {id}")),
        _ => (wire.tally.blocking > 0).then(|| format!("rlctl result {id}")),
    }
}
