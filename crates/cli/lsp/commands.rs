//! The commands that an editor can run. Only these may start the daemon.

use rlctl_engine::Sha;
use rlctl_protocol::{FixOptions, Loop, LoopId, ReviewOptions, State, method};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::branch::MAX_FILE_BYTES;
use crate::flags::Which;
use crate::terminal::{Format, Page};
use crate::{Result, Session, invalid, reported, show};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
pub enum Name {
    #[strum(serialize = "rlctl.start")]
    Start,
    #[strum(serialize = "rlctl.review")]
    Review,
    #[strum(serialize = "rlctl.cancel")]
    Cancel,
    #[strum(serialize = "rlctl.apply")]
    Apply,
    #[strum(serialize = "rlctl.undo")]
    Undo,
    #[strum(serialize = "rlctl.fix")]
    Fix,
    #[strum(serialize = "rlctl.dismiss")]
    Dismiss,
    #[strum(serialize = "rlctl.showFix")]
    ShowFix,
}

pub fn names() -> Vec<String> {
    Name::VARIANTS.iter().map(Name::to_string).collect()
}

#[derive(Debug)]
pub struct Command {
    pub name: Name,
    pub argument: Argument,
}

/// A command's one argument. Without `loop`, it takes the loop that the command line would.
#[derive(Debug, Default, Deserialize)]
pub struct Argument {
    #[serde(rename = "loop")]
    id: Option<LoopId>,
    finding: Option<String>,
    /// The reason for a dismissal.
    why: Option<String>,
}

#[derive(Debug)]
pub enum Done {
    /// What to tell the user.
    Message(String),
    Fix(FixView),
}

#[derive(Debug, Serialize)]
pub struct FixView {
    pub finding: String,
    pub patch: String,
    /// Each file before and after the finding's last fix.
    files: Vec<FileView>,
}

#[derive(Debug, Serialize)]
struct FileView {
    path: String,
    before: String,
    after: String,
}

impl Command {
    pub async fn run(self, server: &Session) -> Result<Done> {
        // A session keeps its first connection, and the daemon may have been stopped since.
        let cwd = server.cwd.clone();
        let env = server.env.clone();
        let session = &Session::new(server.home().clone(), cwd.clone(), env.clone(), Format::Text)?;
        let Argument { id, finding, why } = self.argument;
        let which = Which { id };
        let finding = finding.ok_or_else(|| invalid(format!("{} needs a `finding`", self.name)));
        let message = match self.name {
            Name::Start => {
                started(&session.ask(&session.start_in(cwd, FixOptions::default())).await?)
            }
            Name::Review => {
                started(&session.ask(&session.start_in(cwd, ReviewOptions::default())).await?)
            }
            Name::Cancel => {
                let summary = session.find(which).await?;
                if summary.state == State::Done && !summary.following {
                    return Err(invalid(format!("{} has ended already", show::name(&summary))));
                }
                session.ask(&method::Cancel::new(summary.id)).await?;
                format!("{} has ended.", show::name(&summary))
            }
            Name::Apply => {
                let id = session.id_with_changes(which).await?;
                let done = session.ask(&method::Apply::new(id, env)).await?;
                Page::within(usize::MAX, |page| show::applied(page, &done))
            }
            Name::Undo => {
                let id = session.id_to_undo(which).await?;
                let done = session.call(&method::Undo::new(id, env)).await?;
                Page::within(usize::MAX, |page| show::undone(page, &done))
            }
            Name::Fix => {
                let finding = finding?;
                let mut fix = method::FixFindings::new(cwd, env);
                fix.id = Some(session.id_with_finding(which, &finding).await?);
                fix.findings = Some(vec![finding.clone()]);
                format!("{} will fix {finding}.", show::name(&session.call(&fix).await?))
            }
            Name::Dismiss => {
                let finding = finding?;
                let id = session.id_with_finding(which, &finding).await?;
                let why = why.unwrap_or("dismissed in the editor".into());
                session.ask(&method::Dismiss::new(id, finding.clone(), why)).await?;
                format!("Dismissed {finding}, until its code changes.")
            }
            Name::ShowFix => return view_fix(session, which, finding?).await.map(Done::Fix),
        };
        Ok(Done::Message(message.trim_end().into()))
    }
}

fn started(summary: &Loop) -> String {
    let warnings = summary.plan.warnings.iter().map(|warning| format!("\nWarning: {warning}"));
    format!("{} has started.{}", show::name(summary), warnings.collect::<String>())
}

async fn view_fix(session: &Session, which: Which, finding: String) -> Result<FixView> {
    let id = session.id_with_changes(which).await?;
    let mut diff = method::Diff::new(id);
    diff.env = Some(session.env.clone());
    diff.finding = Some(finding.clone());
    let patch = session.ask(&diff).await?.diff;

    let fixes = session.ask(&method::GetResult::new(id)).await?.fixes;
    let fix = fixes.iter().rfind(|fix| fix.finding == finding);
    let files = match fix.and_then(|fix| Sha::parse(&fix.commit)) {
        Some(commit) => files_of(&session.checkout()?.repo, &commit).map_err(reported)?,
        None => Vec::new(),
    };
    Ok(FixView { finding, patch, files })
}

fn files_of(repo: &rlctl_git::Repo, commit: &Sha) -> Result<Vec<FileView>, rlctl_git::Error> {
    let parent = repo.parent_of(commit)?;
    let text = |at, path: &str| {
        let bytes = repo.read_file(at, path, MAX_FILE_BYTES)?.unwrap_or_default();
        Ok::<_, rlctl_git::Error>(String::from_utf8_lossy(&bytes).into_owned())
    };
    let mut files = Vec::new();
    for change in repo.changes(&parent, commit, &[])? {
        let before = text(&parent, change.old_path())?;
        let after = text(commit, &change.path)?;
        files.push(FileView { path: change.path, before, after });
    }
    Ok(files)
}
