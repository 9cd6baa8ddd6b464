use rlctl_protocol::PromptOptions;

use crate::{Exit, Result, Session, flags, prompt};

/// Run a prompt at an interval, until a limit is reached
///
/// The first round starts at once, and each works on the branch's latest commit. Missed intervals
/// are made up for by a single round.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The time from the end of one round to the next, such as 90s, 10m or 2h
    #[arg(value_name = "DURATION", value_parser = flags::duration)]
    interval: String,
    #[command(flatten)]
    source: prompt::Source,
    /// Count the interval from the start of a round, not from its end
    #[arg(long)]
    fixed: bool,
    #[command(flatten)]
    flags: prompt::Flags,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut options = PromptOptions::default();
    options.prompt = args.source.read(session)?;
    options.interval = Some(args.interval);
    options.fixed = flags::unless_default(args.fixed);
    prompt::start(session, args.flags, options).await
}
