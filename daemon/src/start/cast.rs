//! Who fills each role.

use std::collections::BTreeMap;

use rlctl_agents::{Agent, Kind, Login, Probe, ProblemKind, ProjectSettings};
use rlctl_config::{BUILT_IN_AGENTS, RoleSettings, Settings};
use rlctl_engine::{Mode, Role};
use rlctl_protocol::{Env, ErrorKind, FixOptions, Seat, parts};

use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Cast {
    pub seats: BTreeMap<Role, Vec<Seat>>,
    /// With absolute programs, and without their `env`.
    pub agents: BTreeMap<String, Agent>,
    /// The project's settings files, with which the agents were found to be ready.
    pub project: ProjectSettings,
    pub subscription: bool,
    pub warnings: Vec<String>,
}

impl Cast {
    /// Fails unless every agent that the loop needs is ready to run.
    pub fn new(
        settings: &Settings,
        options: &FixOptions,
        mode: Mode,
        env: &Env,
        project: ProjectSettings,
    ) -> Result<Self> {
        let is_verify_configured = settings.verify != RoleSettings::default();
        let mut roles = vec![Role::Review, Role::Triage];
        roles.extend(mode.fix_roles(is_verify_configured));
        Self::of_roles(settings, options, &roles, env, project)
    }

    pub(super) fn of_roles(
        settings: &Settings,
        options: &FixOptions,
        roles: &[Role],
        env: &Env,
        project: ProjectSettings,
    ) -> Result<Self> {
        let is_open = roles.iter().any(|&role| settings.agents_for(role).is_empty());
        let named = roles.iter().flat_map(|&role| settings.agents_for(role)).map(String::as_str);
        let probes = probe_all(
            settings,
            named.chain(BUILT_IN_AGENTS.into_iter().filter(|_| is_open)),
            env,
            &project,
        );
        let (default, reviewer) = match &settings.agent {
            Some(agent) => (agent.as_str(), agent.as_str()),
            None if is_open => choose(settings, &probes)?,
            None => ("", ""),
        };

        let mut cast = Self::default();
        for &role in roles {
            let own = settings.role(role);
            let stand_in = if role == Role::Review { reviewer } else { default };
            let names =
                if own.agents.is_empty() { &[stand_in.to_owned()][..] } else { &own.agents };
            for name in names {
                // The flags are for the default agent, and mean nothing to another vendor's.
                let flag = |flag: &Option<String>| {
                    flag.clone().filter(|_| own.agents.is_empty() && name == default)
                };
                let model = flag(&options.model).or_else(|| own.model.clone());
                let effort = flag(&options.effort).or_else(|| own.effort.clone());
                cast.seats
                    .entry(role)
                    .or_default()
                    .push(parts::Seat { agent: name.clone(), model, effort }.into());
                if !cast.agents.contains_key(name) {
                    let agent = Agent { project: project.clone(), ..agent(settings, name) };
                    let probe =
                        probes.get(name.as_str()).cloned().unwrap_or_else(|| agent.probe(env));
                    cast.enlist(agent, probe)?;
                }
            }
        }
        Ok(Self { project, ..cast })
    }

    /// The seats by their role's name.
    pub fn by_name(&self) -> BTreeMap<String, Vec<Seat>> {
        self.seats.iter().map(|(role, seats)| (role.to_string(), seats.clone())).collect()
    }

    fn enlist(&mut self, agent: Agent, probe: Probe) -> Result<()> {
        if let Some(problem) = probe.problem {
            let message = format!("the agent {} is not ready: {}", agent.name, problem.message);
            return Err(Error::new(ErrorKind::AgentUnavailable, message).hint(problem.cure));
        }
        self.subscription |= probe.login == Login::Subscription;
        self.warnings.extend(probe.warnings);
        self.agents.insert(agent.name.clone(), for_storage(agent, probe.program));
        Ok(())
    }
}

/// The agent of this name, as the config defines or adjusts it.
pub fn agent(settings: &Settings, name: &str) -> Agent {
    let config = settings.agents.get(name).cloned().unwrap_or_default();
    let (kind, program, args) = match (config.command.split_first(), name) {
        (Some((program, args)), _) => {
            (Kind::Command, program.clone(), [args, &config.args].concat())
        }
        (None, name) => {
            let kind = name.parse().unwrap_or(Kind::Command);
            (kind, config.program.unwrap_or_else(|| name.into()), config.args)
        }
    };
    Agent { args, env: config.env, unset_env: config.unset_env, ..Agent::new(name, kind, program) }
}

/// The program is pinned because a run's PATH lacks the user's virtualenv and checkout.
pub(super) fn for_storage(agent: Agent, found: Option<std::path::PathBuf>) -> Agent {
    let program = found.and_then(|path| path.to_str().map(String::from)).unwrap_or(agent.program);
    Agent { program, env: Env::new(), ..agent }
}

pub(super) fn probe_all<'a>(
    settings: &Settings,
    names: impl Iterator<Item = &'a str>,
    env: &Env,
    project: &ProjectSettings,
) -> BTreeMap<&'a str, Probe> {
    let in_project = |name| Agent { project: project.clone(), ..agent(settings, name) };
    let agents: BTreeMap<_, _> = names.map(|name| (name, in_project(name))).collect();
    let scope = rlctl_process::Scope::current();
    let probe = |agent: &Agent| scope.enter(|| agent.probe(env));
    std::thread::scope(|threads| {
        let threads: Vec<_> =
            agents.iter().map(|(name, agent)| (*name, threads.spawn(|| probe(agent)))).collect();
        threads.into_iter().filter_map(|(name, thread)| Some((name, thread.join().ok()?))).collect()
    })
}

/// The default agent and the reviewer. They differ if they can, since a model goes easy on its own work.
pub(super) fn choose<'a>(
    settings: &'a Settings,
    probes: &BTreeMap<&str, Probe>,
) -> Result<(&'a str, &'a str)> {
    let problem = |name: &str| probes.get(name).and_then(|probe| probe.problem.as_ref());
    let mut ready: Vec<&str> =
        BUILT_IN_AGENTS.into_iter().filter(|name| problem(name).is_none()).collect();
    let mut own =
        settings.agents.keys().map(String::as_str).filter(|name| !BUILT_IN_AGENTS.contains(name));
    if let (true, Some(only), None) = (ready.is_empty(), own.next(), own.next()) {
        ready.push(only);
    }
    let other_than =
        |taken: &[&str]| ready.iter().find(|name| !taken.contains(name)).or(ready.first()).copied();
    let reviewers: Vec<_> = settings.review.agents.iter().map(String::as_str).collect();
    let Some(default) = other_than(&reviewers) else {
        let installed = BUILT_IN_AGENTS
            .into_iter()
            .filter_map(problem)
            .find(|problem| problem.kind != ProblemKind::NotInstalled);
        let (message, hint) = match installed {
            Some(problem) => (format!("no agent is ready: {}", problem.message), problem.cure.clone()),
            None => (
                "no agent is installed: neither claude nor codex is on PATH".into(),
                "install Claude Code or Codex, name your own with `--agent`, or try `rlctl demo`, which needs none".into(),
            ),
        };
        return Err(Error::new(ErrorKind::AgentUnavailable, message).hint(hint));
    };
    let fixer = settings.fix.agents.first().map_or(default, String::as_str);
    Ok((default, other_than(&[fixer]).unwrap_or(default)))
}
