//! What every kind of loop settles before it is stored: where it works, and under which settings.

use std::path::Path;

use rlctl_agents::ProjectSettings;
use rlctl_config::{Settings, format_duration};
use rlctl_engine::{History, Ledger, Limits, Maturity, PromptKind, PromptState, Rates, Sha, clip};
use rlctl_git::{Base, Checkout, Git, Repo};
use rlctl_protocol::review::sha256;
use rlctl_protocol::{Env, ErrorKind, FixOptions, Home, NESTED_VARIABLE, Plan, Scope};
use rlctl_store::{Account, Change, NewLoop, Place};

use super::Cast;
use super::project::{self, Project};
use super::target::Subject;
use crate::environment::Environment;
use crate::folders::Folders;
use crate::spec::{Purpose, Spec, Target};
use crate::step::{Diff, revision};
use crate::{Error, Result, agent_settings, clock, in_parallel};

const MAX_COMMITS: usize = 1000;
const MAX_COMMITS_TEXT: usize = 20_000;

/// A loop that is ready to be stored.
pub(crate) struct Draft {
    pub spec: Spec,
    pub(super) plan: Plan,
    pub(super) environment: Environment,
    pub(super) repo: Repo,
    pub(super) diff: Diff,
}

/// The part of a draft that no kind of loop has a say in.
pub(super) struct Ground {
    pub target: Target,
    pub project: Project,
    pub settings: Settings,
    pub diff: Diff,
    pub plan: Plan,
    uuid: String,
    repo: Repo,
    subject: Subject,
    base: Base,
    commits: String,
}

pub(crate) fn refuse_nested(env: &Env) -> Result<()> {
    if env.get(NESTED_VARIABLE).is_none_or(String::is_empty) {
        return Ok(());
    }
    let message =
        format!("a loop cannot start from inside one of rlctl's runs ({NESTED_VARIABLE} is set)");
    Err(Error::new(ErrorKind::Disabled, message).hint("start it from your own shell".to_owned()))
}

/// The caller's git, unless the call may start no loop.
pub(crate) fn git(cwd: &Path, env: &Env) -> Result<Git> {
    refuse_nested(env)?;
    if !cwd.is_absolute() {
        let message = format!("`cwd` must be an absolute path, not {}", cwd.display());
        return Err(Error::invalid(message));
    }
    let git = Git::new(env)?;
    git.version()?;
    Ok(git)
}

impl Ground {
    /// For a loop on a change, whose base is found unless it is given.
    pub fn change(
        home: &Home,
        cwd: &Path,
        checkout: &Checkout,
        options: &FixOptions,
        base: Option<Base>,
    ) -> Result<Self> {
        let subject = Subject { base, ..Subject::find(checkout, options)? };
        Self::of_subject(home, cwd, checkout, subject, options)
    }

    /// For a loop that starts from the code and has no diff to look at.
    pub fn unchanged(
        home: &Home,
        cwd: &Path,
        checkout: &Checkout,
        options: &FixOptions,
    ) -> Result<Self> {
        let mut subject = Subject::find(checkout, options)?;
        subject.base = Some(no_base(&subject.start));
        Self::of_subject(home, cwd, checkout, subject, options)
    }

    /// For a folder with no repository, for which one of rlctl's own stands in: an empty one, or
    /// one `with_files` of the folder.
    pub fn outside(
        home: &Home,
        cwd: &Path,
        git: &Git,
        options: &FixOptions,
        with_files: bool,
    ) -> Result<Self> {
        let uuid = uuid::Uuid::new_v4().to_string();
        let project = Project::outside(home, cwd, options)?;
        require_enabled(&project)?;
        let (repo, mut start) = git.create(&Folders::new(home, &uuid).private_repo())?;
        if with_files {
            let files = repo.folder(cwd, home.state())?.snapshot()?.tree;
            start = repo.commit_tree(&files, &start, "The folder")?;
        }
        let subject = Subject {
            branch: None,
            head: start.clone(),
            start: start.clone(),
            uncommitted: false,
            is_here: true,
            base: None,
            warnings: Vec::new(),
        };
        let mut ground = Self::new(uuid, repo, cwd, subject, no_base(&start), project)?;
        (ground.target.repo, ground.target.private) = (cwd.to_string_lossy().into(), true);
        Ok(ground)
    }

    pub fn of_subject(
        home: &Home,
        cwd: &Path,
        checkout: &Checkout,
        subject: Subject,
        options: &FixOptions,
    ) -> Result<Self> {
        let settle = || {
            let project = Project::for_subject(home, cwd, checkout, &subject, options)?;
            require_enabled(&project)?;
            let (uuid, base) = (uuid::Uuid::new_v4().to_string(), project.base.clone()?);
            Self::new(uuid, checkout.repo.clone(), &checkout.root, subject.clone(), base, project)
        };
        let (ground, warning) = in_parallel(settle, || subject.left_behind(checkout));
        let mut ground = ground?;
        ground.target.start_folder = cwd.to_str().map(Into::into);
        ground.plan.warnings.splice(..0, warning?);
        Ok(ground)
    }

    fn new(
        uuid: String,
        repo: Repo,
        root: &Path,
        subject: Subject,
        base: Base,
        project: Project,
    ) -> Result<Self> {
        if repo.common_dir().to_str().and(root.to_str()).is_none() {
            let hint = "rename the folder whose name is not".to_owned();
            return Err(Error::invalid("the repository's path must be UTF-8").hint(hint));
        }
        let mut settings = project.resolved.settings.clone();
        let (diff, commits) = in_parallel(
            || Diff::new(&repo, &base.commit, &base.commit, &subject.start, &settings.exclude),
            || repo.log(&base.commit, &subject.head, MAX_COMMITS),
        );
        let (diff, commits) = (diff?, commits?);
        if !project.resolved.is_set("policy.maturity")
            && let Some(maturity) = commits.iter().find_map(|commit| trailer(&commit.message))
        {
            settings.policy.maturity = maturity;
        }

        let mut plan = Plan::default();
        plan.scope = Some(if subject.uncommitted { Scope::WorkingTree } else { Scope::Branch });
        if !base.name.is_empty() {
            (plan.base, plan.base_reason) = (Some(base.name.clone()), Some(base.why.clone()));
        }
        plan.commits = match commits.len() {
            MAX_COMMITS => repo.count(&base.commit, &subject.head)?,
            fewer => u32::try_from(fewer).unwrap_or(u32::MAX),
        };
        plan.files = u32::try_from(diff.paths().len()).unwrap_or(u32::MAX);
        plan.detected_from.clone_from(&project.detected_from);
        plan.warnings = [&subject.warnings[..], &project.warnings].concat();

        let target = Target {
            repo: repo.home().to_string_lossy().into(),
            git_dir: repo.common_dir().into(),
            checkout: root.into(),
            start_folder: None,
            branch: subject.branch.clone(),
            uncommitted: subject.uncommitted,
            private: false,
            in_place: None,
            base: revision(&repo, base.commit.clone(), &settings)?,
            start: revision(&repo, subject.start.clone(), &settings)?,
        };
        let messages: Vec<_> = commits.iter().rev().map(|commit| commit.message.as_str()).collect();
        let commits = clip(&messages.join("\n\n---\n"), MAX_COMMITS_TEXT);
        Ok(Self { target, project, settings, diff, plan, uuid, repo, subject, base, commits })
    }

    pub fn agent_settings(&self, env: &Env) -> Result<ProjectSettings> {
        agent_settings::of_loop(env, &self.target, &self.settings.copy)
    }

    pub fn require_change(&self, checkout: Option<&Checkout>) -> Result<()> {
        checkout.map_or(Ok(()), |it| self.subject.require_change(it, &self.base, &self.diff))
    }

    pub fn into_draft(
        self,
        env: Env,
        purpose: Purpose,
        cast: Cast,
        focus: Option<String>,
    ) -> Result<Draft> {
        let Self { target, project, settings, diff, mut plan, uuid, repo, commits, .. } = self;
        plan.agents = cast.by_name();
        plan.subscription = cast.subscription;
        plan.warnings.extend(cast.warnings);
        let is_chosen = project.resolved.is_set("check") && !project.resolved.is_detected("check");
        let spec = Spec {
            uuid,
            purpose,
            seats: cast.seats,
            agents: cast.agents,
            guidelines: project.guidelines,
            conventions: project::conventions(&repo, &target.base.commit)?,
            focus: focus.unwrap_or_default(),
            pull: None,
            lacks_check: settings.check.is_none() && !is_chosen,
            is_ahead: false,
            list_rates: Rates::new(),
            rates: Rates::new(),
            commits,
            target,
            settings,
        };
        describe(&mut plan, &spec);
        if let Purpose::Prompt(it) = &spec.purpose {
            describe_agenda(&mut plan, &it.prompt_kind, it.prompts.first());
            plan.prompts = u32::try_from(it.prompts.len()).unwrap_or(u32::MAX);
            plan.in_place = spec.target.in_place.as_ref().map(|it| it.to_string_lossy().into());
        }
        let environment =
            Environment { project: cast.project, ..Environment::new(env, &spec.settings)? };
        Ok(Draft { environment, spec, plan, repo, diff })
    }
}

impl Draft {
    /// All that a verdict depends on. Caps and the comment are no part of it.
    pub fn digest(&self) -> Result<String> {
        let Spec { target, seats, agents, guidelines, conventions, focus, settings, .. } =
            &self.spec;
        let limits = Limits { clean_reviews: settings.limits.clean_reviews, ..Limits::default() };
        let settings =
            Settings { limits, comment: false, hooks: Default::default(), ..settings.clone() };
        // To commit what was reviewed as uncommitted work changes nothing.
        let name = |at: &rlctl_engine::Revision| {
            if target.uncommitted { at.tree.clone() } else { at.commit.clone() }
        };
        let change = (name(&target.base), name(&target.start));
        let description = self.spec.pull.as_ref().map(|pull| &pull.description);
        let inputs = (change, description, seats, agents, guidelines, conventions, focus, settings);
        Ok(sha256(serde_json::to_vec(&(crate::VERSION, inputs))?))
    }

    /// Pins the start, saves the environment, and gives the loop's first rows.
    pub(super) fn commit(
        self,
        home: &Home,
        ledger: Ledger,
        rounds_left: u32,
    ) -> Result<(NewLoop, Change)> {
        let Self { spec, plan, environment, repo, diff } = self;
        let (target, folders) = (&spec.target, Folders::new(home, &spec.uuid));
        repo.set_ref(&folders.head_ref(), &target.start.commit)?;
        environment.save(&folders.environment())?;

        let mut history =
            History { left_out: diff.left_out, ..History::new(target.start.clone(), ledger) };
        if let Purpose::Prompt(it) = &spec.purpose {
            history.prompt_state = Some(PromptState::new(
                it.prompt_kind.clone(),
                it.prompts.clone(),
                target.start.clone(),
            ));
        }
        let mut engine = spec.engine(rounds_left, history);
        let now = clock::now();
        engine.next(now);
        let place = Place {
            git_dir: target.git_dir.to_string_lossy().into(),
            checkout: target.checkout.to_string_lossy().into(),
            repo: (!target.private).then(|| target.repo.clone()),
            branch: target.branch.clone(),
            base: target.base.commit.clone(),
            start: target.start.clone(),
        };
        let new = NewLoop {
            uuid: spec.uuid.clone(),
            request_id: None,
            kind: spec.kind(),
            ledger: target.ledger(),
            place,
            digest: None,
        };
        let change = Change {
            now,
            before: None,
            after: Account { status: engine.status(), history: engine.history().clone() },
            checkpoint: serde_json::to_string(&engine)?,
            durable: true,
            busy: true,
            last_key: engine.last_key(),
            runs: Vec::new(),
            settings: Some((serde_json::to_string(&spec)?, plan)),
        };
        Ok((new, change))
    }
}

/// The parts of the plan that come from the settings.
pub(super) fn describe(plan: &mut Plan, spec: &Spec) {
    let settings = &spec.settings;
    plan.setup.clone_from(&settings.setup);
    plan.check.clone_from(&settings.check);
    plan.apply = settings.deliver != rlctl_config::Deliver::Keep && spec.fetched().is_none();
    (plan.push, plan.comment) = (spec.publish_options().push, spec.publish_options().comment);
    plan.maturity = settings.policy.maturity.to_string();
    plan.max_rounds = match spec.purpose {
        Purpose::Fix { .. } => settings.limits.max_rounds,
        Purpose::Review(_) => 1,
        Purpose::Prompt(_) => settings.limits.max_prompt_rounds,
    };
    plan.max_cost = settings.limits.max_cost.dollars();
    plan.max_time = format_duration(settings.limits.max_time);
}

pub(crate) fn describe_agenda(plan: &mut Plan, prompt_kind: &PromptKind, prompt: Option<&String>) {
    plan.prompt = prompt.map(|prompt| clip(prompt, 200));
    match prompt_kind {
        PromptKind::Until { criteria } => {
            plan.evaluate = criteria.as_deref().map(|it| clip(it, 200))
        }
        PromptKind::Every { interval, fixed } => {
            (plan.interval, plan.fixed) = (Some(interval.as_secs_f64()), *fixed)
        }
        PromptKind::Queue { repeat } => (plan.prompt, plan.repeat) = (None, *repeat),
    }
}

fn no_base(start: &Sha) -> Base {
    Base { name: String::new(), commit: start.clone(), why: String::new() }
}

fn require_enabled(project: &Project) -> Result<()> {
    if project.resolved.settings.enabled {
        return Ok(());
    }
    let origin = project.resolved.values.iter().find(|value| value.key == "enabled");
    let origin = origin.map_or("the config".into(), |value| value.origin.to_string());
    let message = format!("loops are turned off here by `enabled = false` ({origin})");
    Err(Error::new(ErrorKind::Disabled, message).hint("remove that line".to_owned()))
}

/// A `Maturity:` line in the last paragraph of a commit message, below its subject.
fn trailer(message: &str) -> Option<Maturity> {
    let (_, trailers) = message.rsplit_once("\n\n")?;
    trailers
        .lines()
        .find_map(|line| line.to_lowercase().strip_prefix("maturity:")?.trim().parse().ok())
}
