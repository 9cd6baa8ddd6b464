//! Keeps what runs in a worktree from changing the user's repository config, hooks, refs and stash.
//!
//! Install scripts change the first two: husky runs `git config core.hooksPath`, and lefthook writes
//! to `.git/hooks`. Agents and lint-staged run `git stash`. A worktree finds all these through its
//! `commondir` file, so that is pointed at a stand-in: copies of the config and the refs, no hooks,
//! no stash, and links to everything else.
//!
//! Variables cannot do this. `GIT_CONFIG` breaks `git config --local` and `--global`, and like
//! `GIT_COMMON_DIR` it would also capture every repository that a project's tests create.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::Path;

use bstr::ByteSlice;

use crate::error::At;
use crate::layout::Site;
use crate::stash::STASH_REF;
use crate::{Result, files};

const STAND_IN: &str = "rlctl-common";
const OWN_CONFIG: &str = "config.worktree";

/// Linked if they exist. `HEAD`, `index` and `worktrees` let git see what other worktrees hold.
const SHARED: &[&str] = &["HEAD", "index", "info", "lfs", "objects", "worktrees"];
/// Linked in any case, since the user's git may create it at any time.
const SHARED_FILES: &[&str] = &["shallow"];

/// A relative include starts from the file that holds it, so the copy's own lead nowhere.
const INCLUDE_ORIGINAL: &[u8] = b"\n[include]\n\tpath = ../../../config\n";
/// The user's repository is the one to do its own upkeep. A `git gc` here would not see their stash
/// or their newer commits, so it must delete no object.
const EXTRA_CONFIG: &[u8] = b"
[gc]
\tauto = 0
[maintenance]
\tauto = false
[extensions]
\tpreciousObjects = true
";

pub(super) fn begin(site: &Site) -> Result<()> {
    let stand_in = site.git_dir.join(STAND_IN);
    files::remove(&stand_in)?;
    fs::create_dir_all(stand_in.join("hooks")).at(&stand_in)?;
    let present = SHARED.iter().filter(|name| site.common_dir.join(name).exists());
    for name in present.chain(SHARED_FILES) {
        symlink(Path::new("../../..").join(name), stand_in.join(name)).at(&stand_in)?;
    }
    // Copied as a file so that it keeps its mode: remote URLs may hold passwords.
    let copy = stand_in.join("config");
    let config = site.common_dir.join("config");
    fs::copy(&config, &copy).at(&config)?;
    let mut file = fs::File::options().append(true).open(&copy).at(&copy)?;
    if fs::read(&config).at(&config)?.to_ascii_lowercase().contains_str("[include") {
        file.write_all(INCLUDE_ORIGINAL).at(&copy)?;
    }
    file.write_all(EXTRA_CONFIG).at(&copy)?;
    copy_refs(&site.common_dir, &stand_in).at(&stand_in)?;
    point_at(site, STAND_IN)?;
    forget_stash(site, &stand_in)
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
fn forget_stash(site: &Site, stand_in: &Path) -> Result<()> {
    let packed = unless_missing(fs::read(stand_in.join("packed-refs"))).at(stand_in)?;
    let is_packed = packed.is_some_and(|refs| refs.contains_str(format!(" {STASH_REF}\n")));
    if is_packed || stand_in.join("reftable").exists() {
        let delete = site.command("update-ref").env("GIT_COMMON_DIR", stand_in);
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

/// With `extensions.worktreeConfig`, a shared `core.worktree` or `core.bare` holds in every
/// worktree, and would have a run's git act on the user's files. Without it, git ignores this file.
pub(super) fn pin_root(site: &Site) -> Result<()> {
    let file = site.git_dir.join(OWN_CONFIG);
    let root = site.root.as_os_str().as_encoded_bytes();
    let root = root.replace("\\", r"\\").replace("\"", "\\\"").replace("\n", r"\n");
    let copied = fs::read(&file).unwrap_or_default();
    let own = [b"\n[core]\n\tbare = false\n\tworktree = \"", &root[..], b"\"\n"].concat();
    files::replace(&file, &[copied, own].concat())
}

pub(super) fn end(site: &Site) -> Result<()> {
    point_at(site, "../..")
}

/// Drops the stand-in, and whatever a run put in the worktree's own config.
pub(super) fn forget(site: &Site) -> Result<()> {
    files::remove(&site.git_dir.join(STAND_IN))?;
    files::remove(&site.git_dir.join(OWN_CONFIG))?;
    pin_root(site)
}

pub(super) fn is_active(site: &Site) -> bool {
    fs::read_to_string(site.git_dir.join("commondir")).is_ok_and(|dir| dir.trim() == STAND_IN)
}

fn point_at(site: &Site, common_dir: &str) -> Result<()> {
    files::replace(&site.git_dir.join("commondir"), format!("{common_dir}\n").as_bytes())
}
