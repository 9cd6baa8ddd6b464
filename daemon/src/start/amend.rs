//! What `resume` and `edit` change in a loop's settings.

use std::path::Path;

use rlctl_config::{Layer, resolve};
use rlctl_engine::{Mode, PromptEdit};
use rlctl_protocol::{Command, Env, Home, LimitOptions, Plan, Ulimits, method};
use serde_json::json;

use super::pending::describe_settings;
use super::request::use_prompt_round_cap;
use super::{prompt, roles};
use crate::environment::Environment;
use crate::spec::{FixSettings, KindSettings, Spec};
use crate::{Error, Result};

/// The limits that a resumed loop reads again from the user's config.
const CONFIG_KEYS: [&str; 6] = [
    "limits.concurrent_checks",
    "limits.concurrent_runs",
    "limits.daily_cost",
    "limits.daily_rounds_per_branch",
    "limits.max_window_percent",
    "limits.unknown_run_cost",
];

/// The settings that both `resume` and `edit` can change.
#[derive(Debug)]
pub(crate) struct RequestedChanges {
    pub env: Env,
    pub ulimits: Option<Ulimits>,
    pub check: Option<Command>,
    pub setup: Option<Command>,
    pub allow: Option<Vec<String>>,
    pub limits: Option<LimitOptions>,
}

/// Takes the caps and commands from the request. Also rereads [`CONFIG_KEYS`], the prices and the
/// agents from the user's config, which they may have edited to end a pause or a daily limit.
pub(crate) fn amend(
    home: &Home,
    spec: &mut Spec,
    plan: &mut Plan,
    changes: RequestedChanges,
) -> Result<Environment> {
    let RequestedChanges { env, ulimits, check, setup, allow, limits } = changes;
    let mut keys = json!({"check": check, "setup": setup, "allow": allow, "limits": limits});
    if let KindSettings::Prompt(_) = spec.kind_settings {
        use_prompt_round_cap(&mut keys);
    }
    let (user, for_repo) = Layer::user(home.config(), Some(Path::new(&spec.target.repo)))?;
    let config = resolve([user.clone(), for_repo.clone()])?;

    let settings = &mut spec.settings;
    // `allow` adds to the loop's list.
    let already_allowed = std::mem::take(&mut settings.allow);
    for layer in [user.only(&CONFIG_KEYS), for_repo.only(&CONFIG_KEYS), Layer::flags(&keys)?] {
        layer.apply(settings)?;
    }
    settings.allow.splice(..0, already_allowed);
    match &spec.kind_settings {
        KindSettings::Fix(FixSettings { mode: Mode::Prove, .. }) if !settings.has_check() => {
            return Err(Error::invalid(
                "this loop was started with `--prove`, which needs a check",
            ));
        }
        KindSettings::Prompt(prompt_loop) => {
            prompt::require_done_signal(&prompt_loop.prompt_kind, settings.has_check())?
        }
        _ => {}
    }
    settings.prices = config.settings.prices;
    settings.agents.extend(config.settings.agents);
    for (name, stored) in &mut spec.agents {
        let agent = roles::agent(settings, name);
        let found = agent.locate(&env).ok();
        *stored = roles::for_storage(agent, found);
    }
    let packages = spec.settings.packages.iter();
    let without_check = packages.filter(|(_, package)| package.check.is_none());
    spec.packages_at_start.extend(without_check.map(|(folder, _)| folder.clone()));
    describe_settings(plan, spec);
    Ok(Environment { ulimits, ..Environment::new(env, &spec.settings)? })
}

pub(crate) fn prompt_edit(edit: &method::Edit) -> Result<PromptEdit> {
    let all = |prompts: &Vec<String>| {
        prompts.iter().map(|text| prompt::validate_text("prompt", text)).collect()
    };
    Ok(PromptEdit {
        prompt: edit
            .prompt
            .as_deref()
            .map(|text| prompt::validate_text("prompt", text))
            .transpose()?,
        interval: edit.interval.as_deref().map(prompt::interval).transpose()?,
        queue: edit.queue.as_ref().map(all).transpose()?,
        add: edit.add.as_ref().map(all).transpose()?.unwrap_or_default(),
    })
}
