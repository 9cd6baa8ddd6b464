//! What a listing needs, read from a plain repository's files without a process.
//!
//! A shell prompt asks at every command. Nothing here decides what a loop does, and wherever the
//! layout is not the usual one, git is asked after all.

use std::fs;
use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{line, sha, text};
use crate::refs::HEADS;
use crate::{Git, Repo, Result, files, layout};

/// Past this, git's binary search beats reading the file.
const MAX_PACKED_BYTES: u64 = 1 << 20;

/// Where a folder is, as [`Git::discover`] would have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whereabouts {
    /// [`Repo::home`].
    pub home: PathBuf,
    pub root: PathBuf,
    pub branch: Option<String>,
}

impl Git {
    pub fn whereabouts(&self, cwd: &Path) -> Result<Whereabouts> {
        if !self.env.contains_key("GIT_CEILING_DIRECTORIES")
            && let Some(found) = on_a_branch(cwd)
        {
            return Ok(found);
        }
        let checkout = self.discover(cwd)?;
        let home = checkout.repo.home().into();
        Ok(Whereabouts { home, root: checkout.root, branch: checkout.branch })
    }
}

fn on_a_branch(cwd: &Path) -> Option<Whereabouts> {
    let cwd = cwd.canonicalize().ok()?;
    // A `HEAD` on the way may be that of a bare repository.
    let root =
        cwd.ancestors().find(|dir| [".git", "HEAD"].iter().any(|it| dir.join(it).exists()))?;
    let git_dir = layout::git_dir_of(root)?;
    let common_dir = layout::common_dir(&git_dir);
    if !common_dir.ends_with(".git") || common_dir.join("reftable").exists() {
        return None;
    }
    let head = fs::read(git_dir.join("HEAD")).ok()?;
    let branch = line(&head).strip_prefix(b"ref: ")?.strip_prefix(HEADS.as_bytes())?;
    let home = common_dir.parent()?.into();
    Some(Whereabouts { home, root: root.into(), branch: Some(text(branch)) })
}

impl Repo {
    /// [`Self::branch_tip`], for a name that git has accepted before.
    pub fn glance_at(&self, branch: &str) -> Result<Option<Sha>> {
        self.tip_in_files(&format!("{HEADS}{branch}")).map_or_else(|| self.branch_tip(branch), Ok)
    }

    fn tip_in_files(&self, name: &str) -> Option<Option<Sha>> {
        let dir = self.common_dir();
        if !files::is_dir(&dir.join(HEADS)) {
            return None;
        }
        match fs::read(dir.join(name)) {
            Ok(loose) => return sha(&loose).ok().map(Some),
            Err(error) if matches!(error.kind(), NotFound | IsADirectory | NotADirectory) => {}
            Err(_) => return None,
        }
        let file = dir.join("packed-refs");
        let packed = match file.metadata() {
            Err(error) if error.kind() == NotFound => return Some(None),
            Ok(found) if found.len() <= MAX_PACKED_BYTES => fs::read(file).ok()?,
            _ => return None,
        };
        let Some(end) = packed.find(format!(" {name}\n")) else { return Some(None) };
        sha(packed[..end].rsplit_str("\n").next()?).ok().map(Some)
    }
}
