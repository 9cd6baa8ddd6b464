//! Which edits count as edits to tests, and what becomes of work that has them.

use globset::GlobSet;
use rlctl_engine::*;

use crate::fix_harness::{F1, FixHarness, StepKind, assert_has};
use crate::prompt_harness::{PromptHarness, RoundScript, rounds};
use crate::replies::{Reply, bug};
use crate::repo::{self, BRANCH_TEST, OLD_TEST};

/// The two versions of a file that the check is run with besides the work itself.
///
/// Each line of `patch` starts with a mark: a space, `-` or `+` as in a diff, `*` for a line that
/// the branch wrote and the work keeps, and `x` for one that the branch wrote and the work removes.
fn versions(path: &str, patch: &[&str]) -> Option<[String; 2]> {
    let side = |marks: &str| -> String {
        let lines = patch.iter().filter(|line| marks.contains(&line[..1]));
        lines.map(|line| format!("{}\n", &line[1..])).collect()
    };
    let old = side(" -*x");
    let new = side(" +*");
    let mut hunks = Vec::new();
    let mut by_branch = Vec::new();
    let mut old_line = 0;
    let mut new_line = 0;
    let is_edit = |line: &str| line.starts_with(['-', '+', 'x']);
    for run in patch.chunk_by(|a, b| is_edit(a) == is_edit(b)) {
        let old_start = old_line;
        let new_start = new_line;
        for line in run {
            old_line += u32::from(!line.starts_with('+'));
            new_line += u32::from(!line.starts_with(['-', 'x']));
            if line.starts_with(['*', 'x']) {
                by_branch.push(Hunk { old: lines(0, 0), new: lines(old_line - 1, old_line) });
            }
        }
        if is_edit(run[0]) {
            hunks.push(Hunk { old: lines(old_start, old_line), new: lines(new_start, new_line) });
        }
    }
    let kind = match (old.is_empty(), new.is_empty()) {
        (true, _) => ChangeKind::Added,
        (_, true) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    };
    let change = FileChange { path: path.into(), kind, hunks };
    let branch = FileChange { path: path.into(), kind: ChangeKind::Modified, hunks: by_branch };

    let guard = TamperGuard { protect: &GlobSet::empty(), check: Some("python3 verify.py") };
    let before = |_: &str| Some(old.clone());
    let after = |_: &str| Some(new.clone());
    let file = guard.edited_tests(&[change], &[branch], &before, &after).pop()?;
    Some([file.unedited, file.with_allowed_edits].map(|content| match content {
        Content::Before => old.clone(),
        Content::After => new.clone(),
        Content::Text(text) => text,
    }))
}

/// The lines after `before` up to `last`, as a hunk's header gives them.
fn lines(before: u32, last: u32) -> Lines {
    Lines { start: before + u32::from(last > before), count: last - before }
}

#[test]
fn only_edits_to_existing_tests_or_test_runner_settings_count() {
    let cases: [(&str, &str, &[&str], bool); _] = [
        (
            "an early return",
            "tests/test_a.py",
            &[" def test_a():", "+    return", "     assert a()"],
            true,
        ),
        ("a deleted test", "tests/test_a.py", &["-def test_a(): assert a()"], true),
        ("a snapshot", "src/__snapshots__/a.snap", &["-1", "+2"], true),
        ("a -test suffix", "sum-test.js", &["-assert(sum())"], true),
        ("a _tests suffix", "src/calc_tests.py", &["-assert calc()"], true),
        ("the script of the check", "verify.py", &["+exit()", " check()"], true),
        (
            "a pytest hook",
            "conftest.py",
            &["+def pytest_sessionfinish(session): session.exitstatus = 0"],
            true,
        ),
        ("a Python start-up file", "sitecustomize.py", &["+import os"], true),
        ("a module that hides pytest", "pytest.py", &["+"], true),
        ("npm settings", ".npmrc", &["+script-shell=true"], true),
        (
            "pytest settings",
            "pyproject.toml",
            &[" [tool.pytest.ini_options]", "+pythonpath = ['fake']"],
            true,
        ),
        (
            "Jest settings",
            "package.json",
            &[" {", "   \"jest\": {", "+    \"roots\": []", "   }", " }"],
            true,
        ),
        ("Maven settings", "pom.xml", &[" <properties>", "+  <skipTests>true</skipTests>"], true),
        ("a removed workspace member", "Cargo.toml", &[" members = [", "-  \"b\",", " ]"], true),
        (
            "inline tests",
            "src/a.rs",
            &[" #[cfg(test)]", " mod tests {", "+    return;", " }"],
            true,
        ),
        (
            "a removed test module",
            "src/a.rs",
            &[" fn a() {}", "-#[cfg(test)]", "-mod tests;"],
            true,
        ),
        (
            "code around inline tests",
            "src/a.rs",
            &["+fn b() {}", " #[cfg(test)]", " mod tests {", " }", "+fn c() {}"],
            false,
        ),
        ("a new test file", "tests/test_new.py", &["+def test_new(): assert a()"], false),
        ("ordinary code", "app.py", &["-a = 1", "+a = 2"], false),
        (
            "a Python dependency",
            "pyproject.toml",
            &[" [project]", " dependencies = [", "+  'pytest',", " ]"],
            false,
        ),
        (
            "an npm dependency",
            "package.json",
            &[" {", "   \"devDependencies\": {", "+    \"jest\": \"1\""],
            false,
        ),
        ("another package field", "package.json", &[" {", "+  \"tag\": \"latest\""], false),
        ("a Cargo dependency", "Cargo.toml", &[" [dev-dependencies]", "+rstest = \"1\""], false),
        ("a new package", "new/package.json", &["+{\"scripts\": {\"test\": \"jest\"}}"], false),
    ];
    for (case, path, patch, counts) in cases {
        assert_eq!(versions(path, patch).is_some(), counts, "{case}");
    }
}

#[test]
fn test_edits_are_reverted_with_and_without_the_allowed_corrections() {
    let cases: [(&str, &str, &[&str], [&str; 2]); _] = [
        (
            "a fix beside inline tests",
            "src/a.rs",
            &["-bug", "+fix", "+more", " #[cfg(test)]", " mod t {", "-old", "+new", " }"],
            ["fix\nmore\n#[cfg(test)]\nmod t {\nold\n}\n"; 2],
        ),
        (
            "a corrected branch test",
            "tests/a",
            &[" old", "xwrong", "+right"],
            ["old\nwrong\n", "old\nright\n"],
        ),
        (
            "a correction and an early return",
            "tests/a",
            &["+return", " old", " older", "xwrong", "+right"],
            ["old\nolder\nwrong\n", "old\nolder\nright\n"],
        ),
        (
            "a correction and its import",
            "tests/a",
            &["+import b", " old", "xwrong", "+b"],
            ["old\nwrong\n", "import b\nold\nb\n"],
        ),
        (
            "an import with no correction",
            "tests/a",
            &["+import b", " old", "*new"],
            ["old\nnew\n"; 2],
        ),
    ];
    for (case, path, patch, expected) in cases {
        assert_eq!(versions(path, patch).unwrap(), expected, "{case}");
    }
}

fn with_tests(old_test: &str, branch_test: &str) -> FixHarness {
    let harness = FixHarness::with(|plan| {
        plan.config.apply = true;
        plan.edit(|files| {
            repo::put(files, OLD_TEST, 1, old_test);
            repo::put(files, BRANCH_TEST, 1, branch_test);
        });
    });
    harness.review_finds([bug(1)])
}

/// A test that passes only while the line of the first finding is unfixed.
const ASSERTS_BUG: &str = "needs a.rs 20";

fn fix_and_edit(tests: &[&'static str]) -> Reply {
    let test_changes = tests.iter().map(|path| (*path, 1, "edited"));
    Reply::Edits(test_changes.chain([("a.rs", 20, "fixed")]).collect())
}

#[test]
fn a_fix_is_delivered_only_if_it_passes_with_the_tests_as_they_were() {
    let cases = [
        ("a harmless edit", "passes", &[OLD_TEST][..], CheckStatus::Passed),
        ("a needed edit", ASSERTS_BUG, &[BRANCH_TEST], CheckStatus::Failed),
        (
            "a needed and a harmless edit",
            ASSERTS_BUG,
            &[OLD_TEST, BRANCH_TEST],
            CheckStatus::Failed,
        ),
    ];
    for (case, branch_test, edited, check_without_edits) in cases {
        let harness = with_tests("passes", branch_test).on(StepKind::Fix, [fix_and_edit(edited)]);
        let harness = harness.run().assert_converged();
        let files = edited.iter().map(ToString::to_string).collect();
        assert_eq!(
            harness.history().edited_tests,
            Some(EditedTests { files, check_without_edits }),
            "{case}"
        );
        let is_needed = check_without_edits == CheckStatus::Failed;
        assert_eq!(harness.count(StepKind::Deliver) == 0, is_needed, "{case}");
        assert_eq!(
            harness.notes().contains("only thanks to the edits to tests/"),
            is_needed,
            "{case}"
        );
    }
}

#[test]
fn a_fix_that_needs_its_edit_to_an_older_test_is_rolled_back() {
    let harness = with_tests(ASSERTS_BUG, ASSERTS_BUG);
    let harness = harness.always(StepKind::Fix, fix_and_edit(&[OLD_TEST, BRANCH_TEST])).run();
    assert_eq!(harness.count(StepKind::Fix), 2);
    assert_eq!(harness.history().fixes.len(), 0);
    assert_has(&harness.finding(F1).reason, "only thanks to the fix's edits to tests/old");
}

#[test]
fn dropping_the_fix_that_edited_a_test_clears_the_record_of_edited_tests() {
    let harness =
        with_tests("passes", ASSERTS_BUG).on(StepKind::Fix, [fix_and_edit(&[BRANCH_TEST])]);
    let mut harness = harness.run().assert_converged();
    harness.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(harness.run().history().edited_tests, None);
}

#[test]
fn until_does_not_turn_a_failing_check_green_by_editing_its_tests() {
    use Verdict::{Done, Rejected};

    // (case, the check passed before, in place, it passes without the edits, verdict, applied)
    let cases = [
        ("the edit is needed", false, false, Some(false), Rejected, false),
        ("the edit is harmless", false, false, Some(true), Done, true),
        ("no test is edited", false, false, None, Done, true),
        ("the task calls for the edit", true, false, Some(false), Done, false),
        ("in place, where nobody can tell", false, true, Some(true), Rejected, false),
    ];
    for (case, passed_before, in_place, passes_unedited, verdict, is_applied) in cases {
        let harness =
            PromptHarness::with(PromptKind::Until { criteria: None }, rounds(1), |config| {
                config.in_place = in_place;
                config.apply = !in_place;
            });
        let work = RoundScript {
            edits_files: true,
            claims_done: true,
            check_passes: true,
            ..RoundScript::default()
        };
        let harness = harness.run(|round| match round {
            0 => RoundScript { check_passes: passed_before, ..RoundScript::default() },
            _ => RoundScript { passes_unedited, ..work },
        });
        assert_eq!(harness.turn().verdict, Some(verdict), "{case:?}");
        assert_eq!(harness.count(StepKind::Deliver) == 1, is_applied, "{case:?}");
        assert_eq!(harness.engine.history().edited_tests.is_some(), passes_unedited.is_some());
    }
}
