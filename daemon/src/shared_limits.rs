//! The limits that all loops share, which follow the user's config while a loop runs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rlctl_config::user_settings;
use rlctl_engine::Limits;

use crate::lock;

/// A file's inode, size and time of last change.
type Stamp = (u64, u64, i64, i64);

/// One loop's limits, with those that it shares with other loops as the user's config has them now.
#[derive(Debug)]
pub(crate) struct SharedLimits {
    config: PathBuf,
    repo: PathBuf,
    /// The limits, and the version of the config that was last read.
    known: Mutex<(Limits, Option<Stamp>)>,
}

impl SharedLimits {
    pub fn new(config: &Path, repo: &str, limits: Limits) -> Self {
        Self { config: config.into(), repo: repo.into(), known: Mutex::new((limits, None)) }
    }

    /// While the config is missing, empty or invalid, as it may be in mid-save, the last values hold.
    pub fn current(&self) -> Limits {
        let file = self.config.metadata().ok().filter(|file| file.len() > 0);
        let stamp = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let (limits, last_read) = &mut *lock(&self.known);
        if stamp.is_some()
            && stamp != *last_read
            && let Ok(config) = user_settings(&self.config, Some(&self.repo))
        {
            let Limits {
                daily_cost, concurrent_runs, concurrent_checks, max_window_percent, ..
            } = config.settings.limits;
            *limits = Limits {
                daily_cost,
                concurrent_runs,
                concurrent_checks,
                max_window_percent,
                ..limits.clone()
            };
            *last_read = stamp;
        }
        limits.clone()
    }
}
