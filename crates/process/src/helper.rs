//! Short-lived child processes that need no shim: git, an agent's `--version`, `gh auth token`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::environment::MARKER_VARIABLE;
use crate::scope::Scope;
use crate::{os, process_set};

/// A helper that finishes within this time is not interrupted by its scope, and does not count
/// against the scope's time limit. This lets git still save the files of a stopped run.
pub const HELPER_GRACE: Duration = Duration::from_secs(5);

/// The longest interval between polls while waiting for a helper.
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(5);
const ORPHAN_POLL: Duration = Duration::from_millis(20);
/// The time between SIGTERM, on which git removes its lock files, and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(1);

/// A child process that belongs to the [`Scope`] in which it was started. Dropping it before it has
/// exited ends it, with its process group.
#[derive(Debug)]
pub struct Helper {
    child: Child,
    name: String,
    scope: Scope,
    started: Instant,
    timeout: Duration,
    is_overdue: bool,
}

impl Helper {
    /// `name` is for messages.
    pub fn spawn(command: &mut Command, name: &str, timeout: Duration) -> io::Result<Self> {
        let scope = Scope::current();
        if let Some(marker) = scope.marker() {
            command.env(MARKER_VARIABLE, marker);
        }
        // Outside the foreground group, a prompt on the terminal cannot take the user's input.
        let child = command.process_group(0).spawn()?;
        let name = format!("`{name}`");
        let started = Instant::now();
        Ok(Self { child, name, scope, started, timeout, is_overdue: false })
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdout.take(), self.child.stderr.take())
    }

    /// Fails once the helper must no longer be waited for: with [`io::ErrorKind::TimedOut`] after
    /// its own timeout, or with the [`Interruption`](crate::Interruption) of its scope.
    pub fn check_time(&mut self) -> io::Result<()> {
        let time = self.started.elapsed();
        let result = if time >= self.timeout {
            Err(io::ErrorKind::TimedOut.into())
        } else if time >= HELPER_GRACE {
            self.scope.check(&self.name, time).map_err(io::Error::other)
        } else {
            Ok(())
        };
        self.is_overdue = result.is_err();
        result
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Waits until it exits, or until [`Self::check_time`] fails.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        // Start with a short interval, since a command that has closed its output exits almost at
        // once.
        let mut pause = Duration::from_micros(20);
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            self.check_time()?;
            thread::sleep(pause);
            pause = (pause * 2).min(MAX_POLL_INTERVAL);
        }
    }

    /// Errors from the signals are ignored, since they only mean that the processes are already
    /// gone.
    fn end(&mut self) {
        // Until the child is reaped, the group's id cannot have passed to anyone else.
        let group = Pid::from_raw(self.child.id().cast_signed());
        // This reads the whole process table, so it is skipped when the caller merely stopped
        // reading the output early.
        if self.is_overdue
            && let Ok(identity) = os::identify(group)
        {
            process_set::end_with_descendants(identity);
        }
        let _ = killpg(group, Signal::SIGTERM);
        let began = Instant::now();
        while matches!(self.try_wait(), Ok(None)) && began.elapsed() < TERM_GRACE {
            thread::sleep(Duration::from_micros(200));
        }
        let _ = killpg(group, Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if matches!(self.try_wait(), Ok(None)) {
            self.end();
        }
        let time = self.started.elapsed();
        if time >= HELPER_GRACE {
            self.scope.add_time(time);
        }
    }
}

/// Ends the helpers that carry the marker of [`Scope::marked`], and blocks until they are gone.
pub fn end_helpers(marker: &str) -> io::Result<()> {
    marked_helpers(marker)?.iter().for_each(end_found_helper);
    Ok(())
}

/// Like [`end_helpers`], but only for those that an earlier process left behind. They first get
/// [`HELPER_GRACE`] to finish.
pub fn end_orphaned_helpers(marker: &str) -> io::Result<()> {
    let began = Instant::now();
    loop {
        let mut orphans = marked_helpers(marker)?;
        orphans.retain(|helper| helper.parent != Pid::this());
        if orphans.is_empty() || began.elapsed() >= HELPER_GRACE {
            orphans.iter().for_each(end_found_helper);
            return Ok(());
        }
        thread::sleep(ORPHAN_POLL);
    }
}

/// A service that a helper started, such as `gpg-agent`, has the marker too. It is left out because
/// it either leads a session or leads no process group, while a helper leads a group and no session.
fn marked_helpers(marker: &str) -> io::Result<Vec<os::Process>> {
    let marked = os::marked_with(marker)?;
    if marked.is_empty() {
        return Ok(Vec::new());
    }
    let is_helper = |process: &os::Process| {
        let pid = process.id.pid();
        marked.contains(&pid) && process.group == pid && process.session != pid
    };
    Ok(os::processes()?.into_iter().filter(is_helper).collect())
}

fn end_found_helper(helper: &os::Process) {
    process_set::end_with_descendants(helper.id.clone());
    let _ = killpg(helper.id.pid(), Signal::SIGKILL);
}
