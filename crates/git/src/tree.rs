//! The files of a commit.

use bstr::{BString, ByteSlice};
use rlctl_engine::Sha;

use crate::command::{Command, line, records, sha, text};
use crate::{Error, Repo, Result};

/// No checkout can hold a longer path.
const MAX_PATH_BYTES: usize = 4096;

/// A file or a symbolic link in a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub blob: Sha,
    /// The blob holds the link's target.
    pub is_link: bool,
}

impl Repo {
    /// `None` if the file is absent, not a regular file, too large, or outside the tree.
    pub fn read_file(&self, commit: &Sha, path: &str, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        let Some(path) = inside_tree(path).filter(|path| !path.is_empty()) else { return Ok(None) };
        let found = self.ls_tree(&["--long", commit.as_str(), "--", &path])?;
        let wanted = |item: &&TreeEntry| {
            item.path == path && item.mode.is_file() && item.size.is_some_and(|n| n <= max_bytes)
        };
        let read =
            |item: &TreeEntry| self.command("cat-file").args(["blob", item.sha.as_str()]).run();
        found.iter().find(wanted).map(read).transpose()
    }

    /// Everything at or below `under`, at any depth. An empty `under` is the whole tree.
    pub fn list_files(&self, commit: &Sha, under: &str) -> Result<Vec<Entry>> {
        let Some(under) = inside_tree(under) else { return Ok(Vec::new()) };
        let under = if under.is_empty() { "." } else { &under };
        let entries = self.ls_tree(&["-r", commit.as_str(), "--", under])?;
        let blobs = entries.into_iter().filter(|item| item.mode != Mode::SUBMODULE);
        let entry = |item: TreeEntry| Entry {
            path: text(&item.path),
            is_link: !item.mode.is_file(),
            blob: item.sha,
        };
        Ok(blobs.map(entry).collect())
    }

    /// `None` if the blob is too large.
    pub fn read_blob(&self, blob: &Sha, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        let size = text(line(&self.command("cat-file").args(["-s", blob.as_str()]).run()?));
        let size: usize = size.parse().map_err(|_| Error::Unexpected { expected: "a size" })?;
        let read = || self.command("cat-file").args(["blob", blob.as_str()]).run();
        (size <= max_bytes).then(read).transpose()
    }

    /// Whether git has found that the repository's file system ignores the case of names.
    pub fn ignores_case(&self) -> Result<bool> {
        let config = self.command("config").args(["--type=bool", "core.ignoreCase"]);
        Ok(config.run_optional()?.is_some_and(|value| line(&value) == b"true"))
    }

    pub(crate) fn ls_tree(&self, args: &[&str]) -> Result<Vec<TreeEntry>> {
        list(self.command("ls-tree"), args)
    }
}

/// Normalizes `path` to git's form, in which the root is empty. `None` if it could leave the tree.
pub(crate) fn inside_tree(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let escapes = path.starts_with('/') || parts.contains(&"..");
    (!escapes && !path.contains('\0') && path.len() <= MAX_PATH_BYTES).then(|| parts.join("/"))
}

/// The kind of an entry in a tree or an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode(pub u32);

impl Mode {
    pub const ABSENT: Self = Self(0);
    pub const SUBMODULE: Self = Self(0o160_000);

    pub fn parse(octal: &[u8]) -> Result<Self> {
        let mode = octal.to_str().ok().and_then(|octal| u32::from_str_radix(octal, 8).ok());
        mode.map(Self).ok_or(Error::Unexpected { expected: "a file mode" })
    }

    pub fn is_file(self) -> bool {
        self.0 & 0o170_000 == 0o100_000
    }
}

/// One record of `ls-tree`.
pub(crate) struct TreeEntry {
    pub mode: Mode,
    pub sha: Sha,
    pub path: BString,
    size: Option<usize>,
}

/// Runs an `ls-tree` command.
pub(crate) fn list(ls_tree: Command<'_>, args: &[&str]) -> Result<Vec<TreeEntry>> {
    let output = ls_tree.args(["-z", "--full-tree"]).args(args).run()?;
    let parse = |record: &[u8]| {
        let (metadata, path) = record.split_once_str("\t")?;
        let mut metadata = metadata.fields_with(|c| c == ' ');
        let mode = Mode::parse(metadata.next()?).ok()?;
        let sha = sha(metadata.nth(1)?).ok()?;
        let size = metadata.next().and_then(|size| size.to_str().ok()?.parse().ok());
        Some(TreeEntry { mode, sha, path: path.into(), size })
    };
    records(&output)
        .map(|record| parse(record).ok_or(Error::Unexpected { expected: "a tree entry" }))
        .collect()
}
