//! Tells when a command has failed for the lack of something that only the user's checkout has.

use std::fs;
use std::path::Path;

use rlctl_config::is_in_cache;
use rlctl_git::Checkout;
use rlctl_protocol::Env;

use crate::environment::virtualenv_hint;

#[derive(Clone, Copy)]
pub(crate) struct WorktreeHint<'a> {
    pub checkout: &'a Checkout,
    pub worktree: &'a Path,
    pub caller: &'a Env,
    pub has_setup: bool,
}

impl WorktreeHint<'_> {
    /// A line to add to the `output` of a failed command, which names the cause and the setting.
    pub fn for_output(&self, output: &str) -> Option<String> {
        let hint = virtualenv_hint(self.caller, self.has_setup, output)
            .or_else(|| self.missing_sibling(output))
            .or_else(|| self.missing_ignored_file(output))?;
        Some(format!("\nrlctl: {hint}"))
    }

    fn missing_sibling(&self, output: &str) -> Option<String> {
        let beside_worktree = self.worktree.parent()?;
        let entries = fs::read_dir(self.checkout.root.parent()?).ok()?.flatten();
        let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let name = names.find(|name| {
            let path = beside_worktree.join(name);
            let spellings = [format!("../{name}"), path.display().to_string()];
            !path.exists() && spellings.iter().any(|path| mentions(output, path))
        })?;
        Some(format!(
            "../{name} is beside your checkout, but not beside rlctl's worktree; add \
             `siblings = [{name:?}]` to your config, and start a new loop"
        ))
    }

    fn missing_ignored_file(&self, output: &str) -> Option<String> {
        const SIGNS: [&str; 9] = [
            "cannot",
            "can't",
            "could not",
            "enoent",
            "exist",
            "missing",
            "no such",
            "not found",
            "unable",
        ];
        let is_complaint =
            |line: &&str| SIGNS.iter().any(|sign| line.to_lowercase().contains(sign));
        let complaints = output.lines().filter(is_complaint).collect::<Vec<_>>().join("\n");
        if complaints.is_empty() {
            return None;
        }
        // Dependencies and build output are for `setup` to make.
        let ignored = self.checkout.ignored().ok()?.into_iter().filter(|path| !is_in_cache(path));
        let mut missing = ignored.filter(|path| !self.worktree.join(path).exists());
        let path = missing.find(|path| {
            let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
            // A folder's name alone is often a common word.
            mentions(&complaints, &name) && (!path.ends_with('/') || complaints.contains(path))
        })?;
        let path = path.trim_end_matches('/');
        Some(format!(
            "git ignores {path}, so it is in your checkout but not in rlctl's worktree; add it to \
             `copy` with `rlctl init --copy`, or to .worktreeinclude, and start a new loop"
        ))
    }
}

/// Whether `text` has `path`, and not just a longer name that contains it.
fn mentions(text: &str, path: &str) -> bool {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    text.match_indices(path).any(|(start, _)| {
        let after = text[start + path.len()..].trim_start_matches('.');
        !text[..start].ends_with(is_in_name) && !after.starts_with(is_in_name)
    })
}
