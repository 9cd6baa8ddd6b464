//! Failures, as the daemon reports them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words::open_enum;

/// A failed call. In JSON-RPC, `kind` and `hint` are sent in the error's `data`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The class of failure, for programs to match on.
    pub kind: ErrorKind,
    /// What went wrong, in words for the user.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// Set by a client if a remote host refused the ssh login. It is never serialized.
    #[serde(skip)]
    pub login_refused: bool,
}

impl Error {
    /// An error with no hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, login_refused: false }
    }

    /// Adds advice on what the user can do about it.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Whether the daemon is out of reach, on this machine or another.
    pub fn is_loss(&self) -> bool {
        matches!(self.kind, ErrorKind::NoDaemon | ErrorKind::Unverifiable)
    }
}

open_enum! {
    /// The class of a failed call.
    ErrorKind {
        InvalidInput = "invalid_input",
        InvalidConfig = "invalid_config",
        NotARepository = "not_a_repository",
        NothingToReview = "nothing_to_review",
        /// The branch has a loop that has not ended.
        BranchBusy = "branch_busy",
        /// No agent is installed, or the chosen one cannot run.
        AgentUnavailable = "agent_unavailable",
        /// The config forbids loops here, or the call comes from inside a run.
        Disabled = "disabled",
        /// A daily limit is used up.
        DailyLimit = "daily_limit",
        NotFound = "not_found",
        /// The call does not fit the loop's state.
        InvalidState = "invalid_state",
        /// The request was sound, and could not be carried out.
        Failed = "failed",
        IncompatibleRuntime = "incompatible_runtime",
        NoDaemon = "no_daemon",
        /// A client cannot reach a remote host at present. That says nothing about its loops.
        Unverifiable = "unverifiable",
    }
}
