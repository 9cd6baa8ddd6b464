use rlctl_protocol::PromptOptions;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, flags, prompt};

/// Run a prompt on an interval, on the branch's current tip, until a cap ends it
///
/// The first round starts at once. However many ticks are missed, one round catches up.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The time from the end of one round to the next, such as 90s, 10m or 2h
    #[arg(value_name = "DURATION", value_parser = flags::duration)]
    interval: String,
    #[command(flatten)]
    source: prompt::Source,
    /// Keep to a fixed clock, however long a round takes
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
