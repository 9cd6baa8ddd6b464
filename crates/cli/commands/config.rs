use std::path::Path;

use console::style;
use rlctl_agents::{Assignment, Prompt};
use rlctl_config::{Origin, Resolved, Settings, user_settings};
use rlctl_daemon::Project;
use rlctl_engine::{Maturity, Role};
use rlctl_protocol::{ErrorKind, FixOptions};
use serde_json::{Map, json};
use strum::VariantArray;

use crate::terminal::{self, Page, plain};
use crate::{Result, Session, reported};

/// Print the settings and where each came from, or the prompts
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print every role's prompt, with placeholders for the change
    #[arg(long)]
    prompts: bool,
    /// Print one role's prompt: review, triage, verify, ask, fix, reproduce or work
    #[arg(long, value_name = "ROLE", conflicts_with = "prompts")]
    prompt: Option<Role>,
}

pub fn run(session: &Session, args: Args) -> Result<()> {
    let (resolved, guidelines) = load(session)?;
    let roles = if args.prompts { Role::VARIANTS } else { args.prompt.as_slice() };
    if roles.is_empty() {
        let value = |value: &rlctl_config::Value| {
            (value.key.clone(), json!({"value": value.value, "origin": value.origin.to_string()}))
        };
        let values: Map<_, _> = resolved.values.iter().map(value).collect();
        let file = session.home().config().to_string_lossy();
        session.print(&json!({"file": file, "values": values}), |page| {
            page.line(style(format!("# Your config: {}", plain(&file))).dim());
            list(page, &resolved);
        })?;
        return Ok(());
    }

    let mut prompts = Map::new();
    for &role in roles {
        let text = prompt(&resolved.settings, &guidelines, role).render(role).map_err(reported)?;
        prompts.insert(role.to_string(), text.into());
    }
    session.print(&json!({ "prompts": prompts }), |page| {
        for (role, text) in &prompts {
            if args.prompts {
                page.heading(format!("==== {role}"));
            }
            page.line(plain(text.as_str().unwrap_or_default()));
        }
    })
}

/// The settings and the guidelines that apply here. Outside a repository, the user's alone.
pub fn load(session: &Session) -> Result<(Resolved, String)> {
    let checkout = match session.checkout() {
        Ok(checkout) => Some(checkout),
        Err(error) if error.kind == ErrorKind::NotARepository => None,
        Err(error) => return Err(error),
    };
    if let Some(checkout) = checkout.as_ref().filter(|checkout| checkout.head.is_some()) {
        let project = Project::load(&session.start_request(&FixOptions::default())?, checkout)?;
        project.warnings.iter().for_each(|warning| terminal::warn(warning));
        return Ok((project.resolved, project.guidelines));
    }
    let repo = checkout.as_ref().map(|checkout| checkout.repo.main_worktree());
    Ok((user_config(session, repo)?, String::new()))
}

/// Reads only the user's config file, which needs no daemon and which no branch can edit.
pub fn user_config(session: &Session, repo: Option<&Path>) -> Result<Resolved> {
    user_settings(session.home().config(), repo).map_err(reported)
}

fn list(page: &mut Page, resolved: &Resolved) {
    for rlctl_config::Value { key, value, origin } in &resolved.values {
        let setting = match value {
            serde_json::Value::Null => format!("# {key} is not set"),
            value => format!("{key} = {value}"),
        };
        let line = plain(&format!("{setting:<44}  # {origin}"));
        match origin {
            Origin::Default if value.is_null() => page.line(style(plain(&setting)).dim()),
            Origin::Default => page.line(style(line).dim()),
            _ => page.line(line),
        }
    }
}

fn prompt(settings: &Settings, guidelines: &str, role: Role) -> Prompt {
    let reads_diff = matches!(role, Role::Review | Role::Ask);
    Prompt {
        guidelines: guidelines.into(),
        prototype: settings.policy.maturity == Maturity::Prototype,
        commits: "<the branch's commit messages>".into(),
        diff: if reads_diff { "<the diff>".into() } else { String::new() },
        other_files: if reads_diff { Vec::new() } else { vec!["<the changed files>".into()] },
        hunks: "<the hunks near the finding>".into(),
        round: 1,
        part: 1,
        parts: 1,
        finding: "<the finding>".into(),
        fix_diff: "<the fix>".into(),
        check: settings.check.clone().unwrap_or_default(),
        protect: settings.protect.clone(),
        work: (role == Role::Work).then(|| Assignment {
            task: "<your prompt>".into(),
            until: true,
            left: "<what is left of its caps>".into(),
            notes_file: "<the notes file>".into(),
            ..Assignment::default()
        }),
        extra: settings.role(role).prompt.clone().unwrap_or_default(),
        ..Prompt::default()
    }
}
