//! Retention. Transcripts and worktrees go; fixes, ledgers and spend totals stay.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rlctl_config::{Layer, parse_duration, resolve};
use rlctl_engine::Time;
use rlctl_protocol::method::Swept;
use rlctl_protocol::{State, parts};
use rlctl_store::Summary;
use walkdir::WalkDir;

use crate::folders::{self, Folders};
use crate::{Daemon, Error, Result, blocking, clock, lock, view};

const INTERVAL: Time = 3600;
/// A file that belongs to no loop may be of one that is being started, or of `rlctl init`.
const ORPHAN_AGE: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug, Default)]
pub(crate) struct Sweeper {
    last: Mutex<Time>,
    /// One sweep at a time.
    turn: tokio::sync::Mutex<()>,
}

impl Daemon {
    /// Called when something has happened anyway, so that an idle daemon needs no timer.
    pub fn sweep_if_due(self: &Arc<Self>) {
        let (mut last, now) = (lock(&self.sweeper.last), clock::now());
        if (now - *last).abs() >= INTERVAL && self.shutdown.borrow().is_none() {
            *last = now;
            let daemon = self.clone();
            tokio::spawn(async move {
                if let Err(error) = daemon.sweep(None).await {
                    tracing::warn!(%error, "cannot clean up");
                }
            });
        }
    }

    pub async fn sweep(self: &Arc<Self>, older_than: Option<String>) -> Result<Swept> {
        let _turn = self.sweeper.turn.lock().await;
        let age = match older_than.as_deref().map(str::trim) {
            Some("0" | "0s") => Duration::ZERO,
            Some(text) => parse_duration(text).map_err(Error::invalid)?,
            None => resolve([Layer::user(self.home.config(), None)?.0])?.settings.keep_for,
        };
        let cutoff = clock::now().saturating_sub(age.as_secs().try_into().unwrap_or(Time::MAX));
        let mut swept = parts::Swept { transcripts: 0, worktrees: 0, bytes: 0 };

        for (id, last_key) in self.db.read(move |store| store.unswept(cutoff)).await? {
            let summary = self.db.read(move |store| store.summary(id)).await?;
            let folders = Folders::new(&self.home, &summary.uuid);
            // By key, so that a run which a `resume` starts meanwhile is spared.
            let sweep = move || {
                Ok((1..=last_key.0)
                    .map(|key| remove(folders.run(rlctl_engine::StepKey(key)).path()))
                    .sum::<u64>())
            };
            swept.bytes += blocking(sweep).await?;
            swept.transcripts += 1;
            self.db.write(move |store| store.mark_swept(id)).await?;
        }
        for folder in [folders::WORKTREES, folders::ENVIRONMENTS] {
            for entry in
                fs::read_dir(self.home.state().join(folder)).into_iter().flatten().flatten()
            {
                let uuid = entry.file_name().to_string_lossy().into_owned();
                let owner = self.db.read(move |store| store.summary_of_uuid(&uuid)).await?;
                if self.is_idle(owner.as_ref(), &entry.path()) {
                    swept.worktrees += u32::from(folder == folders::WORKTREES);
                    let git_dir = owner
                        .and_then(|owner| owner.git_dir)
                        .filter(|_| folder == folders::WORKTREES);
                    swept.bytes += blocking(move || {
                        let (path, bytes) = (entry.path(), size(&entry.path()));
                        let forgotten = git_dir.and_then(|dir| {
                            view::git(None).ok()?.open(&dir).worktree(&path).remove().ok()
                        });
                        Ok(forgotten.map_or_else(|| remove(&path), |()| bytes))
                    })
                    .await?;
                }
            }
        }
        Ok(swept.into())
    }

    fn is_idle(&self, owner: Option<&Summary>, path: &Path) -> bool {
        match owner {
            Some(Summary { wire, .. }) => {
                wire.state == State::Done && !self.supervisor.is_active(wire.id)
            }
            None => {
                let age = path
                    .metadata()
                    .and_then(|metadata| metadata.modified())
                    .ok()
                    .and_then(|time| time.elapsed().ok());
                age.is_some_and(|age| age > ORPHAN_AGE)
            }
        }
    }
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
