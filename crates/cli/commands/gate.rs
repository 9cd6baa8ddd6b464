mod hook;

use std::path::Path;

use rlctl_config::{GateSettings, OnFailure, format_duration, save_project};
use rlctl_protocol::method;
use serde_json::json;

use crate::{Exit, Result, Session, flags, reported, terminal};

/// Keep Claude Code or Codex working until a review approves
///
/// With no subcommand this is the agent's Stop hook, which reads the event on stdin. It is off in
/// each project until `rlctl gate enable`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

impl Args {
    pub fn is_hook(&self) -> bool {
        self.action.is_none()
    }
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Turn the gate on for this repository
    Enable {
        /// Whether the agent may stop when the review fails [default: allow]
        #[arg(long, value_enum, value_name = "WHAT", ignore_case = true)]
        on_reviewer_failure: Option<flags::OnFailure>,
        /// How long a review may take. Keep it below the hook's timeout [default: 9m]
        #[arg(long, value_name = "DURATION", value_parser = rlctl_config::parse_duration)]
        timeout: Option<std::time::Duration>,
    },
    /// Turn the gate off for this repository
    Disable,
    /// Say whether the gate is on for this repository
    Status,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let Some(action) = args.action else { return hook::answer(session).await };
    let checkout = session.checkout()?;
    let repo = checkout.repo.main_worktree();
    let mut values = Vec::new();
    match action {
        Action::Enable { on_reviewer_failure, timeout } => {
            values.push(("gate.enabled", true.into()));
            if let Some(choice) = on_reviewer_failure {
                let word = if choice == flags::OnFailure::Block { "block" } else { "allow" };
                values.push(("gate.on_reviewer_failure", word.into()));
            }
            values.extend(timeout.map(|time| ("gate.timeout", format_duration(time).into())));
        }
        Action::Disable => values.push(("gate.enabled", false.into())),
        Action::Status => {}
    }
    if !values.is_empty() {
        save_project(session.home().config(), repo, &values).map_err(reported)?;
    }
    let gate = settings(session, repo)?;
    if gate.enabled && !values.is_empty() {
        let begin = method::GateBegin::new(session.cwd.clone(), session.env.clone(), String::new());
        if let Err(error) = session.ask(&begin).await {
            terminal::warn(&error.message);
        }
    }

    if gate.enabled && gate.timeout > GateSettings::default().timeout {
        terminal::warn("an agent ends a hook after 10m unless you raise the hook's own `timeout`");
    }
    let timeout = format_duration(gate.timeout);
    let status = json!({
        "enabled": gate.enabled,
        "on_reviewer_failure": gate.on_reviewer_failure,
        "timeout": timeout,
        "repo": repo.to_string_lossy(),
    });
    session.print(&status, |page| {
        let repo = terminal::plain(&repo.to_string_lossy());
        if !gate.enabled {
            return page
                .line(format!("The gate is off for {repo}. `rlctl gate enable` turns it on."));
        }
        let then = if gate.on_reviewer_failure == OnFailure::Block { "blocked" } else { "allowed" };
        page.line(format!(
            "The gate is on for {repo}. With no review within {timeout}, a stop is {then}. It \
             needs rlctl's plugin in your agent, or a Stop hook that runs `rlctl gate`."
        ));
    })?;
    Ok(Exit::Success)
}

pub fn settings(session: &Session, repo: &Path) -> Result<GateSettings> {
    Ok(super::config::user_config(session, Some(repo))?.settings.gate)
}
