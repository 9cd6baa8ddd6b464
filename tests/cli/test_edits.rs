//! Work that edits tests is also checked with the tests as they were.

use serde_json::{Value, json};

use crate::world::{World, column, exit};

/// Like pytest, it runs each test file, and lets a `conftest.py` have the last word.
const RUNNER: &str = r#"status=0
for file in tests/test_*; do test ! -e "$file" || (. "./$file") || status=1; done
test ! -e conftest.py || . ./conftest.py
exit $status"#;

/// The base has a test that `total.cfg` holds 10.
fn world() -> World {
    let world = World::new();
    world.git(&["switch", "-q", "main"]);
    world.write("total.cfg", "10\n").write("tests/test_total", "# The total.\ngrep 10 total.cfg\n");
    world.commit("Add a test");
    world.git(&["rebase", "-q", "main", "feat"]);
    world.write_program("../bin/runner", RUNNER).config("check = 'runner'");
    world
}

fn edited(files: &[&str], check: &str) -> Value {
    json!({"files": files, "check_without_edits": check})
}

#[test]
fn a_fix_that_breaks_the_product_and_switches_the_test_off_is_rolled_back() {
    let cases = [
        ("printf 'return 0\\ngrep 10 total.cfg\\n' >tests/test_total", "tests/test_total"),
        ("echo true >>tests/test_total", "tests/test_total"),
        ("echo status=0 >conftest.py", "conftest.py"),
        ("echo 'rm tests/test_total' >tests/test_first", "tests/test_first"),
    ];
    for (switch_off, file) in cases {
        let world = world();
        world.script("fix", &format!("echo 11 >total.cfg; {switch_off}"));
        let result = world.run(&["--apply"]);
        assert_eq!(result["outcome"], "unresolved", "{switch_off}: {result:#}");
        assert_eq!(world.read("total.cfg"), "10\n");
        let why = format!("passes only thanks to the fix's edits to {file}");
        world.rlctl(&["result", "--format", "markdown"]).says("passes only thanks to");
        assert!(column(&result["findings"], "reason")[0].contains(&why), "{result:#}");
        assert!(world.calls("fix")[1]["prompt"].as_str().unwrap().contains(&why));
    }
}

#[test]
fn a_harmless_edit_to_a_test_is_named_and_delivered() {
    let world = world();
    world.script("fix", "echo 'grep \"ok alpha\" app.txt' >>tests/test_total");
    world.rlctl(&["start", "--wait", "--apply"]).exits(0).says("also passes without these edits");
    assert_eq!(world.json(&["result"])["edited_tests"], edited(&["tests/test_total"], "passed"));
}

#[test]
fn a_new_test_file_is_delivered_without_remark() {
    let world = world();
    world.script("fix", "echo 'grep \"ok alpha\" app.txt' >tests/test_app");
    world.rlctl(&["start", "--wait", "--apply"]).exits(0);
    assert_eq!(world.json(&["result"])["edited_tests"], Value::Null);
}

#[test]
fn with_no_check_an_edit_to_a_test_is_named_all_the_same() {
    let world = world();
    let result = world.script("fix", "echo true >tests/test_total").run(&["--no-check"]);
    assert_eq!(result["edited_tests"], edited(&["tests/test_total"], "unchecked"));
}

#[test]
fn a_fix_may_correct_a_test_that_the_branch_wrote() {
    let world = world();
    let test =
        |word| format!("set -e\ngrep 10 total.cfg || exit 1\n\ngrep '{word} alpha' app.txt\n");
    world.git(&["switch", "-q", "main"]);
    world.write("tests/test_app", "set -e\ngrep 10 total.cfg || exit 1\n").commit("Test more");
    world.git(&["rebase", "-q", "main", "feat"]);
    world.write("tests/test_app", test("BUG")).commit("Assert the bug");
    // Besides the correction, it adds a comment to the lines that the base wrote.
    world.write("../corrected", format!("# The app.\n{}", test("ok")));
    world.script("fix", "cp ~/../corrected tests/test_app");

    let waited = world.rlctl(&["start", "--wait", "--apply"]).exits(exit::FAILED);
    waited.says("converged").says("passes only with these edits").says("were not applied");
    assert_eq!(world.json(&["result"])["edited_tests"], edited(&["tests/test_app"], "failed"));
    let review = column(&world.calls("review").into(), "prompt").pop().unwrap();
    assert!(review.contains("The tests fail without those edits"), "{review}");
    assert!(review.contains("+grep 'ok alpha' app.txt"), "{review}");

    // The comment is about the branch, so a later loop's still names the edit.
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.run(&[])["edited_tests"], Value::Null);
    world.rlctl(&["result", "--format", "markdown"]).says("**Tests edited:** `tests/test_app`");
}

#[test]
fn until_waits_for_the_users_word_on_a_test_that_the_agent_deletes() {
    for (in_place, word) in [(false, "--accept"), (false, "--revert"), (true, "--revert")] {
        let world = world();
        world.write("total.cfg", "11\n").commit("Break the total");
        world.script("work", "rm -f tests/test_total; say LOOP_DONE");
        let place = if in_place { "--in-place" } else { "--apply" };
        let paused =
            world.rlctl(&["until", "Make the tests pass", "--wait", place]).exits(exit::PAUSED);
        paused.says("the agent edited tests/test_total").says("--accept | --revert");

        if word == "--revert" {
            world.script("work", "echo 10 >total.cfg");
        }
        world.rlctl(&["resume", word, "--wait"]).exits(0);
        assert_eq!(world.repo.join("tests/test_total").exists(), word == "--revert");
    }
}

#[test]
fn a_queue_that_needs_its_edit_to_a_test_completes_and_waits_to_be_applied() {
    let world = world();
    world.script("work", "echo 11 >total.cfg; echo 'grep 11 total.cfg' >tests/test_total");
    let waited =
        world.rlctl(&["queue", "Raise the total", "--wait", "--apply"]).exits(exit::FAILED);
    waited.says("completed").says("only thanks to the edits to tests/test_total");
    assert_eq!(world.read("total.cfg"), "10\n");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("total.cfg"), "11\n");
}
