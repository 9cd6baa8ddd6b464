use rlctl_protocol::{Loop, LoopId, method};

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
    #[arg(value_parser = crate::flags::loop_id)]
    id: LoopId,
    /// What to say
    text: String,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let (summary, round) = tell(session, &method::Steer::new(args.id, args.text)).await?;
    session.print(&summary, |page| page.line(format!("Round {round} will be told.")))?;
    Ok(Exit::Success)
}

/// Returns the loop, and the round that will hear it: this one, if a prompt loop is between tries.
pub async fn tell(session: &Session, steer: &method::Steer) -> Result<(Loop, u32)> {
    let summary = session.call(steer).await?;
    let steering = session.ask(&method::GetResult::new(summary.id)).await?.steering;
    let round = steering.last().map_or(summary.round + 1, |steer| steer.round);
    Ok((summary, round))
}
