//! rlctl's own worktrees.
//!
//! Nothing that an agent does to HEAD or the index is trusted. Each reset keeps a private copy of
//! the index that it wrote, the baseline, and the files are only ever compared with that.

mod commit;
mod isolation;
mod leftovers;
mod links;
mod on_branch;
mod restore;
mod scrub;
mod untracked;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rlctl_engine::Sha;

pub use self::commit::{CommitCommand, Staged};
use crate::error::WithPath;
use crate::index::ScratchIndex;
use crate::layout::{self, Workdir};
use crate::snapshot::{self, Submodules};
use crate::tree::TreeEntry;
use crate::{Env, Error, Repo, Result, Snapshot, env, files};

/// A file in the git folder that tells rlctl's worktrees from the user's.
const OWNER_MARKER: &str = "rlctl-owned";

/// Serializes adding and removing worktrees. `git worktree add` fails if another worktree is half
/// created or half removed.
static WORKTREE_LIST_LOCK: Mutex<()> = Mutex::new(());

/// A detached worktree that belongs to rlctl.
#[derive(Clone, Debug)]
pub struct Worktree {
    repo: Repo,
    path: PathBuf,
}

impl Worktree {
    pub(crate) fn new(repo: Repo, path: PathBuf) -> Self {
        Self { repo, path }
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the worktree an exact, full checkout of `commit`, and returns warnings.
    ///
    /// It is created if absent and repaired if broken, so nothing else may be using it. Ignored
    /// files are kept. No branch moves and no hook runs. Submodules are checked out from the user's
    /// copies.
    pub fn reset(&self, commit: &Sha) -> Result<Vec<String>> {
        let root = self.root()?;
        // First, so that a bad commit is not mistaken for a broken worktree.
        let folders = self.folders(commit)?;
        let checkouts =
            if restore::has_submodules(&folders) { self.user_checkouts() } else { Vec::new() };
        let restore = |workdir: &Workdir| {
            self.link(workdir)?;
            let warnings = restore::restore(workdir, commit, &folders, &checkouts)?;
            isolation::begin(workdir)?;
            Ok(warnings)
        };
        if let Ok(workdir) = self.workdir() {
            match restore(&workdir) {
                Err(Error::Failed { .. } | Error::Io { .. } | Error::RepositoryGone { .. }) => {}
                done => return done,
            }
        }
        self.remove()?;
        restore(&self.add(root, commit)?)
    }

    /// The files as a tree, whatever was staged or committed since the last reset.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let workdir = self.workdir()?;
        Snapshot::take(
            &ScratchIndex::copy(&workdir, &restore::baseline(&workdir))?,
            Submodules::Pin,
        )
    }

    /// Whether HEAD and the files are those of `commit`. Takes no lock.
    pub fn is_clean_at(&self, commit: &Sha) -> Result<bool> {
        let workdir = self.workdir()?;
        // One command decides the usual case. Submodules, or any reported change, need a snapshot.
        if !restore::has_submodules(&self.folders(commit)?)
            && snapshot::is_untouched(
                &ScratchIndex::copy(&workdir, &restore::baseline(&workdir))?,
                commit,
            )
        {
            return Ok(true);
        }
        let head =
            workdir.command("rev-parse").args(["--verify", "--quiet", "HEAD"]).run_optional()?;
        if head.is_none_or(|head| head.trim_ascii() != commit.as_str().as_bytes()) {
            return Ok(false);
        }
        let snapshot = self.snapshot()?;
        Ok(snapshot.left_out.is_empty() && snapshot.tree == self.repo.tree_of(commit)?)
    }

    /// What git ignores here. A wholly ignored folder is one entry, with a trailing slash.
    pub fn ignored(&self) -> Result<Vec<String>> {
        let workdir = self.workdir()?;
        snapshot::ignored(&ScratchIndex::copy(&workdir, &restore::baseline(&workdir))?)
    }

    pub fn head(&self) -> Result<Sha> {
        self.workdir()?.command("rev-parse").args(["--verify", "HEAD^{commit}"]).sha()
    }

    /// Makes sure that what runs here cannot change the user's repository config, hooks, refs or
    /// stash, and returns the variables to add for it.
    ///
    /// The isolation is set up in the worktree's git folder. Config that a run wrote is discarded
    /// at each [`reset`](Self::reset) and [`commit_command`](Self::commit_command). The variables
    /// only pass on the caller's `safe.directory`.
    ///
    /// Still possible: `git config --global`, and writing to the user's `.git` by its path.
    pub fn isolating_env(&self) -> Result<Env> {
        if let Ok(workdir) = self.workdir()
            && !isolation::is_active(&workdir)
        {
            isolation::begin(&workdir)?;
        }
        Ok(env::safe_directories(&self.repo.git.env))
    }

    /// Deletes the files and git's record of them, if any. Other worktrees are left alone.
    pub fn remove(&self) -> Result<()> {
        let root = self.root()?;
        let git_dir = layout::linked_git_dir(self.repo.common_dir(), &root);
        // An unmarked worktree without files is ours too: `add` was interrupted before marking it.
        let has_files = files::children(&root).any(|child| !child.ends_with(".git"));
        if has_files && git_dir.as_deref().is_some_and(|git_dir| !is_ours(git_dir)) {
            return Err(self.not_ours());
        }
        files::remove(&root)?;
        let _guard = WORKTREE_LIST_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        git_dir.map_or(Ok(()), |git_dir| files::remove(&git_dir))
    }

    fn folders(&self, commit: &Sha) -> Result<Vec<TreeEntry>> {
        restore::folders(|args| self.repo.ls_tree(args), commit)
    }

    /// The canonical path, unless emptying it would destroy the repository.
    fn root(&self) -> Result<PathBuf> {
        // If the worktree has been replaced by a link, remove the link and not its target.
        let root = files::canonical_parent(&self.path);
        let contains = |path: &Path| files::canonical(path).starts_with(&root);
        let is_plain = root.is_absolute() && root.file_name().is_some();
        if !is_plain || contains(self.repo.common_dir()) || contains(self.repo.main_worktree()) {
            return Err(self.not_ours());
        }
        Ok(root)
    }

    /// Fails unless a reset has once been completed here.
    fn workdir(&self) -> Result<Workdir> {
        let root = self.root()?;
        if !self.repo.common_dir().is_dir() {
            return Err(Error::RepositoryGone { path: self.repo.common_dir().to_owned() });
        }
        layout::linked_git_dir(self.repo.common_dir(), &root)
            .map(|git_dir| self.repo.workdir(root, git_dir))
            .filter(|workdir| files::is_dir(&workdir.root) && restore::baseline(workdir).is_file())
            .ok_or_else(|| self.not_ours())
    }

    fn add(&self, root: PathBuf, commit: &Sha) -> Result<Workdir> {
        let _guard = WORKTREE_LIST_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        self.repo
            .command("worktree")
            .config(["core.sparseCheckout=false", "worktree.useRelativePaths=false"])
            .args(["add", "--quiet", "--detach", "--no-checkout"])
            .arg(&root)
            .arg(commit.as_str())
            .run()?;
        let git_dir = layout::linked_git_dir(self.repo.common_dir(), &root);
        let git_dir = git_dir.ok_or_else(|| self.not_ours())?;
        fs::write(git_dir.join(OWNER_MARKER), "").at(&git_dir)?;
        let workdir = self.repo.workdir(root, git_dir);
        isolation::write_worktree_config(&workdir)?;
        Ok(workdir)
    }

    /// Ties the worktree to the repository as `git worktree add` does.
    fn link(&self, workdir: &Workdir) -> Result<()> {
        write_git_file(&workdir.root, &workdir.git_dir)?;
        isolation::end(workdir)
    }

    /// The user's worktrees, the main one first.
    fn user_checkouts(&self) -> Vec<restore::UserCheckout> {
        let checkout =
            |git_dir: PathBuf| restore::UserCheckout { root: self.repo.root_of(&git_dir), git_dir };
        self.repo.git_dirs().map(checkout).filter(|checkout| !is_ours(&checkout.git_dir)).collect()
    }

    fn not_ours(&self) -> Error {
        Error::NotOurWorktree { path: self.path.clone() }
    }
}

/// Writes the `.git` file by which git finds the git folder of the files in `root`.
fn write_git_file(root: &Path, git_dir: &Path) -> Result<()> {
    let file = root.join(".git");
    files::remove(&file)?;
    fs::write(&file, [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat()).at(&file)
}

/// Whether this is the git folder of one of rlctl's worktrees.
pub(crate) fn is_ours(git_dir: &Path) -> bool {
    git_dir.join(OWNER_MARKER).is_file()
}
