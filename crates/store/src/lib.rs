//! The SQLite store of rlctl.
//!
//! It saves and loads the engine's types, and [`wire`] converts them for clients. Events are
//! derived from what a [`Change`] alters, so they cannot disagree with the tables.

mod branch;
mod change;
mod column;
mod events;
mod forecast;
mod ledger;
mod load;
mod open;
mod rename;
mod result;
mod review;
mod rows;
mod save;
mod stats;
mod summary;
pub mod wire;

use std::path::PathBuf;

use rlctl_engine::{History, Status};
use rlctl_protocol::LoopId;

pub use branch::BranchHistory;
pub use change::{Change, NewLoop, RunChange, RunEnd, RunStart};
pub use events::EVENTS_PER_PAGE;
pub use forecast::RecentRuns;
pub use ledger::{LedgerHistory, LedgerName, Reviewed};
pub use load::Saved;
pub use review::{Conversation, GateBaseline};
pub use summary::{Filter, Summary};

/// One connection. In WAL mode a second one can read while this one waits to write.
#[derive(Debug)]
pub struct Store {
    db: rusqlite::Connection,
}

/// A loop's status and history, without the archived start of the history's lists.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopRecord {
    pub status: Status,
    pub history: History,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("a value could not be stored: {0}")]
    Json(#[from] serde_json::Error),
    #[error(
        "{} was written by a newer rlctl (format {found}; this one reads up to {known})",
        path.display()
    )]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("loop {0} is already on this branch")]
    BranchBusy(LoopId),
    #[error("there is no loop {0}")]
    NoSuchLoop(LoopId),
}

impl Error {
    pub fn hint(&self) -> Option<String> {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, SystemIoFailure};

        Some(match self {
            Self::Newer { .. } => "install that version again".into(),
            Self::BranchBusy(id) => {
                format!("follow it with `rlctl watch {id}`, or end it with `rlctl cancel {id}`")
            }
            Self::NoSuchLoop(_) => "`rlctl status --all` lists the loops".into(),
            Self::Sqlite(error) => match error.sqlite_error_code()? {
                DatabaseBusy | DatabaseLocked => "close the program that has rlctl.db open".into(),
                DiskFull | SystemIoFailure => "free some disk space; `rlctl gc` may help".into(),
                _ => return None,
            },
            Self::Json(_) => return None,
        })
    }
}
