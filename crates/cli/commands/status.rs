use std::cmp::Reverse;

use rlctl_protocol::{ErrorKind, Loop, LoopId, State, method};
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, show};

const DEFAULT_LIMIT: u32 = 20;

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
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    if let Some(id) = args.id {
        let it = session.ask(&method::Status::new(id)).await?;
        session.print(&it, |page| show::brief(page, &it))?;
        return Ok(Exit::Success);
    }
    let mut list = session.list_here();
    list.cwd.take_if(|_| args.all);
    list.limit = args.limit.or(Some(DEFAULT_LIMIT));
    let (mut loops, has_more) = match fetch(session, list.clone()).await {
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
        if has_more {
            page.line(console::style("`--limit N` shows older loops.").dim());
        }
    })?;
    Ok(Exit::Success)
}

/// The latest loops, and however old, those that have not ended.
async fn fetch(session: &Session, mut list: method::List) -> Result<(Vec<Loop>, bool)> {
    let method::Listing { mut loops, cursor, .. } = session.ask(&list).await?;
    let has_more = cursor.is_some();
    (list.cursor, list.done, list.limit) = (cursor, Some(false), Some(1000));
    while list.cursor.is_some() {
        let page = session.ask(&list).await?;
        loops.extend(page.loops);
        list.cursor = page.cursor;
    }
    Ok((loops, has_more))
}

fn urgency(it: &Loop) -> u8 {
    match it.state {
        State::Paused => 0,
        State::Done if it.next.is_some() && !it.stale => 1,
        State::Done => 3,
        _ => 2,
    }
}
