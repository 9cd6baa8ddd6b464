//! Supervised subprocesses that outlive whoever launched them.
//!
//! A run does not live under its launcher but under a *shim*: the same binary, executed again
//! and entered through [`run_shim`]. The shim enforces the limits of the [`Spec`], ends every
//! descendant and publishes an [`Exit`]. Launcher and shim share nothing but a folder, the
//! [`RunDir`], so any later process can watch, stop or collect the run.
//!
//! The [`State`] of a run follows from a lock and two records:
//!
//! | Exit record | Lock | Start record | State |
//! |---|---|---|---|
//! | present | | | [`Finished`](State::Finished) |
//! | absent | held | | [`Running`](State::Running) |
//! | absent | free | present | [`Lost`](State::Lost) |
//! | absent | free | absent | [`NotStarted`](State::NotStarted) |
//!
//! The lock is taken before the shim is spawned, and the start record is written before the
//! program is, so the table holds at whatever instant the launcher or the shim is killed.
//! Nothing is synced to disk: a power cut may lose the last seconds of a folder.
//!
//! A short-lived child that need not outlive its parent is a [`Helper`] instead. It has no shim, and
//! is ended through the [`Scope`] in which it was started.
//!
//! Linux is tested. On macOS, which cannot hand orphans to the shim, cleanup is best effort.

mod environment;
mod error;
mod helper;
mod launch;
mod lock;
mod os;
mod process_set;
mod record;
mod relay;
mod resources;
mod run_dir;
mod scope;
mod shim;
mod spec;
mod state;
mod stop;
mod watchdog;

pub use environment::MARKER_VARIABLE;
pub use error::{Error, Result};
pub use helper::{HELPER_GRACE, Helper, end_helpers, end_orphaned_helpers};
pub use launch::{Launched, Shim};
pub use os::limit_malloc_to_one_arena;
pub use resources::{Ulimits, current_ulimits, raise_open_file_limit};
pub use run_dir::RunDir;
pub use scope::{Interruption, Scope, StopGuard};
pub use shim::run_shim;
pub use spec::{Signal, Spec, StopSignal};
pub use state::{End, Exit, State};
pub use stop::StopReason;
