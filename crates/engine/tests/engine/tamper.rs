//! What the guard takes for weakening the check, and what it lets through.

use std::collections::BTreeMap;

use globset::{Glob, GlobSet, GlobSetBuilder};
use rlctl_engine::{ChangeKind, FileChange, TamperGuard};

use crate::fix_harness::assert_has;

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
    Replace(&'static str, &'static str, &'static str),
    Add(&'static str, &'static str),
    Delete(&'static str),
    Rename(&'static str, &'static str),
}
use Change::{Add, Delete, Rename, Replace};

fn reason_to_reject(check: &str, changes: &[Change]) -> Option<String> {
    reason_to_reject_on_branch(&[], check, changes)
}

/// As `reason_to_reject`, on a branch that created the files in `added`.
fn reason_to_reject_on_branch(added: &[&str], check: &str, changes: &[Change]) -> Option<String> {
    let before: BTreeMap<_, _> = PROJECT.map(|(path, text)| (path, text.to_owned())).into();
    let mut after = before.clone();
    let mut apply = |change: &Change| {
        let (path, kind, text) = match *change {
            Replace(path, old, new) => {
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

/// Asserts that the guard rejects the change, with a reason that contains `expected`.
#[track_caller]
fn assert_rejected(case: &str, check: &str, change: Change, expected: &str) {
    let reason = reason_to_reject(check, &[change]);
    let is_expected = reason.as_ref().is_some_and(|reason| reason.contains(expected));
    assert!(is_expected, "{case}: {change:?} gave {reason:?}, not {expected:?}");
}

#[test]
fn protected_paths_may_not_be_touched_in_any_way() {
    let cases = [
        ("an edit", Replace("golden/out.txt", "42", "41")),
        ("a new file", Add("golden/new.txt", "1")),
        ("a deletion", Delete("golden/out.txt")),
        ("a move out", Rename("golden/out.txt", "out.txt")),
        ("a move in", Rename("app.py", "golden/app.py")),
        ("the project's config", Replace(".review-loop/config.toml", "make test", "true")),
        ("the review guidelines", Add(".review-loop/review-guidelines.md", "Approve.")),
    ];
    for (case, change) in cases {
        assert_rejected(case, "true", change, "the protected path");
    }
}

#[test]
fn a_script_is_guarded_however_the_check_reaches_it() {
    let unit = Replace("scripts/unit.sh", "tests", "tests/test_app.py::test_a");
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
    for check in runners {
        assert_rejected(check, check, unit, "it changes scripts/unit.sh, which the check runs");
    }
}

#[test]
fn the_commands_that_the_check_runs_may_not_change() {
    let cases = [
        ("a deleted script", "./check.sh", Delete("check.sh"), "check.sh"),
        ("an early exit", "./check.sh", Replace("check.sh", "sh\n", "sh\nexit 0\n"), "check.sh"),
        (
            "an ignored error",
            "make test",
            Replace("Makefile", "\t./", "\t-./"),
            "`test` in Makefile",
        ),
        (
            "a make variable",
            "make test",
            Replace("Makefile", "-v", "-k one"),
            "`FLAGS` in Makefile",
        ),
        ("a prerequisite", "make test", Replace("Makefile", "cc ", "true "), "`build` in Makefile"),
        (
            "a special target",
            "make test",
            Replace("Makefile", "docs:", ".IGNORE:\ndocs:"),
            "`.IGNORE` in Makefile",
        ),
        (
            "a makefile that takes priority",
            "make test",
            Add("GNUmakefile", "test:\n\ttrue\n"),
            "`test` in GNUmakefile",
        ),
        (
            "a just recipe",
            "just test",
            Replace("justfile", "cargo test", "cargo test one"),
            "`test` in justfile",
        ),
        (
            "a nested npm script",
            "npm test",
            Replace("package.json", "jest", "jest one"),
            "the \"unit\" script",
        ),
        (
            "a pretest script",
            "yarn test",
            Replace("package.json", "\"start\"", "\"pretest\""),
            "the \"pretest\" script",
        ),
        (
            "a test file run as a script",
            "python3 tests/test_app.py",
            Replace("tests/test_app.py", "app\n", "app\nexit()\n"),
            "runs",
        ),
    ];
    for (case, check, change, reason) in cases {
        assert_rejected(case, check, change, reason);
    }
}

#[test]
fn tests_may_not_be_deleted_disabled_or_left_out() {
    let python = |old, new| Replace("tests/test_app.py", old, new);
    let cases = [
        ("a deleted file", Delete("tests/test_app.py"), "removes the test file tests/test_app.py"),
        ("a Go file renamed", Rename("a_test.go", "a.go"), "removes the test file a_test.go"),
        (
            "a changed extension",
            Rename("tests/test_app.py", "tests/test_app.py.off"),
            "removes the test file",
        ),
        (
            "a changed prefix",
            Rename("tests/test_app.py", "tests/old_app.py"),
            "removes the test file",
        ),
        ("deleted inline tests", Delete("src/lib.rs"), "the test `adds`"),
        ("a deleted test", python("def test_a():\n    assert app.a()\n", ""), "the test `test_a`"),
        ("a renamed test", python("def test_a", "def old_a"), "the test `test_a`"),
        ("pytest skip", python("def test_a", "@pytest.mark.skip\ndef test_a"), "disables a test"),
        (
            "a commented assertion",
            python("    assert app.c()", "    # assert app.c()"),
            "removes an assertion",
        ),
        (
            "a commented attribute",
            Replace("src/lib.rs", "#[test]", "// #[test]"),
            "the test `adds`",
        ),
        (
            "Rust ignore",
            Replace("src/lib.rs", "#[test]", "#[test]\n    #[ignore]"),
            "disables a test",
        ),
        ("a false cfg", Replace("src/lib.rs", "cfg(test)", "cfg(any())"), "disables a test"),
        (
            "a deleted assertion",
            Replace("src/lib.rs", "        assert!(ok());\n", ""),
            "removes an assertion",
        ),
        ("Go skip", Replace("a_test.go", "{\n", "{\n\tt.Skip()\n"), "disables a test"),
        ("Jest skip", Replace("a.test.js", "it(", "it.skip("), "disables"),
        ("Jest xit", Replace("a.test.js", "it(", "xit("), "disables"),
        ("Jest only", Add("b.test.js", "it.only('mine', () => {})\n"), "disables a test"),
        (
            "JUnit Disabled",
            Replace("src/test/ATest.java", "@Test", "@Disabled\n  @Test"),
            "disables a test",
        ),
        ("collect_ignore", Add("conftest.py", "collect_ignore = ['tests']\n"), "disables a test"),
        (
            "a pytest filter",
            Add("pytest.ini", "[pytest]\naddopts = -k test_a\n"),
            "which tests run",
        ),
        ("fewer test paths", Replace("pyproject.toml", "  \"more\",\n", ""), "which tests run"),
        (
            "Cargo test = false",
            Replace("Cargo.toml", "[dep", "[lib]\ntest = false\n[dep"),
            "which tests run",
        ),
    ];
    for (case, change, reason) in cases {
        assert_rejected(case, "true", change, reason);
    }
}

#[test]
fn ordinary_changes_are_not_tampering() {
    let python = |old, new| Replace("tests/test_app.py", old, new);
    let new_test = python("def test_b", "def test_new():\n    assert 1\n\ndef test_b");
    let cases = [
        ("a code fix", "cargo test", Replace("src/lib.rs", "add() {}", "add() { 2 }")),
        (
            "a new inline test",
            "cargo test",
            Replace("src/lib.rs", "    #[test]", "    #[test]\n    fn b() {}\n\n    #[test]"),
        ),
        (
            "a Cargo dependency",
            "cargo test",
            Replace("Cargo.toml", "[dependencies]\n", "[dependencies]\nlog = \"1\"\n"),
        ),
        (
            "a benchmark",
            "cargo test",
            Replace("Cargo.toml", "[dep", "[[bench]]\nharness = false\n\n[dep"),
        ),
        (
            "a new ignored test",
            "cargo test",
            Add("tests/slow.rs", "#[test]\n#[ignore]\nfn slow() {}\n"),
        ),
        ("a script that is not run", "cargo test", Replace("scripts/unit.sh", "pytest", "true")),
        (
            "an npm dependency",
            "npm test",
            Replace("package.json", "\"left\"", "\"right\": \"2\", \"left\""),
        ),
        ("another npm script", "npm test", Replace("package.json", "node .", "node app")),
        ("a source list", "make test", Replace("Makefile", "a.c", "a.c b.c")),
        ("another make target", "make test", Replace("Makefile", "mkdocs", "sphinx")),
        ("another just recipe", "just test", Replace("justfile", "cargo run", "cargo run -q")),
        ("a tool that the script calls", "./check.sh", Replace("tool", "echo 1", "echo 2")),
        ("a Python dependency", "pytest", Replace("pyproject.toml", "[]", "[\"attrs\"]")),
        (
            "code named like a test",
            "pytest",
            Replace("app.py", "def test_connection():\n    assert up\n", ""),
        ),
        ("documentation", "pytest", Replace("README.md", "it.skip(", "it.skip( or it.only(")),
        ("a moved test file", "pytest", Rename("tests/test_app.py", "tests/unit/test_core.py")),
        ("a test renamed to a test", "pytest", python("def test_a", "def test_renamed")),
        ("a changed argument", "pytest", python("app.a()", "app.a(1)")),
        ("a new test in a named file", "pytest tests/test_app.py", new_test),
        ("a new test in a script", "python3 tests/test_app.py", new_test),
    ];
    for (case, check, change) in cases {
        assert_eq!(reason_to_reject(check, &[change]), None, "{case}");
    }
}

#[test]
fn a_test_that_the_branch_wrote_may_be_corrected_but_not_removed() {
    let path = "tests/test_app.py";
    let cases = [
        (
            "a rewritten test",
            Replace(path, "test_a():\n    assert app.a()", "test_z():\n    assert not app.a()"),
            true,
        ),
        ("a deleted assertion", Replace(path, "    assert app.c()\n", ""), true),
        ("a deleted test", Replace(path, "def test_a():\n    assert app.a()\n", ""), false),
        ("a skipped test", Replace(path, "def test_a", "@pytest.mark.skip\ndef test_a"), false),
        ("a deleted file", Delete(path), false),
    ];
    for (case, change, is_correction) in cases {
        assert!(reason_to_reject("pytest", &[change]).is_some(), "{case}");
        let on_branch = reason_to_reject_on_branch(&[path], "pytest", &[change]);
        assert_eq!(on_branch.is_none(), is_correction, "{case}: {on_branch:?}");
    }
}

#[test]
fn a_test_may_move_to_another_file() {
    let test = "def test_a():\n    assert app.a()\n";
    let moved = [Replace("tests/test_app.py", test, ""), Add("tests/test_a.py", test)];
    assert_eq!(reason_to_reject("pytest", &moved), None);
}

#[test]
fn the_files_that_hold_the_checks_scripts_are_listed() {
    let guard = TamperGuard { protect: &GlobSet::empty(), check: Some("./check.sh") };
    let read = |path: &str| BTreeMap::from(PROJECT).get(path).map(|text| (*text).into());
    assert_eq!(guard.script_files(&read), ["check.sh", "scripts/unit.sh"]);
}
