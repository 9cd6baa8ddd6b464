use rlctl_protocol::{LoopId, method};

use crate::Result;
use crate::exit::Exit;
use crate::session::Session;

/// Tell a loop's agents something, from its next round on
///
/// The text is marked as yours. A prompt loop's next round gets it; in a fix loop, so do all later
/// ones.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop
    id: LoopId,
    /// What to say
    text: String,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let it = session.call(&method::Steer::new(args.id, args.text)).await?;
    session.print(&it, |page| page.line(format!("Round {} will be told.", it.round + 1)))?;
    Ok(Exit::Success)
}
