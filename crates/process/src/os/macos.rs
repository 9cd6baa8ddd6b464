//! macOS, untested: orphans are reparented to launchd, and `ps` lists the processes.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::{Pid, getsid};

use super::{Identity, Process};
use crate::environment::MARKER_VARIABLE;

const COLUMNS: &str = "pid=,ppid=,pgid=,state=,lstart=";

/// Whether a shim without children is certain to have no descendants.
pub(crate) const ADOPTS_ORPHANS: bool = false;

pub(crate) fn become_shim() -> io::Result<()> {
    Ok(())
}

pub(crate) fn own_exe() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn boot_id() -> io::Result<String> {
    Ok(output_of("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"])?.trim().to_owned())
}

pub(crate) fn identify(pid: Pid) -> io::Result<Identity> {
    let line = output_of("/bin/ps", &["-o", COLUMNS, "-p", &pid.to_string()])?;
    row(&line).map(|process| process.id).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub(crate) fn processes() -> io::Result<Vec<Process>> {
    Ok(output_of("/bin/ps", &["-A", "-o", COLUMNS])?.lines().filter_map(row).collect())
}

/// The processes that were started with `marker` in their environment.
pub(crate) fn marked_with(marker: &str) -> io::Result<HashSet<Pid>> {
    let entry = format!("{MARKER_VARIABLE}={marker}");
    let table = output_of("/bin/ps", &["-A", "-E", "-ww", "-o", "pid=,command="])?;
    let marked = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = Pid::from_raw(words.next()?.parse().ok()?);
        words.any(|word| word == entry).then_some(pid)
    };
    Ok(table.lines().filter_map(marked).collect())
}

fn row(line: &str) -> Option<Process> {
    let mut words = line.split_whitespace();
    let mut next_pid = || words.next()?.parse().ok().map(Pid::from_raw);
    let pid = next_pid()?;
    let parent = next_pid()?;
    let group = next_pid()?;
    // `getsid(0)` would answer for the caller.
    if pid.as_raw() == 0 {
        return None;
    }
    // `ps` cannot print session ids. Asking also drops what has exited since, such as `ps` itself.
    let session = getsid(Some(pid)).ok()?;
    let dead = words.next()?.starts_with('Z');
    let start = words.collect::<Vec<_>>().join(" ");
    Some(Process { id: Identity { pid: pid.as_raw(), start }, parent, group, session, dead })
}

fn output_of(program: &str, args: &[&str]) -> io::Result<String> {
    // Start times must read the same in every locale and time zone.
    let output = Command::new(program)
        .args(args)
        .env_clear()
        .env("TZ", "UTC")
        .stdin(Stdio::null())
        .output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{program} failed ({})", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
