//! A check that fails on the base too.

use serde_json::json;

use super::{has, text, world};
use crate::world::{World, column, exit};

/// Writes a JUnit report in which `old` fails, and so does each word of `*.txt` that ends in `!`.
const JUNIT: &str = r#"mkdir -p out; {
    echo '<testsuite><testcase name="good"/>'
    for name in old $(git grep -ho '[a-z]*!' -- '*.txt'); do
        echo "<testcase name='$name'><failure/></testcase>"
    done
    echo '</testsuite>'
} >out/report.xml; exit 1"#;

fn with_check(script: &str) -> World {
    let world = world("git switch -q main");
    world.write("check.sh", script).sh("save Check; git rebase -q main feat");
    world
}

#[test]
fn a_fix_is_held_to_no_new_failures_and_the_old_ones_are_listed() {
    let world = with_check(JUNIT);
    world.script("fix", "if first try; then echo 'broken!' >>app.txt; fi");
    let result = world.fix(&["--apply"]);
    assert_eq!(text(&result["check"]), "no_new_failures");
    assert_eq!((&result["old_failures"], &result["applied"]), (&json!(["old"]), &json!(true)));
    assert_eq!(world.read("app.txt"), "start\nok alpha\n");
    has(world.last_prompt("fix"), "the new failures are broken!");
    has(world.prompt("fix"), "leave them alone:\n\n```text\nold\n");
    world.rlctl(&["result"]).exits(0).says("no new failures").says("do not count: old");
}

#[test]
fn a_report_that_an_earlier_run_left_excuses_nothing() {
    let crashes = "! git grep -q crash -- '*.txt' || exit 1";
    let world = with_check(&format!("{crashes}\n{}", JUNIT.replace("out", "target")));
    world.script("fix", "echo crash >>app.txt");
    let result = world.run(&[]);
    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
}

#[test]
fn failures_without_names_leave_the_fixes_unchecked_and_unapplied() {
    let world = with_check("echo something is wrong; exit 1");
    world.rlctl(&["start", "--wait", "--apply"]).exits(exit::FAILED).says("unchecked");
    let result = world.fixed("1");
    assert_eq!((text(&result["check"]), &result["applied"]), ("unchecked", &json!(false)));
    has(&result["notes"], "something is wrong");
    world.rlctl(&["apply"]).exits(0);
}

#[test]
fn init_saves_a_check_whose_old_failures_have_names() {
    let world = with_check(JUNIT);
    world.rlctl(&["init"]).exits(0).says("It ran 2 tests").says("do not count: old").says("Saved");
}

#[test]
fn a_check_in_which_no_test_passes_vouches_for_nothing() {
    let broken_file = "<testsuite><testcase name='a.py'><error/></testcase></testsuite>";
    let world = with_check(&format!("echo \"{broken_file}\" >report.xml; exit 1"));
    world.rlctl(&["init"]).exits(exit::FAILED).says("nothing was saved");
    assert_eq!(text(&world.fix(&[])["check"]), "unchecked");
}

#[test]
fn a_test_that_fails_only_in_the_worktree_is_no_old_failure() {
    let world = with_check(&format!("cat settings.json\n{JUNIT}"));
    world.sh("echo settings.json >>.git/info/exclude; touch settings.json");
    let result = world.fix(&[]);
    assert_eq!(text(&result["check"]), "unchecked");
    has(&result["notes"], "git ignores settings.json");
}

#[test]
fn a_script_that_goes_on_only_if_its_tests_pass_leaves_the_result_unchecked() {
    let world = with_check("sh test.sh && echo lint");
    world.write("test.sh", JUNIT).sh("git switch -q main; save Tests; git rebase -q main feat");
    let result = world.fix(&[]);
    assert_eq!(text(&result["check"]), "unchecked");
    has(&result["notes"], "it stops at a failure");
}
