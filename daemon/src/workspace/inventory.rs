//! Lists the files that `setup` and `copy` put in a worktree, to tell them from files that runs
//! add.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rlctl_protocol::review::sha256;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::Result;
use crate::error::At;

/// By path from the worktree's root, with any bytes that are not ASCII escaped.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Inventory(BTreeMap<String, Stamp>);

/// How the files on disk differ from an inventory.
#[derive(Debug, Default)]
pub(super) struct Differences {
    /// For an added folder, only the folder is listed.
    pub added: Vec<PathBuf>,
    pub changed: Vec<PathBuf>,
    /// Whether every file of the inventory is present and unchanged.
    pub is_intact: bool,
}

/// What changes when a file is written, replaced or given another mode.
#[derive(Debug, Serialize, Deserialize)]
enum Stamp {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        inode: u64,
        size: u64,
        modified: (i64, i64),
        /// The ctime, which no program can set back. It is left out where it also changes with no
        /// edit: for a file of `copy`, which rlctl moves, and for a hard link into a package store.
        changed: Option<(i64, i64)>,
        /// The hash of a `copy` file's content, used instead of the ctime.
        digest: Option<String>,
    },
}

impl Inventory {
    /// Takes the inventory of everything at or below `entries`.
    pub fn take(root: &Path, entries: &[PathBuf], copy: &[String]) -> Self {
        let mut stamps = BTreeMap::new();
        walk(root, entries, |path, metadata| {
            let is_copy = copy.iter().any(|copy| Path::new(copy) == path);
            stamps.insert(key(path), Stamp::of(&root.join(path), metadata, is_copy));
            true
        });
        Self(stamps)
    }

    /// Returns `None` if the file is missing or unreadable. Running `setup` again recreates it.
    pub fn load(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let bytes = serde_json::to_vec(self)?;
        file.parent().map_or(Ok(()), fs::create_dir_all).at(file)?;
        fs::File::create(file).and_then(|mut file| file.write_all(&bytes)).at(file)
    }

    /// Compares the inventory with everything at or below `entries`.
    pub fn compare(&self, root: &Path, entries: &[PathBuf]) -> Differences {
        let mut differences = Differences::default();
        let mut unchanged = 0;
        walk(root, entries, |path, metadata| {
            let stamp = self.0.get(&key(path));
            match stamp {
                None => differences.added.push(path.into()),
                Some(stamp) if stamp.is_unchanged(&root.join(path), metadata) => unchanged += 1,
                Some(_) => differences.changed.push(path.into()),
            }
            stamp.is_some()
        });
        differences.is_intact = unchanged == self.0.len();
        differences
    }
}

impl Stamp {
    fn of(path: &Path, file: &Metadata, is_copy: bool) -> Self {
        if file.is_dir() {
            return Self::Folder { mode: file.mode() };
        }
        Self::File {
            mode: file.mode(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (!is_copy && file.nlink() == 1).then(|| (file.ctime(), file.ctime_nsec())),
            digest: if is_copy { digest_of(path) } else { None },
        }
    }

    fn is_unchanged(&self, path: &Path, file: &Metadata) -> bool {
        match *self {
            Self::Folder { mode } => mode == file.mode(),
            Self::File { mode, inode, size, modified, changed, ref digest } => {
                (mode, inode, size) == (file.mode(), file.ino(), file.size())
                    && modified == (file.mtime(), file.mtime_nsec())
                    && changed.is_none_or(|time| time == (file.ctime(), file.ctime_nsec()))
                    && (digest.is_none() || *digest == digest_of(path))
            }
        }
    }
}

fn digest_of(file: &Path) -> Option<String> {
    fs::read(file).ok().map(sha256)
}

fn key(path: &Path) -> String {
    path.as_os_str().as_bytes().escape_ascii().to_string()
}

/// `visit` gets each path from `root`, and says whether to enter it. No link is followed, and what
/// cannot be read counts as absent.
fn walk(root: &Path, entries: &[PathBuf], mut visit: impl FnMut(&Path, &Metadata) -> bool) {
    for entry in entries {
        let mut files = WalkDir::new(root.join(entry)).follow_root_links(false).into_iter();
        while let Some(file) = files.next() {
            let Ok(file) = file else { continue };
            let (Ok(path), Ok(metadata)) = (file.path().strip_prefix(root), file.metadata()) else {
                continue;
            };
            if !visit(path, &metadata) && metadata.is_dir() {
                files.skip_current_dir();
            }
        }
    }
}
