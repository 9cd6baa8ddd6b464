use rlctl_protocol::{LoopId, method};

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, show};

/// Remove one finding's fix from a loop, and run the check on what remains
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop
    #[arg(value_parser = crate::flags::loop_id)]
    id: LoopId,
    /// The finding, such as F2
    finding: String,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary =
        session.call(&method::DropFix::new(args.id, args.finding, session.env.clone())).await?;
    session.print(&summary, |page| {
        page.line("The fix was dropped.");
        show::brief(page, &summary);
    })?;
    Ok(Exit::Success)
}
