//! A throwaway copy of an index, on which git can work without touching the real one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use rlctl_engine::Sha;
use tempfile::TempDir;

use crate::command::{Command, fields, nul_terminated, path, records, sha};
use crate::error::WithPath;
use crate::layout::Workdir;
use crate::tree::Mode;
use crate::{Error, Result, files};

/// Settings for rlctl's own indexes: not sparse, not split, and without an untracked cache.
pub(crate) const PLAIN_INDEX: &[&str] = &[
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
];

pub(crate) struct ScratchIndex<'a> {
    pub workdir: &'a Workdir,
    file: PathBuf,
    _dir: TempDir,
}

pub(crate) struct IndexEntry {
    pub path: BString,
    pub mode: Mode,
    pub sha: Sha,
    pub unmerged: bool,
    assume_unchanged: bool,
    pub skip_worktree: bool,
}

impl<'a> ScratchIndex<'a> {
    pub fn copy(workdir: &'a Workdir, index: &Path) -> Result<Self> {
        let dir = workdir.git.temp_dir()?;
        let file = dir.path().join("index");
        match files::copy_index(index, &file) {
            // A new repository has no index, which git reads as an empty one.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other.at(index)?,
        }
        Ok(Self { workdir, file, _dir: dir })
    }

    pub fn command(&self, name: &'static str) -> Command<'a> {
        self.workdir.command(name).env("GIT_INDEX_FILE", &self.file).config(PLAIN_INDEX)
    }

    /// Lists the entries, and clears their assume-unchanged and skip-worktree flags, so that git
    /// notices edits to those files.
    ///
    /// A file outside a sparse checkout keeps its flag, so that it does not count as deleted.
    pub fn list_and_clear_flags(&self) -> Result<Vec<IndexEntry>> {
        let output = self.command("ls-files").args(["-z", "-v", "--stage"]).run()?;
        let entries: Vec<_> = records(&output).map(IndexEntry::parse).collect::<Result<_>>()?;
        let hidden = entries.iter().filter(|entry| {
            if entry.skip_worktree {
                files::exists(&self.workdir.root.join(path(&entry.path)))
            } else {
                entry.assume_unchanged && !entry.unmerged
            }
        });
        // An entry that is added anew has no flags and no cached size or time.
        self.set(hidden.map(|entry| (entry.mode, entry.sha.clone(), entry.path.clone())))?;
        Ok(entries)
    }

    /// Records these paths as they are on disk.
    pub fn add(&self, paths: &[BString]) -> Result<()> {
        self.update(&["--add", "--remove", "--replace", "--stdin"], paths)
    }

    /// Records these objects, whatever is on disk.
    pub fn set(&self, entries: impl IntoIterator<Item = (Mode, Sha, BString)>) -> Result<()> {
        let line = |(mode, sha, path): (Mode, Sha, BString)| {
            [format!("{:o} {sha}\t", mode.0).as_bytes(), &path].concat()
        };
        self.update(&["--index-info"], entries.into_iter().map(line))
    }

    pub fn remove(&self, paths: &[BString]) -> Result<()> {
        self.update(&["--force-remove", "--stdin"], paths)
    }

    pub fn write_tree(&self) -> Result<Sha> {
        self.command("write-tree").sha()
    }

    fn update(&self, args: &[&str], records: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
        let input = nul_terminated(records);
        if !input.is_empty() {
            self.command("update-index").arg("-z").args(args).input(input).run()?;
        }
        Ok(())
    }
}

impl IndexEntry {
    fn parse(record: &[u8]) -> Result<Self> {
        let (metadata, path) =
            record.split_once_str("\t").ok_or(Error::Unexpected { expected: "an index entry" })?;
        let [tag, mode, object, stage] = fields(metadata)?;
        Ok(Self {
            path: path.into(),
            mode: Mode::parse(mode)?,
            sha: sha(object)?,
            unmerged: stage != b"0",
            assume_unchanged: tag.iter().all(u8::is_ascii_lowercase),
            skip_worktree: tag.eq_ignore_ascii_case(b"s"),
        })
    }
}
