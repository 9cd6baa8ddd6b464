use std::path::PathBuf;

use rlctl_protocol::{FixOptions, Loop, State, method};

use crate::flags::{self, Which, unless_default};
use crate::terminal::{self, Page};
use crate::{Exit, Result, Session, follow, invalid, show};

/// Fix the findings that you name, or one that you describe
///
/// They are fixed whatever triage or the rules said, with the same guards, check and follow-up
/// review as any fix. The branch's running loop makes the fixes, if it has one. Otherwise a new loop
/// does, with the settings of the loop or review that reported them.
#[derive(Debug, clap::Args)]
#[command(override_usage = "rlctl fix [OPTIONS] [ID] <FINDING>...\n       \
    rlctl fix [OPTIONS] [ID] --finding <TEXT> [--at <FILE:LINE>]")]
pub struct Args {
    /// The findings, such as F3 F5, after the id of their loop or review [default: the current
    /// branch's latest that lists them]
    #[arg(value_name = "FINDING", required_unless_present = "finding")]
    names: Vec<String>,
    /// A problem in your own words
    #[arg(long, value_name = "TEXT")]
    finding: Option<String>,
    /// Where that problem is. The line is optional
    #[arg(long, value_name = "FILE:LINE", requires = "finding")]
    at: Option<String>,
    /// Follow the loop until it ends; the exit code tells how it went
    #[arg(long)]
    wait: bool,
    /// Apply the fixes to the branch when the loop ends
    #[arg(long)]
    apply: bool,
    /// The agent for every role that has none configured
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    commands: flags::Commands,
    #[command(flatten)]
    limits: flags::Limits,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let wait = args.wait;
    let apply = args.apply;
    let mut params = args.params(session)?;
    if let Some(first) = params.findings.iter().flatten().next() {
        params.id = Some(session.id_with_finding(Which { id: params.id }, first).await?);
    }
    let summary = session.call(&params).await?;
    // Any other loop was already running, and has printed its plan before.
    let is_new = summary.plan.only_requested;
    if is_new {
        summary.plan.warnings.iter().for_each(|warning| terminal::warn(warning));
    }
    session.say(|page| if is_new { show::plan(page, &summary) } else { queued(page, &summary) })?;
    if !wait {
        session.print(&summary, |page| show::next(page, &summary))?;
        return Ok(Exit::Success);
    }
    session.say(Page::blank)?;
    let after_seq = if is_new { 0 } else { summary.seq };
    let exit = follow::to_the_end_after(session, &summary, after_seq).await?;
    if exit != Exit::Success || !apply {
        return Ok(exit);
    }
    // The plan of a loop that was already running does not say that it was to apply.
    let mut ended = session.ask(&method::Status::new(summary.id)).await?;
    ended.plan.apply = true;
    Ok(Exit::of_wait(&ended))
}

fn queued(page: &mut Page, summary: &Loop) {
    let when = if summary.state == State::Paused { " once it is resumed" } else { "" };
    page.line(format!("Loop {} will fix {}{when}.", summary.id, summary.plan.requested.join(", ")));
}

impl Args {
    fn params(mut self, session: &Session) -> Result<method::FixFindings> {
        let mut params = method::FixFindings::new(session.cwd.clone(), session.env.clone());
        params.request_id = Some(uuid::Uuid::new_v4().to_string());
        if let Some(Ok(id)) = self.names.first().map(|first| flags::loop_id(first)) {
            params.id = Some(id);
            self.names.remove(0);
        }
        if self.names.is_empty() && self.finding.is_none() {
            return Err(
                invalid("no finding is named").hint("name one after the loop's id, such as F3")
            );
        }
        params.findings = unless_default(self.names);
        params.text = self.finding;
        if let Some(at) = self.at {
            let with_line =
                at.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
            params.file = Some(PathBuf::from(with_line.map_or(at.as_str(), |(file, _)| file)));
            params.line = with_line.map(|(_, line)| line);
        }
        params.apply = unless_default(self.apply);

        let mut options = FixOptions::default();
        options.agent = self.agent;
        options.check = self.commands.check.option();
        options.setup = self.commands.setup.option();
        options.allow = unless_default(self.commands.allow);
        options.limits = self.limits.option();
        params.options = unless_default(options);
        Ok(params)
    }
}
