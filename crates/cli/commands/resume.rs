use rlctl_protocol::{Env, LoopId, method};

use crate::exit::Exit;
use crate::flags::{self, Which, unless_default};
use crate::session::Session;
use crate::{Result, follow, show};

/// Continue a loop that is paused or waiting, or that ended on a cap or failed
///
/// The loop takes this shell's environment in place of the one that it had.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Follow the loop to its end, and exit as it ended
    #[arg(long)]
    wait: bool,
    /// Let the agent's edits stand: to the protected paths that the pause names, or else to the check's scripts
    #[arg(long, conflicts_with = "revert")]
    accept: bool,
    /// Put those files back; after a conflict, set the loop's work aside
    #[arg(long)]
    revert: bool,
    /// Let the agent run this too; can be repeated
    #[arg(long, value_name = "CMD")]
    allow: Vec<String>,
    #[command(flatten)]
    check: flags::Check,
    #[command(flatten)]
    setup: flags::Setup,
    #[command(flatten)]
    limits: flags::Limits,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let before = session.find(args.which).await?;
    let wait = args.wait;
    let summary = session.call(&args.params(before.id, session.env.clone())).await?;
    if wait {
        return follow::onwards(session, &summary, before.seq).await;
    }
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}

impl Args {
    pub fn params(self, id: LoopId, env: Env) -> method::Resume {
        let mut resume = method::Resume::new(id, env);
        resume.check = self.check.option();
        resume.setup = self.setup.option();
        resume.accept = unless_default(self.accept);
        resume.revert = unless_default(self.revert);
        resume.allow = unless_default(self.allow);
        resume.limits = self.limits.option();
        resume
    }
}
