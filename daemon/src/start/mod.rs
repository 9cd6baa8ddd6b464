//! Starts a loop. Whatever is wrong with the request is refused here, before any spend.

mod amend;
mod cast;
mod project;
mod target;

use std::path::Path;
use std::sync::Arc;

use rlctl_config::{Settings, format_duration};
use rlctl_engine::{Book, FindingStatus, Ledger, Limits, Loop, Maturity, Mode, Sha, count};
use rlctl_git::{Git, Repo};
use rlctl_protocol::{
    Env, ErrorKind, FixOptions, Home, Kind, LoopId, NESTED_VARIABLE, Plan, Scope, method,
};
use rlctl_store::{Account, Change, LedgerHistory, LedgerName, NewLoop};
use sha2::{Digest, Sha256};

pub(crate) use self::amend::amend;
pub use self::cast::{Cast, agent};
pub use self::project::Project;
use self::target::Subject;
use crate::environment::Environment;
use crate::folders::Folders;
use crate::spec::{Spec, Target};
use crate::step::{Parts, revision};
use crate::{Daemon, Error, Result, blocking, clock};

const MAX_COMMITS: usize = 1000;
const MAX_COMMITS_TEXT: usize = 20_000;

pub(crate) enum Started {
    New(LoopId),
    /// The same commit was reviewed with the same settings.
    Stored(LoopId),
}

/// A loop that is ready to be stored.
struct Draft {
    spec: Spec,
    plan: Plan,
    environment: Environment,
    repo: Repo,
}

impl Daemon {
    pub async fn start(self: &Arc<Self>, request: method::Start) -> Result<Started> {
        let request_id = request.request_id.clone();
        if let Some(id) = self.repeated(&request_id).await? {
            return Ok(Started::New(id));
        }
        match self.start_new(request).await {
            // Twin requests can race, and the loser then finds the branch taken.
            Err(error) => self.repeated(&request_id).await?.map(Started::New).ok_or(error),
            started => started,
        }
    }

    pub async fn rounds_left_today(&self, ledger: &LedgerName, limits: &Limits) -> Result<u32> {
        let ledger = ledger.clone();
        let used =
            self.db.read(move |store| store.rounds_since(&ledger, clock::start_of_today())).await?;
        Ok(limits.daily_rounds_per_branch.saturating_sub(used))
    }

    async fn repeated(&self, request_id: &Option<String>) -> Result<Option<LoopId>> {
        let Some(request_id) = request_id.clone() else { return Ok(None) };
        self.db.read(move |store| store.loop_of_request(&request_id)).await
    }

    async fn start_new(self: &Arc<Self>, request: method::Start) -> Result<Started> {
        let method::Start { cwd, env, options, request_id, .. } = request;
        let options = options.unwrap_or_default();
        let (home, fresh) = (self.home.clone(), options.fresh == Some(true));
        let mut draft = blocking(move || draft(&home, &cwd, env, &options)).await?;

        let name = draft.spec.target.ledger();
        let digest = (draft.spec.mode == Mode::NoFix).then(|| digest(&draft.spec)).transpose()?;
        let (ledger, sought) = (name.clone(), digest.clone().filter(|_| !fresh));
        let (history, stored) = self
            .db
            .read(move |store| {
                if let Some(other) = store.live_loop(&ledger)? {
                    return Err(rlctl_store::Error::BranchBusy(other));
                }
                let stored =
                    sought.map(|digest| store.stored_verdict(&ledger, &digest)).transpose()?;
                Ok((store.history(&ledger)?, stored.flatten()))
            })
            .await?;
        if let Some(id) = stored {
            return Ok(Started::Stored(id));
        }
        let rounds_left = self.check_daily_limits(&name, &draft.spec.settings.limits).await?;

        let folders = Folders::new(&self.home, &draft.spec.uuid);
        let environment_file = folders.environment();
        let (new, change) = blocking(move || {
            draft.spec.reviewed_before = history.reviewed.clone();
            let ledger = inherit(&draft.repo, history, &draft.spec.target.start.commit);
            draft.repo.set_ref(&folders.head_ref(), &draft.spec.target.start.commit)?;
            draft.environment.save(&folders.environment())?;
            first_change(draft, ledger, rounds_left, request_id, digest)
        })
        .await?;
        let created = self.db.write(move |store| store.create(&new, &change)).await;
        let id = created.inspect_err(|_| drop(std::fs::remove_file(environment_file)))?;
        tracing::info!(id, "started");
        self.wake(id);
        Ok(Started::New(id))
    }

    async fn check_daily_limits(&self, ledger: &LedgerName, limits: &Limits) -> Result<u32> {
        let used_up = |what: String, key: &str| {
            let hint = format!("raise `limits.{key}` in your config, or wait until tomorrow");
            Err(Error::new(ErrorKind::DailyLimit, format!("{what}, which uses up {key}"))
                .hint(hint))
        };
        let spent = self.db.read(|store| store.spent_since(clock::start_of_today())).await?;
        if spent >= limits.daily_cost {
            return used_up(format!("today's loops have spent {spent}"), "daily_cost");
        }
        match self.rounds_left_today(ledger, limits).await? {
            0 => {
                let rounds = count(limits.daily_rounds_per_branch as usize, "round");
                used_up(format!("this branch has had {rounds} today"), "daily_rounds_per_branch")
            }
            left => Ok(left),
        }
    }
}

fn refuse_nested(env: &Env) -> Result<()> {
    if env.get(NESTED_VARIABLE).is_none_or(String::is_empty) {
        return Ok(());
    }
    let message =
        format!("a loop cannot start from inside one of rlctl's runs ({NESTED_VARIABLE} is set)");
    Err(Error::new(ErrorKind::Disabled, message).hint("start it from your own shell".to_owned()))
}

fn draft(home: &Home, cwd: &Path, env: Env, options: &FixOptions) -> Result<Draft> {
    refuse_nested(&env)?;
    if !cwd.is_absolute() {
        return Err(Error::invalid(format!(
            "`cwd` must be an absolute path, not {}",
            cwd.display()
        )));
    }
    let git = Git::new(&env)?;
    git.version()?;
    let checkout = git.discover(cwd)?;
    let repo = checkout.repo.clone();
    let subject = Subject::find(&checkout, options)?;
    let project = Project::for_subject(home, cwd, &checkout, &subject, options)?;
    let (base, mut settings) = (project.base?, project.resolved.settings.clone());
    if !settings.enabled {
        let origin = project.resolved.values.iter().find(|value| value.key == "enabled");
        let origin = origin.map_or("the config".into(), |value| value.origin.to_string());
        let message = format!("loops are turned off here by `enabled = false` ({origin})");
        return Err(Error::new(ErrorKind::Disabled, message).hint("remove that line".to_owned()));
    }

    let parts = Parts::new(&repo, &base.commit, &subject.start, &settings.exclude)?;
    subject.require_change(&checkout, &base, &parts)?;
    let mode = mode(options, &settings)?;
    if mode != Mode::NoFix && !subject.uncommitted {
        checkout.can_commit()?;
    }
    let commits = repo.log(&base.commit, &subject.head, MAX_COMMITS)?;
    if !project.resolved.is_set("policy.maturity")
        && let Some(maturity) = commits.iter().find_map(|commit| trailer(&commit.message))
    {
        settings.policy.maturity = maturity;
    }
    let cast = Cast::new(&settings, options, mode, &env)?;

    let mut plan = Plan::default();
    plan.scope = Some(if subject.uncommitted { Scope::WorkingTree } else { Scope::Branch });
    (plan.base, plan.base_reason) = (Some(base.name), Some(base.why));
    plan.commits = repo.count(&base.commit, &subject.head)?;
    plan.files = u32::try_from(parts.paths().len()).unwrap_or(u32::MAX);
    plan.agents = cast.by_name();
    plan.detected_from = project.detected_from;
    plan.subscription = cast.subscription;
    plan.warnings = [subject.warnings, project.warnings, cast.warnings].concat();
    describe(&mut plan, &settings);

    let messages: Vec<_> = commits.iter().rev().map(|commit| commit.message.as_str()).collect();
    let spec = Spec {
        uuid: uuid::Uuid::new_v4().to_string(),
        target: Target {
            repo: repo.home().to_string_lossy().into(),
            git_dir: repo.common_dir().into(),
            checkout: checkout.root,
            branch: subject.branch,
            uncommitted: subject.uncommitted,
            base: revision(&repo, base.commit.clone(), &settings)?,
            start: revision(&repo, subject.start, &settings)?,
        },
        mode,
        seats: cast.seats,
        agents: cast.agents,
        guidelines: project.guidelines,
        conventions: project::conventions(&repo, &base.commit)?,
        focus: options.focus.clone().unwrap_or_default(),
        commits: rlctl_engine::clip(&messages.join("\n\n---\n"), MAX_COMMITS_TEXT),
        reviewed_before: Vec::new(),
        settings,
    };
    if spec.target.git_dir.to_str().and(spec.target.checkout.to_str()).is_none() {
        let hint = "rename the folder whose name is not".to_owned();
        return Err(Error::invalid("the repository's path must be UTF-8").hint(hint));
    }
    Ok(Draft { environment: Environment::new(env, &spec.settings)?, spec, plan, repo })
}

fn mode(options: &FixOptions, settings: &Settings) -> Result<Mode> {
    match (options.no_fix == Some(true), options.prove == Some(true)) {
        (true, true) => Err(Error::invalid("`prove` is about fixes, and `no_fix` makes none")),
        (_, true) if settings.check.is_none() => {
            Err(Error::invalid("`prove` needs a check that can fail")
                .hint("name one with `--check`".to_owned()))
        }
        (_, true) => Ok(Mode::Prove),
        (true, _) => Ok(Mode::NoFix),
        _ => Ok(Mode::Fix),
    }
}

/// A `Maturity:` line in the last paragraph of a commit message, below its subject.
fn trailer(message: &str) -> Option<Maturity> {
    let (_, trailers) = message.rsplit_once("\n\n")?;
    trailers
        .lines()
        .find_map(|line| line.to_lowercase().strip_prefix("maturity:")?.trim().parse().ok())
}

/// The parts of the plan that come from the settings.
fn describe(plan: &mut Plan, settings: &Settings) {
    plan.setup = settings.setup.clone();
    plan.check = settings.check.clone();
    plan.maturity = settings.policy.maturity.to_string();
    plan.max_rounds = settings.limits.max_rounds;
    plan.max_cost = settings.limits.max_cost.dollars();
    plan.max_time = format_duration(settings.limits.max_time);
}

/// All that a verdict depends on. Caps are no part of it.
fn digest(spec: &Spec) -> Result<String> {
    let Spec { target, seats, agents, guidelines, conventions, focus, settings, .. } = spec;
    let limits = Limits { clean_reviews: settings.limits.clean_reviews, ..Limits::default() };
    let settings = Settings { limits, ..settings.clone() };
    let inputs =
        (&target.base, &target.start, seats, agents, guidelines, conventions, focus, settings);
    let digest = Sha256::digest(serde_json::to_vec(&(crate::VERSION, inputs))?);
    Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A finding whose fix never reached the branch is not fixed there.
fn inherit(repo: &Repo, history: LedgerHistory, start: &Sha) -> Ledger {
    let LedgerHistory { mut findings, unapplied, .. } = history;
    for finding in &mut findings {
        let in_branch = |commit: &Sha| repo.is_ancestor(commit, start).unwrap_or(false);
        if finding.status == FindingStatus::Fixed
            && unapplied.contains(&finding.id)
            && !finding.commit.as_ref().is_some_and(in_branch)
        {
            finding.status = FindingStatus::Open;
            finding.commit = None;
            finding.reason = "an earlier loop's fix for it was never applied".into();
        }
    }
    Ledger::new(findings)
}

fn first_change(
    Draft { spec, plan, .. }: Draft,
    ledger: Ledger,
    rounds_left: u32,
    request_id: Option<String>,
    digest: Option<String>,
) -> Result<(NewLoop, Change)> {
    let target = &spec.target;
    let book = Book::new(target.start.clone(), ledger);
    let mut engine = Loop::fix(spec.brief(), spec.settings.limits.clone(), rounds_left, book);
    let now = clock::now();
    engine.next(now);
    let new = NewLoop {
        uuid: spec.uuid.clone(),
        request_id,
        kind: Kind::Fix,
        ledger: target.ledger(),
        git_dir: target.git_dir.to_string_lossy().into(),
        checkout: target.checkout.to_string_lossy().into(),
        branch: target.branch.clone(),
        base: target.base.commit.clone(),
        start: target.start.clone(),
        digest,
    };
    let change = Change {
        now,
        before: None,
        after: Account { status: engine.status(), book: engine.book().clone() },
        checkpoint: serde_json::to_string(&engine)?,
        busy: true,
        last_key: engine.last_key(),
        runs: Vec::new(),
        settings: Some((serde_json::to_string(&spec)?, plan)),
    };
    Ok((new, change))
}
