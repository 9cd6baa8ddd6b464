use rlctl_protocol::method;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, show};

/// Add up the loops, outcomes, cost and findings by day, repository and agent
///
/// A loop and its findings count on the day that it started, and a run's cost on the day that it
/// ended. An agent has the loops in which it ran, its own runs' cost, and the findings that it
/// reported.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many days to cover, today included [default: 7]
    #[arg(long, value_name = "N")]
    days: Option<u32>,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut params = method::GetReport::new();
    params.days = args.days;
    let report = session.ask(&params).await?;
    session.print(&report, |page| show::stats(page, &report))?;
    Ok(Exit::Success)
}
