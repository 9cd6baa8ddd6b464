//! Runs blocking work off the thread that serves the clients, and keeps it stoppable.
//!
//! Each git command belongs to the [`Scope`] of its thread. The functions here carry the caller's
//! scope over to the thread that does the work.

use std::sync::OnceLock;

use rlctl_process::Scope;
use rlctl_protocol::Home;
use rlctl_protocol::review::sha256;

use crate::Result;

/// The scope above all others in this process.
static DAEMON_SCOPE: OnceLock<Scope> = OnceLock::new();

tokio::task_local! {
    static TASK_SCOPE: Scope;
}

/// The marker that the child processes of this state folder's daemon carry, so that a later process
/// can find and end them.
pub(crate) fn process_marker(home: &Home) -> String {
    sha256(home.state().as_os_str().as_encoded_bytes())
}

/// Call it before any other function here.
pub(crate) fn mark_child_processes(home: &Home) {
    DAEMON_SCOPE.get_or_init(|| Scope::marked(process_marker(home)));
}

pub(crate) fn daemon_scope() -> &'static Scope {
    DAEMON_SCOPE.get_or_init(Scope::default)
}

/// Runs `task` so that all its calls of [`blocking`] use `scope`.
pub(crate) async fn in_scope<T>(scope: Scope, task: impl Future<Output = T>) -> T {
    TASK_SCOPE.scope(scope, task).await
}

/// Runs git, SQLite or file work on another thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let scope = TASK_SCOPE.try_with(Scope::clone).unwrap_or_else(|_| daemon_scope().child());
    tokio::task::spawn_blocking(move || scope.enter(work)).await?
}

/// Does two pieces of blocking work at the same time.
pub(crate) fn in_parallel<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let scope = Scope::current();
    std::thread::scope(|threads| {
        let second = threads.spawn(|| scope.enter(second));
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
