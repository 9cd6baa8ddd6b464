use rlctl_protocol::{Env, LoopId, method};

use crate::flags::{self, Which, unless_default};
use crate::{Exit, Result, Session, follow, show};

/// Continue a loop that paused, is waiting, hit a limit or failed
///
/// From now on the loop uses this shell's environment variables.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Follow the loop until it ends; the exit code tells how it went
    #[arg(long)]
    wait: bool,
    /// Keep the agent's edits to the protected files that the pause names, or else to the check's scripts
    #[arg(long, conflicts_with = "revert")]
    accept: bool,
    /// Revert those edits; after a conflict, set the loop's work aside
    #[arg(long)]
    revert: bool,
    #[command(flatten)]
    commands: flags::Commands,
    #[command(flatten)]
    limits: flags::Limits,
    #[command(flatten)]
    green_limits: flags::GreenLimits,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let before = session.find(args.which).await?;
    let wait = args.wait;
    let summary = session.call(&args.params(before.id, session.env.clone())).await?;
    if wait {
        return follow::to_the_end_after(session, &summary, before.seq).await;
    }
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}

impl Args {
    pub fn params(self, id: LoopId, env: Env) -> method::Resume {
        let mut resume = method::Resume::new(id, env);
        resume.check = self.commands.check.option();
        resume.setup = self.commands.setup.option();
        resume.accept = unless_default(self.accept);
        resume.revert = unless_default(self.revert);
        resume.allow = unless_default(self.commands.allow);
        resume.limits = self.green_limits.added_to(self.limits);
        resume
    }
}
