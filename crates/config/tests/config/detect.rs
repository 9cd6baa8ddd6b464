use rlctl_config::{Detected, detect, is_dependency_file, resolve};

type Files<'a> = &'a [(&'a str, &'a str)];

const TESTED: &str = r#"{"scripts": {"test": "vitest run"}, "devDependencies": {}}"#;
const PLACEHOLDER: &str = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
const WORKSPACE: &str = r#"{"workspaces": ["libs/*"]}"#;
const PYTEST: &str = ".venv/bin/python -m pytest";

fn detected(files: Files) -> Detected {
    let read = |path: &str| files.iter().find(|file| file.0 == path).map(|file| file.1.into());
    let paths: Vec<_> = files.iter().map(|file| file.0.into()).collect();
    let detected = detect(&read, &paths, &[]);
    assert_eq!(resolve([detected.layer()]).unwrap().settings.check, detected.check);
    detected
}

/// An empty string stands for no command.
#[track_caller]
fn check(files: Files, setup: &str, check: &str) {
    let detected = detected(files);
    assert_eq!(detected.setup.unwrap_or_default(), setup);
    assert_eq!(detected.check.unwrap_or_default(), check);
}

#[test]
fn cargo_is_detected_if_there_are_tests() {
    let unit = ("src/lib.rs", "#[test] fn t() {}");
    check(
        &[("Cargo.toml", ""), ("Cargo.lock", ""), unit],
        "cargo fetch --locked",
        "cargo test --workspace --locked --no-fail-fast",
    );
    check(&[("Cargo.toml", ""), ("a/tests/t.rs", "")], "", "cargo test --workspace --no-fail-fast");
    check(&[("Cargo.toml", ""), ("src/main.rs", "fn main() {}")], "", "");
}

#[test]
fn go_is_detected_if_there_are_tests() {
    check(
        &[("go.mod", ""), ("a_test.go", "")],
        "go list -e -deps -test ./... >/dev/null",
        "go test ./...",
    );
    check(&[("go.mod", ""), ("vendor/x/a_test.go", "")], "", "");
}

#[test]
fn node_follows_the_lockfile() {
    let package = ("package.json", TESTED);
    check(&[package], "npm install --no-package-lock", "npm test");
    check(&[package, ("package-lock.json", "")], "npm ci", "npm test");
    check(&[package, ("yarn.lock", "")], "yarn install --frozen-lockfile", "yarn test");
    check(&[package, ("yarn.lock", "__metadata:")], "yarn install --immutable", "yarn test");
    check(&[package, ("bun.lock", "")], "bun install --frozen-lockfile", "bun run test");
    check(&[("package.json", PLACEHOLDER), ("package-lock.json", "")], "npm ci", "");
    let declared = ("package.json", r#"{"packageManager": "npm@10.0.0"}"#);
    check(&[declared, ("yarn.lock", ""), ("package-lock.json", "")], "npm ci", "");
    check(&[("package.json", "not JSON")], "", "");
}

#[test]
fn a_workspace_runs_its_members_tests() {
    let a = ("libs/a/package.json", TESTED);
    let b = ("libs/b/package.json", PLACEHOLDER);
    let lock = ("pnpm-lock.yaml", "");
    let install = "pnpm install --frozen-lockfile";
    let members = ("pnpm-workspace.yaml", "packages:\n  # ours\n  - 'libs/*'\nother:\n  - demo\n");
    check(&[lock, members, a], install, "pnpm -r --no-bail test");
    check(&[lock, members, a, b], install, "(cd ./libs/a && pnpm test)");
    check(&[lock, members, ("demo/package.json", TESTED)], install, "");
    check(
        &[lock, ("pnpm-workspace.yaml", "packages: [libs/*, '!libs/b']"), a, b],
        install,
        "pnpm -r --no-bail test",
    );
    let root = ("package.json", WORKSPACE);
    check(&[root, ("package-lock.json", ""), a], "npm ci", "npm test --workspaces --if-present");
    let odd = ("libs/a b;c/package.json", TESTED);
    check(
        &[root, ("yarn.lock", ""), odd],
        "yarn install --frozen-lockfile",
        "(cd ./'libs/a b;c' && yarn test)",
    );
}

#[test]
fn python_gets_a_virtualenv_of_its_own() {
    let test = ("tests/test_a.py", "");
    let source = ("src/a/__init__.py", "");
    let pip = |installs: &[&str]| {
        let venv = String::from("python3 -m venv .venv && echo '*' > .venv/.gitignore");
        installs
            .iter()
            .fold(venv, |all, what| format!("{all} && .venv/bin/python -m pip install {what}"))
    };
    let project = (
        "pyproject.toml",
        "[build-system]\n[project.optional-dependencies]\ntest = []\n[dependency-groups]\ndev = ['a>1']",
    );
    check(&[project, source, test], &pip(&["-e '.[test]'", "'a>1'", "pytest"]), PYTEST);
    let requirements = ("requirements.txt", "");
    check(
        &[requirements, source, test],
        &pip(&["-r requirements.txt", "pytest"]),
        &format!("PYTHONPATH=src {PYTEST}"),
    );
    check(
        &[requirements, ("manage.py", ""), ("shop/tests.py", "")],
        &pip(&["-r requirements.txt"]),
        ".venv/bin/python manage.py test",
    );
    let sync = "UV_PROJECT_ENVIRONMENT=.venv uv sync --locked --extra test --group dev \
                && uv pip install --python .venv/bin/python pytest";
    check(&[project, ("uv.lock", ""), source, test], sync, PYTEST);
    check(&[project, source], "", "");
}

#[test]
fn poetry_pdm_and_pipenv_install_what_they_have_locked() {
    let test = ("tests/test_a.py", "");
    let library = "[tool.poetry]\nname = 'My-Shop'\n[tool.poetry.group.test]\noptional = true\n\
        dependencies.pytest = '*'";
    check(
        &[("pyproject.toml", library), ("poetry.lock", ""), ("my_shop/__init__.py", ""), test],
        "poetry install --no-interaction --with test",
        "poetry run python -m pytest",
    );
    check(
        &[("pyproject.toml", "[tool.poetry]\nname = 'shop'"), ("main.py", ""), test],
        "poetry install --no-interaction --no-root && poetry run python -m ensurepip \
         && poetry run python -m pip install pytest",
        "poetry run python -m pytest",
    );
    let project = ("pyproject.toml", "[project.optional-dependencies]\ntest = ['pytest']");
    check(
        &[project, ("pdm.lock", ""), test],
        "pdm install --frozen-lockfile --group test",
        "pdm run python -m pytest",
    );
    check(
        &[("Pipfile", "pytest = '*'"), ("Pipfile.lock", ""), test],
        "pipenv sync --dev",
        "pipenv run python -m pytest",
    );
}

#[test]
fn maven_and_gradle_use_their_wrappers() {
    let test = ("core/src/test/java/ShopTest.java", "");
    let pom = ("pom.xml", "");
    check(&[pom, ("core/pom.xml", ""), test], "", "mvn --batch-mode --fail-at-end test");
    check(&[pom, ("mvnw", ""), test], "", "./mvnw --batch-mode --fail-at-end test");
    check(&[pom, ("src/main/java/Shop.java", "")], "", "");
    let gradle = ("settings.gradle.kts", "");
    check(&[gradle, ("gradlew", ""), test], "", "./gradlew test --continue --no-daemon");
    let other = ("gradle test --continue --no-daemon".into(), "settings.gradle.kts".into());
    assert_eq!(detected(&[pom, gradle, test]).candidates, [other]);
}

#[test]
fn dotnet_tests_the_solution_or_else_each_test_project() {
    let tests = ("tests/Shop.Tests/Shop.Tests.csproj", "");
    let product = ("src/Shop/Shop.csproj", "");
    check(&[("My Shop.sln", ""), product, tests], "", "dotnet test ./'My Shop.sln'");
    check(&[product, tests], "", "dotnet test ./tests/Shop.Tests/Shop.Tests.csproj");
    check(&[("Shop.sln", ""), product], "", "");
}

#[test]
fn cmake_wins_over_a_stray_makefile() {
    let list =
        "project(shop)\noption(SHOP_BUILD_TESTS \"\" OFF)\noption(SHOP_DOCS \"\")\ninclude(CTest)";
    let found = detected(&[("CMakeLists.txt", list), ("Makefile", "test:")]);
    assert_eq!(
        found.check.unwrap(),
        "cmake -S . -B .cache/cmake -DSHOP_BUILD_TESTS=ON && cmake --build .cache/cmake \
         --parallel 4 && ctest --test-dir .cache/cmake --output-on-failure --no-tests=error"
    );
    assert_eq!(found.candidates, [("make test".into(), "Makefile".into())]);
    check(&[("CMakeLists.txt", "project(shop)")], "", "");
}

#[test]
fn a_subfolder_is_a_package_unless_a_check_above_it_runs_its_tests() {
    let cases: [(Files, &[&str]); 8] = [
        (&[("Makefile", "test:"), ("tools/gen/package.json", TESTED)], &["", "tools/gen"]),
        (
            &[
                ("Makefile", "test:\n\tcd backend && pytest\n\tmake -C apps/web"),
                ("pyproject.toml", "[tool.ruff]"),
                ("backend/requirements.txt", ""),
                ("backend/tests/test_a.py", ""),
                ("apps/web/package.json", TESTED),
            ],
            &["apps/web", "backend"],
        ),
        (&[("package.json", WORKSPACE), ("libs/a/package.json", TESTED)], &[""]),
        (
            &[("package.json", TESTED), ("ui/package.json", TESTED), ("ui/yarn.lock", "")],
            &["", "ui"],
        ),
        (&[("go.mod", ""), ("api/go.mod", ""), ("api/a_test.go", "")], &["api"]),
        (&[("api/Api.sln", ""), ("api/A.Tests/A.Tests.csproj", "")], &["api"]),
        (&[("examples/a/package.json", TESTED), (".github/x/package.json", TESTED)], &[]),
        (&[("site/package.json", PLACEHOLDER), ("site/package-lock.json", "")], &[]),
    ];
    for (files, expected) in cases {
        let found = detected(files);
        let root = found.check.iter().map(|_| "");
        let folders: Vec<_> = root.chain(found.packages.keys().map(String::as_str)).collect();
        assert_eq!(folders, expected, "{files:?}");
    }
}

#[test]
fn too_many_packages_are_not_taken_in_part() {
    let paths: Vec<_> = (0..51).map(|number| format!("p{number}/package.json")).collect();
    let files: Vec<_> = paths.iter().map(|path| (path.as_str(), TESTED)).collect();
    assert_eq!(detected(&files[..50]).packages.len(), 50);
    let found = detected(&files);
    assert!(found.has_too_many_packages && found.packages.is_empty());
}

#[test]
fn a_path_dependency_beside_the_repository_is_a_sibling() {
    let found = detected(&[
        ("Cargo.toml", r#"money = { path = "../money/core" }"#),
        ("web/package.json", r#"{"ui": "file:../../ui", "api": "file:../api"}"#),
        ("go.mod", "replace example.com/far => ../../far"),
    ]);
    assert_eq!(found.siblings, ["money", "ui"]);
}

#[test]
fn make_is_the_last_resort() {
    check(&[("Makefile", "check:\n\ttrue\nlint test: all\n")], "", "make test");
    check(&[("Makefile", "check::\r\n")], "", "make check");
    check(&[("Makefile", ".PHONY: test\ntest := 1\n# check: x\n\ttest: y\nx = test:")], "", "");
    let both = detected(&[
        ("Makefile", "test:"),
        ("package.json", TESTED),
        ("go.mod", ""),
        ("a_test.go", ""),
    ]);
    assert_eq!(both.check.as_deref(), Some("npm test && go test ./..."));
    assert_eq!(both.why, "package.json, go.mod");
}

#[test]
fn local_settings_are_copied_and_caches_are_not() {
    let copied = [".env", ".env.local", "web/app/.env.test", "local.env", "web/.npmrc"];
    let left = [".env/", ".venv/", "node_modules/a/.npmrc", ".env.production", ".env.bak", "a.log"];
    let ignored: Vec<_> = copied.iter().chain(&left).map(|&path| path.into()).collect();
    assert_eq!(detect(&|_| None, &[], &ignored).copy, copied);
}

#[test]
fn dependency_files_count_at_any_depth() {
    for path in ["Cargo.lock", "web/package.json", "dev-requirements.txt", "requirements/a.txt"] {
        assert!(is_dependency_file(path), "{path}");
    }
    for path in ["src/main.rs", "docs/requirements.md", "package.json/a", ""] {
        assert!(!is_dependency_file(path), "{path}");
    }
}
