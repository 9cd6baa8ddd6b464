//! A running git command: its output as a stream, under a deadline.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{self, ChildStderr, ChildStdout, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use rlctl_process::Helper;

use crate::command::text;
use crate::{Error, Result};

/// How much of the end of stderr is kept.
const STDERR_BYTES: usize = 16 * 1024;
/// How often to check whether a command that prints nothing has exited, in milliseconds.
const POLL_MS: u8 = 50;

/// Reading gives stdout. Dropping it before the command has ended kills the process group.
pub(crate) struct Child {
    process: Helper,
    name: &'static str,
    timeout: Duration,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    stderr_tail: Vec<u8>,
}

impl Child {
    pub fn spawn(
        command: &mut process::Command,
        name: &'static str,
        timeout: Duration,
    ) -> io::Result<Self> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Helper::spawn(command, &format!("git {name}"), timeout)?;
        let (stdout, stderr) = process.take_pipes();
        Ok(Self { process, name, timeout, stdout, stderr, stderr_tail: Vec::new() })
    }

    pub fn collect(mut self) -> Result<(Vec<u8>, Exit)> {
        let stdout = self.read_up_to(u64::MAX)?;
        Ok((stdout, self.finish()?))
    }

    pub fn read_up_to(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut stdout = Vec::new();
        self.take(limit).read_to_end(&mut stdout).map_err(|error| self.error(error))?;
        Ok(stdout)
    }

    /// Discards what is left of the output, and waits.
    pub fn finish(mut self) -> Result<Exit> {
        io::copy(&mut self, &mut io::sink()).map_err(|error| self.error(error))?;
        let status = self.process.wait().map_err(|error| self.error(error))?;
        Ok(Exit {
            name: self.name,
            code: status.code(),
            stderr: text(self.stderr_tail.trim_ascii()),
        })
    }

    /// Which of stdout and stderr can be read without blocking.
    fn ready(&self, wait_ms: u8) -> io::Result<(bool, bool)> {
        let pipes = [self.stdout.as_ref().map(AsFd::as_fd), self.stderr.as_ref().map(AsFd::as_fd)];
        let mut fds: Vec<_> =
            pipes.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        while let Err(errno) = poll(&mut fds, wait_ms) {
            if errno != Errno::EINTR {
                return Err(errno.into());
            }
        }
        let ready = |fd: Option<&PollFd>| fd.and_then(PollFd::any).unwrap_or(false);
        Ok((
            self.stdout.is_some() && ready(fds.first()),
            self.stderr.is_some() && ready(fds.last()),
        ))
    }

    fn read_stderr(&mut self) -> io::Result<()> {
        let Some(stderr) = &mut self.stderr else { return Ok(()) };
        let mut chunk = [0; 4096];
        match stderr.read(&mut chunk)? {
            0 => self.stderr = None,
            n => self.stderr_tail.extend_from_slice(&chunk[..n]),
        }
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_BYTES));
        Ok(())
    }

    fn error(&self, source: io::Error) -> Error {
        match source.kind() {
            io::ErrorKind::TimedOut => Error::TimedOut { command: self.name, after: self.timeout },
            _ => Error::Io { path: PathBuf::from("git"), source },
        }
    }
}

impl Read for Child {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let mut exited = false;
        while !buf.is_empty() && (self.stdout.is_some() || self.stderr.is_some()) {
            self.process.check_time()?;
            let (out, err) = self.ready(if exited { 0 } else { POLL_MS })?;
            if err {
                self.read_stderr()?;
            }
            match &mut self.stdout {
                Some(stdout) if out => match stdout.read(buf)? {
                    0 => self.stdout = None,
                    n => return Ok(n),
                },
                _ if err => {}
                // Something that git started, such as a signing agent, still holds the pipes.
                _ if exited => (self.stdout, self.stderr) = (None, None),
                _ => exited = self.process.try_wait()?.is_some(),
            }
        }
        Ok(0)
    }
}

/// How a command ended.
pub(crate) struct Exit {
    name: &'static str,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stderr: String,
}

impl Exit {
    pub fn success(self) -> Result<()> {
        let Self { name, code, stderr } = self;
        if code == Some(0) {
            return Ok(());
        }
        Err(if let Some(path) = quoted(&stderr, "detected dubious ownership in repository at") {
            Error::DubiousOwnership { path }
        } else if let Some(path) = quoted(&stderr, "fatal: not a git repository:") {
            Error::RepositoryGone { path }
        } else if stderr.contains(".lock': File exists") {
            Error::Locked { stderr: stderr.lines().next().unwrap_or_default().to_owned() }
        } else if stderr.contains("promisor remote") {
            Error::MissingObject { stderr }
        } else {
            Error::Failed { command: name, code, stderr }
        })
    }
}

/// Extracts the path from a message of the form `<prefix> '<path>'`.
fn quoted(stderr: &str, prefix: &str) -> Option<PathBuf> {
    let rest = stderr.split_once(prefix)?.1.strip_prefix(" '")?;
    Some(rest.lines().next()?.strip_suffix('\'')?.into())
}
