//! File operations that stay safe in a folder which an agent may have rearranged.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::WithPath;

/// Whether anything is at `path`, even a dangling link.
pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether `path` is a folder, and not a link to one.
pub(crate) fn is_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_dir())
}

/// What is in a folder; nothing if it cannot be read.
pub(crate) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The outermost parent of `relative`, under `root`, that is a file or a link instead of a folder.
pub(crate) fn blocking_parent<'a>(root: &Path, relative: &'a Path) -> Option<&'a Path> {
    let parents = relative.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    parents.filter(|parent| root.join(parent).symlink_metadata().is_ok_and(|m| !m.is_dir())).last()
}

/// Canonicalizes a path whose last components may not exist.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| canonical_parent(path))
}

/// Like [`canonical`], but a link at the end of the path is not followed.
pub(crate) fn canonical_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => canonical(parent).join(name),
        _ => path.to_owned(),
    }
}

/// Removes whatever is at `path`, following no link.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let removed = if is_dir(path) {
        fs::remove_dir_all(path).or_else(|_| {
            // Some build tools, Go's among them, leave folders read-only.
            make_writable(path);
            fs::remove_dir_all(path)
        })
    } else {
        fs::remove_file(path)
    };
    match removed {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        other => other.at(path),
    }
}

fn make_writable(dir: &Path) {
    // Ignore errors: the removal that follows reports them.
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
    children(dir).filter(|child| is_dir(child)).for_each(|child| make_writable(&child));
}

/// Replaces the content of `path` atomically.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_extension("rlctl-new");
    remove(&draft)?;
    fs::write(&draft, content).and_then(|()| fs::rename(&draft, path)).at(path)
}

/// Copies an index file together with its modification time.
///
/// Git trusts a file's size and time only if the file is older than the index. In a copy with a
/// later time, an edit made just after the index was written would go unseen.
pub(crate) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::open(from)?;
    let draft = to.with_extension("rlctl-new");
    let mut copy = File::create(&draft)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(source.metadata()?.modified()?)?;
    fs::rename(draft, to)
}

/// Copies a folder with its modes, and links as links.
pub(crate) fn copy_dir(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let target = to.join(entry.file_name());
        if kind.is_dir() {
            copy_dir(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
