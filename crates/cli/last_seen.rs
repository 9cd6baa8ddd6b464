//! A cache of unfinished remote loops, which `status` shows when their host cannot be reached.
//!
//! Finished loops are removed, so an outcome is never shown from the cache.

use std::fs;
use std::path::PathBuf;

use rlctl_protocol::review::sha256;
use rlctl_protocol::{Error, ErrorKind, Loop, LoopId, NextAction, NextCommand, State};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Result, Session, show, terminal};

/// Caches the loops in a reply. Write errors are ignored, since the cache is optional.
pub fn remember(session: &Session, reply: &impl Serialize) {
    let Some(folder) = folder(session) else { return };
    let reply = json!(reply);
    let listed = reply["loops"].as_array().into_iter().flatten();
    for summary in listed.chain([&reply]).filter_map(|value| Loop::deserialize(value).ok()) {
        let file = folder.join(format!("{}.json", summary.id));
        let kept = match summary.state {
            State::Done => fs::remove_file(file),
            _ => (session.home().create())
                .and_then(|()| fs::create_dir_all(&folder))
                .and_then(|()| fs::write(file, json!(summary).to_string())),
        };
        kept.ok();
    }
}

/// If `error` is a lost connection, shows the cached loops (or only `id`). Otherwise returns it.
pub fn show_instead(session: &Session, id: Option<LoopId>, error: Error) -> Result<()> {
    let folder = folder(session).filter(|_| error.kind == ErrorKind::Unverifiable);
    let files = folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut loops: Vec<Loop> = files
        .filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok())
        .filter(|summary: &Loop| id.is_none_or(|id| summary.id == id))
        .filter_map(|summary| terminal::sanitized(unverifiable(session, summary)).ok())
        .collect();
    if loops.is_empty() {
        return Err(error);
    }
    loops.sort_by_key(|summary| std::cmp::Reverse(summary.id));
    terminal::warn(&error.message);
    match (id, &loops[..]) {
        (Some(_), [summary]) => session.print(summary, |page| show::brief(page, summary))?,
        _ => session.print(&json!({ "loops": loops }), |page| show::table(page, &loops, true))?,
    }
    Ok(())
}

/// Marks a loop as unreachable, and clears the fields that may have changed since.
pub fn unverifiable(session: &Session, mut summary: Loop) -> Loop {
    let host = session.connector.host().unwrap_or_default();
    summary.state = State::Unverifiable;
    summary.reason = Some(format!("lost contact with {host}"));
    summary.phase = None;
    summary.outcome = None;
    summary.pause = None;
    summary.waiting_until = None;
    summary.last_output_at = None;
    let watch = NextAction::new(NextCommand::Watch, Some(summary.id));
    summary.next = Some(watch.to_string());
    summary.next_action = Some(watch);
    summary.reason_code = Some("lost_contact".into());
    summary
}

fn folder(session: &Session) -> Option<PathBuf> {
    let host = session.connector.host()?;
    Some(session.home().state().join("hosts").join(&sha256(host)[..24]))
}
