use std::path::Path;

use console::style;
use rlctl_agents::{Assignment, Kind, Prompt};
use rlctl_config::{Origin, Resolved, Settings, as_one_command, user_settings};
use rlctl_daemon::{Conventions, Project, Readers};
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
    let Loaded { resolved, guidelines, conventions } = load(session)?;
    let roles = if args.prompts { Role::VARIANTS } else { args.prompt.as_slice() };
    if roles.is_empty() {
        let value = |value: &rlctl_config::Value| {
            (value.key.clone(), json!({"value": value.value, "origin": value.origin.to_string()}))
        };
        let values: Map<_, _> = resolved.values.iter().map(value).collect();
        let file = session.home().config().to_string_lossy();
        let report =
            json!({"file": file, "values": values, "instructions": instructions(&conventions)});
        session.print(&report, |page| {
            page.line(style(format!("# Your config: {}", plain(&file))).dim());
            list(page, &resolved);
            list_instructions(page, &conventions);
        })?;
        return Ok(());
    }

    let mut prompts = Map::new();
    for &role in roles {
        let conventions = conventions.for_run(role, Kind::Command);
        let prompt = Prompt { conventions, ..prompt(&resolved.settings, &guidelines, role) };
        let text = prompt.render(role).map_err(reported)?;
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

/// What a loop would start with.
pub struct Loaded {
    pub resolved: Resolved,
    guidelines: String,
    conventions: Conventions,
}

/// Outside a repository, only the user's settings apply.
pub fn load(session: &Session) -> Result<Loaded> {
    let checkout = match session.checkout() {
        Ok(checkout) => Some(checkout),
        Err(error) if error.kind == ErrorKind::NotARepository => None,
        Err(error) => return Err(error),
    };
    if let Some(checkout) = checkout.as_ref().filter(|checkout| checkout.head.is_some()) {
        let request = session.start_request(&FixOptions::default())?;
        let project = Project::load(&request, checkout)?;
        project.warnings.iter().for_each(|warning| terminal::warn(warning));
        let conventions = project.conventions(&request, checkout)?;
        return Ok(Loaded {
            resolved: project.resolved,
            guidelines: project.guidelines,
            conventions,
        });
    }
    let repo = checkout.as_ref().map(|checkout| checkout.repo.main_worktree());
    let resolved = user_config(session, repo)?;
    Ok(Loaded { resolved, guidelines: String::new(), conventions: Conventions::default() })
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

/// Each file of instructions for agents: who gets it, and whether they get all of it.
fn instructions(conventions: &Conventions) -> Vec<serde_json::Value> {
    let used = conventions.files.iter().map(|file| {
        let status = if file.is_cut { "cut" } else { "used" };
        json!({"path": file.path, "status": status, "for": readers(file.readers)})
    });
    let left_out = conventions.left_out.iter();
    let left_out =
        left_out.map(|(path, why)| json!({"path": path, "status": "left_out", "reason": why}));
    used.chain(left_out).collect()
}

fn list_instructions(page: &mut Page, conventions: &Conventions) {
    if conventions.files.is_empty() && conventions.left_out.is_empty() {
        return;
    }
    page.blank();
    page.line("# Instructions for agents, for the files that this branch changes:");
    for file in &conventions.files {
        let cut = if file.is_cut { ", cut for its length" } else { "" };
        page.line(plain(&format!("#   {} (for {}{cut})", file.path, readers(file.readers))));
    }
    for (path, why) in &conventions.left_out {
        page.line(plain(&format!("#   {path} (left out: {why})")));
    }
}

fn readers(readers: Readers) -> &'static str {
    match readers {
        Readers::Everyone => "all agents",
        Readers::Reviewers => "reviewers",
        Readers::Agent(kind) => kind.cli().map_or("its agent", |cli| cli.name),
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
        check: as_one_command(&settings.checks(&settings.all_packages())).unwrap_or_default(),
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
