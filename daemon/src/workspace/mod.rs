//! A loop's worktree: who may use it, and at which commit.

mod copies;
mod diff_file;
mod fresh;
mod inventory;
mod pool;
mod siblings;
mod tool_caches;

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rlctl_config::Settings;
use rlctl_engine::Sha;
use rlctl_git::{Repo, Worktree};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use self::diff_file::DiffFile;
pub(crate) use self::pool::{Pool, PoolEntry};
pub(crate) use self::tool_caches::is_tool_cache;
use crate::folders::Folders;
use crate::{Result, blocking, lock};

#[derive(Debug)]
pub(crate) struct Workspace {
    repo: Repo,
    folders: Folders,
    checkout: PathBuf,
    copy: Vec<String>,
    caches: Vec<String>,
    siblings: Vec<PathBuf>,
    /// The worktree's path, unless it is from a pool.
    own_path: PathBuf,
    worktree_kind: WorktreeKind,
    pub diff_file: DiffFile,
    /// The worktree that the loop has taken from the pool.
    slot: Mutex<Option<PoolEntry>>,
    /// Every run holds a read lock on this. A reset takes the write lock.
    run_lock: Arc<RwLock<()>>,
    /// Lets one run at a time decide whether a reset is needed, so that two runs do not both reset.
    reset_decision: tokio::sync::Mutex<()>,
    /// The commit that the files are known to match.
    clean_at: Mutex<Option<Sha>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorktreeKind {
    Pooled,
    /// A second worktree, from a pool of its own, in which reviews run while the check does.
    ForReviews,
    /// A worktree that is made for the loop, always at the same path, and removed after it.
    Own,
    /// The user's own files, so there is nothing to reset or remove.
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Shared with other read-only runs of the same commit, and without the files of `copy`.
    Read,
    Write,
}

/// While this lives, the worktree is not reset.
#[derive(Debug)]
pub(crate) struct Lease(
    #[expect(dead_code, reason = "held for its drop")] OwnedRwLockReadGuard<()>,
);

impl Workspace {
    pub fn new(
        repo: Repo,
        folders: Folders,
        checkout: PathBuf,
        settings: &Settings,
        worktree_kind: WorktreeKind,
    ) -> Arc<Self> {
        let for_reviews = Pool::for_reviews(folders.state(), repo.common_dir());
        let (pools, settings) = match worktree_kind {
            WorktreeKind::Pooled => {
                let mut pools = Pool::all(folders.state());
                pools.retain(|pool| pool.folder != for_reviews.folder);
                (pools, settings)
            }
            WorktreeKind::ForReviews => {
                (vec![for_reviews], &Settings { caches: Vec::new(), ..Settings::default() })
            }
            WorktreeKind::Own | WorktreeKind::InPlace => (Vec::new(), settings),
        };
        let slot = pools.iter().find_map(|pool| pool.held_by(folders.uuid())).into();
        let copy = settings.copy.clone();
        let caches = settings.caches.clone();
        let siblings = siblings::find([&checkout, repo.main_worktree()], &settings.siblings);
        let own_path = match settings.siblings[..] {
            [] => folders.worktree(),
            _ => folders.worktree_with_siblings(),
        };
        let (run_lock, reset_decision, clean_at) = Default::default();
        Arc::new(Self {
            repo,
            diff_file: DiffFile::new(folders.uuid()),
            folders,
            checkout,
            copy,
            caches,
            siblings,
            own_path,
            worktree_kind,
            slot,
            run_lock,
            reset_decision,
            clean_at,
        })
    }

    /// The worktree's folder exists only between the first lease and the release.
    pub fn worktree(&self) -> Worktree {
        let pooled = lock(&self.slot).as_ref().map(|slot| slot.path.clone());
        self.repo.worktree(&pooled.unwrap_or_else(|| self.own_path.clone()))
    }

    /// Resets the worktree to `commit`, creating it if necessary. Also returns notes for the user.
    pub async fn lease(
        self: &Arc<Self>,
        commit: &Sha,
        access: Access,
    ) -> Result<(Lease, Vec<String>)> {
        let _deciding = self.reset_decision.lock().await;
        let is_there = || lock(&self.clean_at).as_ref() == Some(commit);
        if self.worktree_kind == WorktreeKind::InPlace || (access == Access::Read && is_there()) {
            return Ok((self.lease_without_reset().await, Vec::new()));
        }
        let alone = self.run_lock.clone().write_owned().await;
        self.diff_file.remove(self.worktree().path());
        let needs_reset = !is_there();
        self.mark_dirty();
        let this = self.clone();
        let at = commit.clone();
        let warnings = blocking(move || {
            let warnings = if needs_reset { this.reset(&at)? } else { Vec::new() };
            this.place_copies(&at, access)?;
            Ok(warnings)
        })
        .await?;
        *lock(&self.clean_at) = (access == Access::Read).then(|| commit.clone());
        Ok((Lease(alone.downgrade()), warnings))
    }

    /// A lease on the worktree as it is.
    pub async fn lease_without_reset(&self) -> Lease {
        Lease(self.run_lock.clone().read_owned().await)
    }

    /// Records that the files may no longer match the commit.
    pub fn mark_dirty(&self) {
        *lock(&self.clean_at) = None;
    }

    /// Hands the worktree on to the next loop, or removes it.
    pub async fn release(self: &Arc<Self>) -> Result<()> {
        let is_unused =
            self.worktree_kind == WorktreeKind::ForReviews && lock(&self.slot).is_none();
        if self.worktree_kind == WorktreeKind::InPlace || is_unused {
            return Ok(());
        }
        let _alone = self.run_lock.write().await;
        self.mark_dirty();
        let this = self.clone();
        blocking(move || {
            fs::remove_dir_all(this.folders.hidden_copies()).ok();
            fs::remove_file(this.folders.inventory()).ok();
            let worktree = this.worktree();
            let slot = lock(&this.slot).clone();
            let is_kept = slot.as_ref().is_some_and(PoolEntry::is_kept);
            if !is_kept || worktree.scrub(&this.caches, &this.copy).is_err() {
                worktree.remove()?;
            }
            lock(&this.slot).take().as_ref().map_or(Ok(()), PoolEntry::give_back)
        })
        .await
    }

    pub fn reset(&self, commit: &Sha) -> Result<Vec<String>> {
        if let Some(pool) = self.pool().filter(|_| lock(&self.slot).is_none()) {
            let slot = pool.take(self.folders.uuid())?;
            *lock(&self.slot) = Some(slot);
        }
        let worktree = self.worktree();
        let mut warnings = worktree.reset(commit)?;
        warnings.extend(siblings::link(&self.siblings, worktree.path()));
        Ok(warnings)
    }

    pub fn pool(&self) -> Option<Pool> {
        let state = self.folders.state();
        let git_dir = self.repo.common_dir();
        match self.worktree_kind {
            WorktreeKind::Pooled => Some(Pool::of(state, git_dir, &self.caches, &self.siblings)),
            WorktreeKind::ForReviews => Some(Pool::for_reviews(state, git_dir)),
            WorktreeKind::Own | WorktreeKind::InPlace => None,
        }
    }

    /// Only a run that may build or test the code gets the files of `copy`.
    fn place_copies(&self, commit: &Sha, access: Access) -> Result<()> {
        if self.copy.is_empty() {
            return Ok(());
        }
        let worktree = self.worktree();
        let aside = self.folders.hidden_copies();
        if access == Access::Write {
            copies::show(worktree.path(), &aside, &self.copy);
            return Ok(());
        }
        copies::hide(worktree.path(), &aside, &self.copy, &worktree.untracked(commit, &[])?)
    }
}
