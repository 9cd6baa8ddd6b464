//! How Python's tools and cargo could reach the user's own files from a worktree.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_protocol::Env;
use walkdir::{DirEntry, WalkDir};

/// How many folders deep a Python project is looked for, as in `services/billing/api`.
const DEEPEST_PROJECT: usize = 3;
/// Folders whose projects are not the repository's own code.
const SKIPPED_FOLDERS: &str = "__pycache__ build dist docs examples fixtures node_modules target test \
    testdata tests third_party vendor venv";

/// The folders from which the worktree's Python projects are imported.
pub(super) fn python_roots(worktree: &Path) -> Vec<PathBuf> {
    let is_own_folder = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign =
            name.starts_with('.') || SKIPPED_FOLDERS.split(' ').any(|foreign| foreign == name);
        entry.depth() == 0 || (entry.file_type().is_dir() && !is_foreign)
    };
    let is_project = |dir: &PathBuf| {
        ["pyproject.toml", "setup.py"].iter().any(|manifest| dir.join(manifest).is_file())
    };
    let root = |project: PathBuf| {
        let holds_modules = |dir: &PathBuf| {
            let mut files = WalkDir::new(dir).max_depth(4).into_iter().flatten();
            !dir.join("__init__.py").exists()
                && files.any(|file| file.path().extension().is_some_and(|end| end == "py"))
        };
        let layouts = ["src", "python", "lib"].map(|name| project.join(name));
        layouts.into_iter().find(holds_modules).unwrap_or(project)
    };
    let folders = WalkDir::new(worktree).max_depth(DEEPEST_PROJECT).sort_by_file_name();
    let folders = folders.into_iter().filter_entry(is_own_folder).flatten();
    folders.map(DirEntry::into_path).filter(is_project).map(root).collect()
}

/// A hint to add to the `output` of a failed command, if it seems to have lacked a virtualenv.
pub(crate) fn virtualenv_hint(caller: &Env, has_setup: bool, output: &str) -> Option<String> {
    let is_missing = ["not found", "No module named"].iter().any(|sign| output.contains(sign));
    let cause = if output.contains("Could not find an activated virtualenv") {
        "pip may install only into a virtualenv here"
    } else if is_missing && !has_setup && caller.contains_key("VIRTUAL_ENV") {
        "your virtualenv was removed from PATH, because it could import code from your checkout instead of the worktree"
    } else {
        return None;
    };
    Some(format!(
        "{cause}; create one in the worktree, for example with \
         `--setup 'python3 -m venv .venv && .venv/bin/pip install -e .'`"
    ))
}

/// Variables that keep tools from tying anything outside the worktree to it.
pub(super) fn tool_variables(caller: &Env, worktree: &str) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        // These tools would keep a virtualenv in the user's home for each worktree, for ever.
        ("HATCH_DATA_DIR", format!("{worktree}/.hatch")),
        ("PDM_VENV_IN_PROJECT", "1".into()),
        ("PIPENV_VENV_IN_PROJECT", "1".into()),
        ("POETRY_VIRTUALENVS_IN_PROJECT", "true".into()),
        // Otherwise these would install the worktree into the user's own Python.
        ("PDM_USE_VENV", "1".into()),
        ("PIP_REQUIRE_VIRTUALENV", "1".into()),
        ("POETRY_VIRTUALENVS_CREATE", "true".into()),
        // Python would reuse a cached file if an edit kept the source's size and fell in the same
        // second.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
    ];
    // Poetry and PDM install into an active conda environment, unless it has this name.
    if caller.contains_key("CONDA_DEFAULT_ENV") {
        variables.push(("CONDA_DEFAULT_ENV", "base".into()));
    }
    variables
}

pub(super) fn shares_cargo_output(env: &Env, worktree: &Path) -> bool {
    let folders_set_in = |dir: PathBuf| {
        let read = |name| fs::read_to_string(dir.join(name)).unwrap_or_default();
        let text = ["config", "config.toml"].map(read).join("\n");
        let sets = |line: &&str| line.contains("target-dir") || line.contains("build-dir");
        text.lines().filter(sets).map(String::from).collect::<Vec<_>>()
    };
    let home = || Some(Path::new(env.get("HOME")?).join(".cargo"));
    let home = env.get("CARGO_HOME").map(Into::into).or_else(home);
    let above = worktree.ancestors().skip(1).map(|dir| dir.join(".cargo"));
    // A relative `target-dir` in the repository's own cargo config is inside the worktree, and
    // scripts may rely on it. Override it only if it points outside: it is an absolute path, or has
    // `..` or `{cargo-cache-home}`.
    let leads_out =
        |line: &String| ["\"/", "'/", "..", "-home}"].iter().any(|marker| line.contains(marker));
    env.keys().any(|name| {
        name.starts_with("CARGO_")
            && name.ends_with("_DIR")
            && (name.contains("TARGET") || name.contains("BUILD"))
    }) || above.chain(home).any(|dir| !folders_set_in(dir).is_empty())
        || folders_set_in(worktree.join(".cargo")).iter().any(leads_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn each_python_project_has_its_root() {
        let files = "setup.py src/native.c backend/pyproject.toml backend/src/app/main.py \
            tests/sample/setup.py .venv/x/setup.py";
        let folder = folder(&files.split(' ').map(|path| (path, "")).collect::<Vec<_>>());
        let root = folder.path();
        assert_eq!(python_roots(root), [root.into(), root.join("backend/src")]);
    }

    #[test]
    fn any_cargo_config_can_share_the_target_folder() {
        let cases = [
            ("home/.cargo/config", "target-dir = 'all'", true),
            ("work/.cargo/config.toml", "target-dir = '/all'", true),
            ("work/.cargo/config", "target-dir = \"../all\"", true),
            ("work/.cargo/config.toml", "target-dir = 'out'", false),
        ];
        for (path, text, is_shared) in cases {
            let folder = folder(&[(path, text)]);
            let env = [("HOME".into(), folder.path().join("home").display().to_string())].into();
            assert_eq!(shares_cargo_output(&env, &folder.path().join("work")), is_shared, "{path}");
        }
    }
}
