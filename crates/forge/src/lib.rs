//! Pull requests on GitHub and GitLab, and the text that leaves the machine for them.
//!
//! - [`Hosts`] says which forge, if any, a git remote is on. That takes no network.
//! - [`Site::connect`] gives a [`Forge`]. Its calls block, and share one deadline.
//! - Only this crate can make a [`Body`], so nothing unredacted can be posted.
//! - [`hear`] decides whose review comments count.

mod assigned;
mod comment;
mod error;
mod github;
mod gitlab;
mod hearing;
mod http;
mod inline;
mod job_log;
mod jobs;
mod message;
mod pull;
mod redact;
mod reply;
mod report;
mod sanitize;
mod sarif;
mod secrets;
mod site;
mod threads;
mod token;

pub use comment::{Posted, post};
pub use error::{Error, Result};
pub use hearing::{Heard, HeardThread, hear};
pub use http::{ReplyCache, RetryPolicy};
pub use inline::{InlineComment, InlineFinding, post_inline};
pub use job_log::log_excerpt;
pub use jobs::{Ci, Job};
pub use message::commit_message;
pub use pull::Pull;
pub use redact::Redactor;
pub use reply::{Answer, reply};
pub use report::{Body, FixCommit, MARKER, Report, effect_of_test_edits};
pub use sarif::{SarifError, SarifResult, read_sarif, sarif};
pub use secrets::Secrets;
pub use site::{Host, Hosts, Kind, Project, Site};
pub use threads::{Account, Standing, Thread, ThreadComment, Threads};

/// What rlctl needs of a forge. A project is named by its path, such as `owner/name`.
pub trait Forge: Threads + Ci {
    /// The open pull request from `branch` of the project `head`, into that project, the one it
    /// was forked from, or one of `others`.
    fn find(&self, head: &str, branch: &str, others: &[&str]) -> Result<Option<Pull>>;

    fn pull(&self, project: &str, number: u64) -> Result<Pull>;

    /// The id of the token's account, or `None` if the token may not read it.
    fn viewer(&self) -> Result<Option<u64>>;

    /// The comments that start with `marker`, whoever wrote them, oldest first.
    fn marked(&self, pull: &Pull, marker: &str) -> Result<Vec<Comment>>;

    /// Makes a comment, or replaces the one with the id `replacing`. Tries once.
    fn write(&self, pull: &Pull, replacing: Option<u64>, body: &Body) -> Result<Comment>;

    fn delete(&self, pull: &Pull, id: u64) -> Result<()>;

    /// Waits before a retry. Returns false if no tries or time are left.
    fn back_off(&self, tries: u32) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    /// `None` if the account was deleted.
    pub author: Option<u64>,
    pub body: String,
    pub url: String,
}
