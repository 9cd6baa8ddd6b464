use crate::exit::Exit;
use crate::flags::Which;
use crate::follow::{Detail, follow, to_the_end};
use crate::session::Session;
use crate::terminal::Format;
use crate::{Result, show};

/// Follow a loop live, from its start until it is done or paused
///
/// Ctrl-C detaches, and the loop goes on. With --json, prints each event on a line.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary = session.find(args.which).await?;
    if session.format == Format::Json {
        return Ok(Exit::of_loop(&follow(session, &summary, Detail::Events, None).await?));
    }
    session.say(|page| {
        show::plan(page, &summary);
        page.blank();
    })?;
    to_the_end(session, &summary).await
}
