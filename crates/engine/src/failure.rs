//! Why a step gave no result.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The cause, in words for the user.
    pub message: String,
    /// What the user can do about it, unless the message says so.
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The message and the hint as one text.
    pub fn message_and_hint(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}; {hint}", self.message),
            None => self.message.clone(),
        }
    }
}

/// The class of a failure. It comes from structured errors only, never from an agent's prose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    /// A server error, a plain rate limit or a lost connection.
    Transient,
    /// A subscription's usage limit has been reached. `resets_at` is in Unix seconds.
    UsageLimit {
        resets_at: Option<i64>,
    },
    /// No login, or an expired one.
    Auth,
    /// No credit or quota.
    Credit,
    /// The run used up the budget that it was given.
    Budget,
    /// The daemon-wide `daily_cost` leaves no room for the run.
    DailyCost,
    /// The answer is missing or breaks its schema.
    BadAnswer,
    /// The model cannot take a prompt of this size.
    TooLong,
    /// The run passed its total time limit.
    TimedOut,
    /// The run was silent for longer than its idle limit.
    Idle,
    /// A read-only run changed the worktree, so its answer is discarded.
    #[serde(rename = "wrote")]
    #[strum(serialize = "wrote")]
    ReadOnlyRunWrote,
    /// A push was refused, because the remote has commits that it lacks.
    #[serde(rename = "behind")]
    #[strum(serialize = "behind")]
    RemoteIsAhead,
    /// rlctl stopped the run: a cancel, a pause or the daemon's own stop.
    Stopped,
    /// The run's shim died without a record, as in a reboot.
    Lost,
    /// The run did not start, because an earlier one has changed files that `setup` made.
    NeedsSetup,
    /// The agent is not installed, or not fit to run.
    NotReady,
    /// The reviewer says that it could not review.
    NotReviewed,
    /// The answer has no session id, or one that was used before, so it may not be an independent
    /// review.
    #[serde(rename = "unidentified")]
    #[strum(serialize = "unidentified")]
    SessionNotUnique,
    /// Another model answered than the one that was asked for.
    WrongModel,
    /// Git could not sign a commit.
    Signing,
    /// The disk is full or the repository is gone, so no other step would fare better.
    Storage,
    Other,
}

impl FailureKind {
    /// Whether the step itself failed, so that repeating it unchanged would not help.
    pub fn is_pointless_to_repeat(self) -> bool {
        matches!(self, Self::TimedOut | Self::Idle | Self::BadAnswer | Self::TooLong | Self::Other)
    }

    /// Whether rlctl or the computer caused the failure, and not the agent.
    pub fn is_interruption(self) -> bool {
        matches!(self, Self::Stopped | Self::Lost | Self::DailyCost | Self::Storage)
    }
}
