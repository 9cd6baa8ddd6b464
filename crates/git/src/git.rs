//! The git program, and the environment that it runs in.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use semver::Version;
use tempfile::TempDir;

use crate::command::Command;
use crate::error::WithPath;
use crate::{Checkout, Env, Error, Repo, Result, env};

/// The oldest git that rlctl is tested with. `merge-tree --write-tree` needs 2.38.
pub const MIN_VERSION: Version = Version::new(2, 39, 0);

/// Long enough for a first checkout of a very large repository.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A caller's environment and the git on its `PATH`. This process's own is never used.
#[derive(Clone)]
pub struct Git {
    pub(crate) program: PathBuf,
    pub(crate) env: Arc<Env>,
    pub(crate) lock: Option<Arc<File>>,
    pub(crate) timeout: Duration,
}

impl Git {
    /// Finds git, without running it.
    pub fn new(env: &Env) -> Result<Self> {
        let program = which::which_in_global("git", env.get("PATH"))
            .ok()
            // A relative entry in PATH would run a program out of the repository under review.
            .and_then(|mut found| found.find(|program| program.is_absolute()))
            .ok_or(Error::GitMissing)?;
        Ok(Self { program, env: Arc::new(env::for_git(env)), lock: None, timeout: DEFAULT_TIMEOUT })
    }

    /// Makes commands inherit a locked file, so that the lock is held until they exit, even if this
    /// process dies.
    ///
    /// The file is passed as their stdin, so the few commands that take input do not hold the lock.
    /// None of those writes to a worktree, a shared index or a branch.
    #[must_use]
    pub fn holding(self, lock: Arc<File>) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Sets how long one command may run before its process group is killed.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Fails with [`Error::GitTooOld`] below [`MIN_VERSION`].
    pub fn version(&self) -> Result<Version> {
        let banner = Command::new(self, Path::new("/"), "version").run()?;
        let found = parse_version(&banner.to_str_lossy())
            .ok_or(Error::Unexpected { expected: "its version" })?;
        if found < MIN_VERSION {
            return Err(Error::GitTooOld { found });
        }
        Ok(found)
    }

    /// The worktree or bare repository that `cwd` is in.
    pub fn discover(&self, cwd: &Path) -> Result<Checkout> {
        self.version()?;
        Checkout::discover(self, cwd)
    }

    /// The repository that `cwd` is in. Unlike [`Self::discover`], this runs only one command.
    pub fn find_repo(&self, cwd: &Path) -> Result<Repo> {
        Ok(crate::checkout::locate(self, cwd)?.0)
    }

    /// Opens a repository by its [`Repo::common_dir`], without accessing the disk.
    pub fn open(&self, common_dir: &Path) -> Repo {
        Repo::new(self.clone(), common_dir.to_owned())
    }

    pub(crate) fn temp_root(&self) -> &Path {
        let chosen = self.env.get("TMPDIR").map(Path::new);
        chosen.filter(|dir| dir.is_absolute() && dir.is_dir()).unwrap_or(Path::new("/tmp"))
    }

    pub(crate) fn temp_dir(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("rlctl-git-", self.temp_root()).at(self.temp_root())
    }
}

/// Leaves out the environment, which holds secrets.
impl fmt::Debug for Git {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Git").field("program", &self.program).finish_non_exhaustive()
    }
}

/// Vendors add to the numbers: `git version 2.39.5 (Apple Git-154)`, `2.47.0-rc1`, `2.47.GIT`.
fn parse_version(banner: &str) -> Option<Version> {
    let text = banner.strip_prefix("git version ")?;
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse().ok());
    Some(Version::new(numbers.next()?, numbers.next()?, numbers.next().unwrap_or(0)))
}
