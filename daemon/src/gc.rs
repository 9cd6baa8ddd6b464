//! Deletes old transcripts, worktrees and unneeded refs. Fixes, ledgers and costs are kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rlctl_config::{Layer, parse_duration, resolve};
use rlctl_engine::{Outcome, Sha, State, StepKey, Time};
use rlctl_protocol::method::Swept;
use rlctl_protocol::{Env, LoopId, parts};
use rlctl_store::Summary;
use tokio::sync::watch;
use walkdir::WalkDir;

use crate::folders::{self, Folders};
use crate::workspace::{Pool, PoolEntry};
use crate::{Daemon, Error, Result, blocking, clock, lock, view};

const INTERVAL: Time = 3600;
/// A file that belongs to no loop is kept this long, since `start` or `rlctl init` may be using it.
const ORPHAN_AGE: Duration = Duration::from_secs(6 * 3600);
const MAX_POOL_IDLE_TIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// The holder's name under which a pool's worktree is claimed while it is being removed.
const SWEEPER: &str = "sweeper";

#[derive(Debug, Default)]
pub(crate) struct Sweeper {
    last: Mutex<Time>,
    /// One sweep at a time.
    turn: tokio::sync::Mutex<()>,
    /// The loop whose files are being removed, and which must not be resumed meanwhile.
    claimed: watch::Sender<Option<LoopId>>,
}

impl Sweeper {
    pub async fn wait_until_unclaimed(&self, id: LoopId) {
        self.claimed.subscribe().wait_for(|claimed| *claimed != Some(id)).await.ok();
    }
}

impl Daemon {
    /// Starts a sweep if the last one was long ago. Called on other activity, so that an idle
    /// daemon needs no timer.
    pub fn sweep_if_due(self: &Arc<Self>) {
        let mut last = lock(&self.sweeper.last);
        let now = clock::now();
        if (now - *last).abs() >= INTERVAL && self.shutdown.borrow().is_none() {
            *last = now;
            let daemon = self.clone();
            tokio::spawn(async move {
                if let Err(error) = daemon.sweep(None, MAX_POOL_IDLE_TIME).await {
                    tracing::warn!(%error, "cannot clean up");
                }
            });
        }
    }

    /// Deletes the files of old loops, and the pool's worktrees that have been idle for
    /// `max_pool_idle_time`.
    pub async fn sweep(
        self: &Arc<Self>,
        older_than: Option<String>,
        max_pool_idle_time: Duration,
    ) -> Result<Swept> {
        let _turn = self.sweeper.turn.lock().await;
        let age = match older_than.as_deref().map(str::trim) {
            Some("0" | "0s") => Duration::ZERO,
            Some(text) => parse_duration(text).map_err(Error::invalid)?,
            None => resolve([Layer::user(self.home.config(), None)?.0])?.settings.keep_for,
        };
        let cutoff = clock::now().saturating_sub(age.as_secs().try_into().unwrap_or(Time::MAX));
        let mut swept = parts::Swept { transcripts: 0, worktrees: 0, bytes: 0 };

        let old = self.db.read(move |store| store.unswept(cutoff)).await?;
        for &(id, last_key) in &old {
            let summary = self.db.read(move |store| store.summary(id)).await?;
            let folders = Folders::new(&self.home, &summary.uuid);
            // Only runs up to the last known key are deleted, so a run that a `resume` starts
            // meanwhile stays.
            let runs = (1..=last_key.0).map(move |key| remove(folders.run(StepKey(key)).path()));
            swept.bytes += blocking(move || Ok(runs.sum::<u64>())).await?;
            swept.transcripts += 1;
        }
        let mut freed = Vec::new();
        for path in self.entries(folders::WORKTREES) {
            let clear = |owner: Option<Summary>, path: &Path| {
                remove_worktree(owner.map(|owner| owner.git_dir).as_deref(), path)
            };
            freed.extend(self.clear_if_idle(path, clear).await?);
        }
        for pool in Pool::all(self.home.state()) {
            for slot in pool.slots() {
                freed.extend(
                    self.remove_pooled(pool.git_dir.clone(), slot, max_pool_idle_time).await?,
                );
            }
        }
        swept.worktrees = freed.len().try_into().unwrap_or(u32::MAX);
        swept.bytes += freed.iter().sum::<u64>();
        for path in self.entries(folders::ENVIRONMENTS) {
            swept.bytes += self.clear_if_idle(path, |_, path| remove(path)).await?.unwrap_or(0);
        }
        for path in self.entries(folders::RUNS) {
            let home = self.home.clone();
            let clear = move |owner: Option<Summary>, path: &Path| {
                let is_old = |owner: &Summary| owner.ended_at.is_some_and(|at| at <= cutoff);
                // The folder stays for as long as the refs do, because later sweeps find loops by
                // their folders.
                let is_unneeded = owner.is_none_or(|owner| {
                    is_old(&owner) && release_refs(&owner, &Folders::new(&home, &owner.uuid))
                });
                if is_unneeded { remove(path) } else { 0 }
            };
            swept.bytes += self.clear_if_idle(path, clear).await?.unwrap_or(0);
        }
        // The database is written last, since on a full disk the deletions must first make room.
        for (id, _) in old {
            self.db.write(move |store| store.mark_swept(id)).await?;
        }
        Ok(swept.into())
    }

    /// Removes a pool's worktree that has been idle for `age`, or that a loop failed to give back.
    async fn remove_pooled(
        &self,
        git_dir: PathBuf,
        slot: PoolEntry,
        age: Duration,
    ) -> Result<Option<u64>> {
        let is_unneeded = !git_dir.exists() || is_older(&slot.path, age);
        let holder = match slot.holder() {
            None if is_unneeded && slot.take(SWEEPER)? => SWEEPER.into(),
            None => return Ok(None),
            Some(holder) => holder,
        };
        let uuid = holder.clone();
        let name = PathBuf::from(&holder);
        let is_loop = self.db.read(move |store| store.summary_of_uuid(&uuid)).await?.is_some();
        let clear = move || {
            // Since the first check, that loop may have ended and another may have taken the
            // worktree.
            (slot.holder() == Some(holder)).then(|| {
                let bytes = remove_worktree(Some(&git_dir), &slot.path);
                slot.give_back().map_or(0, |()| bytes)
            })
        };
        if !is_loop {
            return blocking(|| Ok(clear())).await;
        }
        Ok(self.clear_if_idle(name, |_, _| clear()).await?.flatten())
    }

    fn entries(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.home.state().join(folder)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// Calls `clear` if the loop that `path` is named after is done, or if there is no such loop.
    async fn clear_if_idle<T: Send + 'static>(
        &self,
        path: PathBuf,
        clear: impl FnOnce(Option<Summary>, &Path) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let owner = || {
            let uuid = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            self.db.read(move |store| store.summary_of_uuid(&uuid))
        };
        let id = owner().await?.map(|owner| owner.id);
        if id.is_some_and(|id| self.supervisor.is_active(id)) {
            return Ok(None);
        }
        self.sweeper.claimed.send_replace(id);
        let freed = async {
            // Read the state again: now that the loop is claimed, it cannot be resumed.
            let owner = owner().await?;
            let is_idle = match &owner {
                Some(owner) => id.is_some() && owner.status.state == State::Done,
                None => is_older(&path, ORPHAN_AGE),
            };
            let path = path.clone();
            blocking(move || Ok(is_idle.then(|| clear(owner, &path)))).await
        };
        let freed = freed.await;
        self.sweeper.claimed.send_replace(None);
        freed
    }
}

/// Recreates the loop's head ref, which a sweep deletes once the fixes are applied. After an
/// `undo`, only that ref keeps the fixes from `git gc`.
pub(crate) fn restore_head_ref(folders: &Folders, git_dir: &Path, env: &Env, head: &Sha) {
    if let Ok(git) = view::git(Some(env.clone())) {
        git.open(git_dir).move_ref(&folders.head_ref(), None, head).ok();
    }
}

/// Deletes an old loop's refs, but keeps its head ref if it has unapplied fixes, and its work refs
/// if it stopped early with blocking findings. Returns false if a deletion fails, or if nothing may
/// be deleted yet: the loop is its branch's latest, and can be resumed or has blocking findings.
fn release_refs(summary: &Summary, folders: &Folders) -> bool {
    if !summary.git_dir.exists() {
        return true;
    }
    let outcome = summary.status.outcome;
    let has_blocking = summary.tally.blocking > 0;
    let may_go_on = summary.latest == summary.id && !summary.is_discarded;
    if may_go_on && (outcome.is_none_or(Outcome::can_resume) || has_blocking) {
        return false;
    }
    let Ok(repo) = view::git(None).map(|git| git.open(&summary.git_dir)) else { return false };
    let is_applied = || view::CurrentCode::new(None).is_applied(summary);
    let has_unapplied_fixes = summary.has_changes() && !summary.is_discarded && !is_applied();
    // A loop that ended early may have a fix that was made but not accepted. Its result tells the
    // user to cherry-pick that commit, which only the work refs keep.
    let may_hold_a_fix =
        has_blocking && !summary.is_discarded && outcome != Some(Outcome::Unresolved);
    (may_hold_a_fix || repo.delete_refs(&folders.work_refs()).is_ok())
        && (has_unapplied_fixes || repo.delete_refs(&folders.head_ref()).is_ok())
}

fn remove_worktree(git_dir: Option<&Path>, path: &Path) -> u64 {
    let bytes = size(path);
    let removed =
        git_dir.and_then(|dir| view::git(None).ok()?.open(dir).worktree(path).remove().ok());
    removed.map_or_else(|| remove(path), |()| bytes)
}

fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() >= age)
}

/// Returns the bytes freed.
fn remove(path: &Path) -> u64 {
    let bytes = size(path);
    fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)).map_or(0, |()| bytes)
}

fn size(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(fs::Metadata::is_file).map(|metadata| metadata.len()).sum()
}
