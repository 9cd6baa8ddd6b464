//! The rlctl daemon: RPC server, supervisor and one actor per loop.
//!
//! [`run`] is the daemon. [`Project`], [`RoleAssignments`] and [`try_setup_and_check`] are its
//! checks before a loop starts. They are public so that `init` and `doctor` reach the same
//! conclusions with no daemon running.

mod actor;
mod admission;
mod agent_settings;
mod branch;
mod caller;
mod catch_up;
mod check;
mod clock;
mod conventions;
mod db;
mod diff;
mod envelope;
mod environment;
mod error;
mod folders;
mod forge;
mod gate;
mod gc;
mod instance;
mod logs;
mod outside;
mod report;
mod resources;
mod rpc;
mod secrets;
mod shared_limits;
mod spec;
mod start;
mod stats;
mod step;
mod supervisor;
mod threads;
mod trial;
mod view;
mod workspace;

use std::sync::Arc;

pub use agent_settings::read as agent_settings;
pub use conventions::{Convention, Conventions, Readers};
pub use error::Error;
pub use instance::{Exit, ProcessMode, end_unattended_runs, run};
pub use start::{Project, RoleAssignments, StartRequest, agent};
use threads::{blocking, in_parallel};
use tokio::sync::watch;
pub use trial::{Trial, TrialRun, try_setup_and_check};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The hidden argument with which the binary must enter [`rlctl_process::run_shim`].
pub const SHIM_ARGUMENT: &str = "__shim";

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What every task shares.
#[derive(Debug)]
struct Daemon {
    home: rlctl_protocol::Home,
    db: Arc<db::Db>,
    admission: Arc<admission::Admission>,
    supervisor: supervisor::Supervisor,
    sweeper: gc::Sweeper,
    shutdown: watch::Sender<Option<Shutdown>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shutdown {
    /// End the runs, so that no agent spends money while nothing supervises it.
    EndRuns,
    /// Leave the runs going, for the next daemon to adopt.
    KeepRuns,
}

/// Ignores poisoning: a panic fails only its own call, and no lock here guards a multi-step update.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
