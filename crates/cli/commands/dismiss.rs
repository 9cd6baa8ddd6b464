use rlctl_protocol::{LoopId, method};

use crate::{Result, Session};

/// Ignore a finding on this branch until its code changes
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop's id
    #[arg(value_parser = crate::flags::loop_id)]
    id: LoopId,
    /// The finding, such as F2
    finding: String,
    /// The reason, which later reviewers are shown
    #[arg(long, value_name = "TEXT")]
    why: String,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let summary = session.ask(&method::Dismiss::new(args.id, args.finding, args.why)).await?;
    session.print(&summary, |page| {
        page.line("Dismissed. It blocks no loop on this branch until its code changes.");
    })
}
