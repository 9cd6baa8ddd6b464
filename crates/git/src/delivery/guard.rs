//! Detects the user's uncommitted work that a change would overwrite.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::BString;

use crate::command::{names, path};
use crate::diff::FilePair;
use crate::index::ScratchIndex;
use crate::layout::Workdir;
use crate::snapshot::{Submodules, WorkdirStatus};
use crate::tree::Mode;
use crate::{Error, Result, files};

/// Fails unless each path is untouched in the index and on disk, or is staged as it will be.
/// Returns the changes that are still to be made.
pub(super) fn check_checkout<'a>(
    workdir: &Workdir,
    pairs: &'a [FilePair],
) -> Result<Vec<&'a FilePair>> {
    let status =
        WorkdirStatus::take(&ScratchIndex::copy(workdir, &workdir.index())?, Submodules::Follow)?;
    let edited: HashSet<_> = status.changed.iter().chain(&status.removed).collect();
    let staged: HashMap<_, _> = status.entries.iter().map(|entry| (&entry.path, entry)).collect();
    let mut pending = Vec::new();
    let mut at_risk = Vec::new();
    for pair in pairs {
        let in_index = staged.get(&pair.path).map(|entry| (entry.mode, entry.sha.clone()));
        // The user has staged the same change. Git keeps such a path as it is.
        if in_index == pair.new {
            continue;
        }
        if in_index != pair.old || (edited.contains(&pair.path) && !pair.is_submodule()) {
            at_risk.push(pair.path.clone());
        }
        pending.push(pair);
    }
    // Git refuses to move while any path is unmerged, as after a failed `git stash pop`.
    at_risk.extend(status.entries.iter().filter(|e| e.unmerged).map(|e| e.path.clone()));
    at_risk.extend(obstacles(&workdir.root, &pending));
    refuse(at_risk).map(|()| pending)
}

/// Fails if anything on disk, ignored or not, is in the way of a path that `pairs` add.
pub(super) fn check_additions(root: &Path, pairs: &[&FilePair]) -> Result<()> {
    refuse(obstacles(root, pairs))
}

pub(super) fn refuse(at_risk: Vec<BString>) -> Result<()> {
    if at_risk.is_empty() { Ok(()) } else { Err(Error::WouldOverwrite { paths: names(at_risk) }) }
}

fn obstacles(root: &Path, pairs: &[&FilePair]) -> Vec<BString> {
    let removed: HashSet<_> =
        pairs.iter().filter(|pair| pair.new.is_none()).map(|pair| path(&pair.path)).collect();
    let mut found = Vec::new();
    for pair in pairs {
        let Some((mode, _)) = &pair.new else { continue };
        let target = path(&pair.path);
        let is_dir = files::is_dir(&root.join(target));
        let was_file = pair.old.as_ref().is_some_and(|(mode, _)| *mode != Mode::SUBMODULE);
        if was_file || (*mode == Mode::SUBMODULE && is_dir) {
            continue;
        }
        let mut pending = vec![files::blocking_parent(root, target).unwrap_or(target).to_owned()];
        while let Some(next) = pending.pop() {
            let on_disk = root.join(&next);
            if files::is_dir(&on_disk) {
                let inside = files::children(&on_disk);
                pending.extend(inside.filter_map(|child| Some(next.join(child.file_name()?))));
            } else if files::exists(&on_disk) && !removed.contains(next.as_path()) {
                found.push(next.as_os_str().as_bytes().into());
            }
        }
    }
    found
}
