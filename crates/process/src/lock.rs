//! The lock that tells whether a shim is alive.
//!
//! The launcher takes it exclusively and hands it to the shim as its stdin. Observers take it
//! shared, so they never mistake each other for a shim.
//!
//! An flock belongs to the open file, and any thread's fork holds a copy of that until it execs.
//! Closing therefore may not release it, so a [`Lock`] unlocks explicitly.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

/// How long to wait for observers. They hold the lock for microseconds, unless they are suspended.
const OBSERVER_TIMEOUT: Duration = Duration::from_secs(10);
const OBSERVER_POLL_INTERVAL: Duration = Duration::from_micros(200);

/// A held lock, exclusive or shared.
pub(crate) struct Lock {
    /// `None` once the lock is the shim's.
    file: Option<File>,
}

impl Lock {
    /// Takes the lock for a launch, or returns `None` if a shim or another launcher has it.
    pub(crate) fn claim(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options().append(true).create(true).open(path)?;
        let began = Instant::now();
        while !acquired(file.try_lock())? {
            if Self::try_observe(path)?.is_none() {
                return Ok(None);
            }
            if began.elapsed() > OBSERVER_TIMEOUT {
                return Err(ErrorKind::TimedOut.into());
            }
            thread::sleep(OBSERVER_POLL_INTERVAL);
        }
        Ok(Some(Self { file: Some(file) }))
    }

    /// Spawns the shim and leaves the lock to it.
    pub(crate) fn hand_over(mut self, mut shim: Command) -> io::Result<Child> {
        if let Some(file) = &self.file {
            shim.stdin(file.try_clone()?);
        }
        let child = shim.spawn()?;
        self.file = None;
        Ok(child)
    }

    /// The shim's side of [`Self::hand_over`].
    pub(crate) fn inherit(path: &Path) -> io::Result<Self> {
        let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let given = file.metadata()?;
        let expected = fs::metadata(path)?;
        if (given.dev(), given.ino()) != (expected.dev(), expected.ino()) {
            return Err(io::Error::other("the shim was not started by a launcher"));
        }
        Ok(Self { file: Some(file) })
    }

    /// Keeps launchers out while the folder is read, or returns `None` if the run is alive.
    pub(crate) fn try_observe(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        Ok(acquired(file.try_lock_shared())?.then(|| Self { file: Some(file) }))
    }

    /// Like [`Self::try_observe`], but blocks while the run is alive.
    pub(crate) fn observe(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        loop {
            match file.lock_shared() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                locked => return locked.map(|()| Self { file: Some(file) }),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            // Should this fail, the last close still releases the lock.
            let _ = file.unlock();
        }
    }
}

fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_held_by_a_fork_does_not_keep_the_lock() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("lock");
        let lock = Lock::claim(&path).unwrap().unwrap();
        let _copy = lock.file.as_ref().unwrap().try_clone().unwrap();
        assert!(Lock::try_observe(&path).unwrap().is_none());
        drop(lock);
        assert!(Lock::try_observe(&path).unwrap().is_some());
    }
}
