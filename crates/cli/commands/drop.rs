use rlctl_protocol::{LoopId, method};

use crate::{Result, Session, show};

/// Remove one finding's fix from a loop, and run the check again
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop's id
    #[arg(value_parser = crate::flags::loop_id)]
    id: LoopId,
    /// The finding, such as F2
    finding: String,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let summary =
        session.call(&method::DropFix::new(args.id, args.finding, session.env.clone())).await?;
    session.print(&summary, |page| {
        page.line("The fix was dropped.");
        show::brief(page, &summary);
    })
}
