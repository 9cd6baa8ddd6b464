//! A loop's worktree: who may use it, and at which commit.

mod ignored;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rlctl_engine::Sha;
use rlctl_git::Worktree;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use crate::{Result, blocking, lock};

#[derive(Debug)]
pub(crate) struct Workspace {
    pub worktree: Worktree,
    checkout: PathBuf,
    copy: Vec<String>,
    /// The loop works in the user's own files, so there is nothing to reset or remove.
    in_place: bool,
    /// Every run holds this to read. A reset takes it to write.
    users: Arc<RwLock<()>>,
    /// Or the second of two readers could queue for a reset that the first has just made needless.
    door: tokio::sync::Mutex<()>,
    /// The commit that the files are known to be.
    clean_at: Mutex<Option<Sha>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Beside other readers of the same commit.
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
        worktree: Worktree,
        checkout: PathBuf,
        copy: Vec<String>,
        in_place: bool,
    ) -> Arc<Self> {
        let (users, door, clean_at) = Default::default();
        Arc::new(Self { worktree, checkout, copy, in_place, users, door, clean_at })
    }

    /// Puts the worktree at `commit`, making it if need be. Also returns what the user should know.
    pub async fn lease(
        self: &Arc<Self>,
        commit: &Sha,
        access: Access,
    ) -> Result<(Lease, Vec<String>)> {
        let _door = self.door.lock().await;
        let is_there = || lock(&self.clean_at).as_ref() == Some(commit);
        if self.in_place || (access == Access::Read && is_there()) {
            return Ok((self.adopt().await, Vec::new()));
        }
        let alone = self.users.clone().write_owned().await;
        let mut warnings = Vec::new();
        if !is_there() {
            self.spoil();
            let (this, commit) = (self.clone(), commit.clone());
            warnings = blocking(move || this.reset(&commit)).await?;
        }
        *lock(&self.clean_at) = (access == Access::Read).then(|| commit.clone());
        Ok((Lease(alone.downgrade()), warnings))
    }

    /// A lease on the worktree as it is, for a run that is already in it.
    pub async fn adopt(&self) -> Lease {
        Lease(self.users.clone().read_owned().await)
    }

    /// The files may no longer be those of the commit.
    pub fn spoil(&self) {
        *lock(&self.clean_at) = None;
    }

    pub async fn remove(self: &Arc<Self>) -> Result<()> {
        if self.in_place {
            return Ok(());
        }
        let _alone = self.users.write().await;
        self.spoil();
        let this = self.clone();
        blocking(move || Ok(this.worktree.remove()?)).await
    }

    pub fn reset(&self, commit: &Sha) -> Result<Vec<String>> {
        let mut warnings = self.worktree.reset(commit)?;
        // A linked worktree often goes without the ignored files that the main one has.
        let sources = [&*self.checkout, self.worktree.repo().home()];
        if ignored::copy(sources, self.worktree.path(), &self.copy, &mut warnings) {
            self.worktree.ignore_untracked()?;
        }
        Ok(warnings)
    }

    /// Deletes the ignored paths that an agent wrote to, since no commit would hold what it put
    /// there. Returns whether there were any.
    pub fn discard_ignored(&self, since: SystemTime) -> Result<bool> {
        ignored::discard(self.worktree.path(), &self.worktree.ignored()?, since)
    }
}
