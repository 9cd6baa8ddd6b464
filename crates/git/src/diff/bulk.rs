//! Reads what `rlctl_bulk` needs to summarise a file: its contents, and its attributes in the base.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use rlctl_bulk::{Change, File, MIN_PATCH_BYTES, Mark, Summary};
use rlctl_engine::Sha;

use super::{FilePair, IsolatedRepo};
use crate::command::{nul_terminated, text};
use crate::{Repo, Result};

/// A file is not summarised if its patch, or a version of it that must be read, is larger than
/// this.
pub(super) const MAX_BULK_BYTES: usize = 32 << 20;

const ATTRIBUTES: [(&str, Mark); 3] = [
    ("linguist-generated", Mark::Generated),
    ("gitlab-generated", Mark::Generated),
    ("linguist-vendored", Mark::Vendored),
];

/// Summarises the files of one diff. It starts no process until a patch is large enough.
pub(super) struct Summarizer<'a> {
    repo: &'a Repo,
    base: &'a Sha,
    from: &'a Sha,
    to: &'a Sha,
    marks: Option<BTreeMap<BString, Mark>>,
}

impl<'a> Summarizer<'a> {
    pub fn new(repo: &'a Repo, base: &'a Sha, from: &'a Sha, to: &'a Sha) -> Self {
        Self { repo, base, from, to, marks: None }
    }

    /// `None` if the patch must be shown whole.
    pub fn summarize(&mut self, pair: &FilePair, patch: &str) -> Result<Option<Summary>> {
        let is_regular_file = pair.old.iter().chain(&pair.new).all(|(mode, _)| mode.is_file());
        if patch.len() < MIN_PATCH_BYTES || !is_regular_file {
            return Ok(None);
        }
        let old_name = pair.renamed_from.as_ref().unwrap_or(&pair.path);
        let old_path = text(old_name);
        let new_path = text(&pair.path);
        let mut old_content = Vec::new();
        let mut new_content = Vec::new();
        if rlctl_bulk::needs_content(&new_path) {
            let isolated = IsolatedRepo::new(self.repo, self.base)?;
            old_content = isolated.blob(pair.old.as_ref(), MAX_BULK_BYTES + 1)?;
            new_content = isolated.blob(pair.new.as_ref(), MAX_BULK_BYTES + 1)?;
            if old_content.len().max(new_content.len()) > MAX_BULK_BYTES {
                return Ok(None);
            }
        }
        let old = File { path: &old_path, mark: self.mark(old_name)?, content: &old_content };
        let new = File { path: &new_path, mark: self.mark(&pair.path)?, content: &new_content };
        Ok(rlctl_bulk::summarize(&Change {
            old: pair.old.is_some().then_some(old),
            new: pair.new.is_some().then_some(new),
            patch,
        }))
    }

    fn mark(&mut self, path: &BString) -> Result<Option<Mark>> {
        if self.marks.is_none() {
            self.marks = Some(self.read_marks()?);
        }
        Ok(self.marks.as_ref().and_then(|marks| marks.get(path).copied()))
    }

    /// Reads the attributes of all changed paths with one command. Their only source is the
    /// isolated repository's index, which is loaded from the base.
    fn read_marks(&self) -> Result<BTreeMap<BString, Mark>> {
        let paths = self.repo.pairs(self.from, self.to)?.into_iter().map(|pair| pair.path);
        let isolated = IsolatedRepo::new(self.repo, self.base)?;
        isolated.command("read-tree").arg(self.base.as_str()).run()?;
        let check = isolated.command("check-attr").args(["--cached", "-z", "--stdin"]);
        let output =
            check.args(ATTRIBUTES.map(|(name, _)| name)).input(nul_terminated(paths)).run()?;

        // A value may be empty, so empty fields count.
        let fields: Vec<&[u8]> = output.split_str("\0").collect();
        let mut marks = BTreeMap::new();
        for &[path, attribute, value] in fields.as_chunks().0 {
            let known = ATTRIBUTES.iter().find(|(name, _)| name.as_bytes() == attribute);
            if let Some((_, mark)) = known.filter(|_| matches!(value, b"set" | b"true")) {
                marks.entry(path.into()).or_insert(*mark);
            }
        }
        Ok(marks)
    }
}
