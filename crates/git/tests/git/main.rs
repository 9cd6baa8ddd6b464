//! Tests against the real git on `PATH`, each in a folder and an environment of its own.

#![allow(clippy::unwrap_used, reason = "helpers fail the way that tests do")]

mod base;
mod branch;
mod bulk;
mod checkout;
mod commit;
mod delivery;
mod diff;
mod process;
mod remote;
mod repo;
mod sandbox;
mod worktree;
