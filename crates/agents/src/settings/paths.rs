//! Translates path rules for the user's checkout to the same files in rlctl's worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::ProjectSettings;

/// An absolute path or glob pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PathPattern {
    /// All that comes before the first wildcard. No character in it has a special meaning.
    pub literal: PathBuf,
    /// The remaining components. Empty for a plain path.
    pub glob: Vec<String>,
}

impl PathPattern {
    /// `pattern`, starting from `folder` even if it begins with a slash.
    pub fn new(folder: &Path, pattern: &str) -> Self {
        let mut literal = folder.to_owned();
        let mut glob = Vec::new();
        for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if !glob.is_empty() || part.contains(['*', '?', '[', '\\']) {
                glob.push(part.to_owned());
            } else if part == ".." {
                literal.pop();
            } else {
                literal.push(part);
            }
        }
        Self { literal, glob }
    }

    /// Resolves a path as a shell does: absolute, relative to `~`, or else relative to `folder`.
    pub fn from_shell_path(pattern: &str, folder: &Path, home: Option<&Path>) -> Self {
        let in_home = pattern.strip_prefix("~/").or((pattern == "~").then_some(""));
        match in_home.zip(home) {
            Some((rest, home)) => Self::new(home, rest),
            None if pattern.starts_with('/') => Self::new(Path::new("/"), pattern),
            None => Self::new(folder, pattern),
        }
    }

    /// As text, with the literal part passed through `escape`.
    pub fn to_text(&self, escape: impl Fn(&str) -> String) -> String {
        let mut path = PathBuf::from(escape(&self.literal.to_string_lossy()));
        path.extend(&self.glob);
        path.to_string_lossy().into_owned()
    }

    /// The patterns that match under `to` what this one matches under `from`.
    fn moved(&self, from: &Path, to: &Path) -> Vec<Self> {
        if let Ok(inside) = self.literal.strip_prefix(from) {
            let literal = to.components().chain(inside.components()).collect();
            return vec![Self { literal, glob: self.glob.clone() }];
        }
        let Ok(subpath) = from.strip_prefix(&self.literal) else { return Vec::new() };
        let mut remainders = BTreeSet::from([&self.glob[..]]);
        for name in subpath {
            remainders = remainders
                .into_iter()
                .flat_map(|glob| remainders_after(glob, Path::new(name)))
                .collect();
        }
        remainders.into_iter().map(|glob| Self::new(to, &glob.join("/"))).collect()
    }
}

/// The possible remainders of `glob` after it has matched the folder `name`. An empty glob has
/// already matched a parent folder, so it matches everything inside.
fn remainders_after<'a>(glob: &'a [String], name: &Path) -> Vec<&'a [String]> {
    let mut remainders = Vec::new();
    for (index, part) in glob.iter().enumerate() {
        if part == "**" {
            // It may match this folder and more, or leave the folder to the next part.
            remainders.push(&glob[index..]);
            continue;
        }
        if Glob::new(part).is_ok_and(|part| part.compile_matcher().is_match(name)) {
            remainders.push(&glob[index + 1..]);
        }
        return remainders;
    }
    if glob.is_empty() { vec![glob] } else { remainders }
}

/// Where a run finds the user's files.
pub(crate) struct PathMap {
    pub worktree: PathBuf,
    /// The folders against which the CLI could resolve a relative rule when run directly.
    pub folders: Vec<PathBuf>,
    /// The user's own files that `copy` names.
    pub originals: BTreeSet<PathBuf>,
    /// Each of the user's paths, and the path in the worktree that holds the same files.
    counterparts: Vec<(PathBuf, PathBuf)>,
}

impl PathMap {
    pub fn new(project: &ProjectSettings, worktree: &Path) -> Self {
        let mut map = Self {
            worktree: resolve_links(worktree),
            folders: project.folders.clone(),
            originals: BTreeSet::new(),
            counterparts: Vec::new(),
        };
        if map.folders.is_empty() {
            map.folders.push(map.worktree.clone());
        }
        let is_in_place = map.folders.contains(&map.worktree);
        for checkout in project.checkouts.iter().filter(|_| !is_in_place) {
            map.counterparts.push((checkout.clone(), map.worktree.clone()));
            for path in &project.copy {
                let Ok(original) = checkout.join(path).canonicalize() else { continue };
                // The copy of a link is a copy of its target, which a rule may name.
                if original != checkout.join(path) {
                    map.counterparts.push((original.clone(), map.worktree.join(path)));
                }
                map.originals.insert(original);
            }
        }
        map
    }

    /// `pattern`, and the patterns for the same files in the worktree.
    pub fn with_worktree(&self, pattern: &PathPattern) -> BTreeSet<PathPattern> {
        let resolved = PathPattern { literal: resolve_links(&pattern.literal), ..pattern.clone() };
        let mut all = BTreeSet::from([pattern.clone()]);
        for (from, to) in &self.counterparts {
            all.extend(pattern.moved(from, to));
            all.extend(resolved.moved(from, to));
        }
        all
    }
}

/// `path` with the links resolved in as much of it as exists.
pub(crate) fn resolve_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|start| {
        let real = start.canonicalize().ok()?;
        let rest = path.strip_prefix(start).ok()?;
        Some(real.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_moves_with_the_files_that_it_matches() {
        let cases: [(&str, &[&str]); 11] = [
            ("/u/code/shop/.env", &["/w/.env"]),
            ("/u/code/shop/keys/**", &["/w/keys/**"]),
            ("/u/code/other/../shop/./.env", &["/w/.env"]),
            ("/u/code/shop", &["/w"]),
            ("/u/code", &["/w"]),
            ("/u/*", &["/w"]),
            ("/u/*/sh?p/.env", &["/w/.env"]),
            ("/u/**/*.pem", &["/w/**/*.pem"]),
            ("/**/shop/.env", &["/w/**/shop/.env", "/w/.env"]),
            ("/u/code/shop2/.env", &[]),
            ("/u/*/other/.env", &[]),
        ];
        for (pattern, expected) in cases {
            let moved = PathPattern::new(Path::new("/"), pattern)
                .moved(Path::new("/u/code/shop"), Path::new("/w"));
            let texts: Vec<_> =
                moved.iter().map(|pattern| pattern.to_text(str::to_owned)).collect();
            assert_eq!(texts, expected, "{pattern}");
        }
    }
}
