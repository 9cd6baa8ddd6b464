use rlctl_protocol::{LoopId, method};

use crate::Result;
use crate::exit::Exit;
use crate::session::Session;

/// Tell a loop's agents something, from its next round on
///
/// The text is marked as yours. A prompt loop's next run gets it; in a fix loop, so do all later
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
    let steering = session.ask(&method::GetResult::new(it.id)).await?.steering;
    let round = steering.last().map_or(it.round + 1, |steer| steer.round);
    session.print(&it, |page| page.line(format!("Round {round} will be told.")))?;
    Ok(Exit::Success)
}
