//! The two places that instructions are read from: the base, and the user's own files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use rlctl_git::{Entry, Git};
use walkdir::WalkDir;

use super::Search;
use crate::Result;

const MAX_FILE_BYTES: usize = 1 << 20;
/// How many links in a row are followed.
const MAX_LINKS: usize = 5;

/// A file's text, or why it cannot be read.
pub(super) type Text = Result<String, String>;

/// A relative path names a file in the base, and an absolute one a file on disk.
pub(super) struct Sources<'a> {
    search: &'a Search<'a>,
    base: BTreeMap<PathBuf, Entry>,
}

impl<'a> Sources<'a> {
    pub fn new(search: &'a Search) -> Result<Self> {
        let files = search.repo.list_files(search.base, "")?.into_iter();
        let base = files.map(|file| (PathBuf::from(&file.path), file)).collect();
        Ok(Self { search, base })
    }

    pub fn base_paths(&self) -> impl Iterator<Item = &Path> {
        self.base.keys().map(PathBuf::as_path)
    }

    /// The file at `path`, or the Markdown files below it. On disk, only the user's own.
    pub fn files_at(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let mut files = if path.is_absolute() {
            self.users_files_at(path)?
        } else {
            let from_path = self.base.range(path.to_owned()..).map(|(file, _)| file.clone());
            from_path.take_while(|file| file.starts_with(path)).collect()
        };
        files.retain(|file| file == path || file.extension().is_some_and(|end| end == "md"));
        Ok(files)
    }

    /// Whether `path` itself is a file.
    pub fn has(&self, path: &Path) -> Result<bool> {
        if path.is_absolute() {
            return Ok(path.is_file() && !self.users_files_at(path)?.is_empty());
        }
        Ok(self.base.contains_key(path))
    }

    /// The path from the repository's root, if `path` is in one of the user's checkouts.
    pub fn in_repository<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.checkout_of(path).map(|(_, inside)| inside)
    }

    pub fn read(&self, path: &Path) -> Result<Text> {
        let bytes = if path.is_absolute() { read_disk(path) } else { self.read_base(path)? };
        let decode = |bytes: Vec<u8>| {
            rlctl_config::decode("", &bytes).map_err(|_| "it is not saved as UTF-8".to_owned())
        };
        Ok(bytes.and_then(decode))
    }

    fn read_base(&self, path: &Path) -> Result<Result<Vec<u8>, String>> {
        let mut path = path.to_owned();
        for _ in 0..=MAX_LINKS {
            let Some(entry) = self.base.get(&path) else { break };
            let Some(bytes) = self.search.repo.read_blob(&entry.blob, MAX_FILE_BYTES)? else {
                return Ok(Err(too_large()));
            };
            if !entry.is_link {
                return Ok(Ok(bytes));
            }
            path = resolve(&path, &String::from_utf8_lossy(&bytes));
        }
        Ok(Err("it is a link to no file in the base".into()))
    }

    /// In a checkout, a file is the user's own if git does not track it and it is no part of the
    /// change.
    fn users_files_at(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let Some((root, inside)) = self.checkout_of(path) else {
            let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            let files = entries.flatten().filter(|entry| entry.file_type().is_file());
            return Ok(files.map(walkdir::DirEntry::into_path).collect());
        };
        if self.base.contains_key(inside) || !path.exists() {
            return Ok(Vec::new());
        }
        let checkout = Git::new(&self.search.environment.caller)?.discover(root)?;
        if checkout.is_bare() {
            return Ok(Vec::new());
        }
        let inside = inside.to_string_lossy();
        let in_change = self.search.repo.list_files(self.search.head, &inside)?;
        let mut files = checkout.untracked_at(&inside)?;
        files.retain(|file| in_change.iter().all(|entry| entry.path != *file));
        Ok(files.iter().map(|file| root.join(file)).filter(|path| path.is_file()).collect())
    }

    /// The checkout's root, and the rest of `path`. Of two nested checkouts, the inner one counts.
    fn checkout_of<'p>(&self, path: &'p Path) -> Option<(&Path, &'p Path)> {
        let split = |&root: &&'a Path| Some((root, path.strip_prefix(root).ok()?));
        self.search
            .checkouts
            .iter()
            .filter_map(split)
            .min_by_key(|(_, rest)| rest.as_os_str().len())
    }
}

/// The path that `target` means when it is written in the file `from`.
pub(super) fn resolve(from: &Path, target: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in from.with_file_name(target).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}

fn read_disk(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> String {
    format!("it is over {} MiB", MAX_FILE_BYTES >> 20)
}
