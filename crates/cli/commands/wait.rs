use std::time::{Duration, Instant};

use rlctl_protocol::{Loop, Outcome, Scope, State};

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
    let mut summary = session.caught_up(loop_to_wait_for(session, args.which).await?).await?;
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
    if summary.state == State::Done && summary.plan.apply && summary.changed && !summary.applied {
        let id = summary.id;
        session
            .say(|page| page.line(format!("`rlctl result {id}` says why nothing was applied.")))?;
    }
    Ok(Exit::of_branch(&summary))
}

/// An approval of uncommitted or older code must not stand in for the branch's fix loop.
async fn loop_to_wait_for(session: &Session, which: Which) -> Result<Loop> {
    let is_named = which.id.is_some();
    let found = session.find(which).await?;
    let covers_branch = found.plan.scope == Some(Scope::Branch) && !found.stale;
    if is_named || found.outcome != Some(Outcome::Approved) || covers_branch {
        return Ok(found);
    }
    let fix_loop = session.latest_fix_loop().await?;
    Ok(fix_loop.filter(|fix_loop| !fix_loop.discarded).unwrap_or(found))
}
