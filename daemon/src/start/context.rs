//! What every kind of loop works out before it starts: its code, its settings and its plan.

use std::path::Path;

use rlctl_config::Settings;
use rlctl_engine::{Ledger, Maturity, Rates, Role};
use rlctl_git::{Base, Checkout, Commit, Git, Repo};
use rlctl_protocol::{ErrorKind, Plan, Scope};

use super::pending::{PendingLoop, describe_prompts, describe_settings};
use super::project::Project;
use super::requested_code::{RequestedCode, no_base};
use super::{RoleAssignments, StartRequest, letter_case};
use crate::conventions::Search;
use crate::diff::Diff;
use crate::environment::Environment;
use crate::folders::Folders;
use crate::spec::{
    KindSettings, MAX_COMMITS, PullRequest, Spec, Target, commit_messages, revision,
};
use crate::{Error, Result, agent_settings, in_parallel};

pub(super) struct StartContext<'a> {
    request: &'a StartRequest,
    pub target: Target,
    pub project: Project,
    pub base: Base,
    pub diff: Diff,
    pub plan: Plan,
    uuid: String,
    repo: Repo,
    commits: Vec<Commit>,
    pull: Option<PullRequest>,
}

impl<'a> StartContext<'a> {
    pub fn in_repo(
        request: &'a StartRequest,
        checkout: &Checkout,
        code: &RequestedCode,
    ) -> Result<Self> {
        let load = || {
            let project = Project::for_code(request, checkout, code)?;
            require_enabled(&project)?;
            let uuid = uuid::Uuid::new_v4().to_string();
            Self::new(request, uuid, checkout.repo.clone(), &checkout.root, code, project)
        };
        let (context, warning) = in_parallel(load, || code.uncommitted_warning(request, checkout));
        let mut context = context?;
        context.target.start_folder = request.cwd.to_str().map(Into::into);
        context.plan.warnings.splice(..0, warning?);
        Ok(context)
    }

    /// For a folder with no repository. rlctl creates a private one, which for `--in-place` starts
    /// with the folder's files.
    pub fn outside_repo(request: &'a StartRequest, git: &Git) -> Result<Self> {
        let StartRequest { home, cwd, .. } = request;
        let uuid = uuid::Uuid::new_v4().to_string();
        let mut project = Project::outside_repo(request)?;
        require_enabled(&project)?;
        let (repo, mut start) = git.create(&Folders::new(home, &uuid).private_repo())?;
        if request.options.in_place {
            let files = repo.folder(cwd, home.state())?.snapshot()?.tree;
            start = repo.commit_tree(&files, &start, "The folder")?;
        }
        project.base = Ok(no_base(&start));
        let mut context = Self::new(request, uuid, repo, cwd, &RequestedCode::at(start), project)?;
        context.target.repo = cwd.to_string_lossy().into();
        context.target.is_outside_repo = true;
        Ok(context)
    }

    fn new(
        request: &'a StartRequest,
        uuid: String,
        repo: Repo,
        root: &Path,
        code: &RequestedCode,
        mut project: Project,
    ) -> Result<Self> {
        let base = project.base.clone()?;
        if repo.common_dir().to_str().and(root.to_str()).is_none() {
            let hint = "rename the folder whose name is not valid UTF-8";
            return Err(Error::invalid("the repository's path must be UTF-8").hint(hint));
        }
        let exclude = &project.resolved.settings.exclude;
        let (diff, commits) = in_parallel(
            || Diff::new(&repo, &base.commit, &base.commit, &code.start, exclude),
            || repo.log(&base.commit, &code.head, MAX_COMMITS),
        );
        let diff = diff?;
        let commits = commits?;

        let mut plan = Plan::default();
        // A change can declare its maturity, unless the user or the project has set one.
        if !project.resolved.is_set("policy.maturity") {
            let maturity = &mut project.resolved.settings.policy.maturity;
            if let Some((declared, place)) =
                code.pull.as_ref().and_then(|found| found.pull.maturity())
            {
                *maturity = declared;
                plan.maturity_reason = Some(format!("the pull request's {place}"));
            } else if let Some(declared) =
                commits.iter().find_map(|commit| trailer(&commit.message))
            {
                *maturity = declared;
            }
        }
        let settings = &project.resolved.settings;
        plan.scope = Some(if code.uncommitted { Scope::WorkingTree } else { Scope::Branch });
        if !base.name.is_empty() {
            plan.base = Some(base.name.clone());
            plan.base_reason = Some(base.why.clone());
        }
        plan.commits = match commits.len() {
            MAX_COMMITS => repo.count(&base.commit, &code.head)?,
            fewer => u32::try_from(fewer).unwrap_or(u32::MAX),
        };
        plan.files = u32::try_from(diff.paths().len()).unwrap_or(u32::MAX);
        plan.detected_from.clone_from(&project.detected_from);
        plan.warnings = [&code.warnings[..], &project.warnings].concat();
        if !request.options.in_place {
            plan.warnings.extend(letter_case::check(&repo, &code.start, request.home.state())?);
        }
        plan.in_place = request.options.in_place.then(|| request.cwd.to_string_lossy().into());
        let pull = code.pull.as_ref().map(|found| found.add_to_plan(&mut plan, settings));

        let target = Target {
            repo: repo.main_worktree().to_string_lossy().into(),
            git_dir: repo.common_dir().into(),
            checkout: root.into(),
            start_folder: None,
            branch: code.branch.clone(),
            uncommitted: code.uncommitted,
            is_outside_repo: false,
            in_place: request.options.in_place.then(|| request.cwd.clone()),
            base: revision(&repo, base.commit.clone(), settings)?,
            base_name: base.name.clone(),
            start: revision(&repo, code.start.clone(), settings)?,
        };
        Ok(Self { request, target, project, base, diff, plan, uuid, repo, commits, pull })
    }

    pub fn settings(&self) -> &Settings {
        &self.project.resolved.settings
    }

    pub fn choose_agents(&self, roles: &[Role]) -> Result<RoleAssignments> {
        let project =
            agent_settings::of_loop(&self.request.env, &self.target, &self.settings().copy)?;
        RoleAssignments::choose(self.request, self.settings(), roles, project)
    }

    pub fn into_pending(
        self,
        kind_settings: KindSettings,
        roles: RoleAssignments,
    ) -> Result<PendingLoop> {
        let Self { request, target, project, diff, mut plan, repo, .. } = self;
        plan.agents = roles.by_name();
        plan.subscription = roles.subscription;
        plan.warnings.extend(roles.warnings);
        let resolved = project.resolved;
        let packages_at_start = match kind_settings {
            KindSettings::Prompt(_) => resolved.settings.all_packages(),
            _ => resolved.settings.packages_for(&diff.paths()),
        };
        let mut spec = Spec {
            uuid: self.uuid,
            kind_settings,
            seats: roles.seats,
            backups: roles.backups,
            agents: roles.agents,
            guidelines: project.guidelines,
            conventions: String::new(),
            focus: request.options.focus.clone(),
            requirements: Vec::new(),
            options: request.given_options.clone(),
            pull: self.pull,
            lacks_check: !resolved.has_command("check"),
            packages_at_start,
            is_ahead: false,
            posts_inline: request.options.inline,
            list_rates: Rates::new(),
            rates: Rates::new(),
            commit_messages: commit_messages(&self.commits),
            settings: resolved.settings,
            target,
        };
        describe_settings(&mut plan, &spec);
        if let KindSettings::Prompt(prompt_loop) = &spec.kind_settings {
            describe_prompts(&mut plan, &prompt_loop.prompt_kind, prompt_loop.prompts.first());
            plan.prompts = u32::try_from(prompt_loop.prompts.len()).unwrap_or(u32::MAX);
        }
        let environment = Environment {
            project: roles.project,
            ulimits: request.ulimits.clone(),
            ..Environment::new(request.env.clone(), &spec.settings)?
        };
        let search = Search::of_loop(&spec, &environment, &repo, &spec.target.start.commit, &diff);
        let conventions = search.run(&spec.settings)?;
        plan.warnings.extend(conventions.warnings());
        spec.conventions = conventions.digest();
        Ok(PendingLoop {
            request_id: request.id.clone(),
            digest: None,
            ledger: Ledger::default(),
            rounds_left: 0,
            commits: self.commits,
            handover: Default::default(),
            environment,
            spec,
            plan,
            repo,
            diff,
        })
    }
}

fn require_enabled(project: &Project) -> Result<()> {
    if project.resolved.settings.enabled {
        return Ok(());
    }
    let origin = project.resolved.values.iter().find(|value| value.key == "enabled");
    let origin = origin.map_or("the config".into(), |value| value.origin.to_string());
    let message = format!("loops are turned off here by `enabled = false` ({origin})");
    Err(Error::new(ErrorKind::Disabled, message).hint("remove that line"))
}

/// A `Maturity:` line in the last paragraph of a commit message, below its subject.
fn trailer(message: &str) -> Option<Maturity> {
    let (_, trailers) = message.rsplit_once("\n\n")?;
    trailers
        .lines()
        .find_map(|line| line.to_lowercase().strip_prefix("maturity:")?.trim().parse().ok())
}
