use std::path::PathBuf;

use rlctl_protocol::review::{Decision, Envelope};
use rlctl_protocol::{
    Error, OneOrMany, Outcome, PolicyOptions, ReviewOptions, RoleOptions, Scope, method,
};
use serde_json::json;

use crate::export::Export;
use crate::flags::{self, unless_default};
use crate::follow::{Detail, follow};
use crate::show::{self, Length};
use crate::terminal::{self, Format, Page};
use crate::{Exit, Result, Session};

/// Get one review from an agent, without changing anything
///
/// The agent reads a snapshot, so you can keep editing. Exits with 0 only if the review approves.
/// If the reviewer fails, one other is tried.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The diff to review. auto: the working tree if it has changes and no --base is given, else
    /// the branch; none if there is an --artifact [default: auto]
    #[arg(long, value_parser = ["auto", "none", "working-tree", "branch"], ignore_case = true)]
    scope: Option<String>,
    /// Compare with this ref
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// A file to review, such as a design document; can be repeated
    #[arg(long, value_name = "PATH")]
    artifact: Vec<PathBuf>,
    /// A file for the reviewer to read as background, not to review; can be repeated
    #[arg(long, value_name = "PATH")]
    context: Vec<PathBuf>,
    /// What the reviewer should look at most
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,
    /// Review guidelines to use in place of the project's
    #[arg(long, value_name = "PATH")]
    guidelines: Option<PathBuf>,
    #[command(flatten)]
    block_on: flags::BlockOn,
    /// Argue against the work's main assumption
    #[arg(long)]
    counter: bool,
    /// Read the settings in .review-loop/ from the change under review, not from its base
    #[arg(long)]
    trust_config: bool,
    /// Post the result on the branch's pull request
    #[arg(long)]
    comment: bool,
    /// With --comment: also post each new finding on its line
    #[arg(long)]
    inline: bool,
    /// Start the review, and return without waiting for it
    #[arg(long, conflicts_with = "format")]
    background: bool,
    #[command(flatten)]
    export: Export,

    /// The agent [default: codex when called from claude, and claude when called from codex]
    #[arg(long, value_name = "NAME", help_heading = "Reviewer")]
    reviewer: Option<String>,
    /// An exact model. Aliases whose meaning changes, such as opus, are refused
    #[arg(long, help_heading = "Reviewer")]
    model: Option<String>,
    /// low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", help_heading = "Reviewer")]
    reasoning_effort: Option<String>,
    /// With allow, exit with 0 when no reviewer is available. That is not an approval
    #[arg(long, value_enum, default_value_t, value_name = "WHAT", ignore_case = true)]
    #[arg(help_heading = "Reviewer")]
    on_reviewer_failure: flags::OnFailure,

    #[command(flatten)]
    caps: flags::Caps,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let background = args.background;
    let on_failure = args.on_reviewer_failure;
    let document = args.export.claim(session)?;
    let summary = match session.begin(args.options()).await {
        Ok(summary) => summary,
        Err(error) if session.format == Format::Json && !background => return refuse(&error),
        Err(error) => return Err(error),
    };
    if background {
        session.print(&summary, |page| show::next(page, &summary))?;
        return Ok(Exit::Success);
    }
    session.say(Page::blank)?;
    let summary = follow(session, &summary, Detail::Quiet, None).await?;
    let result = session.ask(&method::GetResult::new(summary.id)).await?;
    if let Some(document) = document {
        document.print(session, &result).await?;
    }
    session.print(&result.review, |page| match Exit::of_loop(&summary) {
        Exit::Unfinished => show::detached(page, &summary),
        _ => show::loop_result(page, &result, Length::Brief),
    })?;
    let failed =
        matches!(summary.outcome, Some(Outcome::Unavailable | Outcome::CostCap | Outcome::TimeCap));
    let is_allowed = failed && on_failure == flags::OnFailure::Allow;
    Ok(if is_allowed { Exit::Success } else { Exit::of_loop(&summary) })
}

/// Prints the JSON envelope of a review that could not start, with the usual `error` field added.
pub fn refuse(error: &Error) -> Result<Exit> {
    let exit = Exit::of_error(error);
    let decision = if exit == Exit::BadInput { Decision::InvalidInput } else { Decision::Blocked };
    let mut envelope = json!(Envelope::not_performed(decision, error.message.clone()));
    envelope["error"] = json!(error);
    terminal::print_json(&envelope)?;
    Ok(exit)
}

impl Args {
    fn options(self) -> ReviewOptions {
        let mut route = RoleOptions::default();
        route.agent = self.reviewer.map(OneOrMany::One);
        route.model = self.model;
        route.effort = self.reasoning_effort;
        let mut policy = PolicyOptions::default();
        policy.block_on = self.block_on.block_on;

        let mut options = ReviewOptions::default();
        options.scope = self.scope.map(|scope| Scope::from(scope.to_lowercase()));
        options.base = self.base;
        options.artifacts = unless_default(self.artifact);
        options.context = unless_default(self.context);
        options.focus = self.focus;
        options.guidelines = self.guidelines;
        options.counter = unless_default(self.counter);
        options.comment = unless_default(self.comment);
        options.inline = unless_default(self.inline);
        options.trust_config = unless_default(self.trust_config);
        options.review = unless_default(route);
        options.policy = unless_default(policy);
        options.limits = unless_default(self.caps.options());
        options
    }
}
