//! Rolls back a write that did not finish, and keeps whatever the user has done since.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use bstr::BString;
use rlctl_engine::Sha;

use super::entry::{self, Entry};
use super::{Journal, WRITING, Write, WriteLock, head, index};
use crate::command::{names, path};
use crate::error::WithPath;
use crate::layout::Workdir;
use crate::{Error, Repo, Result, files};

/// Rolls back what a crash has left in the checkout. A write that is under way is left alone.
pub(in crate::delivery) fn recover(repo: &Repo, workdir: &Workdir) -> Result<()> {
    if !workdir.git_dir.join(WRITING).exists() {
        return Ok(());
    }
    WriteLock::take(workdir)?.map_or(Ok(()), |_lock| roll_back_all(repo, workdir))
}

/// Also removes the temporary files and the index lock. The caller holds the [`WriteLock`].
pub(super) fn roll_back_all(repo: &Repo, workdir: &Workdir) -> Result<()> {
    let writing = workdir.git_dir.join(WRITING);
    let mut result = Ok(());
    for folder in files::children(&writing) {
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into();
        let write = Write { workdir, id };
        if let Some(journal) = Journal::load(&write.journal())? {
            let saved = write.replaced();
            let edited = write.roll_back(repo, &journal).map_err(|cause| Error::PartlyWritten {
                cause: Box::new(cause),
                saved: saved.clone(),
            })?;
            if !edited.is_empty() {
                result = Err(Error::EditedAfterCrash { paths: names(edited), saved });
            }
        }
        index::unlock(workdir)?;
        // What cannot be removed does no harm, and the next write tries again.
        write.remove_temporary_folder().and_then(|()| files::remove(&folder)).ok();
    }
    fs::remove_dir(writing).ok();
    result
}

impl Write<'_> {
    /// Returns the paths that could not be put back, because of the user's later edits.
    fn roll_back(&self, repo: &Repo, journal: &Journal) -> Result<Vec<BString>> {
        // Skip the paths that changed in HEAD since: the branch was moved, or the user has
        // committed.
        let head = head(self.workdir)?;
        let has_head_moved = head != journal.head;
        let mut paths = journal.paths.clone();
        if has_head_moved {
            let commit = |head: &Option<Sha>| head.clone().map_or_else(|| repo.empty_commit(), Ok);
            let changes = repo.pairs(&commit(&journal.head)?, &commit(&head)?)?;
            let committed: HashSet<_> = changes.into_iter().map(|change| change.path).collect();
            paths.retain(|name| !committed.contains(name));
        }

        let mut edited = Vec::new();
        for name in entry::removals_first(&self.replaced(), &paths) {
            match self.roll_back_file(path(name)) {
                Err(Error::WouldOverwrite { .. }) => edited.push(name.clone()),
                other => other?,
            }
        }
        entry::remove_empty_folders(&self.workdir.root, &self.replaced(), &paths);
        self.roll_back_index(&paths, has_head_moved)?;
        files::remove(&self.journal())?;
        Ok(edited)
    }

    /// Fails with [`Error::WouldOverwrite`] if that would lose an edit.
    fn roll_back_file(&self, name: &Path) -> Result<()> {
        let root = &self.workdir.root;
        let replaced = self.replaced();
        let now = Entry::read(root, name)?;
        let old = Entry::read(&replaced, name)?;
        let new = Entry::read(&self.written(), name)?;
        if now == new && (now != old || old == Entry::Absent) {
            // `git clean -x` deletes the temporary folder, and with it this copy.
            if Entry::read(&self.outgoing(), name)? != old {
                self.make_temporary_folder()?;
                files::remove(&self.outgoing().join(name))?;
                entry::copy(&replaced, &self.outgoing(), name)?;
            }
            return entry::replace(root, &self.outgoing(), &self.spare_folders(), &replaced, name);
        }
        let was_never_installed = Entry::read(&self.incoming(), name)? != Entry::Absent;
        if now == old || now == Entry::Absent || new == Entry::Absent || was_never_installed {
            return Ok(());
        }
        // The user has edited the new file.
        let are_files = [&now, &old, &new].iter().all(|entry| matches!(entry, Entry::File { .. }));
        if are_files && self.revert_by_merge(name)? {
            return Ok(());
        }
        Err(Error::WouldOverwrite { paths: vec![name.to_string_lossy().into()] })
    }

    /// Reverts this write's change in a file, and keeps the user's edits. False if the two
    /// conflict.
    fn revert_by_merge(&self, name: &Path) -> Result<bool> {
        let root = &self.workdir.root;
        let merging = self.temporary().join("merging");
        self.make_temporary_folder()?;
        entry::copy(root, &merging, name)?;
        let before = Entry::read(&merging, name)?;
        let versions =
            [&merging, &self.written(), &self.replaced()].map(|folder| folder.join(name));
        let (_, exit) = self.workdir.command("merge-file").args(versions).output()?;
        // It exits with the number of conflicts, or with 255 for a binary file.
        if matches!(exit.code, Some(1..=127 | 255)) {
            return Ok(false);
        }
        exit.success()?;
        entry::sync(&merging, name)?;

        let saved = self.replaced().with_extension("edited");
        entry::copy(root, &saved, name)?;
        if Entry::read(root, name)? != before {
            return Ok(false);
        }
        fs::rename(merging.join(name), root.join(name)).at(&root.join(name))?;
        Ok(true)
    }
}
