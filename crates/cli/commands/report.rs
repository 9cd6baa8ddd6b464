use rlctl_protocol::method;

use crate::{Result, Session, show};

/// Total the loops, cost and findings by day, repository and agent
///
/// A loop and its findings count on the day it started, and a run's cost on the day it ended. An
/// agent's row counts the loops it ran in, the cost of its runs and the findings it reported.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many days to cover, today included [default: 7]
    #[arg(long, value_name = "N")]
    days: Option<u32>,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let mut params = method::GetReport::new();
    params.days = args.days;
    let report = session.ask(&params).await?;
    session.print(&report, |page| show::stats(page, &report))
}
