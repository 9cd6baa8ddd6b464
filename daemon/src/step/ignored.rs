//! Tells which of the guarded files that git ignores a `work` run in place has rewritten.
//!
//! No snapshot holds them. They are often secrets, so only their digests are kept.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rlctl_protocol::review::sha256;
use walkdir::WalkDir;

use super::Task;
use super::sight::with_guard;
use crate::Result;
use crate::error::At;
use crate::workspace::is_tool_cache;

/// In the run's folder: the digests from before it started.
const DIGESTS: &str = "ignored.json";
/// A larger file is known by its size and time.
const MAX_BYTES: u64 = 1 << 20;
/// An ignored script in such a folder is made from the sources, which the agent is there to change.
const BUILD_FOLDERS: [&str; 4] = ["build", "dist", "out", "target"];

/// What git ignores in the user's folder. It is empty for a loop in a worktree.
pub(super) struct Unseen {
    root: PathBuf,
    /// A folder ends in a slash.
    entries: Vec<String>,
}

impl Unseen {
    pub fn list(task: &Task) -> Result<Self> {
        let entries = match task.context.spec.target.in_place {
            Some(_) => task.context.folder()?.ignored()?,
            None => Vec::new(),
        };
        Ok(Self { root: root(task), entries })
    }

    /// The text of an ignored file that could be a script.
    pub fn text(&self, path: &str) -> Option<String> {
        self.holds_script(path).then(|| text(&self.root.join(path)))?
    }

    fn holds_script(&self, path: &str) -> bool {
        let is_built = path.split('/').any(|name| BUILD_FOLDERS.contains(&name));
        !is_built && self.entries.iter().any(|entry| Path::new(path).starts_with(entry))
    }
}

/// Called before the run starts.
pub(super) fn record(task: &Task) -> Result<()> {
    let paths = watched(task)?;
    let digests: BTreeMap<_, _> = paths.iter().map(|path| (path, digest(task, path))).collect();
    let file = task.dir().path().join(DIGESTS);
    fs::write(&file, serde_json::to_vec(&digests)?).at(&file)
}

/// The files that the run has changed, each with its digest from before, if it existed.
pub(super) fn rewritten(task: &Task) -> Result<BTreeMap<String, Option<String>>> {
    let Ok(recorded) = fs::read(task.dir().path().join(DIGESTS)) else {
        return Ok(BTreeMap::new());
    };
    let mut digests: BTreeMap<String, Option<String>> = serde_json::from_slice(&recorded)?;
    for path in watched(task)? {
        digests.entry(path).or_default();
    }
    digests.retain(|path, before| digest(task, path) != *before);
    Ok(digests)
}

pub(super) fn digest(task: &Task, path: &str) -> Option<String> {
    let file = root(task).join(path);
    let metadata = fs::metadata(&file).ok().filter(fs::Metadata::is_file)?;
    let bytes = (metadata.len() <= MAX_BYTES).then(|| fs::read(&file).ok()).flatten();
    Some(bytes.map_or_else(|| format!("{} {:?}", metadata.len(), metadata.modified().ok()), sha256))
}

fn watched(task: &Task) -> Result<Vec<String>> {
    let settings = &task.context.spec.settings;
    let unseen = Unseen::list(task)?;
    with_guard(task, |guard| {
        // `*.md` is not meant to send a search through `node_modules`.
        let is_named = |folder: &str| {
            let mut patterns = settings.protect.iter().map(|it| it.trim_start_matches("./"));
            guard.is_protected(&format!("{folder}any"))
                || patterns.any(|it| it.trim_start_matches('/').starts_with(folder))
        };
        let files = unseen.entries.iter().flat_map(|entry| match entry.ends_with('/') {
            true if is_named(entry) => files_under(&unseen.root, entry),
            true => Vec::new(),
            false => vec![entry.clone()],
        });
        let scripts = guard.script_files(&|path| text(&unseen.root.join(path)));
        let scripts = scripts.into_iter().filter(|path| unseen.holds_script(path));
        files.filter(|path| guard.is_protected(path)).chain(scripts).collect()
    })
}

/// The paths from `root` of all that is in `folder`, caches apart.
fn files_under(root: &Path, folder: &str) -> Vec<String> {
    let entries = WalkDir::new(root.join(folder)).into_iter();
    let entries = entries.filter_entry(|entry| !is_tool_cache(entry.path())).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_str()?.into())).collect()
}

fn text(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MAX_BYTES)?;
    fs::read_to_string(file).ok().filter(|text| !text.contains('\0'))
}

fn root(task: &Task) -> PathBuf {
    let target = &task.context.spec.target;
    if target.in_place.is_some() { target.checkout.clone() } else { task.context.cwd() }
}
