use crate::flags::Which;
use crate::follow::{Detail, follow, to_the_end};
use crate::terminal::Format;
use crate::{Exit, Result, Session, show};

/// Follow a loop's progress until it ends or pauses
///
/// Ctrl-C stops watching, and the loop keeps running. With --json, prints one event per line.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary = session.caught_up(session.find(args.which).await?).await?;
    if session.format == Format::Json {
        return Ok(Exit::of_loop(&follow(session, &summary, Detail::Events, None).await?));
    }
    session.say(|page| {
        show::plan(page, &summary);
        page.blank();
    })?;
    to_the_end(session, &summary).await
}
