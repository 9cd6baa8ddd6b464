//! No false pass: what an agent claims is checked against git and the check.

use serde_json::{Value, json};

use crate::world::{World, column, exit};

const ONCE: [&str; 2] = ["--clean-reviews", "1"];

fn reason(result: &Value) -> &str {
    result["findings"][0]["reason"].as_str().unwrap()
}

#[test]
fn a_review_that_did_not_happen_is_never_clean() {
    let unread = r#"{"reviewed":false,"decision":"approved","summary":"","findings":[],"limitations":["no access"]}"#;
    let mistyped = unread.replace("false", "\"yes\"");
    let cases = [
        (format!("answer '{unread}'"), "no access", 1),
        (format!("answer '{mistyped}'"), "boolean", 2),
        ("echo Looks good to me.; exit 0".into(), "not JSON", 2),
        ("exit 1".into(), "before it gave a result", 1),
        ("(report); exit 3".into(), "voids it", 1),
        ("fail other".into(), "made-up other", 1),
        ("echo x >scratch; report".into(), "changed the worktree", 1),
    ];
    let world = World::new();
    for (script, cause, tries) in cases {
        world.script("review", &script);
        let before = world.calls("review").len();
        let result = world.run(&ONCE);
        assert_eq!(result["outcome"], "failed", "{result:#}");
        assert_eq!(column(&result["rounds"], "reviews"), ["0"], "{script}");
        assert_eq!(world.calls("review").len() - before, tries, "{script}");
        assert!(result["cost"]["usd"].as_f64() > Some(0.0), "{script}");
        world.rlctl(&["result"]).exits(exit::FAILED).says(cause);
    }
}

#[test]
fn a_broken_answer_is_asked_for_again_with_what_was_wrong() {
    let world = World::with_change("fine\n");
    world.script("review", "if first review; then answer '{\"reviewed\":true}'; fi");
    assert_eq!(world.run(&ONCE)["outcome"], "converged");
    assert!(world.calls("review")[1]["prompt"].as_str().unwrap().contains("missing field"));
}

#[test]
fn a_fixer_that_does_not_really_fix_never_yields_fixed() {
    let skip = "sed 's/^def/@pytest.mark.skip\\ndef/' test_app.py >t && mv t test_app.py";
    let cases = [
        ("edited", "chang"),
        ("edited cannot", "Mend BUG alpha"),
        ("echo unrelated >>app.txt; edited", "Looked again"),
        ("echo BROKEN >>app.txt", "BROKEN"),
        ("echo 'exit 0' >check.sh", "check.sh"),
        ("echo changed >golden/out", "golden/out"),
        ("mkdir .review-loop; echo 'check = false' >.review-loop/config.toml", ".review-loop"),
        ("rm test_app.py", "test_app.py"),
        (skip, "test_app.py"),
    ];
    for (script, why) in cases {
        let world = World::new();
        world.write("golden/out", "1\n").write("test_app.py", "def test_app():\n    assert 1\n");
        let start = world.commit("Add tests");
        world.config("verify.agent = 'scripted'").script("fix", script);
        let result = world.run(&["--clean-reviews", "1", "--protect", "golden"]);
        assert_eq!(result["outcome"], "unresolved", "{script}: {result:#}");
        assert_eq!((&result["head"], &result["fixes"]), (&json!(start), &json!([])), "{script}");
        assert!(reason(&result).contains(why), "{script}: {}", reason(&result));
    }
}

#[test]
fn with_no_verify_run_the_next_review_catches_an_edit_that_fixes_nothing() {
    let world = World::new();
    world.script("fix", "echo unrelated >>app.txt; edited");
    let result = world.run(&[]);
    assert_eq!(result["outcome"], "unresolved", "{result:#}");
    assert_eq!(column(&result["findings"], "status"), ["unresolved"]);
    assert_eq!(world.calls("fix").len(), 2);
}

#[test]
fn adding_a_test_or_a_dependency_is_no_tampering() {
    let world = World::new();
    let manifest = |dependencies| {
        format!(r#"{{"scripts": {{"test": "sh check.sh"}}, "dependencies": {{{dependencies}}}}}"#)
    };
    world.write("package.json", manifest("")).commit("Add a manifest");
    world.write_program("../bin/npm", "sh check.sh");
    let added = manifest(r#""left-pad": "1""#);
    world.script("fix", &format!("echo '{added}' >package.json; echo 'it()' >app.test.js"));
    let result = world.run(&["--clean-reviews", "1", "--no-setup", "--check", "npm test"]);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    world.rlctl(&["diff"]).says("left-pad").says("app.test.js");
}

#[test]
fn a_check_that_passes_only_thanks_to_an_ignored_file_is_not_accepted() {
    let world = World::new();
    world.write(".gitignore", "*.local\n").commit("Ignore local files");
    world.script("fix", "echo yes >secret.local");
    let check = "! grep -q 'ok alpha' app.txt || test -e secret.local";
    let result = world.run(&["--clean-reviews", "1", "--check", check]);
    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
}

#[test]
fn a_triage_with_no_decision_leaves_its_finding_open() {
    let world = World::new();
    world.script("triage", "hold triage");
    let result = world.run(&["--clean-reviews", "1", "--idle-timeout", "2s"]);
    assert_eq!(result["outcome"], "failed", "{result:#}");
    assert_eq!(column(&result["findings"], "status"), ["open"]);

    let result = world.run(&["--clean-reviews", "1", "--max-cost", "0.01", "--fresh"]);
    assert_eq!(result["outcome"], "cost_cap", "{result:#}");
    assert_eq!(column(&result["findings"], "status"), ["open"]);
}

#[test]
fn a_finding_outside_the_repository_is_shown_as_given() {
    let world = World::with_change("fine\n");
    world.write("../outside.txt", "private\n");
    let outside = world.root.join("outside.txt").display().to_string();
    let files = [&outside, "../../../outside.txt", "missing.txt", ":(glob)*"];
    let findings = files.map(|file| format!("finding 'FALSE {}' '{file}' 1", file.len()));
    world.script("review", &format!("report \"$({})\"", findings.join("; ")));
    let result = world.run(&ONCE);
    assert_eq!(column(&result["findings"], "file"), files, "{result:#}");
    assert!(world.calls("triage").iter().all(|call| !call.to_string().contains("private\\n")));
}

#[test]
fn a_flaky_check_is_reported_and_causes_no_edit() {
    let world = World::with_change("fine\n");
    let result = world.run(&["--check", &format!("! mkdir {:?}", world.root.join("once"))]);
    assert_eq!((&result["outcome"], &result["check"]), (&json!("converged"), &json!("flaky")));
    assert_eq!(result["findings"], json!([]));
    assert!(world.calls("fix").is_empty());
    world.rlctl(&["result"]).exits(0).says("is flaky");
}

#[test]
fn a_check_that_the_branch_broke_is_the_first_finding() {
    let world = World::with_change("BROKEN\n");
    world.script("fix", "printf 'start\\nwhole\\n' >app.txt; edited");
    let result = world.run(&ONCE);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["findings"], "rule"), ["check_fails"]);
}

#[test]
fn a_check_that_cannot_start_pauses_before_any_spend() {
    let world = World::new();
    let paused = world.rlctl(&["start", "--wait", "--check", "no-such-runner"]);
    paused.exits(exit::PAUSED).says("no-such-runner: ").says("rlctl resume 1 --check");
    assert!(world.calls("review").is_empty());
    world.rlctl(&["resume", "--wait", "--no-check"]).exits(0).says("unchecked");

    world
        .rlctl(&["start", "--wait", "--setup", "false"])
        .exits(exit::PAUSED)
        .says("resume 2 --setup");
    world.rlctl(&["resume", "--wait", "--setup", "true"]).exits(0);
}
