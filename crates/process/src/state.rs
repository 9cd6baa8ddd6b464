//! The state of a run, and how it ended. [`Exit`] is stored: see [`crate::record`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The state of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// The program never ran, so the folder can be launched.
    NotStarted,
    /// A shim is alive or being launched. Any other state can follow, even `NotStarted`.
    Running,
    /// The run is over and none of its processes is alive.
    Finished(Exit),
    /// The shim is gone and left no exit record. The program may have run and may still be
    /// running: call [`RunDir::end_leftovers`](crate::RunDir::end_leftovers).
    Lost,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub end: End,
    /// The program's exit code. A program that was stopped may well exit with 0.
    pub code: Option<i32>,
    /// The signal that killed the program.
    pub signal: Option<i32>,
    /// From the program's start until its last descendant was gone, on the monotonic clock.
    pub took: Duration,
}

/// What ended a run. The first cause counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum End {
    /// The program ended without being stopped by the shim.
    Exited,
    /// It ran past [`Spec::timeout`](crate::Spec::timeout).
    TimedOut,
    /// It was silent for [`Spec::idle_timeout`](crate::Spec::idle_timeout).
    Idle,
    /// It wrote more than [`Spec::output_limit`](crate::Spec::output_limit), even if it then
    /// exited by itself.
    OutputLimit,
    /// [`StopReason::Requested`](crate::StopReason::Requested), or a signal to the shim.
    Stopped,
    /// [`StopReason::Answered`](crate::StopReason::Answered).
    Answered,
    /// The program could not be started.
    NotStarted { error: String },
}

impl Exit {
    /// The exit of a run whose program never started.
    pub(crate) fn without_program(end: End) -> Self {
        Self { end, code: None, signal: None, took: Duration::ZERO }
    }
}
