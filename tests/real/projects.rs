//! `init`, then `start`, in projects with real toolchains.

use std::fs;

use serde_json::{Value, json};

use crate::mock::Task;
use crate::model::{conversation, diligent, role, task};
use crate::planted::{CARGO, CMAKE, PNPM, POETRY, PYTHON, Project, TWO_PACKAGES, VITEST};
use crate::rig::{Cli, Rig, runs};
use crate::tools;
use crate::world::column;

/// The name of each project's one test.
const TEST: &str = "small_orders_pay";

#[test]
fn a_pnpm_workspace_with_husky() {
    let mut rig = rig(Cli::Claude, &PNPM);
    rig.link("pnpm", &tools::pnpm());
    rig.set_env("npm_config_offline", "true");
    rig.set_env("npm_config_update_notifier", "false");
    rig.write("vendor/husky.tgz", fs::read(tools::husky()).unwrap());
    rig.sh("pnpm install");
    PNPM.plant(&rig);

    let found = init_and_fix(&rig, &PNPM, &["."]);
    assert_eq!(found["setup"], "pnpm install --frozen-lockfile");
    assert!(rig.git(&["log", "-1", "--format=%b"]).contains("Hooked-by: husky"));
}

#[test]
fn a_python_src_layout_with_an_active_virtualenv() {
    let mut rig = rig(Cli::Codex, &PYTHON);
    add_python(&mut rig);
    rig.sh("python3 -m venv .venv && .venv/bin/python -m pip install -e . pytest");
    let (venv, path) = (rig.repo.join(".venv"), rig.env["PATH"].clone());
    rig.set_env("VIRTUAL_ENV", venv.display());
    rig.set_env("PATH", format!("{}/bin:{path}", venv.display()));
    PYTHON.plant(&rig);

    let found = init_and_fix(&rig, &PYTHON, &["."]);
    assert_eq!(found["check"], ".venv/bin/python -m pytest");
    let imported = rig.sh("python -c 'import shop; print(shop.__file__)'");
    assert_eq!(imported.trim(), rig.repo.join(PYTHON.source).to_str().unwrap());
}

#[test]
fn a_cargo_workspace() {
    let rig = cargo_rig(Cli::Codex);
    CARGO.plant(&rig);
    let found = init_and_fix(&rig, &CARGO, &["."]);
    assert_eq!(found["check"], "cargo test --workspace --locked --no-fail-fast");
}

#[test]
fn a_cargo_workspace_with_a_shared_target_folder() {
    let mut rig = cargo_rig(Cli::Claude);
    let shared = rig.root.join("all-builds");
    rig.set_env("CARGO_TARGET_DIR", shared.display());
    CARGO.plant(&rig);
    rig.sh("cargo test --workspace");
    init_and_fix(&rig, &CARGO, &[".", "../all-builds"]);
}

#[test]
fn a_poetry_project_leaves_no_virtualenv_behind() {
    let mut rig = rig(Cli::Claude, &POETRY);
    add_python(&mut rig);
    rig.link("poetry", &tools::poetry()).sh("poetry lock && rm -rf ~/.cache/pypoetry");
    POETRY.plant(&rig);

    let found = init_and_fix(&rig, &POETRY, &["."]);
    assert_eq!(found["check"], "poetry run python -m pytest");
    assert_eq!(rig.sh("find ~ ../state -name pyvenv.cfg"), "");
}

#[test]
fn a_cmake_project_with_a_stray_makefile() {
    let rig = rig(Cli::Claude, &CMAKE);
    for program in ["cmake", "ctest"] {
        rig.link(program, &tools::cmake(program));
    }
    CMAKE.plant(rig.link_tools(&["as", "cc", "ld", "make"]));

    let found = init_and_fix(&rig, &CMAKE, &["."]);
    assert_eq!(found["candidates"], json!(["make test"]));
}

#[test]
fn two_packages_in_subfolders() {
    let mut rig = rig(Cli::Claude, &TWO_PACKAGES);
    add_python(&mut rig);
    add_npm(&mut rig);
    TWO_PACKAGES.plant(&rig);

    let found = init_and_fix(&rig, &TWO_PACKAGES, &["."]);
    assert_eq!(found["packages"]["backend"]["check"], ".venv/bin/python -m pytest");
    assert_eq!(found["tried"][1]["tests"], 2);
    assert_eq!(rig.json(&["status", "1"])["plan"]["check"], "cd ./frontend && npm test");
}

#[test]
fn a_red_base_with_pytest() {
    let mut rig = rig(Cli::Claude, &PYTHON);
    add_python(&mut rig);
    rig.write("tests/test_old.py", "def test_old():\n    assert False\n");
    fix_on_a_red_base(&rig, &PYTHON, "tests/test_old.py::test_old");
}

/// The old failure is in the target that cargo tests first.
#[test]
fn a_red_base_with_cargo() {
    let rig = cargo_rig(Cli::Codex);
    rig.write("cart/src/lib.rs", "#[test]\nfn old() {\n    panic!();\n}\n");
    fix_on_a_red_base(&rig, &CARGO, "cart: old");
}

#[test]
fn a_red_base_with_vitest() {
    let mut rig = rig(Cli::Claude, &VITEST);
    add_npm(&mut rig);
    rig.link("vitest", &tools::vitest());
    rig.write("old.test.js", "test('old', () => expect(1).toBe(2));\n");
    fix_on_a_red_base(&rig, &VITEST, "old.test.js > old");
}

#[track_caller]
fn fix_on_a_red_base(rig: &Rig, project: &Project, old_failure: &str) {
    project.plant(rig);
    rig.rlctl(&["init"]).exits(0).says("It ran 2 tests").says(old_failure);
    let result = rig.converge(&["--clean-reviews", "1", "--apply"]);

    assert_eq!(result["check"], "no_new_failures");
    assert_eq!(result["old_failures"], json!([old_failure]));
    assert_eq!(column(&runs(&result, "fix"), "status"), ["succeeded"; 2], "{result:#}");
    assert!(project.works(rig));
    assert_eq!(rig.git(&["diff", "--name-only", "main"]), "CHANGES.md");
}

/// pip installs from a folder of wheels.
fn add_python(rig: &mut Rig) {
    for name in ["python", "python3"] {
        let code = format!("exec '{}' \"$@\"", tools::python().display());
        rig.write_program(format!("../bin/{name}"), &code);
    }
    rig.set_env("PIP_NO_INDEX", "1");
    rig.set_env("PIP_FIND_LINKS", tools::wheels().display());
}

fn add_npm(rig: &mut Rig) {
    rig.link("npm", &tools::node().with_file_name("npm"));
    rig.set_env("npm_config_offline", "true");
    rig.set_env("npm_config_update_notifier", "false");
}

fn cargo_rig(cli: Cli) -> Rig {
    let rig = rig(cli, &CARGO);
    for program in ["cargo", "rustc", "rustdoc"] {
        rig.link(program, &tools::rust(program));
    }
    rig.link_tools(&["cc", "ld"]).sh("cargo generate-lockfile --offline");
    rig
}

/// Its fixer first makes small orders ship free too, and does better once it is shown the test that
/// fails. It runs the check that its prompt names, and says `done` whatever comes of that.
fn rig(cli: Cli, project: &'static Project) -> Rig {
    let mut rig = Rig::empty(|request| {
        let Task { prompt, tool_results } = task(request);
        match (&*role(request), tool_results.len()) {
            ("fix", 1) if !prompt.contains(TEST) => {
                request.edit(project.source, project.wrong, &project.right.replace("5000", "500"))
            }
            ("fix", 2) => {
                request.shell(prompt.split("```sh\n").nth(1).unwrap().lines().next().unwrap())
            }
            _ => diligent(project, request),
        }
    });
    rig.install(cli).log_in(cli);
    project.write(&rig);
    rig
}

/// Returns what `init` found. Until `apply`, nothing in the user's `folders` may change.
#[track_caller]
fn init_and_fix(rig: &Rig, project: &Project, folders: &[&str]) -> Value {
    let state = || (rig.read(".git/config"), listing(rig, folders));
    let before = state();
    let found = rig.rlctl(&["init", "--json"]).exits(0).json();
    let tried = found["tried"].as_array().unwrap();
    assert!(tried.iter().all(|run| run["passed"] == true), "{found:#}");
    assert!(tried.last().unwrap()["tests"].as_u64() >= Some(1), "{found:#}");
    let result = rig.converge(&["--clean-reviews", "1"]);

    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    assert_eq!((&result["check"], &result["tally"]["fixes"]), (&json!("passed"), &json!(1)));
    assert_eq!(column(&runs(&result, "fix"), "status"), ["succeeded"; 2], "{result:#}");
    assert!(column(&runs(&result, "check"), "status").contains(&"failed".into()), "{result:#}");
    let fixer_saw = &conversation(&rig.mock.requests(), "fix").tool_results()[2];
    assert!(fixer_saw.contains(TEST), "the fixer could not run the check: {fixer_saw}");
    assert_eq!(state(), before);

    rig.rlctl(&["apply"]).exits(0);
    assert!(project.works(rig));
    assert_eq!(rig.git(&["diff", "--name-only", "main"]), "CHANGES.md");
    found
}

/// Every file and link outside `.git`, with its size and time.
fn listing(rig: &Rig, folders: &[&str]) -> Vec<String> {
    let mut pending: Vec<_> = folders.iter().map(|folder| rig.repo.join(folder)).collect();
    let mut lines = Vec::new();
    while let Some(path) = pending.pop() {
        let file = path.symlink_metadata().unwrap();
        if !file.is_dir() {
            lines.push(format!("{} {} {:?}", path.display(), file.len(), file.modified().unwrap()));
        } else if !path.ends_with(".git") {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    lines.sort();
    lines
}
