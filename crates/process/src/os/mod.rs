//! What differs between systems. The file of each system offers the same items.

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

pub(crate) use system::{
    ADOPTS_ORPHANS, become_shim, boot_id, identify, marked_with, own_exe, processes,
};

/// Names one process within a boot, even when its pid is reused.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: i32,
    /// Its start time, in a form that is only good for comparing.
    pub(crate) start: String,
}

impl Identity {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.pid)
    }
}

/// A row of the process table.
pub(crate) struct Process {
    pub(crate) id: Identity,
    pub(crate) parent: Pid,
    pub(crate) group: Pid,
    pub(crate) session: Pid,
    /// The process has exited and is waiting to be reaped.
    pub(crate) dead: bool,
}

/// Limits glibc to one malloc arena. By default it creates one per thread, and their memory stays
/// resident after the threads exit.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "the setting has no safe wrapper"))]
pub fn limit_malloc_to_one_arena() {
    // SAFETY: `mallopt` takes two integers and the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}
