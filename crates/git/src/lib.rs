//! The one place where rlctl builds git commands.
//!
//! - [`Git`] is a caller's environment and the `git` on its `PATH`.
//! - [`Repo`] is what all worktrees of a repository share: objects and refs.
//! - [`Checkout`] is one of the user's worktrees. Only delivery ever writes to it.
//! - [`Worktree`] is one of rlctl's own, which agents may leave in any state.
//!
//! Every call blocks, and every handle is cheap to clone. Commands run with a fixed locale, without
//! hooks or prompts, and under a deadline. Only push and fetch use the network.
//! Names and paths from outside reach git as data,
//! never as options, revision expressions or patterns. In results, bytes of a path that are not
//! UTF-8 are replaced.

mod base;
mod checkout;
mod child;
mod command;
mod commit_settings;
mod commit_trace;
mod continuity;
mod delivery;
mod diff;
mod env;
mod error;
mod files;
mod git;
mod in_place;
mod index;
mod layout;
mod merge;
mod private;
mod reflog;
mod refs;
mod remote;
mod repo;
mod snapshot;
mod stash;
mod tree;
mod worktree;

pub use base::{Base, Branches};
pub use checkout::Checkout;
pub use continuity::{Continuity, Span};
pub use delivery::Presence;
pub use diff::{Diff, DiffOptions, FilePatch};
pub use env::{Env, is_local_env_var};
pub use error::{Error, Result, shell_word};
pub use git::{Git, MIN_VERSION};
pub use layout::Operation;
pub use reflog::Rename;
pub use remote::{Destination, PushCommand, Remotes};
pub use repo::{Commit, Repo};
pub use rlctl_bulk::Bulk;
pub use snapshot::Snapshot;
pub use stash::StashEntry;
pub use tree::Entry;
pub use worktree::{CommitCommand, Staged, Worktree};
