//! Reads, copies and replaces one path, given relative to a root. No link is ever followed.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::command::path;
use crate::error::WithPath;
use crate::{Error, Result, files};

/// What git would record of a path.
#[derive(PartialEq, Eq)]
pub(super) enum Entry {
    /// Nothing, or a folder.
    Absent,
    File {
        content: Vec<u8>,
        is_executable: bool,
    },
    Link(PathBuf),
}

impl Entry {
    pub fn read(root: &Path, name: &Path) -> Result<Self> {
        let file = root.join(name);
        Ok(match metadata(root, name)? {
            Some(found) if found.is_symlink() => Self::Link(fs::read_link(&file).at(&file)?),
            Some(found) if found.is_file() => Self::File {
                content: fs::read(&file).at(&file)?,
                is_executable: found.permissions().mode() & 0o100 != 0,
            },
            _ => Self::Absent,
        })
    }
}

/// `None` if the path does not exist, or if one of its parents is a link or a file.
pub(super) fn metadata(root: &Path, name: &Path) -> Result<Option<Metadata>> {
    if files::blocking_parent(root, name).is_some() {
        return Ok(None);
    }
    let file = root.join(name);
    match file.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).at(&file),
    }
}

/// Copies a file or a link to the same path under `to`. For a folder, it creates an empty one.
pub(super) fn copy(from: &Path, to: &Path, name: &Path) -> Result<()> {
    let Some(found) = metadata(from, name)? else { return Ok(()) };
    let source = from.join(name);
    let target = to.join(name);
    let copy = || {
        make_parent(&target)?;
        if found.is_symlink() {
            symlink(fs::read_link(&source)?, &target)
        } else if found.is_file() {
            fs::copy(&source, &target)?;
            File::open(&target)?.sync_all()
        } else {
            fs::create_dir_all(&target)
        }
    };
    copy().at(&target)
}

/// Like [`copy`], but uses a hard link if possible, which also keeps the file's owner and times.
pub(super) fn link_or_copy(from: &Path, to: &Path, name: &Path) -> Result<()> {
    let target = to.join(name);
    let link = || make_parent(&target).and_then(|()| fs::hard_link(from.join(name), &target));
    if is_file(from, name)? && link().is_ok() { Ok(()) } else { copy(from, to, name) }
}

/// Does nothing unless both are regular files.
pub(super) fn copy_permissions(from: &Path, to: &Path, name: &Path) -> Result<()> {
    let Some(source) = metadata(from, name)?.filter(Metadata::is_file) else { return Ok(()) };
    let target = to.join(name);
    if is_file(to, name)? {
        fs::set_permissions(&target, source.permissions()).at(&target)?;
    }
    Ok(())
}

/// Waits until a file is on the disk, so that a power cut after its rename cannot leave it empty.
pub(super) fn sync(root: &Path, name: &Path) -> Result<()> {
    let file = root.join(name);
    if is_file(root, name)? {
        File::open(&file).and_then(|file| file.sync_all()).at(&file)?;
    }
    Ok(())
}

/// Makes `name` under `root` match `name` under `wanted`. A file or link is moved from `source`.
///
/// If a folder cannot be created, as on a full disk, an empty one is moved from `spares`.
///
/// Fails with [`Error::WouldOverwrite`] if another file is in the way.
pub(super) fn replace(
    root: &Path,
    source: &Path,
    spares: &Path,
    wanted: &Path,
    name: &Path,
) -> Result<()> {
    let target = root.join(name);
    let present = metadata(root, name)?;
    let wanted = metadata(wanted, name)?;
    let needs_file = wanted.as_ref().is_some_and(|wanted| !wanted.is_dir());
    if !needs_file && present.as_ref().is_some_and(|present| !present.is_dir()) {
        fs::remove_file(&target).at(&target)?;
    }
    if wanted.is_none() {
        return Ok(());
    }
    let in_the_way = || Error::WouldOverwrite { paths: vec![name.to_string_lossy().into()] };
    if files::blocking_parent(root, name).is_some() {
        return Err(in_the_way());
    }
    if !needs_file {
        return make_folder(&target, spares).at(&target);
    }
    if present.is_some_and(|present| present.is_dir()) {
        match remove_if_empty(&target) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => return Err(in_the_way()),
            removed => removed.at(&target)?,
        }
    }
    make_folder(target.parent().unwrap_or(root), spares).at(&target)?;
    fs::rename(source.join(name), &target).at(&target)
}

fn make_folder(folder: &Path, spares: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        if let Err(error) = fs::create_dir(folder) {
            fs::rename(files::children(spares).next().ok_or(error)?, folder)?;
        }
    }
    Ok(())
}

/// The order in which to [`replace`] paths, given that a file can take the place of a folder.
pub(super) fn removals_first<'a>(wanted: &Path, paths: &'a [BString]) -> Vec<&'a BString> {
    let mut ordered: Vec<_> = paths.iter().collect();
    ordered.sort_by_cached_key(|name| {
        metadata(wanted, path(name)).is_ok_and(|found| found.is_some_and(|found| !found.is_dir()))
    });
    ordered
}

/// Removes the folders that were emptied by removing those `paths` which `wanted` lacks.
pub(super) fn remove_empty_folders(root: &Path, wanted: &Path, paths: &[BString]) {
    for name in paths.iter().map(|name| path(name)) {
        if files::blocking_parent(root, name).is_some() {
            continue;
        }
        let folders = name.ancestors().filter(|folder| !folder.as_os_str().is_empty());
        for folder in folders.take_while(|folder| !files::exists(&wanted.join(folder))) {
            // This fails for a folder that is not empty. An empty one that remains is harmless.
            fs::remove_dir(root.join(folder)).ok();
        }
    }
}

fn is_file(root: &Path, name: &Path) -> Result<bool> {
    Ok(metadata(root, name)?.is_some_and(|found| found.is_file()))
}

fn make_parent(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Removes a folder that holds nothing but folders.
fn remove_if_empty(folder: &Path) -> io::Result<()> {
    for child in files::children(folder).filter(|child| files::is_dir(child)) {
        remove_if_empty(&child)?;
    }
    fs::remove_dir(folder)
}
