use std::time::{Duration, Instant};

use rlctl_protocol::State;

use crate::flags::Which;
use crate::follow::{Detail, follow};
use crate::{Exit, Result, Session, show};

/// Wait for a loop to end or pause; the exit code tells how it went
///
/// It is not 0 if the branch has commits that a fix loop has not reviewed, unless the loop is pinned.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Give up after this long, with exit code 7; the loop keeps running
    #[arg(long, value_name = "DURATION", value_parser = rlctl_config::parse_duration)]
    timeout: Option<Duration>,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let began = Instant::now();
    let mut summary = session.caught_up(session.find(args.which).await?).await?;
    loop {
        let timeout = args.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
        summary = follow(session, &summary, Detail::Quiet, timeout).await?;
        if Exit::of_loop(&summary) != Exit::Success {
            break;
        }
        // A commit may have landed just as the loop ended.
        summary = session.caught_up(summary).await?;
        if summary.state == State::Done {
            break;
        }
    }
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::of_wait(&summary))
}
