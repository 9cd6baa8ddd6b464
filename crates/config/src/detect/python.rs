//! uv and pip.
//!
//! Every command names the worktree's own `.venv`. An active virtualenv may hold an editable
//! install of the user's checkout: a check there would test the wrong code, and an install there
//! would repoint it.

use toml_edit::{DocumentMut, Item};

use super::{Toolchain, Tree, chain, file_name, quote};

const PYTHON: &str = ".venv/bin/python";
/// The names that projects give to their test dependencies.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const REQUIREMENTS: [&str; 9] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
];

pub(super) fn detect(tree: &Tree) -> Option<Toolchain> {
    let is_django = tree.has("manage.py");
    let is_test = |name: &str| {
        (name.starts_with("test_") && name.ends_with(".py"))
            || name.ends_with("_test.py")
            || (is_django && name == "tests.py")
    };
    if !tree.own_files().map(file_name).any(is_test) {
        return None;
    }
    let project = Project(tree.text("pyproject.toml").parse().unwrap_or_default());
    let (source_file, mut setup) =
        if tree.has("uv.lock") { ("uv.lock", uv(&project)) } else { pip(tree, &project)? };

    let names_pytest = |path: &&str| tree.text(path).contains("pytest");
    let runner = if is_django && !REQUIREMENTS.iter().chain(&["pyproject.toml"]).any(names_pytest) {
        "manage.py test"
    } else {
        // Neither command replaces a version of pytest that the project has pinned.
        setup.push(match source_file {
            "uv.lock" => format!("uv pip install --python {PYTHON} pytest"),
            _ => pip_install("pytest"),
        });
        "-m pytest"
    };
    // Only a package that is built gets its `src` onto the path by being installed.
    let is_built = project.0.contains_key("build-system") || tree.has("setup.py");
    let has_src = tree.own_files().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let search_path = if has_src && !is_built { "PYTHONPATH=src " } else { "" };
    Some(Toolchain {
        source_file,
        setup: chain(setup),
        check: Some(format!("{search_path}{PYTHON} {runner}")),
    })
}

fn uv(project: &Project) -> Vec<String> {
    let mut sync = String::from("UV_PROJECT_ENVIRONMENT=.venv uv sync --locked");
    if project.get(&["tool", "uv", "workspace"]).is_some() {
        sync += " --all-packages";
    }
    sync.extend(project.extras().map(|name| format!(" --extra {name}")));
    sync.extend(project.groups().map(|(name, _)| format!(" --group {name}")));
    vec![sync]
}

fn pip(tree: &Tree, project: &Project) -> Option<(&'static str, Vec<String>)> {
    let requirements: Vec<_> = REQUIREMENTS.into_iter().filter(|path| tree.has(path)).collect();
    // pip would ignore these tools' pins.
    let has_other_lock = tree.first_of(&["poetry.lock", "pdm.lock", "Pipfile.lock"]).is_some();
    let manifest = tree.first_of(&["pyproject.toml", "setup.py"]).filter(|_| !has_other_lock);
    let source_file = requirements.first().copied().or(manifest)?;

    // Before Python 3.13, `venv` does not hide its folder from git.
    let mut setup = vec!["python3 -m venv .venv".into(), "echo '*' > .venv/.gitignore".into()];
    // One call each, since a file with hashes makes pip demand them for all else in its call.
    setup.extend(requirements.iter().map(|path| pip_install(&format!("-r {path}"))));
    let is_package = project.0.contains_key("build-system")
        || tree.has("setup.py")
        || (project.0.contains_key("project") && requirements.is_empty());
    if is_package {
        setup.push(match project.extras().collect::<Vec<_>>().join(",").as_str() {
            "" => pip_install("-e ."),
            extras => pip_install(&format!("-e '.[{extras}]'")),
        });
    }
    // The packages are listed one by one, since pip has `--group` only from 25.1.
    let grouped = project.groups().filter_map(|(_, group)| group.as_array()).flatten();
    let grouped: Vec<_> = grouped.filter_map(|item| quote(item.as_str()?)).collect();
    if !grouped.is_empty() {
        setup.push(pip_install(&grouped.join(" ")));
    }
    Some((source_file, setup))
}

fn pip_install(what: &str) -> String {
    format!("{PYTHON} -m pip install {what}")
}

/// `pyproject.toml`.
struct Project(DocumentMut);

impl Project {
    fn get(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self.0.as_item(), |item, name| item.get(name))
    }

    fn extras(&self) -> impl Iterator<Item = &'static str> {
        let is_defined =
            |name: &&str| self.get(&["project", "optional-dependencies", name]).is_some();
        TEST_GROUPS.into_iter().filter(is_defined)
    }

    fn groups(&self) -> impl Iterator<Item = (&'static str, &Item)> {
        TEST_GROUPS
            .into_iter()
            .filter_map(|name| Some((name, self.get(&["dependency-groups", name])?)))
    }
}
