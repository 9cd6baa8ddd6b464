//! A run's folder, and everything that can be done to a run through it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};
use crate::launch::{self, Launched, Shim};
use crate::lock::Lock;
use crate::process_set::{self, StartRecord};
use crate::resources::Ulimits;
use crate::spec::Spec;
use crate::state::State;
use crate::stop::{self, StopReason};
use crate::{os, record};

const PRIVATE: u32 = 0o700;

#[derive(Default, Serialize, Deserialize)]
struct UlimitsRecord {
    ulimits: Ulimits,
}

/// One run's folder. A handle holds no state, so adopting a run is just [`RunDir::new`].
///
/// The caller may keep files of its own there, under any name but `stdin`, `stdout`, `stderr`
/// and those that start with `shim.`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunDir {
    path: PathBuf,
}

impl RunDir {
    /// Names a folder, which need not exist.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Creates the folder and its parents, for the user alone. It may exist already.
    pub fn create(&self) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(PRIVATE)
            .create(&self.path)
            .and_then(|()| fs::set_permissions(&self.path, Permissions::from_mode(PRIVATE)))
            .context("create", &self.path)
    }

    /// Starts the run under a shim. The program gets `env`, the
    /// [`MARKER_VARIABLE`](crate::MARKER_VARIABLE), and no other variable.
    ///
    /// A folder runs its program at most once: unless it is [`State::NotStarted`], this fails
    /// with [`Error::AlreadyLaunched`]. A program that cannot be started is no error here, but
    /// ends as [`End::NotStarted`](crate::End::NotStarted).
    pub fn launch(
        &self,
        shim: &Shim,
        spec: &Spec,
        stdin: &[u8],
        env: &BTreeMap<String, String>,
    ) -> Result<Launched> {
        launch::launch(self, shim, spec, stdin, env)
    }

    /// Sets the resource limits that the program will be launched with. Without any, it inherits
    /// its launcher's.
    pub fn set_ulimits(&self, ulimits: Ulimits) -> Result<()> {
        self.create()?;
        record::publish(&self.ulimits_path(), &UlimitsRecord { ulimits })
    }

    /// The run's current state.
    pub fn state(&self) -> Result<State> {
        self.observe(Lock::try_observe)
    }

    /// Blocks for as long as the run is [`State::Running`], whoever launched it.
    pub fn wait(&self) -> Result<State> {
        self.observe(|path| Lock::observe(path).map(Some))
    }

    /// Asks the run to stop, without waiting for it. Asking again changes nothing.
    ///
    /// A request made before the launch is kept, and the program then never starts.
    pub fn stop(&self, reason: StopReason) -> Result<()> {
        stop::request(self, reason)
    }

    /// Kills the processes of a [`State::Lost`] run that can be identified safely, and blocks until
    /// they are gone. Does nothing in any other state.
    ///
    /// A process escapes if it cleared its environment and nothing else, neither a living
    /// parent nor a shared session, ties it to a process of the run.
    pub fn end_leftovers(&self) -> Result<()> {
        if self.state()? != State::Lost {
            return Ok(());
        }
        let Some(start_record) = record::find::<StartRecord>(&self.start_path())? else {
            return Ok(());
        };
        let boot = os::boot_id().context("read the boot id for", &self.path)?;
        if start_record.boot != boot {
            return Ok(());
        }
        process_set::end_leftovers(&start_record)
            .map_err(|_| Error::Survivors { path: self.path.clone() })
    }

    /// When the run last wrote to stdout or stderr, or else when its launch made those files.
    pub fn last_output(&self) -> Option<SystemTime> {
        [self.stdout_path(), self.stderr_path()]
            .iter()
            .filter_map(|path| fs::metadata(path).ok())
            .filter_map(|file| file.modified().ok())
            .max()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the program reads.
    pub fn stdin_path(&self) -> PathBuf {
        self.path.join("stdin")
    }

    /// What the program printed. Exists once the run is launched.
    ///
    /// Without [`Spec::merge_output`] the file can shrink: on Linux, `> /dev/stdout` in a script
    /// reopens and truncates it.
    pub fn stdout_path(&self) -> PathBuf {
        self.path.join("stdout")
    }

    /// Exists once the run is launched, and stays empty under [`Spec::merge_output`].
    pub fn stderr_path(&self) -> PathBuf {
        self.path.join("stderr")
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.path.join("shim.lock")
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.path.join("shim.log")
    }

    pub(crate) fn fifo_path(&self) -> PathBuf {
        self.path.join("shim.fifo")
    }

    pub(crate) fn spec_path(&self) -> PathBuf {
        self.path.join("shim.spec.json")
    }

    pub(crate) fn ulimits(&self) -> Result<Ulimits> {
        Ok(record::find::<UlimitsRecord>(&self.ulimits_path())?.unwrap_or_default().ulimits)
    }

    fn ulimits_path(&self) -> PathBuf {
        self.path.join("shim.ulimits.json")
    }

    pub(crate) fn start_path(&self) -> PathBuf {
        self.path.join("shim.start.json")
    }

    pub(crate) fn exit_path(&self) -> PathBuf {
        self.path.join("shim.exit.json")
    }

    pub(crate) fn stop_path(&self, reason: StopReason) -> PathBuf {
        self.path.join(match reason {
            StopReason::Requested => "shim.stop.requested",
            StopReason::Answered => "shim.stop.answered",
        })
    }

    /// The state according to the records alone. It is accurate only while the caller holds the
    /// lock.
    pub(crate) fn recorded_state(&self) -> Result<State> {
        if let Some(exit) = record::find(&self.exit_path())? {
            return Ok(State::Finished(exit));
        }
        let start = self.start_path();
        Ok(if fs::exists(&start).context("read", &start)? {
            State::Lost
        } else {
            State::NotStarted
        })
    }

    fn observe(&self, lock: impl FnOnce(&Path) -> io::Result<Option<Lock>>) -> Result<State> {
        // An exit record is final, whoever may still hold the lock.
        if let Some(exit) = record::find(&self.exit_path())? {
            return Ok(State::Finished(exit));
        }
        let path = self.lock_path();
        match lock(&path) {
            Ok(Some(_held)) => self.recorded_state(),
            Ok(None) => Ok(State::Running),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::NotStarted),
            Err(error) => Err(error).context("lock", &path),
        }
    }
}
