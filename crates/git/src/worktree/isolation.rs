//! Keeps what runs in a worktree from changing the user's repository config and hooks.
//!
//! Install scripts do both: husky runs `git config core.hooksPath`, and lefthook writes to
//! `.git/hooks`. A worktree finds these through its `commondir` file, so that is pointed at a
//! stand-in: a copy of the config, no hooks, and links to everything else.
//!
//! Variables cannot do this. `GIT_CONFIG` breaks `git config --local` and `--global`, and like
//! `GIT_COMMON_DIR` it would also capture every repository that a project's tests create.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;

use bstr::ByteSlice;

use crate::error::At;
use crate::layout::Site;
use crate::{Result, files};

const STAND_IN: &str = "rlctl-common";
const OWN_CONFIG: &str = "config.worktree";

/// Linked if they exist. `HEAD`, `index` and `worktrees` let git see what other worktrees hold.
const SHARED: &[&str] =
    &["HEAD", "index", "info", "lfs", "logs", "objects", "refs", "reftable", "worktrees"];
/// Linked in any case, since the user's git may create them at any time.
const SHARED_FILES: &[&str] = &["packed-refs", "shallow"];

/// A relative include starts from the file that holds it, so the copy's own lead nowhere.
const INCLUDE_ORIGINAL: &[u8] = b"\n[include]\n\tpath = ../../../config\n";
/// The user's repository is the one to schedule its own upkeep.
const EXTRA_CONFIG: &[u8] = b"\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

pub(super) fn begin(site: &Site) -> Result<()> {
    let stand_in = site.git_dir.join(STAND_IN);
    files::remove(&stand_in)?;
    fs::create_dir_all(stand_in.join("hooks")).at(&stand_in)?;
    let present = SHARED.iter().filter(|name| site.common_dir.join(name).exists());
    for name in present.chain(SHARED_FILES) {
        symlink(Path::new("../../..").join(name), stand_in.join(name)).at(&stand_in)?;
    }
    // Copied as a file so that it keeps its mode: remote URLs may hold passwords.
    let (config, copy) = (site.common_dir.join("config"), stand_in.join("config"));
    fs::copy(&config, &copy).at(&config)?;
    let mut file = fs::File::options().append(true).open(&copy).at(&copy)?;
    if fs::read(&config).at(&config)?.to_ascii_lowercase().contains_str("[include") {
        file.write_all(INCLUDE_ORIGINAL).at(&copy)?;
    }
    file.write_all(EXTRA_CONFIG).at(&copy)?;
    point_at(site, STAND_IN)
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
