//! The `deny` and `ask` rules of claude's settings, rewritten for a run in the worktree. A run has
//! no user to ask, so `ask` rules also deny.

use std::collections::BTreeSet;
use std::path::Path;

use crate::settings::{Layer, Layers, PathMap, PathPattern, get, strings};

/// The tools whose rules hold a path.
const FILE_TOOLS: &[&str] = &["Edit", "Glob", "Grep", "MultiEdit", "NotebookEdit", "Read", "Write"];

#[derive(Debug, Default)]
pub(super) struct Rules {
    /// For `--disallowedTools`, which applies even if claude rejects the file given to
    /// `--settings`.
    pub arguments: BTreeSet<String>,
    /// For `--settings`. A rule about a command may hold a secret, or text that claude would split.
    pub in_file: BTreeSet<String>,
}

impl Rules {
    pub fn new(layers: &Layers, paths: &PathMap, home: Option<&Path>) -> Self {
        let mut rules = Self::default();
        for layer in &layers.all {
            for rule in rules_in(layer).filter(|rule| !is_exception(rule)) {
                if let Some((tool, path)) = path_rule(rule) {
                    let denied = paths_in_run(path, &layer.file.folder, paths, home);
                    rules.arguments.extend(denied.iter().map(|path| format!("{tool}({path})")));
                } else if rule.chars().all(|c| c.is_ascii_alphanumeric()) {
                    rules.arguments.insert(rule.to_owned());
                } else {
                    rules.in_file.insert(rule.to_owned());
                }
            }
        }
        rules
    }
}

/// The rules of one file, as they are written.
pub(super) fn rules_in(layer: &Layer) -> impl Iterator<Item = &str> {
    let lists = ["permissions.deny", "permissions.ask"].map(|key| get(&layer.values, key));
    lists.into_iter().flat_map(strings).map(str::trim).filter(|rule| !rule.is_empty())
}

/// Whether the rule is a negation, such as `Read(!.env.example)`. These are dropped, because in the
/// merged list they would also cancel the rules of other files.
pub(super) fn is_exception(rule: &str) -> bool {
    path_rule(rule).is_some_and(|(_, path)| path.trim_start_matches("./").starts_with('!'))
}

fn path_rule(rule: &str) -> Option<(&str, &str)> {
    let (tool, path) = rule.strip_suffix(')')?.split_once('(')?;
    (FILE_TOOLS.contains(&tool) && !path.is_empty()).then_some((tool, path))
}

/// Translates a path that is denied in the checkout into the paths to deny in a run. A path with a
/// single leading slash is relative to `folder`. A relative path matches like a line of
/// `.gitignore`.
fn paths_in_run(path: &str, folder: &Path, paths: &PathMap, home: Option<&Path>) -> Vec<String> {
    // Claude ends an argument's rule at its first parenthesis, escaped or not. `?` matches one.
    let path = path.replace(r"\(", "?").replace(r"\)", "?").replace(['(', ')', '\0'], "?");
    let mut denied = Vec::new();
    let patterns = if path.starts_with("//") || path.starts_with("~/") {
        vec![PathPattern::from_shell_path(&path, folder, home)]
    } else if path.starts_with('/') {
        vec![PathPattern::new(folder, &path)]
    } else {
        denied.push(path.clone());
        paths.folders.iter().map(|start| PathPattern::new(start, &path)).collect()
    };
    let escape = |literal: &str| literal.replace(['(', ')', '[', ']', '*', '\\'], "?");
    let in_run = patterns.iter().flat_map(|pattern| paths.with_worktree(pattern));
    denied.extend(in_run.map(|pattern| format!("/{}", pattern.to_text(escape))));
    denied
}
