//! Stop requests, from the sender to the shim.
//!
//! A request is sent in two ways: as an empty file, for a shim that is not listening yet, and as a
//! byte in a FIFO, which wakes the shim and needs no disk space. The sender creates the file before
//! it opens the FIFO, and the shim opens the FIFO before it looks for the file, so at least one
//! arrives.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::error::{IoContext, Result};
use crate::run_dir::RunDir;
use crate::state::End;

/// Why a run is asked to stop. Both stop it the same way; they differ in the [`End`] recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// Its result is no longer wanted.
    Requested,
    /// It printed its result but has not exited.
    Answered,
}

impl StopReason {
    /// In order of precedence, for requests that arrive together.
    const ALL: [Self; 2] = [Self::Requested, Self::Answered];

    fn byte(self) -> u8 {
        match self {
            Self::Requested => b'r',
            Self::Answered => b'a',
        }
    }

    pub(crate) fn end(self) -> End {
        match self {
            Self::Requested => End::Stopped,
            Self::Answered => End::Answered,
        }
    }
}

pub(crate) fn create_fifo(dir: &RunDir) -> Result<()> {
    let path = dir.fifo_path();
    match mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
        Err(Errno::EEXIST) => Ok(()),
        created => created.context("create", &path),
    }
}

pub(crate) fn request(dir: &RunDir, reason: StopReason) -> Result<()> {
    let path = dir.stop_path(reason);
    let file_created =
        dir.create().and_then(|()| File::create(&path).map(drop).context("create", &path));
    // Opening fails at once when no shim listens.
    let sent =
        fifo_options().open(dir.fifo_path()).and_then(|mut fifo| fifo.write_all(&[reason.byte()]));
    sent.or(file_created)
}

/// Everything that wakes the shim: stop requests, signals and the deaths of its children.
pub(crate) struct Inbox {
    dir: RunDir,
    fifo: File,
    signalled: Arc<AtomicBool>,
    received: Option<StopReason>,
}

impl Inbox {
    /// Takes over this process's handling of TERM, INT, HUP and CHLD, and clears its signal mask.
    pub(crate) fn open(dir: &RunDir) -> Result<Self> {
        let path = dir.fifo_path();
        // Being a writer as well keeps the FIFO from reporting end-of-file after each sender.
        let fifo = fifo_options().read(true).open(&path).context("open", &path)?;
        let inbox = Self { dir: dir.clone(), fifo, signalled: Arc::default(), received: None };
        inbox.route_signals().context("route signals to", &path)?;
        Ok(inbox)
    }

    /// The first stop request, if any has arrived.
    pub(crate) fn stop_reason(&mut self) -> Option<StopReason> {
        if self.signalled.load(Ordering::Relaxed) {
            self.received.get_or_insert(StopReason::Requested);
        }
        self.received = self.received.or_else(|| {
            StopReason::ALL.into_iter().find(|&reason| self.dir.stop_path(reason).exists())
        });
        self.received
    }

    /// Sleeps until something may have happened since the last call, or for about `limit`.
    pub(crate) fn wait(&mut self, limit: Duration) {
        // Rounded up, or the last millisecond before a deadline would be a busy loop.
        let timeout = PollTimeout::try_from(limit.as_micros().div_ceil(1000));
        let mut fds = [PollFd::new(self.fifo.as_fd(), PollFlags::POLLIN)];
        match poll(&mut fds, timeout.unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => {}
            // Fall back to sleeping, since the shim must keep supervising the run.
            Err(_) => thread::sleep(limit),
        }

        let mut bytes = Vec::new();
        // Always ends in `WouldBlock`, and keeps what it read until then.
        let _ = self.fifo.read_to_end(&mut bytes);
        self.received = self
            .received
            .or_else(|| StopReason::ALL.into_iter().find(|reason| bytes.contains(&reason.byte())));
    }

    fn route_signals(&self) -> io::Result<()> {
        // Actions run in the order of registration, so the flag is set before the wake-up.
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&self.signalled))?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, self.fifo.try_clone()?)?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

fn fifo_options() -> OpenOptions {
    let mut options = File::options();
    options.write(true).custom_flags(OFlag::O_NONBLOCK.bits());
    options
}
