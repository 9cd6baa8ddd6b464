use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use rlctl_protocol::{ErrorKind, Kind, Loop, LoopId, State, method};
use serde_json::json;

use crate::show::{self, Group};
use crate::terminal::{self, Format};
use crate::{Result, Session};

const DEFAULT_LIMIT: u32 = 20;
/// A shell prompt must not hang on a daemon that does.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// List this repository's loops, with those that need you first
///
/// A result is marked stale if the code has changed since. Of a branch's finished reviews, only the
/// latest is listed. Loops whose branch was merged or deleted are left out.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Show only this loop
    #[arg(value_parser = crate::flags::loop_id)]
    pub id: Option<LoopId>,
    /// Show the loops of every repository
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// How many of the loops that have ended to show [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "id", value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: Option<u32>,
    /// Print this worktree's loop in a few words, for a shell prompt. Never starts the daemon
    #[arg(long, conflicts_with_all = ["id", "all", "limit"])]
    pub short: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    if args.short {
        let found = tokio::time::timeout(SHORT_TIMEOUT, most_urgent(session)).await;
        return match found {
            Ok(Ok(summary)) => say_short(session.format, summary),
            _ if session.connector.host().is_some() => {
                say(session.format, Some("? unverifiable".into()), None)
            }
            _ => say_short(session.format, None),
        };
    }
    if let Some(id) = args.id {
        let summary = session.ask(&method::Status::new(id)).await?;
        return session.print(&summary, |page| show::brief(page, &summary));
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
    loops.sort_by_key(|summary| (urgency(summary), Reverse(summary.id)));

    session.print(&BTreeMap::from([("loops", &loops)]), |page| {
        if loops.is_empty() {
            return page
                .line("No current loops. `rlctl start` begins one, and `rlctl demo` shows one.");
        }
        show::table(page, &loops, list.cwd.is_none());
        if cursor.is_some() {
            page.line(console::style("`--limit N` shows older loops.").dim());
        }
    })
}

/// Lists the latest loops and every unfinished one. The returned cursor is that of the first page.
pub async fn fetch(session: &Session, list: method::List) -> Result<method::Listing> {
    fetch_by(async |list| session.ask(&list).await, list).await
}

async fn fetch_by(
    ask: impl AsyncFn(method::List) -> Result<method::Listing>,
    list: method::List,
) -> Result<method::Listing> {
    let mut latest = list.clone();
    latest.current = Some(true);
    let mut unfinished = list;
    unfinished.done = Some(false);
    unfinished.limit = Some(1000);
    let all_unfinished = async {
        let mut listing = ask(unfinished.clone()).await?;
        while listing.cursor.is_some() {
            unfinished.cursor = listing.cursor;
            let page = ask(unfinished.clone()).await?;
            listing.loops.extend(page.loops);
            listing.cursor = page.cursor;
        }
        Ok(listing)
    };
    let (mut listing, mut others) = tokio::try_join!(ask(latest), all_unfinished)?;
    others.loops.retain(|other| listing.loops.iter().all(|listed| listed.id != other.id));
    listing.loops.extend(others.loops);
    listing.seq = listing.seq.min(others.seq);
    Ok(listing)
}

/// This worktree's loop that matters most. An error means that the daemon could not be asked.
async fn most_urgent(session: &Session) -> Result<Option<Loop>> {
    // The timeout would interrupt an ssh password prompt, and leave the terminal's echo off.
    let connector = session.connector.clone().without_prompts().without_restarts();
    let Some(client) = connector.connect_if_running().await? else { return Ok(None) };
    let list = session.list_branch(DEFAULT_LIMIT);
    let loops = match fetch_by(async |list| client.call(&list).await, list).await {
        Ok(listing) => listing.loops,
        Err(error) if error.kind == ErrorKind::Unverifiable => return Err(error),
        Err(_) => return Ok(None),
    };
    // A newer review must not hide an earlier loop that still needs the user.
    let is_due = |summary: &&Loop| Group::of(summary) != Group::Done || summary.following;
    let summary = (loops.iter().find(|summary| summary.state == State::Paused))
        .or(loops.iter().find(|summary| summary.state != State::Done))
        .or(loops.iter().find(|summary| summary.kind != Kind::Review).filter(is_due))
        .or(loops.first());
    summary.map(|summary| session.received(summary.clone())).transpose()
}

pub fn say_short(format: Format, summary: Option<Loop>) -> Result<()> {
    say(format, summary.as_ref().and_then(show::glance), summary)
}

fn say(format: Format, text: Option<String>, summary: Option<Loop>) -> Result<()> {
    match (format, text) {
        (Format::Json, text) => terminal::print_json(&json!({ "text": text, "loop": summary })),
        (Format::Text, Some(text)) => terminal::print(format!("{text}\n").as_bytes()),
        (Format::Text, None) => Ok(()),
    }
}

fn urgency(summary: &Loop) -> u8 {
    match summary.state {
        State::Paused => 0,
        State::Done if summary.next.is_some() && !summary.stale => 1,
        State::Done => 3,
        _ => 2,
    }
}
