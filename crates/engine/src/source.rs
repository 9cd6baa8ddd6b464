//! Where a finding comes from, if not from one of the loop's own reviewers.

use serde::{Deserialize, Serialize};

use crate::{Anchor, Claim};

/// Sources are stored as JSON, so do not rename a variant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    /// `rlctl fix --finding`.
    User,
    /// A result in a SARIF file.
    File {
        tool: String,
    },
    Thread(ThreadSource),
    /// A CI job that failed.
    Job {
        name: String,
        url: Option<String>,
    },
}

/// A review thread on the pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadSource {
    pub id: String,
    pub url: String,
    /// Who opened it.
    pub author: String,
    /// A person has written in it, and not only a bot.
    pub has_person: bool,
    /// The id of the last comment that was heard.
    pub last_comment: u64,
    /// The comments that were heard.
    pub text: String,
}

/// What a file, a thread or a CI job says of the code.
#[derive(Clone, Debug, PartialEq)]
pub struct ExternalReport {
    pub claim: Claim,
    pub anchor: Anchor,
    pub source: Source,
}

impl Source {
    pub fn thread(&self) -> Option<&ThreadSource> {
        match self {
            Self::Thread(thread) => Some(thread),
            _ => None,
        }
    }

    pub fn is_job(&self) -> bool {
        matches!(self, Self::Job { .. })
    }

    /// Whether it is a thread in which a person has written.
    pub fn is_person(&self) -> bool {
        self.thread().is_some_and(|thread| thread.has_person)
    }

    /// Whether its text was written by someone other than the user and their agents.
    pub fn is_external(&self) -> bool {
        *self != Self::User
    }

    /// Whether both are the same thread, or runs of the same job.
    pub(crate) fn has_same_origin(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Thread(one), Self::Thread(other)) => one.id == other.id,
            (Self::Job { name: one, .. }, Self::Job { name: other, .. }) => one == other,
            _ => false,
        }
    }
}
