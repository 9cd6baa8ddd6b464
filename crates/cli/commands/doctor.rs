use std::collections::{BTreeMap, BTreeSet};

use console::style;
use rlctl_agents::{Agent, Cli, Kind, Login, Probe, ProblemKind, ProjectSettings};
use rlctl_config::{Settings, as_one_command, programs};
use rlctl_daemon::{Project, RoleAssignments};
use rlctl_engine::Mode;
use rlctl_git::{Base, Checkout, Git};
use rlctl_protocol::{Error, FixOptions, method, review};
use serde::Serialize;
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::{Page, plain};
use crate::{Result, failed, reported, show};

/// Check git, the agents, the config and the daemon, and say how to fix what is wrong
///
/// It calls no model and needs no daemon. Exits with 5 if a loop could not start.
#[derive(Debug, clap::Args)]
pub struct Args {}

#[derive(Debug, Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Loops can do without it.
    Warning,
    Error,
}

pub async fn run(session: &Session) -> Result<Exit> {
    let mut checks = vec![Check::new("git", git(session))];
    let mut base_commit = None;
    if let Ok(checkout) = session.checkout() {
        let identity = checkout.can_commit().map_err(reported);
        checks.push(Check::new("commits", identity.map(|()| "git knows who you are".into())));
        checks.extend(signing(&checkout).map(|fault| Check::new("signing", Err(fault)).optional()));
        if let Some(base) = base(session, &checkout) {
            base_commit = base.as_ref().ok().map(|base| base.commit.clone());
            let described = base.map(|base| format!("{} ({})", base.name, base.why));
            checks.push(Check::new("base", described).optional());
        }
    }
    let loaded = super::config::load(session).map(|loaded| loaded.resolved.settings);
    checks.extend(config(session, &loaded));

    let settings = loaded.unwrap_or_default();
    let own = settings.agents.keys().map(String::as_str);
    // If git fails, its own check has said so.
    let project = rlctl_daemon::agent_settings(&session.env, &session.cwd, base_commit.as_ref())
        .unwrap_or_default();
    let mut agents = Vec::new();
    for name in Cli::names().into_iter().chain(own).collect::<BTreeSet<_>>() {
        let agent = Agent { project: project.clone(), ..rlctl_daemon::agent(&settings, name) };
        let model = settings.agents.get(name).and_then(|own| own.model.as_deref());
        let probe = agent.probe(&session.env).given_model(model);
        checks.extend(agent_checks(name, agent.kind, &probe));
        checks.extend(not_applied(name, &probe));
        agents.push(json!({
            "name": name,
            "ready": probe.problem.is_none(),
            "version": probe.version,
            "login": probe.login,
            "not_applied": probe.not_applied,
        }));
    }
    checks.push(Check::new("roles", roles(session, &settings, project)));
    checks.push(Check::new("daemon", daemon(session).await));

    let ok = checks.iter().all(|check| check.status != Status::Error);
    let report = json!({
        "ok": ok,
        "version": rlctl_daemon::VERSION,
        "review_protocol_version": review::SCHEMA_VERSION,
        "review_contract_digest": review::Envelope::contract_digest(),
        "checks": checks,
        "providers": agents,
    });
    session.print(&report, |page| checks.iter().for_each(|check| check.write(page)))?;
    Ok(if ok { Exit::Success } else { Exit::Failed })
}

fn git(session: &Session) -> Result<String> {
    let git = Git::new(&session.env).map_err(reported)?;
    Ok(format!("{} at {}", git.version().map_err(reported)?, git.program().display()))
}

fn signing(checkout: &Checkout) -> Option<Error> {
    let repo =
        checkout.repo.clone().with_commit_settings_of(&checkout.root, checkout.branch.as_deref());
    let fault = repo.signing_fault().unwrap_or_else(|error| Some(error.to_string()))?;
    let error =
        failed(format!("commits are to be signed, but {fault}, so no fix can be committed"));
    Some(error.hint("mend that, or run `git config commit.gpgSign false`"))
}

/// `None` if the config is at fault, which has a check of its own.
fn base(session: &Session, checkout: &Checkout) -> Option<Result<Base>> {
    let project = Project::load(&session.start_request(&FixOptions::default()).ok()?, checkout);
    Some(project.ok()?.base.map_err(Into::into))
}

fn config(session: &Session, loaded: &Result<Settings>) -> Vec<Check> {
    let file = session.home().config();
    let valid = match loaded {
        Err(error) => Err(error.clone()),
        Ok(settings) if !settings.enabled => {
            Err(failed("`enabled = false` turns loops off here").hint("`rlctl config` shows where"))
        }
        Ok(_) if file.exists() => Ok(format!("{} is valid", file.display())),
        Ok(_) => Ok(format!("valid; your own settings would go in {}", file.display())),
    };
    let mut checks = vec![Check::new("config", valid)];
    if let (Ok(settings), Ok(_)) = (loaded, session.checkout()) {
        let none = || failed("none, so fixes go unchecked").hint("run `rlctl init --check CMD`");
        let check = as_one_command(&settings.checks(&settings.all_packages()));
        checks.push(Check::new("check", check.ok_or_else(none)).optional());
        checks.extend(missing_tools(session, settings));
    }
    checks
}

/// The programs that `setup` or the check calls, and that are not on `PATH`.
fn missing_tools(session: &Session, settings: &Settings) -> Vec<Check> {
    let packages = settings.all_packages();
    let commands = [settings.setups(&packages), settings.checks(&packages)].concat();
    let needed: BTreeSet<_> = commands.iter().flat_map(|command| programs(&command.line)).collect();
    let is_missing =
        |program: &String| which::which_in(program, session.env.get("PATH"), &session.cwd).is_err();
    let describe = |program| {
        let error = failed(format!(
            "{program} is not installed, and `setup` or the check needs it"
        ))
        .hint("install it, or name other commands with `rlctl init --setup CMD --check CMD`");
        Check::new("tools", Err(error)).optional()
    };
    needed.into_iter().filter(is_missing).map(describe).collect()
}

/// One agent is enough, so only the `roles` check can fail for the lack of one.
fn agent_checks(name: &str, kind: Kind, probe: &Probe) -> Vec<Check> {
    let login = match probe.login {
        Login::Subscription => "logged in with a subscription",
        Login::ApiKey => "uses an API key",
        Login::Provider => "uses a custom provider",
        Login::LoggedOut | Login::Unknown => "login unknown",
    };
    let version = probe.version.as_deref().unwrap_or("version unknown");
    let state = match (&probe.problem, kind.cli(), &probe.program) {
        // Most users have no need of it, and the `roles` check fails for one who has.
        (Some(problem), Some(cli), _)
            if problem.kind == ProblemKind::NotInstalled && !cli.is_first_choice =>
        {
            Ok(format!("not in use: {}", problem.message))
        }
        (Some(problem), ..) if problem.kind == ProblemKind::NotInstalled => {
            Err(failed(&problem.message).hint(&problem.hint))
        }
        (Some(problem), ..) => {
            Err(failed(format!("{version}; {}", problem.message)).hint(&problem.hint))
        }
        (None, None, Some(program)) => Ok(format!("runs {}", program.display())),
        (None, Some(cli), _) if cli.probes_sandbox => {
            Ok(format!("{version}, {login}, and its sandbox starts"))
        }
        (None, ..) => Ok(format!("{version}, {login}")),
    };
    let warnings = probe.warnings.iter().map(|warning| Err(failed(warning)));
    std::iter::once(state).chain(warnings).map(|state| Check::new(name, state).optional()).collect()
}

/// The settings that the agent's runs do not follow, in one line for each file and reason.
fn not_applied(name: &str, probe: &Probe) -> impl Iterator<Item = Check> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for setting in &probe.not_applied {
        groups.entry((&setting.file, setting.reason)).or_default().push(&setting.key);
    }
    groups.into_iter().map(move |((file, reason), keys)| {
        let detail = format!("does not apply {} of {}: {reason}", keys.join(", "), file.display());
        Check::new(name, Ok(detail))
    })
}

fn roles(session: &Session, settings: &Settings, project: ProjectSettings) -> Result<String> {
    let request = session.start_request(&FixOptions::default())?;
    let roles = RoleAssignments::fix_roles(settings, Mode::Fix);
    let chosen = RoleAssignments::choose(&request, settings, &roles, project)?;
    Ok(show::agents(&chosen.by_name()))
}

async fn daemon(session: &Session) -> Result<String> {
    let home = session.home();
    let Some(client) = session.connector.connect_if_running().await? else {
        let unusable = |error| {
            failed(format!("cannot use {}: {error}", home.state().display()))
                .hint("set RLCTL_HOME to a folder of your own")
        };
        home.create().map_err(unusable)?;
        return Ok("not running; it starts when needed".into());
    };
    let status = method::DaemonStatus::new();
    match tokio::time::timeout(std::time::Duration::from_secs(5), client.call(&status)).await {
        Ok(info) => info.map(|info| format!("{} is running, pid {}", info.version, info.pid)),
        Err(_) => Err(failed("it does not answer").hint(format!(
            "end the process that holds {}; the next daemon adopts its runs",
            home.socket().display()
        ))),
    }
}

impl Check {
    fn new(name: &str, state: Result<String>) -> Self {
        let (status, detail, hint) = match state {
            Ok(detail) => (Status::Ok, detail, None),
            Err(Error { message, hint, .. }) => (Status::Error, message, hint),
        };
        Self { name: name.into(), status, detail, hint }
    }

    fn optional(self) -> Self {
        let status = if self.status == Status::Error { Status::Warning } else { self.status };
        Self { status, ..self }
    }

    fn write(&self, page: &mut Page) {
        let mark = match self.status {
            Status::Ok => style("ok   ").green(),
            Status::Warning => style("warn ").yellow(),
            Status::Error => style("error").red(),
        };
        let mut text = plain(&self.detail);
        text.extend(
            self.hint.iter().map(|hint| format!("\n{} {}", style("hint:").cyan(), plain(hint))),
        );
        page.hang(format!("{mark} {:<8} ", plain(&self.name)), text);
    }
}
