//! Chooses the agent, model and effort for each role.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rlctl_agents::{Agent, Cli, Kind, Login, Probe, ProblemKind, ProjectSettings};
use rlctl_config::{RoleSettings, Settings};
use rlctl_engine::{Mode, Role};
use rlctl_protocol::{Env, ErrorKind, Seat, parts};

use super::request::{CommonOptions, StartRequest};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct RoleAssignments {
    pub seats: BTreeMap<Role, Vec<Seat>>,
    /// Who takes over each role on a usage limit or an outage.
    pub backups: BTreeMap<Role, Seat>,
    /// With absolute programs, and without their `env`.
    pub agents: BTreeMap<String, Agent>,
    /// For a one-shot review: the reason why each unusable agent cannot run, by its name.
    pub problems: BTreeMap<String, String>,
    /// The project's settings files, as they were when the agents were checked.
    pub project: ProjectSettings,
    pub subscription: bool,
    pub warnings: Vec<String>,
}

impl RoleAssignments {
    /// The roles that a fix loop needs.
    pub fn fix_roles(settings: &Settings, mode: Mode) -> Vec<Role> {
        let verifies =
            RoleSettings { backup: None, ..settings.verify.clone() } != RoleSettings::default();
        [vec![Role::Review, Role::Triage], mode.fix_roles(verifies)].concat()
    }

    /// Fails unless every chosen agent is ready to run, except in a one-shot review: that gets one
    /// reviewer and a fallback, and an agent that is not ready is an attempt that fails at no cost.
    pub fn choose(
        request: &StartRequest,
        settings: &Settings,
        roles: &[Role],
        project: ProjectSettings,
    ) -> Result<Self> {
        let is_one_shot = request.kind == rlctl_protocol::Kind::Review;
        let calling_agent = request.calling_agent()?;
        let requested_default = calling_agent.or(settings.agent.as_deref());
        let max_per_role = if is_one_shot { 1 } else { usize::MAX };
        let named = |role| -> Vec<&str> {
            settings.agents_for(role).iter().take(max_per_role).map(String::as_str).collect()
        };
        let has_unassigned_role = roles.iter().any(|&role| named(role).is_empty());

        let mut candidates: Vec<&str> = roles.iter().flat_map(|&role| named(role)).collect();
        if is_one_shot {
            candidates.extend(requested_default);
        }
        candidates.extend(roles.iter().filter_map(|&role| settings.role(role).backup.as_deref()));
        let (first_choices, second_choices): (Vec<_>, Vec<_>) =
            Cli::names().into_iter().partition(|name| is_first_choice(name));
        let needs_default = has_unassigned_role || (is_one_shot && requested_default.is_none());
        if needs_default {
            candidates.extend(&first_choices);
            candidates.extend(only_custom_agent(settings));
        }
        let mut probes = probe_all(settings, &candidates, &request.env, &project);
        let is_ready = |probes: &BTreeMap<&str, Probe>, name: &str| {
            probes.get(name).is_some_and(|probe| probe.problem.is_none())
        };
        let mut ready = first_choices;
        ready.retain(|name| is_ready(&probes, name));
        if needs_default && ready.is_empty() && only_custom_agent(settings).is_none() {
            let (named, others): (Vec<_>, Vec<_>) =
                second_choices.into_iter().partition(|name| probes.contains_key(name));
            probes.extend(probe_all(settings, &others, &request.env, &project));
            // One of them does everything, since the user may have chosen it to keep their code local.
            ready.extend(named.into_iter().chain(others).find(|name| is_ready(&probes, name)));
        }

        // The reviewer differs from the author where possible, since a model is lenient with its
        // own work.
        let ready_other_than = |taken: &[&str]| {
            ready.iter().find(|name| !taken.contains(name)).or(ready.first()).copied()
        };
        let reviewers: Vec<_> = settings.review.agents.iter().map(String::as_str).collect();
        let default = match requested_default
            .or(ready_other_than(&reviewers))
            .or(only_custom_agent(settings))
        {
            Some(default) => default,
            None if has_unassigned_role && !is_one_shot => return Err(no_agent_is_ready(&probes)),
            None => candidates.first().copied().unwrap_or_default(),
        };
        let author =
            calling_agent.or(settings.fix.agents.first().map(String::as_str)).unwrap_or(default);
        let reviewer = ready_other_than(&[author]).unwrap_or(default);

        let mut chosen = Self { project, ..Self::default() };
        for &role in roles {
            let mut names = named(role);
            if names.is_empty() {
                names.push(if matches!(role, Role::Review | Role::Ask) {
                    reviewer
                } else {
                    default
                });
            }
            let mut seats = with_models(settings, role, &names, default, &request.options);
            let backup = settings.role(role).backup.as_deref().map(|name| own_seat(settings, name));
            let mut backup = backup.filter(|_| role != Role::Ask);
            if is_one_shot && role == Role::Review {
                // A CLI that has no default model of its own needs the one in rlctl's config.
                let needs_model = agent(settings, default).kind.needs_named_model();
                let model = own_seat(settings, default).model.filter(|_| needs_model);
                let default = parts::Seat { agent: default.into(), model, effort: None };
                seats.push(backup.take().unwrap_or(default.into()));
            }
            for seat in seats.iter_mut().chain(&mut backup) {
                let probe = probes[seat.agent.as_str()].clone();
                seat.model = seat.model.take().or(probe.model.clone());
                let probe = probe.given_model(seat.model.as_deref());
                chosen.add_agent(agent(settings, &seat.agent), probe, is_one_shot)?;
            }
            if let Some(name) = backup.as_ref().map(|seat| &seat.agent)
                && seats.iter().any(|seat| seat.agent == *name)
            {
                chosen.warnings.push(format!(
                    "{name} both fills the {role} role and is its backup, so it cannot stand in for itself"
                ));
            }
            chosen.backups.extend(backup.map(|seat| (role, seat)));
            chosen.seats.insert(role, seats);
        }
        Ok(chosen)
    }

    /// The chosen agents, by role name. A backup is under a name such as `fix backup`.
    pub fn by_name(&self) -> BTreeMap<String, Vec<Seat>> {
        let usual = self.seats.iter().map(|(role, seats)| (role.to_string(), seats.clone()));
        let backup = |(role, seat): (&Role, &Seat)| (format!("{role} backup"), vec![seat.clone()]);
        usual.chain(self.backups.iter().map(backup)).collect()
    }

    fn add_agent(&mut self, agent: Agent, probe: Probe, is_one_shot: bool) -> Result<()> {
        if self.agents.contains_key(&agent.name) {
            return Ok(());
        }
        if let Some(problem) = probe.problem {
            if !is_one_shot {
                let message = format!("the agent {} is not ready: {}", agent.name, problem.message);
                return Err(Error::new(ErrorKind::AgentUnavailable, message).hint(problem.hint));
            }
            self.problems.insert(agent.name.clone(), problem.to_string());
        }
        let is_fallback = is_one_shot && !self.agents.is_empty();
        if !is_fallback {
            self.subscription |= probe.login == Login::Subscription;
            self.warnings.extend(probe.warnings);
        }
        self.agents.insert(agent.name.clone(), for_storage(agent, probe.program));
        Ok(())
    }
}

/// Gives each of the role's agents a model and an effort: from the flags, else from the role's
/// settings, else from the agent's own.
fn with_models(
    settings: &Settings,
    role: Role,
    names: &[&str],
    default_agent: &str,
    options: &CommonOptions,
) -> Vec<Seat> {
    let for_role = settings.role(role);
    let is_builtin_agent = |name: &str| agent(settings, name).kind.cli().is_some();
    let first_builtin_agent = names.iter().copied().find(|name| is_builtin_agent(name));
    let seat = |&name: &&str| {
        // `--model` and `--effort` apply to the default agent only, since a model belongs to one
        // vendor.
        let takes_flags = for_role.agents.is_empty() && name == default_agent;
        let flag = |value: &Option<String>| if takes_flags { value.clone() } else { None };
        let is_other_vendor = is_builtin_agent(name) && first_builtin_agent != Some(name);
        let role_model = if is_other_vendor { None } else { for_role.model.clone() };
        let own = settings.agents.get(name).cloned().unwrap_or_default();
        // A second name for a CLI exists to have a model and an effort of its own.
        let by_precedence = |of_role: Option<String>, of_agent: Option<String>| match own.cli {
            Some(_) => of_agent.or(of_role),
            None => of_role.or(of_agent),
        };
        let model = flag(&options.model).or(by_precedence(role_model, own.model.clone()));
        let effort =
            flag(&options.effort).or(by_precedence(for_role.effort.clone(), own.effort.clone()));
        Seat::from(parts::Seat { agent: name.into(), model, effort })
    };
    names.iter().map(seat).collect()
}

/// The agent with the model and the effort of its own table.
fn own_seat(settings: &Settings, name: &str) -> Seat {
    let own = settings.agents.get(name).cloned().unwrap_or_default();
    parts::Seat { agent: name.into(), model: own.model, effort: own.effort }.into()
}

/// The agent of this name, as the config defines or adjusts it.
pub fn agent(settings: &Settings, name: &str) -> Agent {
    let config = settings.agents.get(name).cloned().unwrap_or_default();
    let (kind, program, args) = match (config.command.split_first(), config.acp.split_first()) {
        (Some((program, args)), _) => {
            (Kind::Command, program.clone(), [args, &config.args].concat())
        }
        (None, Some((program, args))) => {
            (Kind::Acp, program.clone(), [args, &config.args].concat())
        }
        (None, None) => {
            let cli = config.cli.as_deref().unwrap_or(name);
            let kind = cli.parse().unwrap_or(Kind::Command);
            (kind, config.program.unwrap_or_else(|| cli.into()), config.args)
        }
    };
    Agent { args, env: config.env, unset_env: config.unset_env, ..Agent::new(name, kind, program) }
}

/// Stores the program's absolute path, because a run's PATH lacks the user's virtualenv and
/// checkout.
pub(super) fn for_storage(agent: Agent, found: Option<std::path::PathBuf>) -> Agent {
    let program = found.and_then(|path| path.to_str().map(String::from)).unwrap_or(agent.program);
    Agent { program, env: Env::new(), ..agent }
}

/// See [`Cli::is_first_choice`].
fn is_first_choice(name: &str) -> bool {
    Cli::all().any(|cli| cli.is_first_choice && cli.name == name)
}

/// The agent that the user has defined, if there is exactly one.
fn only_custom_agent(settings: &Settings) -> Option<&str> {
    let mut custom = settings
        .agents
        .iter()
        .filter(|(name, agent)| agent.is_definition() && !is_first_choice(name));
    match (custom.next(), custom.next()) {
        (Some((only, _)), None) => Some(only),
        _ => None,
    }
}

/// Probes different CLIs at once, but the agents of one CLI in turn. They share its files, which
/// its first start creates.
fn probe_all<'a>(
    settings: &Settings,
    names: &[&'a str],
    env: &Env,
    project: &ProjectSettings,
) -> BTreeMap<&'a str, Probe> {
    let mut names_by_kind: HashMap<Kind, BTreeSet<&str>> = HashMap::new();
    for &name in names {
        names_by_kind.entry(agent(settings, name).kind).or_default().insert(name);
    }
    let scope = rlctl_process::Scope::current();
    let probe = |name: &'a str| {
        let probe = Agent { project: project.clone(), ..agent(settings, name) }.probe(env);
        (name, probe.given_model(own_seat(settings, name).model.as_deref()))
    };
    let probe_in_turn = |names: BTreeSet<&'a str>| -> Vec<_> {
        scope.enter(|| names.into_iter().map(probe).collect())
    };
    std::thread::scope(|threads| {
        let spawn = |names| threads.spawn(|| probe_in_turn(names));
        let running: Vec<_> = names_by_kind.into_values().map(spawn).collect();
        let results = running.into_iter().flat_map(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        results.collect()
    })
}

fn no_agent_is_ready(probes: &BTreeMap<&str, Probe>) -> Error {
    let mut problems = Cli::all().filter_map(|cli| probes.get(cli.name)?.problem.as_ref());
    if let Some(problem) = problems.find(|problem| problem.kind != ProblemKind::NotInstalled) {
        let message = format!("no agent is ready: {}", problem.message);
        return Error::new(ErrorKind::AgentUnavailable, message).hint(&problem.hint);
    }
    let message = format!("no agent is installed: none of {} is on PATH", Cli::names().join(", "));
    let titles = Cli::all().map(|cli| cli.title).collect::<Vec<_>>().join(", ");
    Error::new(ErrorKind::AgentUnavailable, message).hint(format!(
        "install one of {titles}; name your own with `--agent`; or try `rlctl demo`, which needs none"
    ))
}
