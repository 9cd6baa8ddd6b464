//! A pipe that drains into a file.
//!
//! On Linux, `> /dev/stderr` in a script opens anew whatever the descriptor names. That would
//! truncate a file, and does no harm to a pipe.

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
    going: PipeWriter,
}

impl Relay {
    pub(crate) fn to(file: File) -> io::Result<(Self, PipeWriter)> {
        let ((source, pipe), (over, going)) = (io::pipe()?, io::pipe()?);
        let thread = thread::Builder::new().spawn(move || copy(&source, &over, file))?;
        Ok((Self { thread, going }, pipe))
    }

    /// Waits for what is in the pipe but not for its end, which a process outside the run, such as
    /// an ssh master, could put off for ever.
    pub(crate) fn finish(self) {
        drop(self.going);
        let _ = self.thread.join();
    }
}

fn copy(mut source: &PipeReader, over: &PipeReader, mut file: File) {
    let mut buffer = vec![0; 64 << 10];
    let mut after_the_end = 0;
    while after_the_end < PIPE_BYTES {
        let mut fds = [source, over].map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        if poll(&mut fds, PollTimeout::NONE).is_err() {
            continue;
        }
        let [has_bytes, is_over] = fds.map(|fd| fd.any().unwrap_or(true));
        match has_bytes.then(|| source.read(&mut buffer)) {
            Some(Ok(length @ 1..)) => {
                // On a full disk the output is lost, but the program is not held up.
                let _ = file.write_all(&buffer[..length]);
                after_the_end += if is_over { length } else { 0 };
            }
            _ => return,
        }
    }
}
