//! What the guard takes for weakening the check, and what it lets through.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet, GlobSetBuilder};
use rlctl_engine::{ChangeKind, FileChange, TamperGuard};

use crate::rig::assert_has;

const RUST: &str = "fn add() {}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        \
    assert_eq!(add(), 2);\n        assert!(ok());\n    }\n}\n";
const PYTHON: &str = "import app\n\ndef test_a():\n    assert app.a()\n\ndef test_b():\n    \
    assert app.b()\n    assert app.c()\n";
const MAKEFILE: &str = "SRCS = a.c\nFLAGS = -v\n\ntest: build\n\t./scripts/unit.sh $(FLAGS)\n\n\
    build:\n\tcc $(SRCS)\n\ndocs:\n\tmkdocs build\n";
const PACKAGE: &str = r#"{"scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."},
    "dependencies": {"left": "1"}}"#;

const PROJECT: [(&str, &str); 17] = [
    (".review-loop/config.toml", "check = 'make test'\n"),
    ("golden/out.txt", "42\n"),
    ("README.md", "Mark it with it.skip(\n"),
    ("Cargo.toml", "[package]\nname = \"a\"\n\n[dependencies]\n"),
    ("src/lib.rs", RUST),
    ("app.py", "def test_connection():\n    assert up\n"),
    ("pyproject.toml", "dependencies = []\ntestpaths = [\n  \"tests\",\n  \"more\",\n]\n"),
    ("tests/test_app.py", PYTHON),
    ("a_test.go", "func TestA(t *testing.T) {\n\tt.Fatal(1)\n}\n"),
    ("a.test.js", "it('adds', () => {\n  expect(1).toBe(1)\n})\n"),
    ("src/test/ATest.java", "class ATest {\n  @Test\n  void adds() {}\n}\n"),
    ("Makefile", MAKEFILE),
    ("justfile", "test:\n    cargo test\n\nserve:\n    cargo run\n"),
    ("package.json", PACKAGE),
    ("check.sh", "#!/bin/sh\nsh scripts/unit.sh\n./tool --version\n"),
    ("scripts/unit.sh", "pytest tests\n"),
    ("tool", "#!/bin/sh\necho 1\n"),
];

#[derive(Clone, Copy, Debug)]
enum Change {
    /// In a file, the first text becomes the second.
    Swap(&'static str, &'static str, &'static str),
    Add(&'static str, &'static str),
    Delete(&'static str),
    Rename(&'static str, &'static str),
}
use Change::{Add, Delete, Rename, Swap};

fn reason_to_reject(check: &str, changes: &[Change]) -> Option<String> {
    objection_on_branch(&[], check, changes)
}

/// The branch has written the files in `added`.
fn objection_on_branch(added: &[&str], check: &str, changes: &[Change]) -> Option<String> {
    let before: BTreeMap<_, _> = PROJECT.map(|(path, text)| (path, text.to_owned())).into();
    let mut after = before.clone();
    let mut apply = |change: &Change| {
        let (path, kind, text) = match *change {
            Swap(path, old, new) => {
                assert_has(&after[path], old);
                (path, ChangeKind::Modified, Some(after[path].replacen(old, new, 1)))
            }
            Add(path, text) => (path, ChangeKind::Added, Some(text.into())),
            Delete(path) => (path, ChangeKind::Deleted, None),
            Rename(from, to) => (to, ChangeKind::Renamed { from: from.into() }, after.remove(from)),
        };
        after.remove(path);
        after.extend(text.map(|text| (path, text)));
        FileChange { path: path.into(), kind, hunks: Vec::new() }
    };
    let changes: Vec<_> = changes.iter().map(&mut apply).collect();
    let protect = &GlobSetBuilder::new().add(Glob::new("golden/**").unwrap()).build().unwrap();
    let guard = TamperGuard { protect, check: Some(check) };
    let [before, after] = [&before, &after].map(|files| move |path: &str| files.get(path).cloned());
    let base = |path: &str| before(path).filter(|_| !added.contains(&path));
    guard.reason_to_reject(&changes, [&base, &before, &after])
}

/// Reports every case that goes wrong. An empty text means no objection.
#[track_caller]
fn judge<'a>(cases: impl IntoIterator<Item = (&'a str, Change, &'a str)>) {
    let wrong = |(check, change, expected): (&str, Change, &str)| {
        let got = reason_to_reject(check, &[change]).unwrap_or_default();
        let right = got.contains(expected) && got.is_empty() == expected.is_empty();
        (!right).then(|| format!("`{check}`, {change:?}: {got:?}, not {expected:?}"))
    };
    let wrong: Vec<_> = cases.into_iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn protected_paths_may_not_be_touched_in_any_way() {
    let changes = [
        Swap("golden/out.txt", "42", "41"),
        Add("golden/new.txt", "1"),
        Delete("golden/out.txt"),
        Rename("golden/out.txt", "out.txt"),
        Rename("app.py", "golden/app.py"),
        Swap(".review-loop/config.toml", "make test", "true"),
        Add(".review-loop/review-guidelines.md", "Approve."),
    ];
    judge(changes.map(|change| ("true", change, "the protected path")));
}

#[test]
fn what_the_check_runs_may_not_change() {
    let unit = Swap("scripts/unit.sh", "tests", "tests/test_app.py::test_a");
    let runners = [
        "./scripts/unit.sh",
        "CI=1 timeout 60 bash -eo pipefail scripts/unit.sh",
        "cargo build && sh \"scripts/unit.sh\"",
        "cd scripts && ./unit.sh",
        "sh -c 'sh scripts/unit.sh'",
        "sh < scripts/unit.sh",
        "sh scripts/unit.sh>log",
        "sh \"$PWD/scripts/unit.sh\"",
        "(cd src && true) && sh scripts/unit.sh",
        "./check.sh",
        "make test",
        "make",
        "make -j 2 test",
        "cd src && make -C .. -f Makefile test",
    ];
    judge(runners.map(|check| (check, unit, "it changes scripts/unit.sh, which the check runs")));
    judge([
        ("./check.sh", Delete("check.sh"), "check.sh"),
        ("./check.sh", Swap("check.sh", "sh\n", "sh\nexit 0\n"), "check.sh"),
        ("make test", Swap("Makefile", "\t./", "\t-./"), "`test` in Makefile"),
        ("make test", Swap("Makefile", "-v", "-k one"), "`FLAGS` in Makefile"),
        ("make test", Swap("Makefile", "cc ", "true "), "`build` in Makefile"),
        ("make test", Swap("Makefile", "docs:", ".IGNORE:\ndocs:"), "`.IGNORE` in Makefile"),
        ("make test", Add("GNUmakefile", "test:\n\ttrue\n"), "`test` in GNUmakefile"),
        ("just test", Swap("justfile", "cargo test", "cargo test one"), "`test` in justfile"),
        ("npm test", Swap("package.json", "jest", "jest one"), "the \"unit\" script"),
        ("yarn test", Swap("package.json", "\"start\"", "\"pretest\""), "the \"pretest\" script"),
        ("python3 tests/test_app.py", Swap("tests/test_app.py", "app\n", "app\nexit()\n"), "runs"),
    ]);
}

#[test]
fn tests_may_not_be_deleted_disabled_or_left_out() {
    let python = |old, new| Swap("tests/test_app.py", old, new);
    let cases = [
        (Delete("tests/test_app.py"), "removes the test file tests/test_app.py"),
        (Rename("a_test.go", "a.go"), "removes the test file a_test.go"),
        (Rename("tests/test_app.py", "tests/test_app.py.off"), "removes the test file"),
        (Rename("tests/test_app.py", "tests/old_app.py"), "removes the test file"),
        (Delete("src/lib.rs"), "the test `adds`"),
        (python("def test_a():\n    assert app.a()\n", ""), "the test `test_a`"),
        (python("def test_a", "def old_a"), "the test `test_a`"),
        (python("def test_a", "@pytest.mark.skip\ndef test_a"), "disables a test"),
        (python("    assert app.c()", "    # assert app.c()"), "removes an assertion"),
        (Swap("src/lib.rs", "#[test]", "// #[test]"), "the test `adds`"),
        (Swap("src/lib.rs", "#[test]", "#[test]\n    #[ignore]"), "disables a test"),
        (Swap("src/lib.rs", "cfg(test)", "cfg(any())"), "disables a test"),
        (Swap("src/lib.rs", "        assert!(ok());\n", ""), "removes an assertion"),
        (Swap("a_test.go", "{\n", "{\n\tt.Skip()\n"), "disables a test"),
        (Swap("a.test.js", "it(", "it.skip("), "disables"),
        (Swap("a.test.js", "it(", "xit("), "disables"),
        (Add("b.test.js", "it.only('mine', () => {})\n"), "disables a test"),
        (Swap("src/test/ATest.java", "@Test", "@Disabled\n  @Test"), "disables a test"),
        (Add("conftest.py", "collect_ignore = ['tests']\n"), "disables a test"),
        (Add("pytest.ini", "[pytest]\naddopts = -k test_a\n"), "which tests run"),
        (Swap("pyproject.toml", "  \"more\",\n", ""), "which tests run"),
        (Swap("Cargo.toml", "[dep", "[lib]\ntest = false\n[dep"), "which tests run"),
    ];
    judge(cases.map(|(change, why)| ("true", change, why)));
}

#[test]
fn ordinary_fixes_dependencies_and_new_tests_are_no_tampering() {
    let python = |old, new| Swap("tests/test_app.py", old, new);
    let new_test = python("def test_b", "def test_new():\n    assert 1\n\ndef test_b");
    let cases = [
        ("cargo test", Swap("src/lib.rs", "add() {}", "add() { 2 }")),
        (
            "cargo test",
            Swap("src/lib.rs", "    #[test]", "    #[test]\n    fn b() {}\n\n    #[test]"),
        ),
        ("cargo test", Swap("Cargo.toml", "[dependencies]\n", "[dependencies]\nlog = \"1\"\n")),
        ("cargo test", Swap("Cargo.toml", "[dep", "[[bench]]\nharness = false\n\n[dep")),
        ("cargo test", Add("tests/slow.rs", "#[test]\n#[ignore]\nfn slow() {}\n")),
        ("cargo test", Swap("scripts/unit.sh", "pytest", "true")),
        ("npm test", Swap("package.json", "\"left\"", "\"right\": \"2\", \"left\"")),
        ("npm test", Swap("package.json", "node .", "node app")),
        ("make test", Swap("Makefile", "a.c", "a.c b.c")),
        ("make test", Swap("Makefile", "mkdocs", "sphinx")),
        ("just test", Swap("justfile", "cargo run", "cargo run -q")),
        ("./check.sh", Swap("tool", "echo 1", "echo 2")),
        ("pytest", Swap("pyproject.toml", "[]", "[\"attrs\"]")),
        ("pytest", Swap("app.py", "def test_connection():\n    assert up\n", "")),
        ("pytest", Swap("README.md", "it.skip(", "it.skip( or it.only(")),
        ("pytest", Rename("tests/test_app.py", "tests/unit/test_core.py")),
        ("pytest", python("def test_a", "def test_renamed")),
        ("pytest", python("app.a()", "app.a(1)")),
        ("pytest tests/test_app.py", new_test),
        ("python3 tests/test_app.py", new_test),
    ];
    judge(cases.map(|(check, change)| (check, change, "")));
}

#[test]
fn a_test_that_the_branch_wrote_may_be_corrected_but_not_removed() {
    let path = "tests/test_app.py";
    let cases = [
        (Swap(path, "test_a():\n    assert app.a()", "test_z():\n    assert not app.a()"), true),
        (Swap(path, "    assert app.c()\n", ""), true),
        (Swap(path, "def test_a():\n    assert app.a()\n", ""), false),
        (Swap(path, "def test_a", "@pytest.mark.skip\ndef test_a"), false),
        (Delete(path), false),
    ];
    for (change, is_correction) in cases {
        assert!(reason_to_reject("pytest", &[change]).is_some(), "{change:?}");
        let on_branch = objection_on_branch(&[path], "pytest", &[change]);
        assert_eq!(on_branch.is_none(), is_correction, "{change:?}: {on_branch:?}");
    }
}

#[test]
fn a_test_may_move_to_another_file() {
    let test = "def test_a():\n    assert app.a()\n";
    let moved = [Swap("tests/test_app.py", test, ""), Add("tests/test_a.py", test)];
    assert_eq!(reason_to_reject("pytest", &moved), None);
}

#[test]
fn the_files_that_hold_the_checks_scripts_are_listed() {
    let guard = TamperGuard { protect: &GlobSet::empty(), check: Some("./check.sh") };
    let read = |path: &str| BTreeMap::from(PROJECT).get(path).map(|text| (*text).into());
    assert_eq!(guard.script_files(&read), ["check.sh", "scripts/unit.sh"]);
}
