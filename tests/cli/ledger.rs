//! A finding keeps its id and its decision across rounds, loops and rebases.

use serde_json::json;

use crate::world::{World, column, exit};

const REVIEW: [&str; 4] = ["--no-fix", "--fresh", "--clean-reviews", "1"];

fn filler(name: &str, lines: u32) -> String {
    (0..lines).map(|line| format!("{name} {line}\n")).collect()
}

#[test]
fn a_skipped_finding_that_returns_reworded_lower_and_rebased_is_not_triaged_again() {
    let code = format!("{}retry()\n{}", filler("above", 5), filler("below", 5));
    let world = World::with_change(&code);
    let says = |title: &str, file: &str, line: u32| {
        world.script("review", &format!("report \"$(finding '{title}' {file} {line})\""));
        world.run(&REVIEW)
    };
    world.script("triage", "decide skip");
    says("The retry counter overflows after many attempts", "app.txt", 7);

    world.git(&["switch", "-q", "main"]);
    world.write("other.txt", "retry()\n").commit("Move on");
    world.git(&["rebase", "-q", "main", "feat"]);
    world.write("app.txt", format!("start\n{}{code}", filler("new", 10))).commit("Add more");
    let reworded = "After many attempts the counter for retry will overflow";
    let again = says(reworded, "app.txt", 17);
    assert_eq!(column(&again["findings"], "id"), ["F1"]);
    assert_eq!(column(&again["findings"], "rule"), ["already_decided"]);
    assert_eq!((&again["outcome"], world.calls("triage").len()), (&json!("converged"), 1));
    assert!(world.calls("review")[1]["prompt"].as_str().unwrap().contains(r#""id":"F1""#));

    // The same words about another place are another finding.
    assert_eq!(column(&says(reworded, "other.txt", 1)["findings"], "id"), ["F2"]);
}

#[test]
fn a_dismissed_finding_is_silent_until_its_code_changes() {
    let world = World::new();
    assert_eq!(world.run(&REVIEW)["outcome"], "unresolved");
    world.rlctl(&["dismiss", "1", "F1", "--why", "It is on purpose."]).exits(0);
    let result = world.run(&REVIEW);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    world.rlctl(&["result"]).says("dismissed: It is on purpose.");

    world.write("app.txt", "start\nBUG alpha, changed\n").commit("Change it");
    let result = world.run(&REVIEW);
    assert_eq!(column(&result["findings"], "id"), ["F1"]);
    assert_eq!(result["outcome"], "unresolved", "{result:#}");
}

#[test]
fn drop_removes_one_fix_runs_the_check_again_and_leaves_the_verdict_stale() {
    let world = World::with_change(&format!("BUG alpha\n{}BUG beta\n", filler("gap", 8)));
    let log = world.root.join("checked");
    world.run(&[
        "--clean-reviews",
        "1",
        "--check",
        &format!("grep -c BUG app.txt >>{log:?}; true"),
    ]);
    let dropped = world.rlctl(&["drop", "1", "F1", "--json"]).exits(0).json();
    assert_eq!((&dropped["stale"], &dropped["check"]), (&json!(true), &json!("passed")));
    assert_eq!(world.read(log), "2\n0\n1\n");
    world
        .rlctl(&["result"])
        .exits(exit::FINDINGS_REMAIN)
        .says("1 blocking finding left unfixed: F1");

    world.rlctl(&["apply"]).exits(0).says("1 fix");
    assert!(
        world.read("app.txt").contains("BUG alpha") && world.read("app.txt").contains("ok beta")
    );
    world.rlctl(&["drop", "1", "F2"]).exits(exit::BAD_INPUT).says("rlctl undo 1");
}

#[test]
fn a_fix_that_was_never_applied_does_not_count_for_the_next_loop() {
    let world = World::new();
    assert_eq!(world.run(&["--clean-reviews", "1"])["outcome"], "converged");
    world.script("review", "report");
    let result = world.run(&REVIEW);
    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
}

#[test]
fn loops_that_saw_less_of_the_branch_vouch_for_none_of_the_rest() {
    let cases = [
        ("main", "", "well_reviewed"),
        ("HEAD~", "", "needs_triage"),
        ("main", "exclude = ['app.txt']", "needs_triage"),
    ];
    for (base, config, rule) in cases {
        let world = World::with_change("fine\n");
        world.write("more.txt", "more\n").commit("Add more");
        world.write(".review-loop/config.toml", config);
        for _ in 0..2 {
            world.run(&["--no-fix", "--fresh", "--clean-reviews", "1", "--base", base]);
        }
        world.write(".review-loop/config.toml", "");
        world.script("review", r#"report "$(finding 'A leak' app.txt 2 medium)""#);
        let result = world.run(&["--no-fix", "--fresh", "--clean-reviews", "1"]);
        assert_eq!(column(&result["findings"], "rule"), [rule], "{result:#}");
    }
}
