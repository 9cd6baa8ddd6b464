//! Keeps what runs in a worktree from changing the user's repository config, hooks, refs and stash.
//!
//! Install scripts change the first two: husky runs `git config core.hooksPath`, and lefthook
//! writes to `.git/hooks`. Agents and lint-staged run `git stash`. A worktree finds all these
//! through its `commondir` file, so that is pointed at an isolated folder. It has copies of the
//! config and the refs, no hooks, no stash, and links to everything else.
//!
//! Environment variables cannot do this. `GIT_CONFIG` breaks `git config --local` and `--global`,
//! and like `GIT_COMMON_DIR` it would also affect every repository that a project's tests create.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::error::WithPath;
use crate::layout::Workdir;
use crate::stash::STASH_REF;
use crate::{Result, files};

const ISOLATED_DIR: &str = "rlctl-common";
pub(super) const OWN_CONFIG: &str = "config.worktree";

/// Linked if they exist. `HEAD`, `index` and `worktrees` let git see what other worktrees hold.
const SHARED: &[&str] = &["HEAD", "index", "info", "lfs", "objects", "worktrees"];
/// Linked in any case, since the user's git may create it at any time.
const SHARED_FILES: &[&str] = &["shallow"];

/// A relative include is resolved from its file's folder, so those in the copy find nothing.
/// Including the original makes them work.
const INCLUDE_ORIGINAL: &[u8] = b"\n[include]\n\tpath = ../../../config\n";
/// Turns off maintenance. A `git gc` here would not see the user's stash or newer commits, so it
/// must not delete any object.
const EXTRA_CONFIG: &[u8] = b"
[gc]
\tauto = 0
[maintenance]
\tauto = false
[extensions]
\tpreciousObjects = true
";

pub(super) fn folder(workdir: &Workdir) -> PathBuf {
    workdir.git_dir.join(ISOLATED_DIR)
}

pub(super) fn begin(workdir: &Workdir) -> Result<()> {
    let isolated_dir = folder(workdir);
    files::remove(&isolated_dir)?;
    fs::create_dir_all(isolated_dir.join("hooks")).at(&isolated_dir)?;
    let present = SHARED.iter().filter(|name| workdir.common_dir.join(name).exists());
    for name in present.chain(SHARED_FILES) {
        symlink(Path::new("../../..").join(name), isolated_dir.join(name)).at(&isolated_dir)?;
    }
    // Copied as a file so that it keeps its mode: remote URLs may hold passwords.
    let copy = isolated_dir.join("config");
    let config = workdir.common_dir.join("config");
    fs::copy(&config, &copy).at(&config)?;
    let mut file = fs::File::options().append(true).open(&copy).at(&copy)?;
    if fs::read(&config).at(&config)?.to_ascii_lowercase().contains_str("[include") {
        file.write_all(INCLUDE_ORIGINAL).at(&copy)?;
    }
    file.write_all(EXTRA_CONFIG).at(&copy)?;
    copy_refs(&workdir.common_dir, &isolated_dir).at(&isolated_dir)?;
    point_at(workdir, ISOLATED_DIR)?;
    forget_stash(workdir, &isolated_dir)
}

/// Loose refs first, since `git pack-refs` may be moving them to `packed-refs`.
fn copy_refs(from: &Path, to: &Path) -> io::Result<()> {
    copy_loose_refs(from, to, Path::new("refs"))?;
    unless_missing(fs::copy(from.join("packed-refs"), to.join("packed-refs")))?;
    let from = from.join("reftable");
    let to = to.join("reftable");
    if let Some(list) = unless_missing(fs::read_to_string(from.join("tables.list")))? {
        fs::create_dir(&to)?;
        for table in list.lines() {
            fs::copy(from.join(table), to.join(table))?;
        }
        fs::write(to.join("tables.list"), list)?;
    }
    Ok(())
}

fn copy_loose_refs(from: &Path, to: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir(to.join(folder))?;
    for child in files::children(&from.join(folder)) {
        let name = folder.join(child.file_name().unwrap_or_default());
        let is_lock = name.extension().is_some_and(|extension| extension == "lock");
        // No run needs rlctl's own refs, of which there can be thousands.
        if is_lock || name == Path::new("refs/rlctl") || name == Path::new(STASH_REF) {
            continue;
        }
        if child.is_dir() {
            copy_loose_refs(from, to, &name)?;
        } else {
            unless_missing(fs::copy(&child, to.join(&name)))?;
        }
    }
    Ok(())
}

/// Only git can take the stash out of the copy of `packed-refs` or of a reftable.
fn forget_stash(workdir: &Workdir, isolated_dir: &Path) -> Result<()> {
    let packed = unless_missing(fs::read(isolated_dir.join("packed-refs"))).at(isolated_dir)?;
    let is_packed = packed.is_some_and(|refs| refs.contains_str(format!(" {STASH_REF}\n")));
    if is_packed || isolated_dir.join("reftable").exists() {
        let delete = workdir.command("update-ref").env("GIT_COMMON_DIR", isolated_dir);
        delete.args(["-d", STASH_REF]).run()?;
    }
    Ok(())
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Sets `core.worktree` and `core.bare` for this worktree alone. With `extensions.worktreeConfig`,
/// shared values apply to every worktree, and would make a run's git act on the user's files.
/// Without that extension, git ignores this file.
pub(super) fn write_worktree_config(workdir: &Workdir) -> Result<()> {
    let file = workdir.git_dir.join(OWN_CONFIG);
    let root = workdir.root.as_os_str().as_encoded_bytes();
    let root = root.replace("\\", r"\\").replace("\"", "\\\"").replace("\n", r"\n");
    let copied = fs::read(&file).unwrap_or_default();
    let own = [b"\n[core]\n\tbare = false\n\tworktree = \"", &root[..], b"\"\n"].concat();
    files::replace(&file, &[copied, own].concat())
}

pub(super) fn end(workdir: &Workdir) -> Result<()> {
    point_at(workdir, "../..")
}

/// Deletes the isolated folder, and whatever a run put in the worktree's own config.
pub(super) fn forget(workdir: &Workdir) -> Result<()> {
    files::remove(&folder(workdir))?;
    files::remove(&workdir.git_dir.join(OWN_CONFIG))?;
    write_worktree_config(workdir)
}

pub(super) fn is_active(workdir: &Workdir) -> bool {
    fs::read_to_string(workdir.git_dir.join("commondir"))
        .is_ok_and(|dir| dir.trim() == ISOLATED_DIR)
}

fn point_at(workdir: &Workdir, common_dir: &str) -> Result<()> {
    files::replace(&workdir.git_dir.join("commondir"), format!("{common_dir}\n").as_bytes())
}
