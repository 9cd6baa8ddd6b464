//! uv, Poetry, PDM, Pipenv and pip.
//!
//! Every command uses the worktree's own `.venv`. An active virtualenv may hold an editable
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
    if !tree.files().map(file_name).any(is_test) {
        return None;
    }
    let project = Project(tree.text("pyproject.toml").parse().unwrap_or_default());
    let (source_file, mut setup, python) = if tree.has("uv.lock") {
        ("uv.lock", uv(&project), PYTHON)
    } else if tree.has("poetry.lock") || project.get(&["tool", "poetry"]).is_some() {
        let source_file = tree.first_of(&["poetry.lock", "pyproject.toml"])?;
        (source_file, poetry(tree, &project), "poetry run python")
    } else if tree.has("pdm.lock") {
        ("pdm.lock", pdm(&project), "pdm run python")
    } else if tree.has("Pipfile.lock") {
        ("Pipfile.lock", vec!["pipenv sync --dev".into()], "pipenv run python")
    } else {
        let (source_file, setup) = pip(tree, &project)?;
        (source_file, setup, PYTHON)
    };

    let names_pytest = |path: &&str| tree.text(path).contains("pytest");
    let mut manifests = REQUIREMENTS.iter().chain(&["pyproject.toml", "Pipfile"]);
    let runner = if is_django && !manifests.clone().any(names_pytest) {
        "manage.py test"
    } else {
        // None of these replaces a version of pytest that the project has pinned.
        if source_file == "uv.lock" {
            setup.push(format!("uv pip install --python {PYTHON} pytest"));
        } else if python == PYTHON {
            setup.push(pip_install("pytest"));
        } else if !manifests.any(names_pytest) {
            setup.push(format!("{python} -m ensurepip && {python} -m pip install pytest"));
        }
        "-m pytest"
    };
    // Only a package that is built gets its `src` onto the path by being installed.
    let is_built = project.0.contains_key("build-system") || tree.has("setup.py");
    let has_src = tree.files().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    let search_path = if has_src && !is_built { "PYTHONPATH=src " } else { "" };
    Some(Toolchain {
        source_file: source_file.into(),
        setup: chain(setup),
        check: Some(format!("{search_path}{python} {runner}")),
    })
}

fn poetry(tree: &Tree, project: &Project) -> Vec<String> {
    let mut install = String::from("poetry install --no-interaction");
    let name = project.get(&["project", "name"]).or(project.get(&["tool", "poetry", "name"]));
    let module = name.and_then(Item::as_str).unwrap_or_default().to_lowercase().replace('-', "_");
    let is_in_module = |path: &str| {
        let top = path.trim_start_matches("src/").split('/').next().unwrap_or_default();
        top.trim_end_matches(".py") == module
    };
    // Poetry fails if it cannot find the project's own package, which an application may not have.
    if project.get(&["tool", "poetry", "packages"]).is_none() && !tree.files().any(is_in_module) {
        install += " --no-root";
    }
    for name in TEST_GROUPS {
        if project.get(&["tool", "poetry", "group", name, "optional"]).is_some() {
            install += &format!(" --with {name}");
        }
        if project.get(&["tool", "poetry", "extras", name]).is_some() {
            install += &format!(" --extras {name}");
        }
    }
    install.extend(project.extras().map(|name| format!(" --extras {name}")));
    vec![install]
}

fn pdm(project: &Project) -> Vec<String> {
    let mut install = String::from("pdm install --frozen-lockfile");
    install.extend(project.extras().map(|name| format!(" --group {name}")));
    vec![install]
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
    let describes_project =
        ["build-system", "project"].iter().any(|key| project.0.contains_key(key))
            || tree.has("setup.py");
    // Otherwise the file only configures tools for the projects in the subfolders.
    let is_only_project = || {
        !tree.files().any(|path| {
            ["/pyproject.toml", "/requirements.txt", "/setup.py"]
                .iter()
                .any(|end| path.ends_with(end))
        })
    };
    let manifest = tree.first_of(&["pyproject.toml", "setup.py"]);
    let manifest = manifest.filter(|_| describes_project || is_only_project());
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
