//! Which edits count as edits to tests, and what becomes of work that has them.

use globset::GlobSet;
use rlctl_engine::*;

use crate::play::{Play, Scene, rounds};
use crate::repo::{self, BRANCHS_TEST, OLD_TEST};
use crate::rig::{F1, On, Rig, assert_has};
use crate::say::{Reply, bug};

/// The two versions of a file that the check is run with besides the work itself.
///
/// Each line of `patch` starts with a mark: a space, `-` or `+` as in a diff, `*` for a line that
/// the branch wrote and the work keeps, and `x` for one that the branch wrote and the work removes.
fn versions(path: &str, patch: &[&str]) -> Option<[String; 2]> {
    let side = |marks: &str| -> String {
        let lines = patch.iter().filter(|line| marks.contains(&line[..1]));
        lines.map(|line| format!("{}\n", &line[1..])).collect()
    };
    let (old, new) = (side(" -*x"), side(" +*"));
    let (mut hunks, mut by_branch) = (Vec::new(), Vec::new());
    let (mut is_well_reviewed, mut new_line) = (0, 0);
    let is_edit = |line: &str| line.starts_with(['-', '+', 'x']);
    for run in patch.chunk_by(|a, b| is_edit(a) == is_edit(b)) {
        let (old_start, new_start) = (is_well_reviewed, new_line);
        for line in run {
            is_well_reviewed += u32::from(!line.starts_with('+'));
            new_line += u32::from(!line.starts_with(['-', 'x']));
            if line.starts_with(['*', 'x']) {
                by_branch.push(Hunk {
                    old: lines(0, 0),
                    new: lines(is_well_reviewed - 1, is_well_reviewed),
                });
            }
        }
        if is_edit(run[0]) {
            hunks.push(Hunk {
                old: lines(old_start, is_well_reviewed),
                new: lines(new_start, new_line),
            });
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
    let (before, after) = (|_: &str| Some(old.clone()), |_: &str| Some(new.clone()));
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
fn existing_tests_and_the_runners_settings_count_and_nothing_else() {
    let cases: [(&str, &[&str], bool); 24] = [
        ("tests/test_a.py", &[" def test_a():", "+    return", "     assert a()"], true),
        ("tests/test_a.py", &["-def test_a(): assert a()"], true),
        ("src/__snapshots__/a.snap", &["-1", "+2"], true),
        ("sum-test.js", &["-assert(sum())"], true),
        ("src/calc_tests.py", &["-assert calc()"], true),
        ("verify.py", &["+exit()", " check()"], true),
        ("conftest.py", &["+def pytest_sessionfinish(session): session.exitstatus = 0"], true),
        ("sitecustomize.py", &["+import os"], true),
        ("pytest.py", &["+"], true),
        (".npmrc", &["+script-shell=true"], true),
        ("pyproject.toml", &[" [tool.pytest.ini_options]", "+pythonpath = ['fake']"], true),
        ("package.json", &[" {", "   \"jest\": {", "+    \"roots\": []", "   }", " }"], true),
        ("pom.xml", &[" <properties>", "+  <skipTests>true</skipTests>"], true),
        ("Cargo.toml", &[" members = [", "-  \"b\",", " ]"], true),
        ("src/a.rs", &[" #[cfg(test)]", " mod tests {", "+    return;", " }"], true),
        ("src/a.rs", &[" fn a() {}", "-#[cfg(test)]", "-mod tests;"], true),
        ("src/a.rs", &["+fn b() {}", " #[cfg(test)]", " mod tests {", " }", "+fn c() {}"], false),
        ("tests/test_new.py", &["+def test_new(): assert a()"], false),
        ("app.py", &["-a = 1", "+a = 2"], false),
        ("pyproject.toml", &[" [project]", " dependencies = [", "+  'pytest',", " ]"], false),
        ("package.json", &[" {", "   \"devDependencies\": {", "+    \"jest\": \"1\""], false),
        ("package.json", &[" {", "+  \"tag\": \"latest\""], false),
        ("Cargo.toml", &[" [dev-dependencies]", "+rstest = \"1\""], false),
        ("new/package.json", &["+{\"scripts\": {\"test\": \"jest\"}}"], false),
    ];
    for (path, patch, counts) in cases {
        assert_eq!(versions(path, patch).is_some(), counts, "{path}: {patch:?}");
    }
}

#[test]
fn only_the_edits_to_tests_are_taken_back_and_corrections_can_be_kept() {
    let cases: [(&str, &[&str], [&str; 2]); 5] = [
        (
            "src/a.rs",
            &["-bug", "+fix", "+more", " #[cfg(test)]", " mod t {", "-old", "+new", " }"],
            ["fix\nmore\n#[cfg(test)]\nmod t {\nold\n}\n"; 2],
        ),
        ("tests/a", &[" old", "xwrong", "+right"], ["old\nwrong\n", "old\nright\n"]),
        (
            "tests/a",
            &["+return", " old", " older", "xwrong", "+right"],
            ["old\nolder\nwrong\n", "old\nolder\nright\n"],
        ),
        ("tests/a", &["+import b", " old", "xwrong", "+b"], ["old\nwrong\n", "import b\nold\nb\n"]),
        ("tests/a", &["+import b", " old", "*new"], ["old\nnew\n"; 2]),
    ];
    for (path, patch, expected) in cases {
        assert_eq!(versions(path, patch).unwrap(), expected, "{patch:?}");
    }
}

fn with_tests(old_test: &str, branchs_test: &str) -> Rig {
    let rig = Rig::with(|plan| {
        plan.brief.apply = true;
        plan.edit(|files| {
            repo::put(files, OLD_TEST, 1, old_test);
            repo::put(files, BRANCHS_TEST, 1, branchs_test);
        });
    });
    rig.finding([bug(1)])
}

/// A test that passes only while the line of the first finding is unfixed.
const ASSERTS_BUG: &str = "needs a.rs 20";

fn fix_and_edit(tests: &[&'static str]) -> Reply {
    let edits = tests.iter().map(|path| (*path, 1, "edited"));
    Reply::Edits(edits.chain([("a.rs", 20, "fixed")]).collect())
}

#[test]
fn a_fix_is_delivered_only_if_it_passes_with_the_tests_as_they_were() {
    let cases = [
        ("passes", &[OLD_TEST][..], CheckStatus::Passed),
        (ASSERTS_BUG, &[BRANCHS_TEST], CheckStatus::Failed),
        (ASSERTS_BUG, &[OLD_TEST, BRANCHS_TEST], CheckStatus::Failed),
    ];
    for (branchs_test, edited, check_without_edits) in cases {
        let rig = with_tests("passes", branchs_test).on(On::Fix, [fix_and_edit(edited)]);
        let rig = rig.run().converged();
        let files = edited.iter().map(ToString::to_string).collect();
        assert_eq!(rig.history().edited_tests, Some(EditedTests { files, check_without_edits }));
        let is_needed = check_without_edits == CheckStatus::Failed;
        assert_eq!(rig.count(On::Deliver) == 0, is_needed, "{edited:?}");
        assert_eq!(rig.notes().contains("only thanks to the edits to tests/"), is_needed);
    }
}

#[test]
fn a_fix_that_needs_its_edit_to_an_older_test_is_rolled_back() {
    let rig = with_tests(ASSERTS_BUG, ASSERTS_BUG);
    let rig = rig.always(On::Fix, fix_and_edit(&[OLD_TEST, BRANCHS_TEST])).run();
    assert_eq!((rig.count(On::Fix), rig.history().fixes.len()), (2, 0));
    assert_has(&rig.found(F1).reason, "only thanks to the fix's edits to tests/old");
}

#[test]
fn dropping_the_fix_that_edited_a_test_takes_back_what_is_said_of_it() {
    let rig = with_tests("passes", ASSERTS_BUG).on(On::Fix, [fix_and_edit(&[BRANCHS_TEST])]);
    let mut rig = rig.run().converged();
    rig.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(rig.run().history().edited_tests, None);
}

#[test]
fn until_does_not_turn_a_failing_check_green_by_editing_its_tests() {
    use Verdict::{Done, Rejected};

    // Whether the check passed before, the loop is in place, and the work passes without its edits.
    let cases = [
        ("the edit is needed", false, false, Some(false), Rejected, false),
        ("the edit is harmless", false, false, Some(true), Done, true),
        ("no test is edited", false, false, None, Done, true),
        ("the task calls for the edit", true, false, Some(false), Done, false),
        ("in place, where nobody can tell", false, true, Some(true), Rejected, false),
    ];
    for (case, passed_before, in_place, passes_unedited, verdict, is_applied) in cases {
        let play = Play::with(PromptKind::Until { criteria: None }, rounds(1), |brief| {
            (brief.in_place, brief.apply) = (in_place, !in_place);
        });
        let work = Scene { edits: true, claims: true, passes: true, ..Scene::default() };
        let play = play.run(|round| match round {
            0 => Scene { passes: passed_before, ..Scene::default() },
            _ => Scene { passes_unedited, ..work },
        });
        assert_eq!(play.turn().verdict, Some(verdict), "{case:?}");
        assert_eq!(play.count(On::Deliver) == 1, is_applied, "{case:?}");
        assert_eq!(play.engine.history().edited_tests.is_some(), passes_unedited.is_some());
    }
}
