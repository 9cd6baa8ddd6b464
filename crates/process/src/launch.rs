//! Launches a run: writes its files and spawns the shim.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::error::{Error, IoContext, Result};
use crate::lock::Lock;
use crate::run_dir::RunDir;
use crate::spec::Spec;
use crate::state::State;
use crate::{environment, os, record, stop};

/// A command line that leads to [`run_shim`](crate::run_shim). The run's folder is appended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shim {
    pub program: PathBuf,
    pub args: Vec<String>,
}

impl Shim {
    /// The running binary. On Linux this works even after its file was replaced.
    pub fn current_exe(args: &[&str]) -> io::Result<Self> {
        Ok(Self { program: os::own_exe()?, args: args.iter().map(|&arg| arg.into()).collect() })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if os::own_exe().is_ok_and(|own| own == self.program) {
            // `ps` would otherwise show `/proc/self/exe`.
            command.arg0("rlctl");
        }
        command.args(&self.args);
        command
    }
}

/// A shim that is a child of this process. Dropping it does not affect the run.
#[derive(Debug)]
#[must_use = "a shim that is not waited for remains as a zombie"]
pub struct Launched {
    dir: RunDir,
    shim: Child,
}

impl Launched {
    /// The shim's process id.
    pub fn pid(&self) -> u32 {
        self.shim.id()
    }

    /// Blocks until the shim is gone and reaps it. The run is then finished or lost.
    ///
    /// A shim that died without touching the run is [`Error::ShimFailed`] rather than
    /// [`State::NotStarted`], so that a broken shim is not launched over and over.
    pub fn wait(mut self) -> Result<State> {
        let status = self.shim.wait().context("wait for the shim of", self.dir.path())?;
        match self.dir.wait()? {
            State::NotStarted => Err(Error::ShimFailed { log: self.dir.log_path(), status }),
            state => Ok(state),
        }
    }
}

pub(crate) fn launch(
    dir: &RunDir,
    shim: &Shim,
    spec: &Spec,
    stdin: &[u8],
    env: &BTreeMap<String, String>,
) -> Result<Launched> {
    dir.create()?;
    let lock = claim(dir)?;

    let log = dir.log_path();
    for (path, content) in
        [(dir.stdin_path(), stdin), (dir.stdout_path(), &[]), (dir.stderr_path(), &[])]
    {
        fs::write(&path, content).context("write", &path)?;
    }
    record::publish(&dir.spec_path(), spec)?;
    record::reserve(&dir.exit_path())?;
    stop::create_fifo(dir)?;

    let mut command = shim.command();
    command
        .arg(std::path::absolute(dir.path()).context("resolve", dir.path())?)
        .env_clear()
        .envs(environment::wrap(env))
        .stdout(Stdio::null())
        .stderr(File::create(&log).context("create", &log)?);
    let shim = lock.hand_over(command).context("start the shim", &shim.program)?;
    Ok(Launched { dir: dir.clone(), shim })
}

fn claim(dir: &RunDir) -> Result<Lock> {
    let ensure_unused = || match dir.recorded_state()? {
        State::NotStarted => Ok(()),
        _ => Err(already_launched(dir)),
    };
    // The check under the lock is the authoritative one. This earlier check avoids locking a lost
    // run, which would briefly make it look alive.
    ensure_unused()?;
    let path = dir.lock_path();
    let lock = Lock::claim(&path).context("lock", &path)?.ok_or_else(|| already_launched(dir))?;
    ensure_unused()?;
    Ok(lock)
}

fn already_launched(dir: &RunDir) -> Error {
    Error::AlreadyLaunched { path: dir.path().to_owned() }
}
