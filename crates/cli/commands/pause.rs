use rlctl_protocol::method;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// Pause a loop once its runs in flight have ended, or a prompt loop after its round
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Stop those runs; they are repeated on resume
    #[arg(long)]
    now: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut pause = method::PauseLoop::new(session.id(args.which).await?);
    pause.now = args.now.then_some(true);
    let summary = session.ask(&pause).await?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}
