//! A pull request's review threads, in the form that both forges share.

use crate::{Body, InlineComment, Pull, Result};

/// Ends the login of a GitHub App.
pub(crate) const BOT_SUFFIX: &str = "[bot]";

/// The calls that write try once, since the server may have carried out a request that failed.
pub trait Threads {
    /// The resolved ones too.
    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>>;

    fn standing(&self, pull: &Pull, account: &Account) -> Result<Standing>;

    fn reply(&self, pull: &Pull, thread: &Thread, body: &Body) -> Result<()>;

    fn resolve(&self, pull: &Pull, thread: &Thread) -> Result<()>;

    /// Opens a thread for each comment, on the head of `pull`.
    fn review(&self, pull: &Pull, comments: &[InlineComment]) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: String,
    pub is_resolved: bool,
    pub can_reply: bool,
    pub can_resolve: bool,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The commit in which `line` counts.
    pub commit: Option<String>,
    /// Oldest first.
    pub comments: Vec<ThreadComment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadComment {
    /// A later comment has a higher one.
    pub id: u64,
    pub url: String,
    /// `None` if the account was deleted.
    pub author: Option<Account>,
    pub body: String,
    /// The token's account wrote it.
    pub is_own: bool,
    /// A maintainer has hidden it, or its review has not been submitted.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub login: String,
    /// Only GitLab needs it.
    pub id: Option<u64>,
}

/// What an account is to a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub is_bot: bool,
    pub can_write: bool,
}
