//! What can go wrong, and how to fix it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::Sha;

use crate::{MIN_VERSION, Operation};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("git is not on PATH")]
    GitMissing,
    #[error("git {found} is too old")]
    GitTooOld { found: semver::Version },
    #[error("{} is not in a git repository", path.display())]
    NotARepository { path: PathBuf },
    #[error("git does not trust {}, which belongs to another user", path.display())]
    DubiousOwnership { path: PathBuf },
    #[error("the repository at {} is gone", path.display())]
    RepositoryGone { path: PathBuf },
    #[error("{} is a bare repository, with no working files", path.display())]
    Bare { path: PathBuf },
    #[error("there are no commits yet")]
    NoCommits,
    #[error("there is no branch named {name:?}")]
    UnknownBranch { name: String },
    #[error("the base {name:?} is not a branch, tag or commit")]
    UnknownBase { name: String },
    #[error("found no base to compare with: {why}")]
    NoBase { why: String },
    #[error("this clone is too shallow to show where the branch starts")]
    Shallow { fetch: String },
    #[error("this clone lacks an object that is needed: {stderr}")]
    MissingObject { stderr: String },
    #[error("git has no name and email to commit with")]
    NoIdentity,
    #[error("the changes conflict in {}", list(paths))]
    Conflict { paths: Vec<String> },
    #[error("local changes would be overwritten in {}", list(paths))]
    WouldOverwrite { paths: Vec<String> },
    #[error("a {operation} is under way in {}", path.display())]
    Busy { operation: Operation, path: PathBuf },
    #[error("another git process holds a lock: {stderr}")]
    Locked { stderr: String },
    #[error("another loop is changing the files in {}", path.display())]
    Writing { path: PathBuf },
    #[error(
        "a change to your files was cut short and is not rolled back yet; the originals are in {}: {cause}",
        saved.display()
    )]
    PartlyWritten { cause: Box<Error>, saved: PathBuf },
    #[error(
        "a change to your files was cut short, and was rolled back except in {}, which you have edited since",
        list(paths)
    )]
    EditedAfterCrash { paths: Vec<String>, saved: PathBuf },
    #[error("{name} has moved")]
    Moved { name: String, found: Option<Sha> },
    #[error("{branch} is checked out in a worktree that cannot be found from {}", path.display())]
    WorktreeUnreachable { branch: String, path: PathBuf },
    #[error("{} is not one of rlctl's worktrees", path.display())]
    NotOurWorktree { path: PathBuf },
    #[error("{name:?} is not a ref that rlctl may change")]
    InvalidRef { name: String },
    #[error(transparent)]
    InvalidGlob(#[from] globset::Error),
    #[error("the patch is larger than {limit} bytes")]
    TooLarge { limit: usize },
    #[error("`git {command}` did not finish within {after:?}")]
    TimedOut { command: &'static str, after: Duration },
    #[error("`git {command}` failed: {stderr}")]
    Failed { command: &'static str, code: Option<i32>, stderr: String },
    #[error("git printed something unexpected in place of {expected}")]
    Unexpected { expected: &'static str },
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::GitMissing | Self::GitTooOld { .. } => {
                format!("install git {MIN_VERSION} or later")
            }
            Self::NotARepository { .. } => "run this inside a git repository".into(),
            Self::DubiousOwnership { path } => format!(
                "if you trust it, run `git config --global --add safe.directory {}`",
                shell_word(&path.to_string_lossy())
            ),
            Self::RepositoryGone { .. } => "if it has moved, start again from its new place".into(),
            Self::Bare { .. } => "run this in one of its worktrees".into(),
            Self::NoCommits => "make a first commit".into(),
            Self::UnknownBranch { .. } => "create the branch again, then retry".into(),
            Self::UnknownBase { .. } => "fetch it, or name another with `--base`".into(),
            Self::NoBase { .. } => "name a branch or commit with `--base`".into(),
            Self::Shallow { fetch } => format!("run `{fetch}`"),
            Self::MissingObject { .. } => {
                "in a partial clone, run `git fetch --refetch --no-filter`; otherwise `git fsck`"
                    .into()
            }
            Self::NoIdentity => "set `user.name` and `user.email` with `git config`".into(),
            Self::Conflict { .. } => {
                "nothing was changed; merge by hand, or start a new loop on the current code".into()
            }
            Self::WouldOverwrite { .. } => "commit, stash or move those files, then retry".into(),
            Self::Busy { operation, .. } => format!("finish or abort the {operation}, then retry"),
            Self::Locked { .. } => "retry; if no git is running, delete the lock file".into(),
            Self::Writing { .. } => "nothing was changed; retry in a moment".into(),
            Self::PartlyWritten { .. } => "remove the cause, then retry".into(),
            Self::EditedAfterCrash { saved, .. } => {
                format!("compare with the originals in {}, then retry", saved.display())
            }
            Self::Moved { .. } => "nothing was changed; retry".into(),
            Self::WorktreeUnreachable { .. } => {
                "switch that worktree to another branch, then retry".into()
            }
            Self::TimedOut { .. } => {
                "look for a filter or signing program that waits for input".into()
            }
            Self::NotOurWorktree { .. }
            | Self::InvalidRef { .. }
            | Self::InvalidGlob(_)
            | Self::TooLarge { .. }
            | Self::Failed { .. }
            | Self::Unexpected { .. }
            | Self::Io { .. } => return None,
        })
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait WithPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source })
    }
}

/// Quotes `text` for a hint that the user will paste into a shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| format!("{text:?}"), Into::into)
}

fn list(paths: &[String]) -> String {
    const SHOWN: usize = 10;
    match paths.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
