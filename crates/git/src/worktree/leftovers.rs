//! Has one worktree ignore what the project's own commands leave in it.

use std::fs;
use std::path::PathBuf;

use super::{Worktree, restore};
use crate::command::{line, path, records};
use crate::index::ScratchIndex;
use crate::layout::Site;
use crate::{Result, files};

impl Worktree {
    /// From now on, the files that are untracked here count as ignored: a reset keeps them, and
    /// no snapshot holds them.
    pub fn ignore_untracked(&self) -> Result<()> {
        let site = self.site()?;
        let index = ScratchIndex::copy(&site, &restore::baseline(&site))?;
        let args = ["-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
        let untracked = index.command("ls-files").args(args).run()?;
        if untracked.is_empty() {
            return Ok(());
        }
        // The list takes the place of the user's own, so it begins as a copy of that.
        let mut list =
            excludes_file(&site)?.and_then(|file| fs::read(file).ok()).unwrap_or_default();
        for name in records(&untracked) {
            list.push(b'\n');
            list.extend(pattern(name));
        }
        files::replace(&site.own_excludes(), &list)
    }

    /// Undoes [`Self::ignore_untracked`] for these files. What the user ignores stays ignored.
    pub fn unignore<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let patterns: Vec<_> = paths.into_iter().map(|path| pattern(path.as_bytes())).collect();
        if patterns.is_empty() {
            return Ok(());
        }
        let file = self.site()?.own_excludes();
        let Ok(list) = fs::read(&file) else { return Ok(()) };
        let lines = list.split(|byte| *byte == b'\n');
        let kept: Vec<_> = lines.filter(|line| patterns.iter().all(|it| it != line)).collect();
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

fn excludes_file(site: &Site) -> Result<Option<PathBuf>> {
    let configured = site.command("config").args(["--type=path", "core.excludesFile"]).ask()?;
    let variable = |name| site.git.env.get(name).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let default =
        || variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    Ok(match configured {
        Some(file) => Some(site.root.join(path(line(&file)))),
        None => default().map(|dir| dir.join("git/ignore")),
    })
}
