use std::time::Duration;

use crate::flags::Which;
use crate::follow::{Detail, follow};
use crate::{Exit, Result, Session, show};

/// Wait for a loop to end or pause; the exit code tells how it went
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Give up after this long, with exit code 7; the loop keeps running
    #[arg(long, value_name = "DURATION", value_parser = rlctl_config::parse_duration)]
    timeout: Option<Duration>,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary = session.find(args.which).await?;
    let summary = follow(session, &summary, Detail::Quiet, args.timeout).await?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::of_wait(&summary))
}
