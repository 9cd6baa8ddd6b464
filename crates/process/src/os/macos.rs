//! macOS, untested: orphans are reparented to launchd, and the system's API lists the processes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::{Pid, getpgid, getsid};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Identity, Process};
use crate::environment::MARKER_VARIABLE;

/// Whether a shim without children is certain to have no descendants.
pub(crate) const ADOPTS_ORPHANS: bool = false;

pub(crate) fn become_shim() -> io::Result<()> {
    Ok(())
}

pub(crate) fn own_exe() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// The time of boot would not do, since it changes whenever the clock is set.
pub(crate) fn boot_id() -> io::Result<String> {
    let mut sysctl = Command::new("/usr/sbin/sysctl");
    sysctl.args(["-n", "kern.bootsessionuuid"]).env_clear().stdin(Stdio::null());
    let output = sysctl.output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("sysctl failed ({})", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(crate) fn identify(pid: Pid) -> io::Result<Identity> {
    let pid = sysinfo::Pid::from_u32(pid.as_raw().cast_unsigned());
    let table = read(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing());
    table.process(pid).map(identity).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub(crate) fn processes() -> io::Result<Vec<Process>> {
    let table = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
    Ok(table.processes().values().filter_map(row).collect())
}

/// The processes that were started with `marker` in their environment. The system hides the
/// environment of its own programs, such as `/bin/sh`.
pub(crate) fn marked_with(marker: &str) -> io::Result<HashSet<Pid>> {
    let entry = OsString::from(format!("{MARKER_VARIABLE}={marker}"));
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    let table = read(ProcessesToUpdate::All, details);
    let marked = table.processes().values().filter(|process| process.environ().contains(&entry));
    Ok(marked.map(|process| identity(process).pid()).collect())
}

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(which, false, details.without_tasks());
    system
}

fn identity(process: &sysinfo::Process) -> Identity {
    Identity { pid: process.pid().as_u32().cast_signed(), start: process.start_time().to_string() }
}

/// `None` for the kernel, and for a process that has exited since it was listed.
fn row(process: &sysinfo::Process) -> Option<Process> {
    let id = identity(process);
    let parent = Pid::from_raw(process.parent()?.as_u32().cast_signed());
    let group = getpgid(Some(id.pid())).ok()?;
    let session = getsid(Some(id.pid())).ok()?;
    Some(Process { id, parent, group, session, dead: process.status() == ProcessStatus::Zombie })
}
