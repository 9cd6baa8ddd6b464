//! Watches a started program until it and all its descendants are gone.
//!
//! No I/O error ends the watch: whatever else fails, the processes must still be ended.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, kill};
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{WaitOptions, WaitStatus};

use crate::error::{IoContext, Result};
use crate::os;
use crate::process_set::{ProcessSet, Survivors};
use crate::relay::Relay;
use crate::run_dir::RunDir;
use crate::spec::{Signal, Spec};
use crate::state::{End, Exit};
use crate::stop::Inbox;

/// How often the output is measured. Exits, stop requests and deadlines do not wait for it.
const TICK: Duration = Duration::from_millis(100);
/// How often to scan for descendants on a system where the shim cannot adopt orphans.
const DESCENDANT_SCAN_INTERVAL: Duration = Duration::from_secs(1);
/// How much a program may write beyond its output limit while it is stopping. Enough for a final
/// result.
const SHUTDOWN_OUTPUT_BYTES: u64 = 16 << 20;

pub(crate) struct Watchdog {
    spec: Spec,
    children: Children,
    process_set: ProcessSet,
    output: Output,
    started: Instant,
}

impl Watchdog {
    pub(crate) fn new(
        spec: Spec,
        program: Pid,
        process_set: ProcessSet,
        inbox: Inbox,
        output: Output,
    ) -> Self {
        let children = Children { inbox, program, status: None, any_left: true };
        Self { spec, children, process_set, output, started: Instant::now() }
    }

    pub(crate) fn run(mut self) -> Result<Exit, Survivors> {
        let mut end = self.watch();
        self.ask_to_stop();
        self.process_set.end(|process_set, limit| {
            self.children.wait_until(limit, |children| {
                !children.any_left && (os::ADOPTS_ORPHANS || process_set.is_gone())
            })
        })?;
        if let Some(relay) = self.output.relay.take() {
            relay.finish();
            if end == End::Exited && self.output.size() > self.spec.output_limit {
                end = End::OutputLimit;
            }
        }
        let status = self.children.status;
        Ok(Exit {
            end,
            code: status.and_then(WaitStatus::exit_status),
            signal: status.and_then(WaitStatus::terminating_signal),
            took: self.started.elapsed(),
        })
    }

    /// Returns as soon as the run has a reason to end.
    fn watch(&mut self) -> End {
        let mut size = 0;
        let mut last_output = self.started;
        let mut last_scan = self.started;
        loop {
            self.children.reap();
            let previous_size = std::mem::replace(&mut size, self.output.size());
            if size != previous_size {
                last_output = Instant::now();
            }
            // Limits are compared with elapsed time, as adding one to an `Instant` can overflow.
            let time_left = self.spec.timeout.saturating_sub(self.started.elapsed());

            // Checked before the exit status, so that the result does not depend on the timing of
            // the polls.
            if size > self.spec.output_limit {
                return End::OutputLimit;
            }
            if self.children.status.is_some() {
                return End::Exited;
            }
            if let Some(reason) = self.children.inbox.stop_reason() {
                return reason.end();
            }
            if time_left.is_zero() {
                return End::TimedOut;
            }
            if self.spec.idle_timeout.is_some_and(|limit| last_output.elapsed() >= limit) {
                return End::Idle;
            }

            if !os::ADOPTS_ORPHANS && last_scan.elapsed() >= DESCENDANT_SCAN_INTERVAL {
                let _ = self.process_set.scan();
                last_scan = Instant::now();
            }
            self.children.inbox.wait(time_left.min(TICK));
        }
    }

    /// Works through the spec's stop signals for as long as the program lives.
    fn ask_to_stop(&mut self) {
        let max_output =
            self.spec.output_limit.max(self.output.size()).saturating_add(SHUTDOWN_OUTPUT_BYTES);
        for step in &self.spec.stop {
            self.children.signal_program(step.signal);
            self.children.wait_until(step.grace, |children| {
                children.status.is_some() || self.output.size() > max_output
            });
        }
    }
}

/// The shim's children: the program, and the orphans it adopts.
struct Children {
    inbox: Inbox,
    program: Pid,
    /// The program's exit status, once it is reaped.
    status: Option<WaitStatus>,
    any_left: bool,
}

impl Children {
    /// Reaps until `done` holds or `limit` has passed, and tells whether it holds.
    fn wait_until(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let began = Instant::now();
        loop {
            self.reap();
            if done(self) {
                return true;
            }
            let left = limit.saturating_sub(began.elapsed());
            if left.is_zero() {
                return false;
            }
            self.inbox.wait(left.min(TICK));
        }
    }

    fn reap(&mut self) {
        loop {
            // nix 0.32 loses the status of a child that died of a real-time signal.
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.program.as_raw() => {
                    self.status.get_or_insert(status);
                }
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => {
                    self.any_left = false;
                    return;
                }
                Ok(None) | Err(_) => return,
            }
        }
    }

    fn signal_program(&self, signal: Signal) {
        // Once the program is reaped, its pid may have been reused.
        if self.status.is_some() {
            return;
        }
        let signal = match signal {
            Signal::Int => signal::SIGINT,
            Signal::Term => signal::SIGTERM,
        };
        // A suspended program acts on the signal only when continued. Errors are ignored, since all
        // remaining processes are killed afterwards.
        for signal in [signal, signal::SIGCONT] {
            let _ = kill(self.program, signal);
        }
    }
}

/// The files a run writes to. Unlike a pipe, a file never blocks the writer or needs a reader.
pub(crate) struct Output {
    stdout: File,
    /// `None` when merged into stdout.
    stderr: Option<File>,
    relay: Option<Relay>,
}

impl Output {
    pub(crate) fn open(dir: &RunDir, spec: &Spec) -> Result<Self> {
        let open = |path: PathBuf| File::options().append(true).open(&path).context("open", &path);
        let stderr = if spec.merge_output { None } else { Some(open(dir.stderr_path())?) };
        Ok(Self { stdout: open(dir.stdout_path())?, stderr, relay: None })
    }

    /// The program's stdout and stderr.
    pub(crate) fn for_program(&mut self) -> io::Result<(Stdio, Stdio)> {
        if let Some(stderr) = &self.stderr {
            return Ok((self.stdout.try_clone()?.into(), stderr.try_clone()?.into()));
        }
        let (relay, pipe) = Relay::to(self.stdout.try_clone()?)?;
        self.relay = Some(relay);
        Ok((pipe.try_clone()?.into(), pipe.into()))
    }

    fn size(&self) -> u64 {
        let size = |file: &File| file.metadata().map_or(0, |file| file.len());
        size(&self.stdout).saturating_add(self.stderr.as_ref().map_or(0, size))
    }
}
