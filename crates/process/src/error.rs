use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// The result of an operation on a run.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in managing a run. The result of the run's program is an [`Exit`](crate::Exit) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {path}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    #[error("{path} is not a valid record")]
    Malformed { path: PathBuf, source: serde_json::Error },

    #[error("{path} was written by a newer rlctl (format {version})")]
    NewerFormat { path: PathBuf, version: u32 },

    #[error("the run in {path} was already launched")]
    AlreadyLaunched { path: PathBuf },

    #[error("the shim ended before it started the run ({status}); see {log}")]
    ShimFailed { log: PathBuf, status: ExitStatus },

    #[error("some processes of the run in {path} could not be ended")]
    Survivors { path: PathBuf },
}

/// Names the action and the path that an I/O error belongs to.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source: source.into() })
    }
}
