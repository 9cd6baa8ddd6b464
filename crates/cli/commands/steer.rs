use rlctl_protocol::{Loop, method};

use crate::flags::{self, Which};
use crate::{Result, Session, invalid};

/// Send a message to a loop's agents for the next round
///
/// The text is marked as yours. A prompt loop sends it once; a fix loop repeats it in later rounds.
#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The message
    text: String,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    // A number by itself is more likely a loop's id, with the message forgotten.
    if args.which.id.is_none() && flags::loop_id(&args.text).is_ok() {
        return Err(invalid("there is no message").hint("put it after the loop's id, in quotes"));
    }
    let id = session.id_with_changes(args.which).await?;
    let (summary, round) = send(session, &method::Steer::new(id, args.text)).await?;
    session.print(&summary, |page| page.line(format!("The message will be sent in round {round}.")))
}

/// Sends the message. Returns the loop and the round that gets it, which can be the current one.
pub async fn send(session: &Session, steer: &method::Steer) -> Result<(Loop, u32)> {
    let summary = session.call(steer).await?;
    let steering = session.ask(&method::GetResult::new(summary.id)).await?.steering;
    let round = steering.last().map_or(summary.round + 1, |steer| steer.round);
    Ok((summary, round))
}
