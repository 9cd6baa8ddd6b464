//! The remote loops that had not ended when last heard of, for `status` to name when out of contact.
//!
//! One that has ended is forgotten, so no verdict is ever shown from memory.

use std::fs;
use std::path::PathBuf;

use rlctl_protocol::review::sha256;
use rlctl_protocol::{Error, ErrorKind, Loop, LoopId, NextAction, NextCommand, State};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, show, terminal};

/// Takes note of the loops in a reply. Without a place for them, `status` only says less.
pub fn remember(session: &Session, reply: &impl Serialize) {
    let Some(folder) = folder(session) else { return };
    let reply = json!(reply);
    let listed = reply["loops"].as_array().into_iter().flatten();
    for it in listed.chain([&reply]).filter_map(|it| Loop::deserialize(it).ok()) {
        let file = folder.join(format!("{}.json", it.id));
        let kept = match it.state {
            State::Done => fs::remove_file(file),
            _ => (session.home().create())
                .and_then(|()| fs::create_dir_all(&folder))
                .and_then(|()| fs::write(file, json!(it).to_string())),
        };
        kept.ok();
    }
}

/// Shows them, or the one with that `id`, in place of an `error` that says that contact is lost.
pub fn show_instead(session: &Session, id: Option<LoopId>, error: Error) -> Result<Exit> {
    let folder = folder(session).filter(|_| error.kind == ErrorKind::Unverifiable);
    let files = folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut loops: Vec<Loop> = files
        .filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok())
        .filter(|it: &Loop| id.is_none_or(|id| it.id == id))
        .filter_map(|it| terminal::disarmed(unverifiable(session, it)).ok())
        .collect();
    if loops.is_empty() {
        return Err(error);
    }
    loops.sort_by_key(|it| std::cmp::Reverse(it.id));
    terminal::warn(&error.message);
    match (id, &loops[..]) {
        (Some(_), [it]) => session.print(it, |page| show::brief(page, it))?,
        _ => session.print(&json!({ "loops": loops }), |page| show::table(page, &loops, true))?,
    }
    Ok(Exit::Success)
}

/// `it` with only what a loss of contact leaves true: how far it had got.
pub fn unverifiable(session: &Session, mut it: Loop) -> Loop {
    let host = session.connector.host().unwrap_or_default();
    (it.state, it.reason) = (State::Unverifiable, Some(format!("lost contact with {host}")));
    (it.phase, it.outcome, it.pause) = (None, None, None);
    (it.waiting_until, it.last_output_at) = (None, None);
    let watch = NextAction::new(NextCommand::Watch, Some(it.id));
    it.next = Some(watch.to_string());
    it.next_action = Some(watch);
    it.reason_code = Some("lost_contact".into());
    it
}

fn folder(session: &Session) -> Option<PathBuf> {
    let host = session.connector.host()?;
    Some(session.home().state().join("hosts").join(&sha256(host)[..24]))
}
