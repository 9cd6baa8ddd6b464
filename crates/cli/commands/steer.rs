use rlctl_protocol::{Loop, LoopId, method};

use crate::{Result, Session};

/// Send a message to a loop's agents for the next round
///
/// The text is marked as yours. A prompt loop sends it once; a fix loop repeats it in later rounds.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop's id
    #[arg(value_parser = crate::flags::loop_id)]
    id: LoopId,
    /// The message
    text: String,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let (summary, round) = send(session, &method::Steer::new(args.id, args.text)).await?;
    session.print(&summary, |page| page.line(format!("The message will be sent in round {round}.")))
}

/// Sends the message. Returns the loop and the round that gets it, which can be the current one.
pub async fn send(session: &Session, steer: &method::Steer) -> Result<(Loop, u32)> {
    let summary = session.call(steer).await?;
    let steering = session.ask(&method::GetResult::new(summary.id)).await?.steering;
    let round = steering.last().map_or(summary.round + 1, |steer| steer.round);
    Ok((summary, round))
}
