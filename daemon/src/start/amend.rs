//! What `resume` and `edit` change in a loop's settings.

use std::path::Path;

use rlctl_config::{Layer, resolve};
use rlctl_engine::{Mode, PromptEdit};
use rlctl_protocol::{Command, Env, Home, LimitOptions, Plan, Ulimits, method};
use serde_json::json;

use super::draft::{describe, refuse_nested};
use super::{cast, prompt};
use crate::environment::Environment;
use crate::spec::{Purpose, Spec};
use crate::{Error, Result};

/// What both calls may give.
#[derive(Debug)]
pub(crate) struct Changes {
    pub env: Env,
    pub ulimits: Option<Ulimits>,
    pub check: Option<Command>,
    pub setup: Option<Command>,
    pub allow: Option<Vec<String>>,
    pub limits: Option<LimitOptions>,
}

/// Takes the request's caps and commands, and from the user's config what concerns their machine and
/// account, since that is where the cure for a pause or a daily limit lies.
pub(crate) fn amend(
    home: &Home,
    spec: &mut Spec,
    plan: &mut Plan,
    changes: Changes,
) -> Result<Environment> {
    let Changes { env, ulimits, check, setup, allow, mut limits } = changes;
    refuse_nested(&env)?;
    if let Purpose::Prompt(_) = spec.purpose
        && let Some(rounds) = prompt::take_max_rounds(&mut limits)?
    {
        spec.settings.limits.max_prompt_rounds = rounds;
    }
    let (user, for_repo) = Layer::user(home.config(), Some(Path::new(&spec.target.repo)))?;
    let config = resolve([user, for_repo])?;
    let asked = json!({"check": check, "setup": setup, "allow": allow, "limits": limits});
    let asked = resolve([Layer::flags(&asked)?])?;

    let settings = &mut spec.settings;
    macro_rules! take {
        ($source:ident: $($limit:ident),*) => {$(
            if $source.is_set(concat!("limits.", stringify!($limit))) {
                settings.limits.$limit = $source.settings.limits.$limit;
            }
        )*};
    }
    take!(config: daily_cost, daily_rounds_per_branch, concurrent_runs, max_window_percent, unknown_run_cost);
    take!(asked: max_rounds, clean_reviews, max_cost, max_time, max_wait, run_timeout, idle_timeout);
    if asked.is_set("check") {
        settings.check.clone_from(&asked.settings.check);
    }
    if asked.is_set("setup") {
        settings.setup = asked.settings.setup;
    }
    settings.allow.extend(asked.settings.allow);
    match &spec.purpose {
        Purpose::Fix { mode: Mode::Prove, .. } if settings.check.is_none() => {
            return Err(Error::invalid("this loop proves its fixes, which needs a check"));
        }
        Purpose::Prompt(it) => {
            prompt::require_done_signal(&it.prompt_kind, settings.check.as_deref())?
        }
        _ => {}
    }
    settings.prices = config.settings.prices;
    settings.agents.extend(config.settings.agents);
    for (name, stored) in &mut spec.agents {
        let agent = cast::agent(settings, name);
        let found = agent.locate(&env).ok();
        *stored = cast::for_storage(agent, found);
    }
    describe(plan, spec);
    Ok(Environment { ulimits, ..Environment::new(env, &spec.settings)? })
}

pub(crate) fn rewrite(edit: &method::Edit) -> Result<PromptEdit> {
    let all = |prompts: &Vec<String>| prompts.iter().map(|it| prompt::vet("prompt", it)).collect();
    Ok(PromptEdit {
        prompt: edit.prompt.as_deref().map(|it| prompt::vet("prompt", it)).transpose()?,
        interval: edit.interval.as_deref().map(prompt::interval).transpose()?,
        queue: edit.queue.as_ref().map(all).transpose()?,
        add: edit.add.as_ref().map(all).transpose()?.unwrap_or_default(),
    })
}
