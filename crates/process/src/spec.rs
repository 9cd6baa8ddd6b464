//! What to run, and within which limits. These types are stored: see [`crate::record`].

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A program and its limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// A bare name is looked up in the run's own `PATH`.
    pub program: PathBuf,
    /// Stored in the run's folder, so these must not contain secrets.
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The longest the program may run before it is stopped.
    pub timeout: Duration,
    /// The longest it may go without writing to stdout or stderr.
    pub idle_timeout: Option<Duration>,
    /// Bytes of stdout and stderr together. Checked on a timer, so the files can grow larger.
    pub output_limit: u64,
    /// Sent to the program alone, in order, until it exits. Whatever is left of the run then
    /// gets TERM, a short grace, and KILL.
    pub stop: Vec<StopSignal>,
    /// Sends stderr to the stdout file, and both through a pipe, which a script may reopen.
    pub merge_output: bool,
}

/// One step in asking a program to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopSignal {
    pub signal: Signal,
    /// How long the program then has to exit. Cut short if it floods its output.
    pub grace: Duration,
}

/// A signal that asks a program to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Int,
    Term,
}
