//! The tracked files of one folder, as a detector sees them.

use crate::decode;

/// All paths are from its folder. It lacks the files of dependencies that are checked in.
pub(super) struct Tree<'a> {
    read: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    /// From the repository's root.
    folder: &'a str,
    /// Sorted.
    files: Vec<&'a str>,
}

impl<'a> Tree<'a> {
    pub fn new(read: &'a dyn Fn(&str) -> Option<Vec<u8>>, files: &'a [String]) -> Self {
        let mut files: Vec<_> =
            files.iter().map(String::as_str).filter(|path| !is_in_cache(path)).collect();
        files.sort_unstable();
        Self { read, folder: "", files }
    }

    /// One folder of the root's tree, without those of the `separate` folders that are inside it.
    pub fn folder(&self, folder: &'a str, separate: &[&str]) -> Self {
        let inner: Vec<_> = separate.iter().filter(|other| is_below(other, folder)).collect();
        let is_own = |path: &&str| {
            is_below(path, folder) && !inner.iter().any(|other| is_below(path, other))
        };
        let files = self.files().filter(is_own);
        let files = files.map(|path| path[folder.len()..].trim_start_matches('/')).collect();
        Self { read: self.read, folder, files }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.binary_search(&path).is_ok()
    }

    pub fn first_of(&self, paths: &[&'static str]) -> Option<&'static str> {
        paths.iter().copied().find(|path| self.has(path))
    }

    pub fn files(&self) -> impl Iterator<Item = &'a str> {
        self.files.iter().copied()
    }

    /// Empty if the file is absent. Invalid UTF-8 is replaced, so the rest of the file is still
    /// read.
    pub fn text(&self, path: &str) -> String {
        let read = || (self.read)(&join(self.folder, path));
        let bytes = self.has(path).then(read).flatten().unwrap_or_default();
        decode(path, &bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
    }
}

/// Whether `path` is inside a folder of dependencies or of build output.
pub fn is_in_cache(path: &str) -> bool {
    const FOLDERS: &str = "node_modules vendor target dist .venv venv .env .tox .cache .next \
        .turbo .yarn .pnpm-store site-packages __pycache__";
    path.rsplit('/').skip(1).any(|folder| FOLDERS.split(' ').any(|cache| cache == folder))
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The root is the empty folder, here and below.
pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}

pub(super) fn is_below(path: &str, folder: &str) -> bool {
    match folder {
        "" => !path.is_empty(),
        _ => path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')),
    }
}
