//! The part of a write that changes the user's index.
//!
//! Git works on a copy, which is then renamed into place. So a git that is killed leaves no lock.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use bstr::BString;
use rlctl_engine::BranchMove;
use tempfile::NamedTempFile;

use super::{Write, entry};
use crate::command::{Command, nul_terminated, path};
use crate::diff::FilePair;
use crate::error::WithPath;
use crate::index::{IndexEntry, ScratchIndex};
use crate::layout::Workdir;
use crate::tree::Mode;
use crate::{Error, Result, files};

/// The content of rlctl's `index.lock`, which distinguishes it from the lock of a running git.
const LOCK_CONTENT: &[u8] =
    b"rlctl is changing this checkout. If it has crashed, `rlctl status` recovers.\n";

impl Write<'_> {
    /// Takes git's own lock on the index, which is released when the transaction ends.
    pub fn lock_index(&self) -> Result<()> {
        let lock = lock_file(self.workdir);
        if holds_lock(self.workdir)? {
            return Ok(());
        }
        // Write it and then rename it: an empty lock left by a crash could not be recognized as
        // ours.
        let draft = || {
            fs::create_dir_all(self.folder())?;
            let mut draft = NamedTempFile::new_in(self.folder())?;
            draft.write_all(LOCK_CONTENT).map(|()| draft)
        };
        match draft().at(&lock)?.persist_noclobber(&lock).map_err(|failure| failure.error) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Locked { stderr: format!("{} exists", lock.display()) })
            }
            taken => taken.map(drop).at(&lock),
        }
    }

    /// Builds a draft of the index as it will be after `step`. Call it after [`Self::prepare`].
    pub fn prepare_index(&self, step: &BranchMove, changes: &[&FilePair]) -> Result<()> {
        copy(&self.workdir.index(), &self.old_index())?;
        copy(&self.workdir.index(), &self.draft_index())?;
        let merge = self.on_draft("read-tree").args(["-m", "-i"]);
        merge.args([step.from.as_str(), step.to.as_str()]).run()?;

        let mut outside_sparse_checkout = Vec::new();
        for change in changes.iter().filter(|change| change.new.is_some()) {
            if entry::metadata(&self.written(), path(&change.path))?.is_none() {
                outside_sparse_checkout.push(&change.path);
            }
        }
        self.update_draft(&["--skip-worktree", "--stdin"], outside_sparse_checkout)?;
        copy(&self.draft_index(), &self.new_index())
    }

    /// Puts the draft in the place of the user's index.
    pub fn install_index(&self) -> Result<()> {
        let draft = self.draft_index();
        let index = self.workdir.index();
        File::open(&draft).and_then(|file| file.sync_all()).at(&draft)?;
        fs::rename(&draft, &index).at(&index)
    }

    /// Records the sizes and times of the new files, without which `git diff-files` lists them.
    pub fn refresh_index(&self) -> Result<()> {
        copy(&self.workdir.index(), &self.draft_index())?;
        // Status 1 says that some file is edited, which is no failure.
        self.on_draft("update-index")
            .args(["-q", "--ignore-submodules", "--refresh"])
            .run_optional()?;
        self.install_index()
    }

    /// Gives `paths` their old entries again, except where the user has staged something else.
    pub(super) fn roll_back_index(&self, paths: &[BString], has_head_moved: bool) -> Result<()> {
        let index = self.workdir.index();
        let old_index = self.old_index();
        if paths.is_empty() || !old_index.try_exists().at(&old_index)? {
            return Ok(());
        }
        self.lock_index()?;
        let current = fs::read(&index).at(&index)?;
        if current == fs::read(&old_index).at(&old_index)? {
            return Ok(());
        }
        if !has_head_moved && current == fs::read(self.new_index()).at(&self.new_index())? {
            return fs::rename(&old_index, &index).at(&index);
        }

        let wanted: HashSet<_> = paths.iter().collect();
        let read = |file: &Path| -> Result<HashMap<BString, IndexEntry>> {
            let entries =
                ScratchIndex::copy(self.workdir, file)?.list_and_clear_flags()?.into_iter();
            let entries = entries.filter(|entry| wanted.contains(&entry.path));
            Ok(entries.map(|entry| (entry.path.clone(), entry)).collect())
        };
        let old = read(&old_index)?;
        let new = read(&self.new_index())?;
        let now = read(&index)?;
        let object = |entry: &IndexEntry| (entry.mode, entry.sha.clone());
        let mut records = Vec::new();
        let mut skipped = Vec::new();
        for name in
            paths.iter().filter(|name| now.get(*name).map(object) == new.get(*name).map(object))
        {
            // The mode zero removes an entry.
            let removal = || now.get(name).map(|entry| (Mode::ABSENT, entry.sha.clone()));
            if let Some((mode, sha)) = old.get(name).map(object).or_else(removal) {
                records.push([format!("{:o} {sha}\t", mode.0).as_bytes(), name].concat());
            }
            skipped.extend(old.get(name).filter(|entry| entry.skip_worktree).map(|_| name));
        }
        copy(&index, &self.draft_index())?;
        // A git process that was killed in an earlier attempt may have left this lock.
        files::remove(&self.draft_index().with_extension("lock"))?;
        self.update_draft(&["--index-info"], records)?;
        self.update_draft(&["--skip-worktree", "--stdin"], skipped)?;
        self.install_index()
    }

    /// A command on the draft index. It uses the user's settings, so that the index keeps its
    /// format.
    fn on_draft(&self, name: &'static str) -> Command<'_> {
        self.workdir.command(name).env("GIT_INDEX_FILE", self.draft_index())
    }

    fn update_draft(&self, args: &[&str], records: Vec<impl AsRef<[u8]>>) -> Result<()> {
        if !records.is_empty() {
            self.on_draft("update-index")
                .arg("-z")
                .args(args)
                .input(nul_terminated(records))
                .run()?;
        }
        Ok(())
    }

    fn old_index(&self) -> PathBuf {
        self.folder().join("old-index")
    }

    fn new_index(&self) -> PathBuf {
        self.folder().join("new-index")
    }

    fn draft_index(&self) -> PathBuf {
        self.folder().join("draft-index")
    }
}

/// Does nothing if the index is not locked, or is locked by git.
pub(super) fn unlock(workdir: &Workdir) -> Result<()> {
    if holds_lock(workdir)? { files::remove(&lock_file(workdir)) } else { Ok(()) }
}

fn holds_lock(workdir: &Workdir) -> Result<bool> {
    let lock = lock_file(workdir);
    match fs::read(&lock) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        content => Ok(content.at(&lock)? == LOCK_CONTENT),
    }
}

fn lock_file(workdir: &Workdir) -> PathBuf {
    workdir.index().with_extension("lock")
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    files::copy_index(from, to).and_then(|()| File::open(to)?.sync_all()).at(to)
}
