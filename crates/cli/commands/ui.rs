use std::io::{self, IsTerminal};

use crate::terminal::Format;
use crate::{Exit, Result, Session, invalid, ui};

/// Open a dashboard to follow and control all loops
///
/// Press `?` for the keys. The loops keep running when you quit.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(session: &Session) -> Result<Exit> {
    if session.format == Format::Json {
        return Err(invalid("the dashboard has no JSON form")
            .hint("`rlctl status --all --json` lists the loops"));
    }
    let is_dumb = session.env.get("TERM").is_some_and(|term| term == "dumb");
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() || is_dumb {
        return Err(invalid("the dashboard needs a terminal")
            .hint("`rlctl status --all` lists the loops, and `rlctl watch` follows one"));
    }
    ui::run(session).await
}
