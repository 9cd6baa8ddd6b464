//! Brings fixes to the user's branch or files, and takes them back.
//!
//! Planning only writes objects. The move that follows can be repeated, so a caller that stores
//! the plan in between can finish it after a crash.

mod guard;
mod land;
mod plan;
mod presence;
mod write;

use rlctl_engine::Sha;
use serde::{Deserialize, Serialize};

pub use self::presence::Presence;

/// A planned move of a branch or a detached HEAD. `from == to` means that there is nothing to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: Sha,
    pub to: Sha,
    /// Whether the plan made new commits, whose trees nobody has reviewed or checked.
    pub replayed: bool,
}

impl Move {
    fn plain(from: &Sha, to: &Sha) -> Self {
        Self { from: from.clone(), to: to.clone(), replayed: false }
    }

    fn replay(from: &Sha, to: Sha) -> Self {
        Self { replayed: to != *from, from: from.clone(), to }
    }
}
