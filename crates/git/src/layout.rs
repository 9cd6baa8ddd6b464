//! Reads files in a git folder directly, as gitrepository-layout(5) describes them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use bstr::ByteSlice;

use crate::command::{Command, line, path, text};
use crate::{Git, files};

/// A folder of working files together with its git folder.
///
/// Commands are told both, so a damaged `.git` file never leads git to some outer repository.
#[derive(Clone, Debug)]
pub(crate) struct Workdir {
    pub git: Git,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl Workdir {
    pub fn command(&self, name: &'static str) -> Command<'_> {
        let excludes = Some(self.own_excludes()).filter(|file| file.exists()).map(|file| {
            let mut setting = OsString::from("core.excludesFile=");
            setting.push(file);
            setting
        });
        let command = Command::new(&self.git, &self.root, name)
            .config(excludes)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.root);
        if self.git_dir == self.common_dir {
            command
        } else {
            command.env("GIT_COMMON_DIR", &self.common_dir)
        }
    }

    /// rlctl's own ignore list. It exists only after `ignore_untracked`, or for a plain folder.
    pub fn own_excludes(&self) -> PathBuf {
        self.git_dir.join("rlctl-ignore")
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }
}

/// The common git folder, shared by all worktrees, for the worktree with this git folder.
pub(crate) fn common_dir(git_dir: &Path) -> PathBuf {
    // Do not read `commondir`: in rlctl's worktrees it points to an isolated copy.
    match git_dir.ancestors().nth(2) {
        Some(common_dir) if git_dir.join("commondir").is_file() => common_dir.to_owned(),
        _ => git_dir.to_owned(),
    }
}

/// The git folders of all linked worktrees.
pub(crate) fn linked_git_dirs(common_dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::children(&common_dir.join("worktrees"))
}

/// Where a linked worktree's files are, or were.
pub(crate) fn linked_root(git_dir: &Path) -> Option<PathBuf> {
    let link = fs::read(git_dir.join("gitdir")).ok()?;
    Some(files::canonical_parent(git_dir.join(path(line(&link))).parent()?))
}

/// The git folder of the linked worktree at `root`, which is a [`files::canonical_parent`].
pub(crate) fn linked_git_dir(common_dir: &Path, root: &Path) -> Option<PathBuf> {
    // Try the folder that the worktree's `.git` file names first, but verify it: a run may edit it.
    let named = git_dir_of(root).filter(|dir| dir.parent() == Some(&common_dir.join("worktrees")));
    let mut known = named.into_iter().chain(std::iter::once(common_dir).flat_map(linked_git_dirs));
    known.find(|git_dir| linked_root(git_dir).as_deref() == Some(root))
}

/// The git folder that `root/.git` is, or names.
pub(crate) fn git_dir_of(root: &Path) -> Option<PathBuf> {
    let own = root.join(".git");
    if !own.is_file() {
        return own.canonicalize().ok();
    }
    root.join(path(line(&fs::read(own).ok()?).strip_prefix(b"gitdir: ")?)).canonicalize().ok()
}

/// A git command that has stopped halfway, and waits for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// HEAD is detached meanwhile; `branch` is the one being rebased.
    Rebase {
        branch: Option<String>,
    },
    /// HEAD is detached meanwhile; `branch` is the one to return to.
    Bisect {
        branch: Option<String>,
    },
    Merge,
    CherryPick,
    Revert,
    /// `git am`.
    Am,
}

impl Operation {
    /// The files and folders in a git folder that mark an operation as in progress.
    pub(crate) const MARKERS: &[&str] = &[
        "BISECT_LOG",
        "BISECT_START",
        "CHERRY_PICK_HEAD",
        "MERGE_HEAD",
        "REVERT_HEAD",
        "rebase-apply",
        "rebase-merge",
        "sequencer",
    ];

    pub(crate) fn detect(git_dir: &Path) -> Option<Self> {
        let has = |name: &str| git_dir.join(name).exists();
        let read = |name: &str| fs::read(git_dir.join(name)).ok().map(|bytes| text(line(&bytes)));
        let rebase = |head_name: &str| {
            let branch = read(head_name).and_then(|r| Some(r.strip_prefix("refs/heads/")?.into()));
            Self::Rebase { branch }
        };
        let todo = read("sequencer/todo").unwrap_or_default();
        Some(if has("rebase-merge") {
            rebase("rebase-merge/head-name")
        } else if has("rebase-apply/applying") {
            Self::Am
        } else if has("rebase-apply") {
            rebase("rebase-apply/head-name")
        } else if has("MERGE_HEAD") {
            Self::Merge
        } else if has("CHERRY_PICK_HEAD") || todo.starts_with("pick") {
            Self::CherryPick
        } else if has("REVERT_HEAD") || todo.starts_with("revert") {
            Self::Revert
        } else {
            let start = read("BISECT_START")?;
            Self::Bisect { branch: rlctl_engine::Sha::parse(&start).is_none().then_some(start) }
        })
    }

    /// The operation in `git_dir`, if it will come back to `branch` or rewrite it.
    pub(crate) fn using_branch(git_dir: &Path, branch: &str) -> Option<Self> {
        let operation = Self::detect(git_dir)?;
        // `rebase --update-refs` also moves the other branches in the rebased range.
        let passed = fs::read(git_dir.join("rebase-merge/update-refs")).unwrap_or_default();
        let name = format!("refs/heads/{branch}");
        let claims =
            operation.branch() == Some(branch) || passed.lines().any(|l| l == name.as_bytes());
        claims.then_some(operation)
    }

    /// The branch that a rebase or bisection started from.
    pub fn branch(&self) -> Option<&str> {
        match self {
            Self::Rebase { branch } | Self::Bisect { branch } => branch.as_deref(),
            Self::Merge | Self::CherryPick | Self::Revert | Self::Am => None,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rebase { .. } => "rebase",
            Self::Bisect { .. } => "bisection",
            Self::Merge => "merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Am => "`git am` session",
        })
    }
}
