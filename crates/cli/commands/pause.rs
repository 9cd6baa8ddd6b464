use rlctl_protocol::method;

use crate::flags::Which;
use crate::{Result, Session, show};

/// Pause a loop
///
/// A fix loop pauses when its current runs end, and a prompt loop when its round ends.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Stop the current runs at once; they are repeated on resume
    #[arg(long)]
    now: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let mut pause = method::PauseLoop::new(session.id(args.which).await?);
    pause.now = args.now.then_some(true);
    let summary = session.ask(&pause).await?;
    session.print(&summary, |page| show::brief(page, &summary))
}
