//! One of the user's worktrees, read without changing it.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{Command, line, names, path, records, sha, text};
use crate::index::ScratchIndex;
use crate::layout::{self, Workdir};
use crate::refs::HEADS;
use crate::snapshot::{self, Submodules, WorkdirStatus};
use crate::{Error, Git, Operation, Repo, Result, Snapshot, files};

/// One of the user's worktrees, or a bare repository. The fields are as of its discovery.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub repo: Repo,
    /// The top of this worktree, or the bare folder. Canonical.
    pub root: PathBuf,
    /// `None` on a detached HEAD. During a rebase, the branch being rebased.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub head: Option<Sha>,
    pub in_progress: Option<Operation>,
    /// `None` in a bare repository.
    workdir: Option<Workdir>,
}

impl Checkout {
    pub(crate) fn discover(git: &Git, cwd: &Path) -> Result<Self> {
        let (repo, workdir) = locate(git, cwd)?;
        let root = workdir
            .as_ref()
            .map_or_else(|| repo.main_worktree(), |workdir| &workdir.root)
            .to_owned();
        let in_progress = workdir.as_ref().and_then(|workdir| Operation::detect(&workdir.git_dir));
        let mut checkout = Self { repo, root, branch: None, head: None, in_progress, workdir };
        (checkout.branch, checkout.head) = checkout.read_head()?;
        if let Some(Operation::Rebase { branch: Some(branch) }) = &checkout.in_progress {
            checkout.branch = Some(branch.clone());
        }
        Ok(checkout)
    }

    pub(crate) fn from_workdir(repo: Repo, workdir: Workdir) -> Self {
        let root = workdir.root.clone();
        Self { repo, root, branch: None, head: None, in_progress: None, workdir: Some(workdir) }
    }

    pub fn is_bare(&self) -> bool {
        self.workdir.is_none()
    }

    /// The folder that holds this worktree's `HEAD`.
    pub fn git_dir(&self) -> &Path {
        self.workdir.as_ref().map_or(self.repo.common_dir(), |workdir| &workdir.git_dir)
    }

    /// [`Self::head`], or [`Error::NoCommits`].
    pub fn require_head(&self) -> Result<&Sha> {
        self.head.as_ref().ok_or(Error::NoCommits)
    }

    /// The commit that a user's revision names in this worktree.
    pub fn resolve(&self, rev: &str) -> Result<Option<Sha>> {
        if rev.contains('\0') {
            return Ok(None);
        }
        let verify = |rev: &str| {
            let command = self.command("rev-parse");
            match command.args(["--verify", "--quiet", "--end-of-options", rev]).run_optional() {
                // `^main` verifies too, and comes back with its caret.
                Ok(found) => Ok(found.and_then(|name| sha(&name).ok())),
                // Some misses are fatal despite `--quiet`, such as `@{upstream}` without one.
                Err(Error::Failed { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        };
        // In two steps, because a suffix would become part of the search in `:/text`.
        verify(rev)?.map_or(Ok(None), |object| verify(&format!("{object}^{{commit}}")))
    }

    /// The paths that differ from HEAD in the index or on disk, untracked ones included.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let Some(workdir) = &self.workdir else { return Ok(Vec::new()) };
        let index = ScratchIndex::copy(workdir, &workdir.index())?;
        Ok(names(WorkdirStatus::take(&index, Submodules::Follow)?.uncommitted))
    }

    /// The working files as a tree, untracked ones included. The user's index is only read.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let workdir = self.workdir()?;
        Snapshot::take(&ScratchIndex::copy(workdir, &workdir.index())?, Submodules::Follow)
    }

    /// Whether the index holds `path`.
    pub fn tracks(&self, path: &str) -> Result<bool> {
        Ok(!self.workdir()?.command("ls-files").args(["--", path]).run()?.is_empty())
    }

    /// The files at or below `path` that git does not track, ignored or not. Git does not look into
    /// a submodule, or past a link to a folder.
    pub fn untracked_at(&self, path: &str) -> Result<Vec<String>> {
        let list = self.workdir()?.command("ls-files").args(["--others", "-z", "--", path]);
        Ok(records(&list.run()?).map(text).collect())
    }

    /// What git ignores here. A wholly ignored folder is one entry, with a trailing slash.
    pub fn ignored(&self) -> Result<Vec<String>> {
        let Some(workdir) = &self.workdir else { return Ok(Vec::new()) };
        snapshot::ignored(&ScratchIndex::copy(workdir, &workdir.index())?)
    }

    /// The ignored files and folders that also match `patterns`, which are as in `.gitignore`.
    pub fn ignored_matching(&self, patterns: &str) -> Result<Vec<String>> {
        let Some(workdir) = &self.workdir else { return Ok(Vec::new()) };
        let folder = workdir.git.temp_dir()?;
        let file = folder.path().join("patterns");
        files::replace(&file, patterns.as_bytes())?;
        let list = workdir.command("ls-files").args(["-z", "--others", "--ignored", "--directory"]);
        let matching = list.arg("--exclude-from").arg(&file).run()?;
        let check = workdir.command("check-ignore").env("GIT_LITERAL_PATHSPECS", "0");
        let ignored = check.args(["-z", "--stdin"]).input(matching).run_optional()?;
        let ignored = ignored.unwrap_or_default();
        let mut paths: Vec<String> = Vec::new();
        for path in records(&ignored).map(text) {
            if paths.last().is_none_or(|folder| !Path::new(&path).starts_with(folder)) {
                paths.push(path.trim_end_matches('/').into());
            }
        }
        Ok(paths)
    }

    /// Fails with [`Error::NoIdentity`] if git would not know whom to name in a commit.
    pub fn can_commit(&self) -> Result<()> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            match self.command("var").arg(role).run() {
                Ok(_) => {}
                Err(Error::Failed { .. }) => return Err(Error::NoIdentity),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether the user is the committer of any commit in `from..to`.
    pub fn has_commits_by_user(&self, from: &Sha, to: &Sha) -> Result<bool> {
        let identity = text(&self.command("var").arg("GIT_COMMITTER_IDENT").run()?);
        let email = identity.split(['<', '>']).nth(1).unwrap_or_default();
        let by = format!("--committer=<{email}>");
        let range = format!("{from}..{to}");
        Ok(!self.repo.shas(&["--max-count=1", "--fixed-strings", &by, &range])?.is_empty())
    }

    /// The branch that HEAD is attached to now, and its commit.
    pub(crate) fn read_head(&self) -> Result<(Option<String>, Option<Sha>)> {
        let branch = |name: &[u8]| name.strip_prefix(HEADS.as_bytes()).map(text);
        let args = ["--revs-only", "HEAD", "--symbolic-full-name", "HEAD"];
        let output = self.command("rev-parse").args(args).run()?;
        if let Some((commit, name)) = line(&output).split_once_str("\n") {
            return Ok((branch(name), Some(sha(commit)?)));
        }
        let unborn = self.command("symbolic-ref").arg("HEAD").run()?;
        Ok((branch(line(&unborn)), None))
    }

    pub(crate) fn workdir(&self) -> Result<&Workdir> {
        self.workdir.as_ref().ok_or_else(|| Error::Bare { path: self.root.clone() })
    }

    fn command(&self, name: &'static str) -> Command<'_> {
        self.workdir
            .as_ref()
            .map_or_else(|| self.repo.command(name), |workdir| workdir.command(name))
    }
}

pub(crate) fn locate(git: &Git, cwd: &Path) -> Result<(Repo, Option<Workdir>)> {
    let outside = || Error::NotARepository { path: cwd.to_owned() };
    let cwd = cwd.canonicalize().map_err(|_| outside())?;
    let rev_parse = |args: &[&str]| match Command::new(git, &cwd, "rev-parse").args(args).run() {
        Err(Error::Failed { stderr, .. }) if stderr.contains("not a git repository") => {
            Err(outside())
        }
        other => other,
    };

    // A path may contain newlines, so only one is requested, and it comes last. The output of
    // `--show-cdup` is only `../` segments.
    let flags = ["--is-bare-repository", "--is-inside-work-tree"];
    let mut output = rev_parse(&[&flags[..], &["--show-cdup", "--absolute-git-dir"]].concat())?;
    let is_inside = output.starts_with(b"false\ntrue\n");
    if !is_inside {
        // Outside a worktree, `--show-cdup` prints a path or nothing, so it cannot be parsed.
        output = rev_parse(&[&flags[..], &["--show-prefix", "--absolute-git-dir"]].concat())?;
    }
    let answers: Vec<_> = line(&output).splitn_str(4, "\n").collect();
    let [bare, _, up, git_dir] = answers[..] else {
        return Err(Error::Unexpected { expected: "a repository's location" });
    };
    let git_dir = files::canonical(path(git_dir));
    let mut repo = git.open(&layout::common_dir(&git_dir));
    if bare == b"true" {
        return Ok((repo, None));
    }
    let root = if is_inside {
        files::canonical(&cwd.join(path(up)))
    } else {
        repo.root_of(&git_dir).ok_or_else(outside)?
    };
    if git_dir == repo.common_dir() {
        repo.main_worktree = Some(root.clone());
    }
    let workdir = repo.workdir(root, git_dir);
    Ok((repo, Some(workdir)))
}
