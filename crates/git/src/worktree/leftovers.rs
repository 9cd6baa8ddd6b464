//! Makes a worktree ignore the untracked files that the project's own commands leave in it.

use std::fs;
use std::path::PathBuf;

use super::{Worktree, restore};
use crate::command::{line, path, records};
use crate::index::ScratchIndex;
use crate::layout::Workdir;
use crate::{Result, files};

impl Worktree {
    /// From now on, the files that are untracked here count as ignored: a reset keeps them, and
    /// no snapshot holds them.
    pub fn ignore_untracked(&self) -> Result<()> {
        let workdir = self.workdir()?;
        let index = ScratchIndex::copy(&workdir, &restore::baseline(&workdir))?;
        let args = ["-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
        let untracked = index.command("ls-files").args(args).run()?;
        if untracked.is_empty() {
            return Ok(());
        }
        // This list replaces the user's `core.excludesFile`, so it starts as a copy of that file.
        let mut list =
            excludes_file(&workdir)?.and_then(|file| fs::read(file).ok()).unwrap_or_default();
        for name in records(&untracked) {
            list.push(b'\n');
            list.extend(pattern(name));
        }
        files::replace(&workdir.own_excludes(), &list)
    }

    /// Undoes [`Self::ignore_untracked`] for these files. What the user ignores stays ignored.
    pub fn unignore<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let patterns: Vec<_> = paths.into_iter().map(|path| pattern(path.as_bytes())).collect();
        if patterns.is_empty() {
            return Ok(());
        }
        let file = self.workdir()?.own_excludes();
        let Ok(list) = fs::read(&file) else { return Ok(()) };
        let lines = list.split(|byte| *byte == b'\n');
        let kept: Vec<_> =
            lines.filter(|line| patterns.iter().all(|pattern| pattern != line)).collect();
        files::replace(&file, &kept.join(&b'\n'))
    }
}

/// The line of an ignore file that matches this path.
pub(super) fn pattern(name: &[u8]) -> Vec<u8> {
    let mut line = vec![b'/'];
    for &byte in name {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line
}

fn excludes_file(workdir: &Workdir) -> Result<Option<PathBuf>> {
    let configured =
        workdir.command("config").args(["--type=path", "core.excludesFile"]).run_optional()?;
    let variable =
        |name| workdir.git.env.get(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let default =
        || variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    Ok(match configured {
        Some(file) => Some(workdir.root.join(path(line(&file)))),
        None => default().map(|dir| dir.join("git/ignore")),
    })
}
