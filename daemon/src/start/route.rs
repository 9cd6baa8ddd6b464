//! Who gives a one-shot review, and who stands in if that fails.

use std::collections::BTreeMap;

use rlctl_agents::{Agent, ProjectSettings};
use rlctl_config::{BUILT_IN_AGENTS, Settings};
use rlctl_engine::{Role, Route};
use rlctl_protocol::{Env, Seat, parts};

use super::cast::{Cast, agent, choose, for_storage, probe_all};
use crate::{Error, Result};

const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

/// The agent CLI that the caller runs inside, by what it tells its children.
pub(super) fn host(env: &Env) -> Option<&'static str> {
    let has =
        |names: &[&str]| names.iter().any(|name| env.get(*name).is_some_and(|v| !v.is_empty()));
    if has(&["CODEX_THREAD_ID"]) {
        Some("codex")
    } else {
        has(&["CLAUDECODE", "CLAUDE_PROJECT_DIR"]).then_some("claude")
    }
}

/// An agent that is not ready is no error here: it is an attempt that fails at no cost.
pub(super) fn routes(
    settings: &Settings,
    role: Role,
    host: Option<&str>,
    env: &Env,
    project: ProjectSettings,
) -> Result<(Cast, Vec<Route>)> {
    let (model, effort) = (settings.review.model.clone(), settings.review.effort.clone());
    vet(model.as_deref(), effort.as_deref())?;
    if let Some(host) = host.filter(|host| !BUILT_IN_AGENTS.contains(host)) {
        let hint = "use `claude` or `codex`".to_owned();
        return Err(Error::invalid(format!("there is no host {host:?}")).hint(hint));
    }

    let named = settings.agents_for(Role::Review).first().map(String::as_str);
    let stand_in = host.or(settings.agent.as_deref());
    let open = BUILT_IN_AGENTS.into_iter().filter(|_| named.and(stand_in).is_none());
    let probes = probe_all(settings, named.into_iter().chain(stand_in).chain(open), env, &project);
    let is_ready = |name: &&str| probes.get(name).is_some_and(|probe| probe.problem.is_none());
    let chosen = choose(settings, &probes).ok();
    let stand_in = stand_in.or(chosen.map(|(default, _)| default)).or(named);
    let stand_in = stand_in.unwrap_or(BUILT_IN_AGENTS[0]);
    // A model goes easy on its own work, so the other vendor's comes first.
    let other = || match host {
        Some(host) => BUILT_IN_AGENTS.into_iter().filter(is_ready).find(|name| *name != host),
        None => chosen.map(|(_, reviewer)| reviewer),
    };
    let requested = named.or_else(other).unwrap_or(stand_in);

    let mut seats: Vec<Seat> = vec![parts::Seat { agent: requested.into(), model, effort }.into()];
    if role == Role::Review {
        seats.push(parts::Seat { agent: stand_in.into(), model: None, effort: None }.into());
    }
    let (mut cast, mut routes) = (Cast::default(), Vec::new());
    for Seat { agent: name, model, .. } in &seats {
        let agent = Agent { project: project.clone(), ..agent(settings, name) };
        let probe = probes.get(name.as_str()).cloned().unwrap_or_else(|| agent.probe(env));
        let obstacle = probe.problem.as_ref().map(ToString::to_string);
        routes.push(Route { agent: name.clone(), model: model.clone(), obstacle });
        if cast.agents.is_empty() {
            cast.subscription = probe.login == rlctl_agents::Login::Subscription;
            cast.warnings = probe.warnings;
        }
        cast.agents.insert(name.clone(), for_storage(agent, probe.program));
    }
    cast.seats = BTreeMap::from([(role, seats)]);
    Ok((Cast { project, ..cast }, routes))
}

/// A review names the model that gave it, which an alias that moves does not.
fn vet(model: Option<&str>, effort: Option<&str>) -> Result<()> {
    if let Some(model) = model {
        let name = model.split('[').next().unwrap_or(model).trim().to_lowercase();
        if ["latest", "opus", "sonnet", "haiku"].contains(&&*name) || name.ends_with("-latest") {
            let hint = "name an exact model with `--model`, or none for the agent's default";
            let message = format!("the model {model:?} is an alias that moves");
            return Err(Error::invalid(message).hint(hint.to_owned()));
        }
    }
    match effort.filter(|effort| !EFFORTS.contains(effort)) {
        Some(effort) => Err(Error::invalid(format!("there is no reasoning effort {effort:?}"))
            .hint(format!("use one of {}", EFFORTS.join(", ")))),
        None => Ok(()),
    }
}
