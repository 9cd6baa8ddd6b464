//! The daemon's own resource limits.

use std::sync::OnceLock;

use rlctl_process::Ulimits;

/// The most clients that may be connected at once, however many files the daemon may open.
const MAX_CLIENTS: usize = 1024;

static INHERITED: OnceLock<Ulimits> = OnceLock::new();

/// The limits that the daemon was started with. A run gets them if its caller sent none.
pub(crate) fn inherited_ulimits() -> &'static Ulimits {
    INHERITED.get_or_init(rlctl_process::current_ulimits)
}

/// Raises the limit on open files, and returns how many clients may be connected at once.
pub(crate) fn raise_open_file_limit() -> usize {
    inherited_ulimits();
    // The rest is kept for runs, git and the database.
    let for_clients = rlctl_process::raise_open_file_limit() / 4;
    usize::try_from(for_clients).map_or(MAX_CLIENTS, |clients| clients.min(MAX_CLIENTS))
}
