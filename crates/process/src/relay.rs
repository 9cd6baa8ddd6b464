//! Copies everything written to a pipe into a file.
//!
//! On Linux, `> /dev/stderr` in a script reopens whatever the descriptor refers to. That would
//! truncate a file, but is harmless for a pipe.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The most that a pipe can hold, unless root has raised it.
const PIPE_BYTES: usize = 1 << 20;

pub(crate) struct Relay {
    thread: JoinHandle<()>,
    /// Closed to tell the thread that the run is over.
    shutdown_writer: PipeWriter,
}

impl Relay {
    pub(crate) fn to(file: File) -> io::Result<(Self, PipeWriter)> {
        let (source, pipe) = io::pipe()?;
        let (shutdown_reader, shutdown_writer) = io::pipe()?;
        let thread = thread::Builder::new().spawn(move || copy(&source, &shutdown_reader, file))?;
        Ok((Self { thread, shutdown_writer }, pipe))
    }

    /// Copies what is already in the pipe, without waiting for end-of-file. A process outside the
    /// run, such as an ssh master, could keep the pipe open for ever.
    pub(crate) fn finish(self) {
        drop(self.shutdown_writer);
        let _ = self.thread.join();
    }
}

fn copy(mut source: &PipeReader, shutdown_reader: &PipeReader, mut file: File) {
    let mut buffer = vec![0; 64 << 10];
    let mut bytes_after_shutdown = 0;
    while bytes_after_shutdown < PIPE_BYTES {
        let mut fds =
            [source, shutdown_reader].map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        if poll(&mut fds, PollTimeout::NONE).is_err() {
            continue;
        }
        let [has_bytes, is_shutting_down] = fds.map(|fd| fd.any().unwrap_or(true));
        match has_bytes.then(|| source.read(&mut buffer)) {
            Some(Ok(length @ 1..)) => {
                // On a full disk the output is lost, but the program is not held up.
                let _ = file.write_all(&buffer[..length]);
                bytes_after_shutdown += if is_shutting_down { length } else { 0 };
            }
            _ => return,
        }
    }
}
