//! Waits for changes to a repository's branches, by file events and with no polling.

use std::path::Path;
use std::time::Duration;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use rlctl_git::Repo;
use tokio::sync::{mpsc, watch};

use crate::step::StepEvent;
use crate::{Error, Result};

/// How long the branches must be still before a change is reported, so that a burst of commits is
/// taken as one.
const QUIET_TIME: Duration = Duration::from_secs(2);

/// Sends [`StepEvent::BranchesChanged`] until it is dropped.
pub(super) struct Watcher(#[expect(dead_code, reason = "held for its drop")] RecommendedWatcher);

impl Watcher {
    pub fn start(repo: &Repo, events: mpsc::UnboundedSender<StepEvent>) -> Result<Self> {
        let (changed, changes) = watch::channel(());
        let storage = repo.branch_storage();
        let is_branch_change = move |event: &Event| {
            let stores_branches = |path: &Path| storage.iter().any(|place| path.starts_with(place));
            event.need_rescan()
                || (!event.kind.is_access() && event.paths.iter().any(|path| stores_branches(path)))
        };
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // After an error, an event may have been missed.
            if event.as_ref().map_or(true, &is_branch_change) {
                changed.send_replace(());
            }
        })?;
        let git_dir = repo.common_dir();
        watcher.watch(git_dir, RecursiveMode::NonRecursive)?;
        for folder in ["refs", "reftable"].map(|name| git_dir.join(name)) {
            if folder.is_dir() {
                watcher.watch(&folder, RecursiveMode::Recursive)?;
            }
        }
        tokio::spawn(report_when_quiet(changes, events));
        Ok(Self(watcher))
    }
}

async fn report_when_quiet(
    mut changes: watch::Receiver<()>,
    events: mpsc::UnboundedSender<StepEvent>,
) {
    while changes.changed().await.is_ok() {
        while let Ok(Ok(())) = tokio::time::timeout(QUIET_TIME, changes.changed()).await {}
        events.send(StepEvent::BranchesChanged).ok();
    }
}

impl From<notify::Error> for Error {
    fn from(error: notify::Error) -> Self {
        Self::failed(error.to_string())
            .hint("on Linux, raise the limits under `fs.inotify` with `sysctl`")
    }
}
