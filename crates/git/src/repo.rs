//! A repository, and its history.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{Command, line, path, records, sha, text};
use crate::commit_settings::UserBranch;
use crate::layout::{self, Workdir};
use crate::{Error, Git, Result, Worktree, files};

/// What all worktrees of a repository share.
#[derive(Clone, Debug)]
pub struct Repo {
    pub(crate) git: Git,
    common_dir: PathBuf,
    home: Arc<OnceLock<PathBuf>>,
    /// The main worktree, if the repository was discovered from there. After `git init
    /// --separate-git-dir`, the git folder does not record where it is.
    pub(crate) main_worktree: Option<PathBuf>,
    pub(crate) user_branch: Option<Arc<UserBranch>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub sha: Sha,
    /// Without trailing white space.
    pub message: String,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl Repo {
    pub(crate) fn new(git: Git, common_dir: PathBuf) -> Self {
        Self { git, common_dir, home: Arc::default(), main_worktree: None, user_branch: None }
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The main worktree, or the bare folder: one canonical name for all worktrees.
    pub fn main_worktree(&self) -> &Path {
        self.home.get_or_init(|| {
            let common_dir = files::canonical(&self.common_dir);
            if let Some(parent) = common_dir.parent().filter(|_| common_dir.ends_with(".git")) {
                return parent.to_owned();
            }
            // A submodule's git folder lies elsewhere, and points back.
            match self.command("config").args(["--local", "--get", "core.worktree"]).run_optional()
            {
                Ok(Some(root)) => files::canonical(&common_dir.join(path(line(&root)))),
                Ok(None) | Err(_) => common_dir,
            }
        })
    }

    /// A handle on rlctl's own worktree at `path`. It does not access the disk.
    pub fn worktree(&self, path: &Path) -> Worktree {
        Worktree::new(self.clone(), path.to_owned())
    }

    pub fn tree_of(&self, commit: &Sha) -> Result<Sha> {
        self.command("rev-parse").args(["--verify", &format!("{commit}^{{tree}}")]).sha()
    }

    pub fn has_commit(&self, commit: &Sha) -> Result<bool> {
        Ok(self.command("cat-file").args(["-e", commit.as_str()]).run_optional()?.is_some())
    }

    pub fn parent_of(&self, commit: &Sha) -> Result<Sha> {
        self.command("rev-parse").args(["--verify", &format!("{commit}^")]).sha()
    }

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, a: &Sha, b: &Sha) -> Result<bool> {
        let command = self.command("merge-base").args(["--is-ancestor", a.as_str(), b.as_str()]);
        Ok(a == b || command.run_optional()?.is_some())
    }

    pub fn merge_base(&self, a: &Sha, b: &Sha) -> Result<Option<Sha>> {
        let found = self.command("merge-base").args([a.as_str(), b.as_str()]).run_optional()?;
        found.as_deref().map(sha).transpose()
    }

    /// The last `limit` commits of `base..head`, newest first.
    pub fn log(&self, base: &Sha, head: &Sha, limit: usize) -> Result<Vec<Commit>> {
        self.commits(&["--topo-order", &max_count(limit), &format!("{base}..{head}")])
    }

    /// The number of commits in `base..head`.
    pub fn count(&self, base: &Sha, head: &Sha) -> Result<u32> {
        let count = self.rev_list(&["--count", &format!("{base}..{head}")]).run()?;
        text(line(&count)).parse().map_err(|_| Error::Unexpected { expected: "a count" })
    }

    /// The subjects of the last `n` commits up to `at` that are not merges, newest first.
    pub fn recent_subjects(&self, at: &Sha, n: usize) -> Result<Vec<String>> {
        let commits = self.commits(&["--no-merges", &max_count(n), at.as_str()])?;
        Ok(commits.iter().map(|commit| commit.subject().to_owned()).collect())
    }

    /// Creates a snapshot commit. It is unsigned, and the same arguments always give the same hash.
    pub fn commit_tree(&self, tree: &Sha, parent: &Sha, message: &str) -> Result<Sha> {
        self.snapshot_commit_command(tree, Some(parent)).input(message.replace('\0', "")).sha()
    }

    /// The command for a snapshot commit. `tree` may also name a commit. The caller adds the
    /// message.
    pub(crate) fn snapshot_commit_command(&self, tree: &Sha, parent: Option<&Sha>) -> Command<'_> {
        let mut command = self
            .command("commit-tree")
            .args(["--no-gpg-sign", &format!("{tree}^{{tree}}")])
            .args(parent.into_iter().flat_map(|parent| ["-p", parent.as_str()]));
        for role in ["AUTHOR", "COMMITTER"] {
            command = command
                .env(&format!("GIT_{role}_NAME"), "rlctl")
                .env(&format!("GIT_{role}_EMAIL"), "rlctl@localhost")
                .env(&format!("GIT_{role}_DATE"), "2000-01-01T00:00:00+0000");
        }
        command
    }

    pub(crate) fn commits(&self, selection: &[&str]) -> Result<Vec<Commit>> {
        let format = ["--no-commit-header", "--format=%x00%H%n%B"];
        let output = self.rev_list(&[&format, selection].concat()).run()?;
        records(&output)
            .map(|record| {
                let (name, message) = record.split_once_str("\n").unwrap_or((record, b""));
                Ok(Commit { sha: sha(name)?, message: text(message.trim_ascii_end()) })
            })
            .collect()
    }

    pub(crate) fn shas(&self, selection: &[&str]) -> Result<Vec<Sha>> {
        self.rev_list(selection).run()?.lines().map(sha).collect()
    }

    /// Unlike `git log`, this reads none of the user's `log.*` settings.
    pub(crate) fn rev_list(&self, args: &[&str]) -> Command<'_> {
        self.command("rev-list").args(args).arg("--")
    }

    /// A command that needs no working files.
    pub(crate) fn command(&self, name: &'static str) -> Command<'_> {
        Command::new(&self.git, &self.common_dir, name)
            .env("GIT_DIR", &self.common_dir)
            .env("GIT_IMPLICIT_WORK_TREE", "0")
    }

    pub(crate) fn workdir(&self, root: PathBuf, git_dir: PathBuf) -> Workdir {
        Workdir { git: self.git.clone(), root, git_dir, common_dir: self.common_dir.clone() }
    }

    /// Where the files of the worktree with this git folder are, if it has any and that is known.
    pub(crate) fn root_of(&self, git_dir: &Path) -> Option<PathBuf> {
        if git_dir != self.common_dir {
            return layout::linked_root(git_dir);
        }
        let home = || {
            (self.main_worktree() != files::canonical(git_dir))
                .then(|| self.main_worktree().to_owned())
        };
        self.main_worktree.clone().or_else(home)
    }

    /// The git folders of all worktrees, the main one first.
    pub(crate) fn git_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        std::iter::once(self.common_dir.clone()).chain(layout::linked_git_dirs(&self.common_dir))
    }
}

/// Git reads the number as a C `int`.
fn max_count(limit: usize) -> String {
    format!("--max-count={}", i32::try_from(limit).unwrap_or(i32::MAX))
}
