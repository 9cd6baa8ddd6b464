//! A loop that is ready to be stored, and the plan that describes it to the user.

use rlctl_config::{Settings, as_one_command, format_duration};
use rlctl_engine::{History, Ledger, Limits, PromptKind, PromptState, clip};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::Plan;
use rlctl_protocol::review::sha256;
use rlctl_store::{Change, LoopRecord, NewLoop};

use super::handover::Handover;
use crate::diff::Diff;
use crate::environment::Environment;
use crate::folders::Folders;
use crate::spec::{KindSettings, Spec};
use crate::{Result, catch_up, clock};

pub(super) struct PendingLoop {
    pub request_id: Option<String>,
    /// Set if a later request with the same [`Self::digest`] may reuse this loop's verdict.
    pub digest: Option<String>,
    /// The findings of the branch's earlier loops.
    pub ledger: Ledger,
    /// The rounds that remain of the branch's daily limit.
    pub rounds_left: u32,
    pub spec: Spec,
    pub plan: Plan,
    pub environment: Environment,
    pub repo: Repo,
    pub diff: Diff,
    /// The branch's own commits, newest first.
    pub commits: Vec<Commit>,
    pub handover: Handover,
}

impl PendingLoop {
    /// A hash of everything that a verdict depends on. Caps and the comment are not included.
    pub fn digest(&self) -> Result<String> {
        let Spec { target, seats, agents, guidelines, conventions, focus, settings, .. } =
            &self.spec;
        let limits = Limits { clean_reviews: settings.limits.clean_reviews, ..Limits::default() };
        let settings =
            Settings { limits, comment: false, hooks: Default::default(), ..settings.clone() };
        // The hash is the same after the user commits files that were reviewed as uncommitted work.
        let name = |at: &rlctl_engine::Revision| {
            if target.uncommitted { at.tree.clone() } else { at.commit.clone() }
        };
        let change = (name(&target.base), name(&target.start));
        let description = self.spec.pull.as_ref().map(|pull| &pull.description);
        let dismissed = match &self.spec.kind_settings {
            KindSettings::Review(request) => request.dismissed.as_str(),
            _ => "",
        };
        let from_user = (focus, &self.spec.requirements, dismissed);
        let inputs =
            (change, description, seats, agents, guidelines, conventions, from_user, settings);
        Ok(sha256(serde_json::to_vec(&(crate::VERSION, inputs))?))
    }

    /// Writes the loop's ref and its environment file, and returns its first database rows.
    pub fn save(self, folders: &Folders) -> Result<(NewLoop, Change)> {
        let Self {
            request_id,
            digest,
            ledger,
            rounds_left,
            spec,
            mut plan,
            environment,
            repo,
            diff,
            handover,
            ..
        } = self;
        let target = &spec.target;
        match &handover.catch_up {
            Some(catch_up) => catch_up::save_refs(&repo, folders, catch_up)?,
            None => repo.set_ref(&folders.head_ref(), &target.start.commit)?,
        }
        environment.save(&folders.environment())?;

        let mut history =
            History { left_out: diff.left_out, ..History::new(target.start.clone(), ledger) };
        if let KindSettings::Prompt(prompt_loop) = &spec.kind_settings {
            history.prompt_state = Some(PromptState::new(
                prompt_loop.prompt_kind.clone(),
                prompt_loop.prompts.clone(),
                target.start.clone(),
            ));
        }
        history.is_following = handover.follows;
        let mut engine = spec.engine(rounds_left, history);
        let replaces = handover.replaces;
        handover.give_to(&mut engine)?;
        plan.requested = requested_findings(engine.history());
        let now = clock::now();
        engine.next(now);
        let new = NewLoop {
            uuid: spec.uuid.clone(),
            request_id,
            kind: spec.kind(),
            ledger: target.ledger(),
            digest,
            git_dir: target.git_dir.to_string_lossy().into(),
            checkout: target.checkout.to_string_lossy().into(),
            repo: (!target.is_outside_repo).then(|| target.repo.clone()),
            branch: target.branch.clone(),
            base: target.base.commit.clone(),
            start: target.start.clone(),
            replaces,
        };
        let change = Change {
            now,
            before: None,
            after: LoopRecord { status: engine.status(), history: engine.history().clone() },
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
pub(crate) fn describe_settings(plan: &mut Plan, spec: &Spec) {
    let settings = &spec.settings;
    plan.setup = as_one_command(&settings.setups(&spec.packages_at_start));
    plan.check = as_one_command(&settings.checks(&spec.packages_at_start));
    plan.apply =
        settings.deliver != rlctl_config::Deliver::Keep && spec.fetched_pull_request().is_none();
    plan.push = spec.publish_options().push;
    plan.comment = spec.publish_options().comment;
    plan.inline = spec.posts_inline;
    if let Some(fix) = spec.fix_settings() {
        plan.threads = fix.reads_threads;
        plan.max_pushes = fix.until_green.then_some(settings.limits.max_pushes);
    }
    plan.maturity = settings.policy.maturity.to_string();
    plan.max_rounds = match spec.kind_settings {
        KindSettings::Fix(_) => settings.limits.max_rounds,
        KindSettings::Review(_) => 1,
        KindSettings::Prompt(_) => settings.limits.max_prompt_rounds,
    };
    plan.max_cost = settings.limits.max_cost.dollars();
    plan.max_time = format_duration(settings.limits.max_time);
}

/// The findings that wait for a fix that the user has asked for.
pub(crate) fn requested_findings(history: &History) -> Vec<String> {
    let requested = history.ledger.current().filter(|finding| finding.is_requested());
    requested.map(|finding| finding.id.to_string()).collect()
}

pub(crate) fn describe_prompts(plan: &mut Plan, prompt_kind: &PromptKind, prompt: Option<&String>) {
    plan.prompt = prompt.map(|prompt| clip(prompt, 200));
    match prompt_kind {
        PromptKind::Until { criteria } => {
            plan.evaluate = criteria.as_deref().map(|text| clip(text, 200))
        }
        PromptKind::Every { interval, fixed } => {
            plan.interval = Some(interval.as_secs_f64());
            plan.fixed = *fixed;
        }
        PromptKind::Queue { repeat } => {
            plan.prompt = None;
            plan.repeat = *repeat;
        }
    }
}
