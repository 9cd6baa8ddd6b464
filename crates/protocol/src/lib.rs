//! Wire types and the JSON-RPC interface of the rlctl daemon.
//!
//! A *loop* is one job of the daemon, such as reviewing and fixing a branch. It works in *rounds*,
//! and each agent or command that it starts is a *run*. The *check* is the project's test command.
//! A *prompt loop* (`until`, `every` or `queue`) runs the user's own prompts.
//!
//! To stay compatible with older clients, types only grow: structs are `#[non_exhaustive]`, enums
//! keep values that they do not know, and a field added later has a default.

#![warn(missing_docs)]

mod account;
mod discover;
mod error;
mod event;
pub mod framing;
mod home;
pub mod method;
mod next;
mod options;
pub mod review;
mod sent;
mod stats;
mod words;

pub use account::{
    Checked, Cost, EditedTests, Evaluation, Finding, Fix, Forecast, LeftOut, Loop, LoopId,
    LoopResult, Plan, PullRequest, Remainder, Reuse, Round, Run, Seat, Source, Steering, Tally,
    Tokens, Turn,
};
pub use discover::openrpc;
pub use error::{Error, ErrorKind};
pub use event::{Event, EventData, Progress};
pub use home::Home;
pub use method::Method;
pub use next::{NextAction, NextCommand};
pub use options::{
    Command, FixOptions, Kinded, LimitOptions, OneOrMany, PolicyOptions, PromptOptions,
    ReviewOptions, RoleOptions,
};
pub use stats::{Figures, Report, SourceFigures};
pub use words::{
    Basis, Category, CheckStatus, FindingStatus, Kind, Outcome, Pause, Phase, Role, RunStatus,
    Scope, Severity, SourceKind, State, Verdict,
};

/// How the daemon constructs what it sends. This module is not part of the stable API.
#[doc(hidden)]
pub mod parts {
    pub use crate::account::parts::*;
    pub use crate::event::parts::*;
    pub use crate::method::parts::*;
    pub use crate::review::parts::*;
    pub use crate::stats::parts::*;
}

/// The protocol's number. It changes only if a released client would break.
pub const PROTOCOL: u32 = 1;

/// What a daemon of this version can do.
pub const CAPABILITIES: &[&str] = &[
    "loops.v1",
    "review.v1",
    "gate.v1",
    "forge.v1",
    "green.v1",
    "prompts.v1",
    "requests.v1",
    "ulimits.v1",
];

/// Set in every run. A loop cannot be started under it.
pub const NESTED_VARIABLE: &str = "RLCTL_NESTED";

/// A process's environment.
pub type Env = std::collections::BTreeMap<String, String>;

/// The soft and the hard limit of each resource, by a name such as `nofile`. `None` is unlimited.
pub type Ulimits = std::collections::BTreeMap<String, (Option<u64>, Option<u64>)>;

/// This process's environment, without the variables that are not UTF-8.
pub fn current_env() -> Env {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).collect()
}
