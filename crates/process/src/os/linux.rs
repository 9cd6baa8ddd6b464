//! Linux: orphans are reparented to the shim, and `/proc` lists the processes.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use nix::sys::prctl;
use nix::unistd::Pid;
use procfs::process::{Stat, all_processes};

use super::{Identity, Process};
use crate::environment::MARKER_VARIABLE;

/// Whether a shim without children is certain to have no descendants.
pub(crate) const ADOPTS_ORPHANS: bool = true;

pub(crate) fn become_shim() -> io::Result<()> {
    // `top` would otherwise call the process `exe`.
    let _ = prctl::set_name(c"rlctl-shim");
    Ok(prctl::set_child_subreaper(true)?)
}

/// After an upgrade, `current_exe` names a deleted file, while this link still works.
pub(crate) fn own_exe() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(crate) fn boot_id() -> io::Result<String> {
    let id = procfs::sys::kernel::random::boot_id().map_err(io::Error::other)?;
    Ok(id.trim().to_owned())
}

pub(crate) fn identify(pid: Pid) -> io::Result<Identity> {
    let stat = procfs::process::Process::new(pid.as_raw()).and_then(|process| process.stat());
    Ok(row(&stat.map_err(io::Error::other)?).id)
}

pub(crate) fn processes() -> io::Result<Vec<Process>> {
    Ok(readable()?.filter_map(|process| process.stat().ok()).map(|stat| row(&stat)).collect())
}

/// The processes that were started with `marker` in their environment.
pub(crate) fn marked_with(marker: &str) -> io::Result<HashSet<Pid>> {
    let is_marked = |process: &procfs::process::Process| {
        process.environ().is_ok_and(|env| {
            env.get(OsStr::new(MARKER_VARIABLE)).is_some_and(|value| value == marker)
        })
    };
    Ok(readable()?.filter(is_marked).map(|process| Pid::from_raw(process.pid)).collect())
}

/// Skips processes that vanish during the walk, and those hidden from this user.
fn readable() -> io::Result<impl Iterator<Item = procfs::process::Process>> {
    Ok(all_processes().map_err(io::Error::other)?.flatten())
}

fn row(stat: &Stat) -> Process {
    Process {
        id: Identity { pid: stat.pid, start: stat.starttime.to_string() },
        parent: Pid::from_raw(stat.ppid),
        group: Pid::from_raw(stat.pgrp),
        session: Pid::from_raw(stat.session),
        // A process whose main thread has exited shows as a zombie while the others run on.
        dead: matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1,
    }
}
