//! What `resume` changes in a loop's settings.

use std::path::Path;

use rlctl_config::{Layer, resolve};
use rlctl_engine::Mode;
use rlctl_protocol::{Home, Plan, method};
use serde_json::json;

use super::cast;
use super::draft::{describe, refuse_nested};
use crate::environment::Environment;
use crate::spec::{Purpose, Spec};
use crate::{Error, Result};

/// Takes the request's caps and commands, and from the user's config what concerns their machine and
/// account, since that is where the cure for a pause or a daily limit lies.
pub(crate) fn amend(
    home: &Home,
    spec: &mut Spec,
    plan: &mut Plan,
    resume: method::Resume,
) -> Result<Environment> {
    refuse_nested(&resume.env)?;
    let (user, for_repo) = Layer::user(home.config(), Some(Path::new(&spec.target.repo)))?;
    let config = resolve([user, for_repo])?;
    let asked = json!({"check": resume.check, "setup": resume.setup, "limits": resume.limits});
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
        settings.check = asked.settings.check.clone();
    }
    if asked.is_set("setup") {
        settings.setup = asked.settings.setup;
    }
    if matches!(spec.purpose, Purpose::Fix { mode: Mode::Prove, .. }) && settings.check.is_none() {
        return Err(Error::invalid("this loop proves its fixes, which needs a check"));
    }
    settings.prices = config.settings.prices;
    settings.agents.extend(config.settings.agents);
    for (name, stored) in &mut spec.agents {
        let agent = cast::agent(settings, name);
        let found = agent.locate(&resume.env).ok();
        *stored = cast::for_storage(agent, found);
    }
    describe(plan, spec);
    Environment::new(resume.env, &spec.settings)
}
