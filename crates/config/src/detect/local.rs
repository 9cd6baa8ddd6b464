//! What a project needs from outside its commits: ignored files, and folders beside the checkout.

use std::collections::BTreeSet;

use super::tree::{Tree, file_name, is_in_cache};
use crate::slot::Text;

/// The files that can name a dependency by its path.
const MANIFESTS: [&str; 6] =
    ["Cargo.toml", "go.mod", "go.work", "package.json", "pyproject.toml", "requirements.txt"];
/// Reading a file costs a git call.
const MAX_MANIFESTS: usize = 30;

pub(super) fn files_to_copy(ignored: &[String]) -> Vec<String> {
    ignored.iter().filter(|path| is_worth_copying(path)).cloned().collect()
}

fn is_worth_copying(path: &str) -> bool {
    // Tests should not see production secrets, and nothing reads backup files.
    const SKIPPED: [&str; 8] = ["prod", "production", "bak", "backup", "old", "orig", "swp", "swo"];
    let name = file_name(path);
    let is_env = name.starts_with(".env.") || name.ends_with(".env");
    (is_env || name == ".npmrc")
        && !name.ends_with('~')
        && !name.split('.').any(|part| SKIPPED.contains(&part))
        && !is_in_cache(path)
        && Text::Path.parse(path).is_ok()
}

/// The names of the folders beside the repository that its manifests refer to, as in
/// `path = "../common"`.
pub(super) fn siblings(root: &Tree) -> Vec<String> {
    let mut manifests: Vec<_> =
        root.files().filter(|path| MANIFESTS.contains(&file_name(path))).collect();
    manifests.sort_by_key(|path| path.matches('/').count());
    let mut names = BTreeSet::new();
    for manifest in manifests.into_iter().take(MAX_MANIFESTS) {
        let way_out = "../".repeat(manifest.split('/').count());
        let text = root.text(manifest);
        let words = text.split(|letter: char| letter.is_whitespace() || "\"':=[,".contains(letter));
        let paths = words.filter_map(|word| word.strip_prefix(&way_out));
        names.extend(paths.filter_map(|path| Text::Folder.parse(path.split('/').next()?).ok()));
    }
    names.into_iter().collect()
}
