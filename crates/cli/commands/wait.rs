use std::time::Duration;

use crate::exit::Exit;
use crate::flags::Which;
use crate::follow::{Detail, follow};
use crate::session::Session;
use crate::{Result, show};

/// Wait until a loop is done or paused, and exit as it ended
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Give up after this long, with exit code 7; the loop goes on
    #[arg(long, value_name = "DURATION", value_parser = rlctl_config::parse_duration)]
    timeout: Option<Duration>,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary = session.find(args.which).await?;
    let summary = follow(session, &summary, Detail::Quiet, args.timeout).await?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::of_wait(&summary))
}
