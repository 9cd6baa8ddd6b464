//! One error type for RPC calls and steps. A client gets its `ErrorKind`, and the engine its
//! `FailureKind`.

use std::io;
use std::path::Path;

use nix::errno::Errno;
use rlctl_engine::{Failure, FailureKind, Refusal};
use rlctl_process::Interruption;
use rlctl_protocol::{ErrorKind, LoopId};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", failure.message)]
pub struct Error {
    kind: ErrorKind,
    failure: Failure,
    is_temporary: bool,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, failure: Failure::new(FailureKind::Other, message), is_temporary: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn stopped() -> Self {
        Failure::new(FailureKind::Stopped, "it was stopped").into()
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        self.optional_hint(Some(hint.into()))
    }

    fn optional_hint(mut self, hint: Option<String>) -> Self {
        self.failure.hint = hint;
        self
    }

    /// Whether the system ran out of a resource, so that the same call may soon succeed.
    pub(crate) fn is_temporary(&self) -> bool {
        self.is_temporary
    }

    fn caused_by(mut self, cause: &io::Error) -> Self {
        use Errno::{EAGAIN, EINTR, EMFILE, ENFILE, ENOMEM, ESTALE};

        let errno = cause.raw_os_error().map(Errno::from_raw);
        self.is_temporary =
            matches!(errno, Some(EAGAIN | EINTR | EMFILE | ENFILE | ENOMEM | ESTALE));
        self
    }

    /// Detects a full disk from the message, since git reports it in no other way. rlctl sets git's
    /// locale, so the text is stable.
    fn noting_full_disk(mut self) -> Self {
        if !self.failure.message.contains("No space left on device") {
            return self;
        }
        self.failure.kind = FailureKind::Storage;
        self.hint("free some disk space; `rlctl gc` may help")
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

impl From<Error> for rlctl_protocol::Error {
    fn from(Error { kind, failure, .. }: Error) -> Self {
        let mut error = Self::new(kind, failure.message);
        error.hint = failure.hint;
        error
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { kind: ErrorKind::Failed, failure, is_temporary: false }
    }
}

impl From<rlctl_git::Error> for Error {
    fn from(error: rlctl_git::Error) -> Self {
        use rlctl_git::Error as Git;

        let kind = match error {
            Git::NotARepository { .. } | Git::DubiousOwnership { .. } => ErrorKind::NotARepository,
            Git::NoCommits => ErrorKind::NothingToReview,
            Git::Bare { .. }
            | Git::Busy { .. }
            | Git::NoBase { .. }
            | Git::NoIdentity
            | Git::Shallow { .. }
            | Git::UnknownBase { .. }
            | Git::UnknownBranch { .. } => ErrorKind::InvalidInput,
            _ => ErrorKind::Failed,
        };
        let mut converted = Self::new(kind, error.to_string()).optional_hint(error.hint());
        if matches!(error, Git::RepositoryGone { .. }) {
            converted.failure.kind = FailureKind::Storage;
        }
        if let Git::Io { source, .. } = &error {
            converted = converted.caused_by(source);
        }
        converted.noting_full_disk()
    }
}

impl From<rlctl_config::Error> for Error {
    fn from(error: rlctl_config::Error) -> Self {
        Self::new(ErrorKind::InvalidConfig, error.to_string()).optional_hint(error.hint())
    }
}

impl From<rlctl_store::Error> for Error {
    fn from(error: rlctl_store::Error) -> Self {
        let kind = match error {
            rlctl_store::Error::BranchBusy(_) => ErrorKind::BranchBusy,
            rlctl_store::Error::NoSuchLoop(_) => ErrorKind::NotFound,
            rlctl_store::Error::Newer { .. } => ErrorKind::IncompatibleRuntime,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, error.to_string()).optional_hint(error.hint())
    }
}

impl From<rlctl_process::Error> for Error {
    fn from(error: rlctl_process::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let converted = Self::failed(message).noting_full_disk();
        match &error {
            rlctl_process::Error::Io { source, .. } => converted.caused_by(source),
            _ => converted,
        }
    }
}

impl From<Interruption> for Error {
    fn from(interruption: Interruption) -> Self {
        let failure = match interruption {
            Interruption::Stopped { .. } => {
                Failure::new(FailureKind::Stopped, interruption.to_string())
            }
            Interruption::OutOfTime { .. } => {
                Failure::new(FailureKind::TimedOut, interruption.to_string())
                    .with_hint("a git filter or a commit signer may be hanging")
            }
        };
        failure.into()
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("a stored value is unreadable: {error}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::failed(format!("a bug in rlctl: {error}"))
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| {
            Error::failed(format!("{}: {error}", path.display()))
                .caused_by(&error)
                .noting_full_disk()
        })
    }
}

/// The error for a request that the engine has refused.
pub(crate) fn refused(verb: &str, id: LoopId, refusal: Refusal) -> Error {
    let hint = match &refusal {
        Refusal::NoSuchFinding(_) => format!("`rlctl result {id}` lists its findings"),
        Refusal::NotDone => {
            format!(
                "run `rlctl wait {id}`, or `rlctl cancel {id}` to end it and keep its work so far"
            )
        }
        Refusal::MustPause => format!("run `rlctl pause {id}` first"),
        Refusal::Undecided => format!("run `rlctl resume {id} --accept`, or `--revert`"),
        Refusal::Ended(_) | Refusal::Discarded => "start a new loop".into(),
        Refusal::FixingIsOff => format!("run `rlctl wait {id}`, then try again"),
        Refusal::AlreadyFixed(_) => format!(
            "`rlctl result {id}` shows the fix, and `--finding TEXT` describes what is still wrong"
        ),
        Refusal::Busy => "try again in a moment".into(),
        Refusal::Applied => {
            format!(
                "run `rlctl undo {id}` first, or use `git revert` on the commits that reached your branch"
            )
        }
        Refusal::Pushed | Refusal::OnBranch(_) => "revert the commit with git".into(),
        Refusal::Fixed(finding) => format!("`rlctl drop {id} {finding}` removes the fix"),
        _ => format!("see `rlctl result {id}`"),
    };
    let is_missing = matches!(refusal, Refusal::NoSuchFinding(_));
    let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::InvalidState };
    Error::new(kind, format!("cannot {verb} loop {id}: {refusal}")).hint(hint)
}
