use std::cmp::Reverse;
use std::time::Duration;

use rlctl_protocol::{ErrorKind, Loop, LoopId, State, method};
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::{self, Format};
use crate::{Result, show};

const DEFAULT_LIMIT: u32 = 20;
/// A shell prompt must not hang on a daemon that does.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

/// Show this repository's loops, those that need you first
///
/// A verdict is marked stale when the code has changed since it was reached.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Show only this loop
    pub id: Option<LoopId>,
    /// Show the loops of every repository
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// How many of the loops that have ended to show [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "id", value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: Option<u32>,
    /// Print a glyph and a few words on this worktree's loop, or nothing. Never starts the daemon
    #[arg(long, conflicts_with_all = ["id", "all", "limit"])]
    pub short: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    if args.short {
        let found = tokio::time::timeout(SHORT_PATIENCE, foremost(session)).await;
        return say_short(session.format, found.ok().flatten());
    }
    if let Some(id) = args.id {
        let it = session.ask(&method::Status::new(id)).await?;
        session.print(&it, |page| show::brief(page, &it))?;
        return Ok(Exit::Success);
    }
    let mut list = session.list_here();
    list.cwd.take_if(|_| args.all);
    list.limit = args.limit.or(Some(DEFAULT_LIMIT));
    let method::Listing { mut loops, cursor, .. } = match fetch(session, list.clone()).await {
        Err(error) if error.kind == ErrorKind::NotARepository => {
            list.cwd = None;
            fetch(session, list.clone()).await?
        }
        fetched => fetched?,
    };
    loops.sort_by_key(|it| (urgency(it), Reverse(it.id)));

    session.print(&json!({ "loops": loops }), |page| {
        if loops.is_empty() {
            return page
                .line("No loops yet. `rlctl start` begins one, and `rlctl demo` shows one.");
        }
        show::table(page, &loops, list.cwd.is_none());
        if cursor.is_some() {
            page.line(console::style("`--limit N` shows older loops.").dim());
        }
    })?;
    Ok(Exit::Success)
}

/// The latest loops, and however old, those that have not ended. The cursor is the first page's.
pub async fn fetch(session: &Session, mut list: method::List) -> Result<method::Listing> {
    let mut listing = session.ask(&list).await?;
    (list.cursor, list.done, list.limit) = (listing.cursor.clone(), Some(false), Some(1000));
    while list.cursor.is_some() {
        let page = session.ask(&list).await?;
        listing.loops.extend(page.loops);
        list.cursor = page.cursor;
    }
    Ok(listing)
}

/// This worktree's loop that is paused, or else going, or else its latest.
async fn foremost(session: &Session) -> Option<Loop> {
    let client = session.connector.connect_if_running().await.ok()??;
    let mut list = session.list_here();
    (list.here, list.limit) = (Some(true), Some(DEFAULT_LIMIT));
    let loops = client.call(&list).await.ok()?.loops.into_iter();
    let it = loops.min_by_key(|it| (it.state != State::Paused, it.state == State::Done))?;
    session.received(it).ok()
}

pub fn say_short(format: Format, it: Option<Loop>) -> Result<Exit> {
    match (format, it.as_ref().and_then(show::glance)) {
        (Format::Json, text) => terminal::print_json(&json!({ "text": text, "loop": it }))?,
        (Format::Text, Some(text)) => terminal::print(format!("{text}\n").as_bytes())?,
        (Format::Text, None) => {}
    }
    Ok(Exit::Success)
}

fn urgency(it: &Loop) -> u8 {
    match it.state {
        State::Paused => 0,
        State::Done if it.next.is_some() && !it.stale => 1,
        State::Done => 3,
        _ => 2,
    }
}
