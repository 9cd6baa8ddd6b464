//! The folders that a project reaches as `../NAME`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Those of `names` that are beside one of the user's `checkouts`, and are no such checkout.
pub(super) fn find(checkouts: [&Path; 2], names: &[String]) -> Vec<PathBuf> {
    let find = |name: &String| {
        let mut paths = checkouts.iter().filter_map(|root| Some(root.parent()?.join(name)));
        paths.find(|path| path.exists() && !checkouts.contains(&path.as_path()))
    };
    names.iter().filter_map(find).collect()
}

/// Links each of `siblings` into the folder that holds `worktree`. Returns notes for the user.
pub(super) fn link(siblings: &[PathBuf], worktree: &Path) -> Vec<String> {
    let link_one = |sibling: &PathBuf| {
        let link = worktree.with_file_name(sibling.file_name()?);
        let error = symlink(sibling, &link).err()?;
        let is_linked = fs::read_link(&link).is_ok_and(|target| target == *sibling);
        (!is_linked).then(|| format!("{} could not be linked: {error}", sibling.display()))
    };
    siblings.iter().filter_map(link_one).collect()
}
