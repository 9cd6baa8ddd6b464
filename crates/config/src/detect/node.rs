//! npm, pnpm, yarn and bun.

use globset::{GlobBuilder, GlobSet};
use serde_json::Value as Json;

use super::{Toolchain, Tree, chain, quote};
use crate::glob;

/// Each lockfile and its tool. npm's come last, since a stray `npm install` often leaves one.
const LOCKFILES: [(&str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
    ("npm-shrinkwrap.json", "npm"),
];

pub(super) fn detect(tree: &Tree) -> Option<Toolchain> {
    let manifest = tree.first_of(&["package.json", "pnpm-workspace.yaml"])?;
    let package = package(tree, "package.json");
    let declared = package["packageManager"].as_str().and_then(|text| text.split('@').next());
    let tool = LOCKFILES
        .iter()
        .find(|(_, tool)| Some(*tool) == declared)
        .or_else(|| LOCKFILES.iter().find(|(file, _)| tree.has(file)))
        .map_or(if tree.has("pnpm-workspace.yaml") { "pnpm" } else { "npm" }, |(_, tool)| tool);
    let lockfile = LOCKFILES.iter().find(|(file, owner)| *owner == tool && tree.has(file));

    let patterns = if tool == "pnpm" { pnpm_patterns(tree) } else { workspace_patterns(&package) };
    let needs_packages = !patterns.is_empty()
        || ["dependencies", "devDependencies"].iter().any(|key| package.get(key).is_some());
    let setup = match (tool, lockfile) {
        ("npm", Some(_)) => Some("npm ci".into()),
        ("yarn", Some(_)) if tree.text("yarn.lock").contains("__metadata:") => {
            Some("yarn install --immutable".into())
        }
        (_, Some(_)) => Some(format!("{tool} install --frozen-lockfile")),
        (_, None) if !needs_packages => None,
        ("npm", None) => Some("npm install --no-package-lock".into()),
        ("bun", None) => Some("bun install --no-save".into()),
        (_, None) => Some(format!("{tool} install --no-lockfile")),
    };
    let check = match test_script(&package) {
        Script::Real => Some(run_test(tool)),
        Script::Absent | Script::Placeholder => workspace_check(tree, tool, &patterns),
    };
    let source_file = lockfile.map_or(manifest, |(file, _)| file).into();
    (setup.is_some() || check.is_some()).then_some(Toolchain { source_file, setup, check })
}

#[derive(PartialEq)]
enum Script {
    Absent,
    /// What `npm init` writes, or anything else that only prints.
    Placeholder,
    Real,
}

fn test_script(package: &Json) -> Script {
    let Some(script) = package["scripts"]["test"].as_str() else { return Script::Absent };
    let is_no_op = |command: &str| {
        matches!(command.split_whitespace().next(), None | Some("echo" | "exit" | "true" | ":"))
    };
    if script.split(['&', '|', ';']).all(is_no_op) { Script::Placeholder } else { Script::Real }
}

fn run_test(tool: &str) -> String {
    // `bun test` is bun's own runner, not the script.
    if tool == "bun" { "bun run test".into() } else { format!("{tool} test") }
}

fn workspace_check(tree: &Tree, tool: &str, patterns: &[String]) -> Option<String> {
    let members: Vec<_> = tree
        .files()
        .filter_map(|path| Some((path, path.strip_suffix("/package.json")?)))
        .filter(|(_, folder)| is_member(folder, patterns))
        .map(|(path, folder)| (folder, test_script(&package(tree, path))))
        .collect();
    let any = |script: Script| members.iter().any(|(_, own)| *own == script);
    match tool {
        _ if !any(Script::Real) => None,
        // The tools' recursive commands would also run a placeholder script, and fail on it.
        "pnpm" if !any(Script::Placeholder) => Some("pnpm -r --no-bail test".into()),
        "npm" if !any(Script::Placeholder) => Some("npm test --workspaces --if-present".into()),
        _ => chain(members.iter().filter(|(_, script)| *script == Script::Real).filter_map(
            |(folder, _)| Some(format!("(cd ./{} && {})", quote(folder)?, run_test(tool))),
        )),
    }
}

fn is_member(folder: &str, patterns: &[String]) -> bool {
    let matches = |pattern: &str| {
        if pattern.len() > glob::MAX_PATTERN_BYTES {
            return false;
        }
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        glob.and_then(|glob| GlobSet::new([glob])).is_ok_and(|set| set.is_match(folder))
    };
    patterns.iter().any(|pattern| matches(pattern))
        && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

fn workspace_patterns(package: &Json) -> Vec<String> {
    let workspaces = &package["workspaces"];
    let patterns = workspaces.as_array().or_else(|| workspaces["packages"].as_array());
    patterns.into_iter().flatten().filter_map(Json::as_str).map(Into::into).collect()
}

/// Reads the `packages` list, in block or flow style, which is too little to need a YAML parser.
fn pnpm_patterns(tree: &Tree) -> Vec<String> {
    let text = tree.text("pnpm-workspace.yaml");
    let mut lines = text.lines().skip_while(|line| !line.starts_with("packages:"));
    let first = lines.next().and_then(|line| line.strip_prefix("packages:"));
    first
        .into_iter()
        .chain(lines.take_while(|line| !line.starts_with(char::is_alphabetic)))
        .flat_map(|line| line.split('#').next().unwrap_or_default().split(','))
        .map(|item| item.trim().trim_start_matches('-').trim_matches([' ', '[', ']', '"', '\'']))
        .filter(|item| !item.is_empty())
        .map(Into::into)
        .collect()
}

fn package(tree: &Tree, path: &str) -> Json {
    serde_json::from_str(&tree.text(path)).unwrap_or_default()
}
