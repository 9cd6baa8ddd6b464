//! The worktrees of one repository, which its loops take in turn.
//!
//! A worktree never moves, since build caches hold absolute paths. A loop claims one by creating a
//! symbolic link beside it that names the loop. That is atomic, and outlives the daemon.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rlctl_protocol::review::sha256;

use crate::Result;
use crate::error::At;
use crate::folders::POOLS;

/// How many worktrees are kept for later loops. Any more are made for one loop only.
const KEPT: u32 = 4;
const PREFIX: &str = "rlctl-";
const CLAIM: &str = "loop";
/// A link to the git folder.
const REPOSITORY: &str = "repository";

#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub folder: PathBuf,
    pub git_dir: PathBuf,
}

/// The place for one worktree, which need not exist yet.
#[derive(Clone, Debug)]
pub(crate) struct PoolEntry {
    pub path: PathBuf,
    number: u32,
}

impl Pool {
    /// There is one pool per repository and value of `caches`, so that a loop never deletes cache
    /// folders that loops with another value keep. A pool's worktrees also share their `siblings`.
    pub fn of(state: &Path, git_dir: &Path, caches: &[String], siblings: &[PathBuf]) -> Self {
        let caches: BTreeSet<_> = caches.iter().collect();
        let siblings: String = siblings.iter().map(|path| format!(" {path:?}")).collect();
        Self::named(state, git_dir, &format!("{caches:?}{siblings}"))
    }

    /// The worktrees in which reviews run beside a check. They have no caches.
    pub fn for_reviews(state: &Path, git_dir: &Path) -> Self {
        Self::named(state, git_dir, "reviews")
    }

    fn named(state: &Path, git_dir: &Path, name: &str) -> Self {
        let name = sha256(format!("{git_dir:?} {name}"));
        Self { folder: state.join(POOLS).join(&name[..12]), git_dir: git_dir.into() }
    }

    pub fn all(state: &Path) -> Vec<Self> {
        let folders = children(&state.join(POOLS));
        let pool = |folder: PathBuf| Self {
            git_dir: fs::read_link(folder.join(REPOSITORY)).unwrap_or_default(),
            folder,
        };
        folders.map(pool).collect()
    }

    /// The slots that have a worktree or a holder.
    pub fn slots(&self) -> Vec<PoolEntry> {
        let number = |path: PathBuf| path.file_stem()?.to_str()?.strip_prefix(PREFIX)?.parse().ok();
        let mut numbers: Vec<u32> = children(&self.folder).filter_map(number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| self.slot(number)).collect()
    }

    pub fn held_by(&self, holder: &str) -> Option<PoolEntry> {
        self.slots().into_iter().find(|slot| slot.holder().as_deref() == Some(holder))
    }

    /// Takes a free worktree that exists, or else the first free slot.
    pub fn take(&self, holder: &str) -> Result<PoolEntry> {
        fs::create_dir_all(&self.folder).at(&self.folder)?;
        link(&self.git_dir, &self.folder.join(REPOSITORY))?;
        for slot in (1..=KEPT).map(|number| self.slot(number)) {
            if slot.path.exists() && slot.take(holder)? {
                return Ok(slot);
            }
        }
        let mut slot = self.slot(1);
        while !slot.take(holder)? {
            slot = self.slot(slot.number + 1);
        }
        Ok(slot)
    }

    fn slot(&self, number: u32) -> PoolEntry {
        PoolEntry { path: self.folder.join(format!("{PREFIX}{number}")), number }
    }
}

impl PoolEntry {
    pub fn is_kept(&self) -> bool {
        self.number <= KEPT
    }

    pub fn holder(&self) -> Option<String> {
        Some(fs::read_link(self.claim()).ok()?.to_string_lossy().into())
    }

    /// Returns false if the slot is already taken.
    pub fn take(&self, holder: &str) -> Result<bool> {
        link(holder.as_ref(), &self.claim())
    }

    pub fn give_back(&self) -> Result<()> {
        // The folder's modification time records when it became idle.
        File::open(&self.path).and_then(|folder| folder.set_modified(SystemTime::now())).ok();
        fs::remove_file(self.claim()).at(&self.claim())
    }

    fn claim(&self) -> PathBuf {
        self.path.with_extension(CLAIM)
    }
}

/// Returns false if something is already at `path`.
fn link(target: &Path, path: &Path) -> Result<bool> {
    match symlink(target, path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true).at(path),
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
