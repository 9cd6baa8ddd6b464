use rlctl_protocol::method;

use crate::flags::Which;
use crate::{Result, Session, show};

/// Stop a loop, and keep the fixes that it has accepted
///
/// A loop that was started with --follow stops following its branch.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let summary = session.ask(&method::Cancel::new(session.id(args.which).await?)).await?;
    session.print(&summary, |page| show::brief(page, &summary))
}
