//! Detects a `work` run's changes to protected files and check scripts that git ignores.
//!
//! Snapshots do not include ignored files. They are often secrets, so only their digests are
//! stored.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::InPlace;
use crate::Result;
use crate::error::At;
use crate::step::digest::digest;
use crate::step::snapshot::with_guard;
use crate::workspace::is_tool_cache;

/// A file in the run's folder, with the digests from before the run started.
const DIGESTS: &str = "ignored.json";
/// A larger file is not read as a script.
const MAX_BYTES: u64 = 1 << 20;
/// An ignored script in such a folder is build output, which changes when the agent edits the
/// sources.
const BUILD_FOLDERS: [&str; 4] = ["build", "dist", "out", "target"];

/// The paths that git ignores in the user's folder.
pub(in crate::step) struct IgnoredPaths {
    root: PathBuf,
    /// A folder ends in a slash.
    entries: Vec<String>,
}

impl IgnoredPaths {
    /// The text of an ignored file that could be a script.
    pub fn text(&self, path: &str) -> Option<String> {
        self.is_ignored_source(path).then(|| text(&self.root.join(path)))?
    }

    fn is_ignored_source(&self, path: &str) -> bool {
        let is_built = path.split('/').any(|name| BUILD_FOLDERS.contains(&name));
        !is_built && self.entries.iter().any(|entry| Path::new(path).starts_with(entry))
    }
}

impl InPlace<'_> {
    pub fn ignored_paths(self) -> Result<IgnoredPaths> {
        let entries = self.task.context.folder()?.ignored()?;
        Ok(IgnoredPaths { root: self.root().into(), entries })
    }

    /// Called before the run starts.
    pub(super) fn record_ignored(self) -> Result<()> {
        let paths = self.guarded_ignored_files()?;
        let digests: BTreeMap<_, _> = paths.iter().map(|path| (path, self.digest(path))).collect();
        let file = self.task.dir().path().join(DIGESTS);
        fs::write(&file, serde_json::to_vec(&digests)?).at(&file)
    }

    /// The files that the run has changed, each with its digest from before, if it existed.
    pub fn rewritten_ignored(self) -> Result<BTreeMap<String, Option<String>>> {
        let Ok(recorded) = fs::read(self.task.dir().path().join(DIGESTS)) else {
            return Ok(BTreeMap::new());
        };
        let mut digests: BTreeMap<String, Option<String>> = serde_json::from_slice(&recorded)?;
        for path in self.guarded_ignored_files()? {
            digests.entry(path).or_default();
        }
        digests.retain(|path, before| self.digest(path) != *before);
        Ok(digests)
    }

    /// The digest of the file at `path`, from the root of the checkout.
    pub fn digest(self, path: &str) -> Option<String> {
        digest(&self.root().join(path))
    }

    fn guarded_ignored_files(self) -> Result<Vec<String>> {
        let settings = &self.task.context.spec.settings;
        let ignored = self.ignored_paths()?;
        with_guard(self.task, |guard| {
            // An ignored folder is searched only if a pattern names it, so `*.md` skips
            // `node_modules`. "any" is a made-up file name, to test for a pattern like `folder/**`.
            let is_named = |folder: &str| {
                let mut patterns =
                    settings.protect.iter().map(|pattern| pattern.trim_start_matches("./"));
                guard.is_protected(&format!("{folder}any"))
                    || patterns.any(|pattern| pattern.trim_start_matches('/').starts_with(folder))
            };
            let files = ignored.entries.iter().flat_map(|entry| match entry.ends_with('/') {
                true if is_named(entry) => files_under(&ignored.root, entry),
                true => Vec::new(),
                false => vec![entry.clone()],
            });
            let scripts = guard.script_files(&|path| text(&ignored.root.join(path)));
            let scripts = scripts.into_iter().filter(|path| ignored.is_ignored_source(path));
            files.filter(|path| guard.is_protected(path)).chain(scripts).collect()
        })
    }
}

/// The files in `folder`, except caches, as paths from `root`.
fn files_under(root: &Path, folder: &str) -> Vec<String> {
    let entries = WalkDir::new(root.join(folder)).into_iter();
    let entries = entries.filter_entry(|entry| !is_tool_cache(entry.path())).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.into())).collect()
}

fn text(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|found| found.is_file() && found.len() <= MAX_BYTES)?;
    fs::read_to_string(file).ok().filter(|text| !text.contains('\0'))
}
