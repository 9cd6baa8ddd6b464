//! rlctl's own worktrees.
//!
//! Nothing that an agent does to HEAD or the index is trusted. Each reset keeps a private copy of
//! the index that it wrote, the baseline, and the files are only ever compared with that.

mod commit;
mod isolation;
mod leftovers;
mod links;
mod restore;
mod scrub;
mod untracked;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rlctl_engine::Sha;

pub use self::commit::{CommitCommand, Staged};
use crate::error::At;
use crate::index::ScratchIndex;
use crate::layout::{self, Site};
use crate::snapshot::{self, Submodules};
use crate::tree::Item;
use crate::{Env, Error, Repo, Result, Snapshot, env, files};

/// A file in the git folder that tells rlctl's worktrees from the user's.
const MARK: &str = "rlctl-owned";

/// `git worktree add` fails if it comes upon another worktree that is half made or half removed.
static REGISTRY: Mutex<()> = Mutex::new(());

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
    /// It is made if absent and mended if broken, so nothing else may be using it. Ignored files
    /// are kept. No branch moves and no hook runs. Submodules are filled from the user's own.
    pub fn reset(&self, commit: &Sha) -> Result<Vec<String>> {
        let root = self.root()?;
        // First, so that a bad commit is not mistaken for a broken worktree.
        let outline = self.outline(commit)?;
        let checkouts =
            if restore::has_submodules(&outline) { self.user_checkouts() } else { Vec::new() };
        let restore = |site: &Site| {
            self.link(site)?;
            let warnings = restore::restore(site, commit, &outline, &checkouts)?;
            isolation::begin(site)?;
            Ok(warnings)
        };
        if let Ok(site) = self.site() {
            match restore(&site) {
                Err(Error::Failed { .. } | Error::Io { .. } | Error::RepositoryGone { .. }) => {}
                done => return done,
            }
        }
        self.remove()?;
        restore(&self.add(root, commit)?)
    }

    /// The files as a tree, whatever was staged or committed since the last reset.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let site = self.site()?;
        Snapshot::take(&ScratchIndex::copy(&site, &restore::baseline(&site))?, Submodules::Pin)
    }

    /// Whether HEAD and the files are those of `commit`. Takes no lock.
    pub fn is_clean_at(&self, commit: &Sha) -> Result<bool> {
        let site = self.site()?;
        // One command settles the usual case. Submodules and whatever it reports need a closer look.
        if !restore::has_submodules(&self.outline(commit)?)
            && snapshot::is_untouched(
                &ScratchIndex::copy(&site, &restore::baseline(&site))?,
                commit,
            )
        {
            return Ok(true);
        }
        let head = site.command("rev-parse").args(["--verify", "--quiet", "HEAD"]).ask()?;
        if head.is_none_or(|head| head.trim_ascii() != commit.as_str().as_bytes()) {
            return Ok(false);
        }
        let snapshot = self.snapshot()?;
        Ok(snapshot.left_out.is_empty() && snapshot.tree == self.repo.tree_of(commit)?)
    }

    /// What git ignores here. A wholly ignored folder is one entry, with a trailing slash.
    pub fn ignored(&self) -> Result<Vec<String>> {
        let site = self.site()?;
        snapshot::ignored(&ScratchIndex::copy(&site, &restore::baseline(&site))?)
    }

    pub fn head(&self) -> Result<Sha> {
        self.site()?.command("rev-parse").args(["--verify", "HEAD^{commit}"]).sha()
    }

    /// Makes sure that what runs here cannot change the user's repository config, hooks, refs or
    /// stash, and returns the variables to add for it.
    ///
    /// The isolation lies in the worktree itself. What a run configured is forgotten at each
    /// [`reset`](Self::reset) and [`commit_command`](Self::commit_command). The variables only pass
    /// on the caller's `safe.directory`.
    ///
    /// Still possible: `git config --global`, and writing to the user's `.git` by its path.
    pub fn isolating_env(&self) -> Result<Env> {
        if let Ok(site) = self.site()
            && !isolation::is_active(&site)
        {
            isolation::begin(&site)?;
        }
        Ok(env::safe_directories(&self.repo.git.env))
    }

    /// Deletes the files and git's record of them, if any. Other worktrees are left alone.
    pub fn remove(&self) -> Result<()> {
        let root = self.root()?;
        let git_dir = layout::linked_git_dir(self.repo.common_dir(), &root);
        // One that `add` did not get to mark has no files yet.
        let has_files = files::children(&root).any(|child| !child.ends_with(".git"));
        if has_files && git_dir.as_deref().is_some_and(|git_dir| !is_ours(git_dir)) {
            return Err(self.not_ours());
        }
        files::remove(&root)?;
        let _registry = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
        git_dir.map_or(Ok(()), |git_dir| files::remove(&git_dir))
    }

    fn outline(&self, commit: &Sha) -> Result<Vec<Item>> {
        restore::outline(|args| self.repo.items(args), commit)
    }

    /// The canonical path, unless emptying it would destroy the repository.
    fn root(&self) -> Result<PathBuf> {
        // If the worktree has been replaced by a link, it is the link that has to go.
        let root = files::canonical_place(&self.path);
        let holds = |precious: &Path| files::canonical(precious).starts_with(&root);
        let is_plain = root.is_absolute() && root.file_name().is_some();
        if !is_plain || holds(self.repo.common_dir()) || holds(self.repo.home()) {
            return Err(self.not_ours());
        }
        Ok(root)
    }

    /// Fails unless a reset has once been completed here.
    fn site(&self) -> Result<Site> {
        let root = self.root()?;
        if !self.repo.common_dir().is_dir() {
            return Err(Error::RepositoryGone { path: self.repo.common_dir().to_owned() });
        }
        layout::linked_git_dir(self.repo.common_dir(), &root)
            .map(|git_dir| self.repo.site(root, git_dir))
            .filter(|site| files::is_dir(&site.root) && restore::baseline(site).is_file())
            .ok_or_else(|| self.not_ours())
    }

    fn add(&self, root: PathBuf, commit: &Sha) -> Result<Site> {
        let _registry = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
        self.repo
            .command("worktree")
            .config(["core.sparseCheckout=false", "worktree.useRelativePaths=false"])
            .args(["add", "--quiet", "--detach", "--no-checkout"])
            .arg(&root)
            .arg(commit.as_str())
            .run()?;
        let git_dir = layout::linked_git_dir(self.repo.common_dir(), &root);
        let git_dir = git_dir.ok_or_else(|| self.not_ours())?;
        fs::write(git_dir.join(MARK), "").at(&git_dir)?;
        let site = self.repo.site(root, git_dir);
        isolation::pin_root(&site)?;
        Ok(site)
    }

    /// Ties the worktree to the repository as `git worktree add` does.
    fn link(&self, site: &Site) -> Result<()> {
        let file = site.root.join(".git");
        let link = [b"gitdir: ", site.git_dir.as_os_str().as_bytes(), b"\n"].concat();
        files::remove(&file)?;
        fs::write(&file, link).at(&file)?;
        isolation::end(site)
    }

    /// The main worktree first.
    fn user_checkouts(&self) -> Vec<restore::UserCheckout> {
        let checkout =
            |git_dir: PathBuf| restore::UserCheckout { root: self.repo.root_of(&git_dir), git_dir };
        self.repo.git_dirs().map(checkout).filter(|checkout| !is_ours(&checkout.git_dir)).collect()
    }

    fn not_ours(&self) -> Error {
        Error::NotOurWorktree { path: self.path.clone() }
    }
}

/// Whether this is the git folder of one of rlctl's worktrees.
pub(crate) fn is_ours(git_dir: &Path) -> bool {
    git_dir.join(MARK).is_file()
}
