//! The rlctl daemon: RPC server, supervisor and one actor per loop.
//!
//! [`run`] is the daemon. [`Project`], [`Cast`] and [`rehearse`] are what it does before a loop
//! starts, for the set-up commands, which must come to the same conclusions without it.

mod actor;
mod admission;
mod clock;
mod db;
mod envelope;
mod environment;
mod error;
mod folders;
mod forge;
mod gate;
mod gc;
mod instance;
mod logs;
mod rehearsal;
mod report;
mod rpc;
mod secrets;
mod spec;
mod start;
mod stats;
mod step;
mod supervisor;
mod view;
mod workspace;

use std::sync::Arc;

pub use error::Error;
pub use instance::{Attachment, Exit, end_unattended_runs, run};
pub use rehearsal::{Rehearsal, Rehearsed, rehearse};
pub use start::{Cast, Project, agent};
use tokio::sync::watch;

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
    /// So that nothing bills unseen.
    EndRuns,
    /// For a successor to adopt.
    KeepRuns,
}

/// Runs git, SQLite or file work off the one thread that serves every client.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// For two pieces of blocking work that each wait on git.
fn side_by_side<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let there = scope.spawn(there);
        (here(), there.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// A panic elsewhere costs one call, and no lock here guards a half-made update.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
