//! Changes files in the user's checkout, and its index, completely or not at all.
//!
//! Git overwrites files in place, so a full disk or a failing filter can truncate one. Instead:
//!
//! 1. [`Write::prepare`] saves the files that are to be replaced, and has git write the new ones
//!    to a temporary folder. All that needs disk space or runs a filter happens now.
//! 2. [`Write::install`] records the paths in a journal, and renames the new files into place.
//! 3. The caller moves the branch, if there is one to move, and the journal is deleted.
//!
//! A journal that is still there, after an error or a crash, is rolled back by [`recover`].

mod entry;
mod index;
mod recover;
mod render;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::BString;
use rlctl_engine::Sha;

use self::entry::Entry;
pub(super) use self::recover::recover;
pub(super) use self::render::Sparse;
use crate::command::{names, nul_terminated, path, records, sha};
use crate::diff::FilePair;
use crate::error::WithPath;
use crate::layout::Workdir;
use crate::{Error, Repo, Result, files};

/// A folder in the git folder, with a subfolder for each running or interrupted write.
const WRITING: &str = "rlctl-writing";
/// A folder in the git folder, with backups of the files that each recent write replaced.
const REPLACED: &str = "rlctl-replaced";
const REPLACED_KEPT: usize = 20;

/// One write to one checkout.
pub(super) struct Write<'a> {
    workdir: &'a Workdir,
    /// The time at which it began, which names its folders.
    id: String,
}

/// What a rollback needs to know. It exists only while the checkout may be partly changed.
struct Journal {
    /// `None` before the first commit.
    head: Option<Sha>,
    paths: Vec<BString>,
}

/// Calls `change` with a write for each of `workdirs`. If it fails, all of them are rolled back.
pub(super) fn transaction(
    repo: &Repo,
    workdirs: &[Workdir],
    change: impl FnOnce(&[Write<'_>]) -> Result<()>,
) -> Result<()> {
    let mut locks = Vec::new();
    for workdir in workdirs {
        let busy = || Error::Writing { path: workdir.root.clone() };
        locks.push(WriteLock::take(workdir)?.ok_or_else(busy)?);
        recover::roll_back_all(repo, workdir)?;
    }
    let writes: Vec<_> = workdirs.iter().map(Write::new).collect();
    let result = change(&writes).and_then(|()| writes.iter().try_for_each(Write::commit));
    let mut rolled_back = Ok(());
    for write in &writes {
        rolled_back = rolled_back.and(recover::roll_back_all(repo, write.workdir));
        // Old copies only take up space, and the next write tries again.
        match (&result, &rolled_back) {
            (Ok(()), _) => write.remove_oldest_copies().ok(),
            (Err(_), Ok(())) => files::remove(&write.replaced()).ok(),
            (Err(_), Err(_)) => None,
        };
    }
    rolled_back.and(result)
}

impl<'a> Write<'a> {
    fn new(workdir: &'a Workdir) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { workdir, id: format!("{}-{:09}", now.as_secs(), now.subsec_nanos()) }
    }

    pub fn workdir(&self) -> &'a Workdir {
        self.workdir
    }

    /// Saves the files of `changes` and makes their new versions, which are those of `target`.
    ///
    /// [`Self::install`] replaces only what equals the saved copies. So a check that the caller
    /// makes between the two calls still holds when the files are replaced.
    pub fn prepare(&self, changes: &[&FilePair], target: &Sha, sparse: Sparse) -> Result<()> {
        // Create this folder first, because recovery finds the other folders through its name.
        fs::create_dir_all(self.folder()).at(&self.folder())?;
        self.make_temporary_folder()?;
        render::render(self, changes, target, sparse)?;

        let root = &self.workdir.root;
        let incoming = self.incoming();
        for change in changes {
            let name = path(&change.path);
            entry::copy(root, &self.replaced(), name)?;
            entry::link_or_copy(root, &self.outgoing(), name)?;
            // Git knows only the executable bit. A file that was private has to stay so.
            if change.old.as_ref().map(|old| old.0) == change.new.as_ref().map(|new| new.0) {
                entry::copy_permissions(root, &incoming, name)?;
            }
            entry::sync(&incoming, name)?;
            entry::copy(&incoming, &self.written(), name)?;
        }

        let removed = changes.iter().filter(|change| change.new.is_none());
        let at_risk: HashSet<_> =
            removed.flat_map(|change| path(&change.path).ancestors()).collect();
        for number in 0..at_risk.len() {
            let spare = self.spare_folders().join(number.to_string());
            fs::create_dir_all(&spare).at(&spare)?;
        }
        Ok(())
    }

    /// Puts the prepared files in place.
    pub fn install(&self, changes: &[&FilePair]) -> Result<()> {
        let paths = changes.iter().map(|change| change.path.clone()).collect();
        let journal = Journal { head: head(self.workdir)?, paths };
        journal.save(&self.journal())?;

        let root = &self.workdir.root;
        let written = self.written();
        for name in entry::removals_first(&written, &journal.paths) {
            let is_untouched =
                Entry::read(root, path(name))? == Entry::read(&self.replaced(), path(name))?;
            if !is_untouched {
                return Err(Error::WouldOverwrite { paths: names(vec![name.clone()]) });
            }
            entry::replace(root, &self.incoming(), &self.spare_folders(), &written, path(name))?;
        }
        entry::remove_empty_folders(root, &written, &journal.paths);
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        files::remove(&self.journal())
    }

    fn make_temporary_folder(&self) -> Result<()> {
        let folder = self.temporary();
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))
            .and_then(|()| fs::create_dir_all(self.incoming()))
            .at(&folder)
    }

    /// Its `.gitignore` goes last, so that git never lists what is in it.
    fn remove_temporary_folder(&self) -> Result<()> {
        let folder = self.temporary();
        let mut subfolders = files::children(&folder).filter(|child| files::is_dir(child));
        subfolders.try_for_each(|subfolder| files::remove(&subfolder))?;
        files::remove(&folder)
    }

    fn remove_oldest_copies(&self) -> Result<()> {
        let mut copies: Vec<_> = files::children(&self.workdir.git_dir.join(REPLACED)).collect();
        copies.sort();
        copies.iter().rev().skip(REPLACED_KEPT).try_for_each(|copy| files::remove(copy))
    }

    fn folder(&self) -> PathBuf {
        self.workdir.git_dir.join(WRITING).join(&self.id)
    }

    fn journal(&self) -> PathBuf {
        self.folder().join("journal")
    }

    /// Copies of the files as they were. These outlast the write.
    fn replaced(&self) -> PathBuf {
        self.workdir.git_dir.join(REPLACED).join(&self.id)
    }

    /// Copies of the new files, which a rollback compares to detect the user's later edits.
    fn written(&self) -> PathBuf {
        self.folder().join("written")
    }

    /// In the checkout, since a rename cannot cross file systems and the git folder may be on another.
    fn temporary(&self) -> PathBuf {
        self.workdir.root.join(format!(".rlctl-{}", self.id))
    }

    /// The new files, until they are renamed into place.
    fn incoming(&self) -> PathBuf {
        self.temporary().join("new")
    }

    /// The old files, which a rollback renames into place. That takes no disk space.
    fn outgoing(&self) -> PathBuf {
        self.temporary().join("old")
    }

    /// One empty folder for each folder that the write may remove, so that a rollback on a full
    /// disk does not have to create any.
    fn spare_folders(&self) -> PathBuf {
        self.temporary().join("spare")
    }
}

impl Journal {
    const NO_HEAD: &str = "none";

    fn save(&self, file: &Path) -> Result<()> {
        let head = self.head.as_ref().map_or(Self::NO_HEAD, Sha::as_str).as_bytes();
        let content =
            nul_terminated([head].into_iter().chain(self.paths.iter().map(|path| &path[..])));
        let draft = file.with_extension("new");
        let write = || {
            let mut journal = File::create(&draft)?;
            journal.write_all(&content)?;
            journal.sync_all()?;
            fs::rename(&draft, file)?;
            File::open(file.parent().unwrap_or(file))?.sync_all()
        };
        write().at(file)
    }

    fn load(file: &Path) -> Result<Option<Self>> {
        if !file.try_exists().at(file)? {
            return Ok(None);
        }
        let content = fs::read(file).at(file)?;
        let mut records = records(&content);
        let head = records.next().and_then(|head| sha(head).ok());
        Ok(Some(Self { head, paths: records.map(BString::from).collect() }))
    }
}

/// An OS file lock, released when its process dies. It tells a running write from a crashed one.
struct WriteLock(File);

impl WriteLock {
    /// `None` if it is held.
    fn take(workdir: &Workdir) -> Result<Option<Self>> {
        let folder = File::open(&workdir.git_dir).at(&workdir.git_dir)?;
        match folder.try_lock() {
            Ok(()) => Ok(Some(Self(folder))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(&workdir.git_dir),
        }
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child process has a copy of the descriptor.
        self.0.unlock().ok();
    }
}

/// The commit of the checkout's HEAD, if it has one.
pub(super) fn head(workdir: &Workdir) -> Result<Option<Sha>> {
    let found =
        workdir.command("rev-parse").args(["--verify", "--quiet", "HEAD"]).run_optional()?;
    found.as_deref().map(sha).transpose()
}
