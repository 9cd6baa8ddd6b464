//! A running loop takes in the commits that reach its branch.

use serde_json::json;

use super::{ONE_REVIEW, with};
use crate::world::{World, column, exit};

/// Starts a loop, and returns once its first fix run is waiting at the gate `fix`.
fn held_at_first_fix(world: &World, flags: &[&'static str]) -> String {
    world.script("fix", "hold fix");
    let id = world.start(&with(&ONE_REVIEW, flags));
    world.held("fix", 1);
    id
}

#[test]
fn a_bug_committed_while_the_loop_runs_is_fixed_before_anything_is_applied() {
    let world = World::new();
    world.commit_file("old.txt", "one\ntwo\nthree");
    held_at_first_fix(&world, &["--apply"]);
    let tip = world.commit_file("new.txt", "BUG beta");
    world.release("fix");

    world.rlctl(&["wait"]).exits(0).says("converged");

    assert_eq!(world.read("app.txt"), "start\nok alpha\n");
    assert_eq!(world.read("new.txt"), "ok beta\n");
    let result = world.json(&["result"]);
    assert_eq!(result["start"], tip);
    assert_eq!(result["head"], world.git(&["rev-parse", "HEAD"]));
    assert_eq!(result["plan"]["commits"], 3);
    assert_eq!(result["note_codes"], json!(["caught_up"]));
    assert_eq!(
        world.reviewed_lines(),
        [&["BUG alpha", "one", "two", "three"][..], &["ok alpha", "BUG beta"], &["ok beta"]]
    );
}

#[test]
fn a_pinned_loop_stays_on_its_commit() {
    let world = World::new();
    let start = world.git(&["rev-parse", "HEAD"]);
    held_at_first_fix(&world, &["--pin"]);
    world.commit_file("new.txt", "BUG beta");
    world.release("fix");

    let ended = world.rlctl(&["wait", "--json"]).exits(0).json();

    assert_eq!((&ended["start"], &ended["stale"]), (&json!(start), &json!(true)));
    assert_eq!(ended["tally"]["fixes"], 1);
}

#[test]
fn a_wait_fails_if_a_cap_leaves_new_commits_unreviewed() {
    let world = World::with_change("fine\n");
    world.script("review", "hold review");
    world.start(&with(&ONE_REVIEW, &["--max-rounds", "1"]));
    world.held("review", 1);
    world.commit_file("new.txt", "BUG beta");
    world.release("review");

    world.rlctl(&["wait"]).exits(exit::LIMIT_REACHED).says("0 of the 1 complete review");
}

#[test]
fn a_wait_fails_if_the_branch_moved_after_the_loop_ended() {
    let world = World::with_change("fine\n");
    world.run(&ONE_REVIEW);
    world.commit_file("new.txt", "BUG beta");

    world.rlctl(&["wait"]).exits(exit::FAILED).says("stale").says("rlctl start");
}

#[test]
fn resume_does_not_fix_what_the_user_has_fixed_meanwhile() {
    let world = World::new();
    assert_eq!(world.run(&with(&ONE_REVIEW, &["--max-rounds", "1"]))["outcome"], "round_cap");
    world.write("app.txt", "start\nmended by hand\n").commit("Mend it");
    world.script("triage", "decide already_fixed");

    world.rlctl(&["resume", "--max-rounds", "5", "--wait"]).exits(0);

    assert_eq!(column(&world.json(&["result"])["findings"], "status"), ["fixed_by_hand"]);
    assert_eq!(world.calls("fix").len(), 0);
}

#[test]
fn a_fix_that_conflicts_with_a_new_commit_is_made_again() {
    let world = World::new();
    let id = held_at_first_fix(&world, &[]);
    world.write("app.txt", "start\nBUG alpha, reworded\n").commit("Reword it");
    world.release("fix");

    let result = world.finish(&id);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(
        (column(&result["fixes"], "finding"), world.calls("fix").len()),
        (vec!["F1".into()], 2)
    );
    world.rlctl(&["diff"]).says("+ok alpha, reworded");
}

#[test]
fn after_a_rebase_the_base_moves_and_upstream_code_is_not_reviewed() {
    let world = World::new();
    world.commit_file("old.txt", "one\ntwo\nthree");
    let id = held_at_first_fix(&world, &[]);
    world.rebase_onto_newer_main("upstream.txt");
    world.release("fix");

    let result = world.finish(&id);

    assert_eq!(result["base"], world.git(&["rev-parse", "main"]));
    assert_eq!(world.reviewed_lines(), [&["BUG alpha", "one", "two", "three"][..], &["ok alpha"]]);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(result["head"], world.git(&["rev-parse", "HEAD"]));
}

#[test]
fn a_commit_that_breaks_the_check_keeps_the_fixes_from_being_applied() {
    let world = World::new();
    let id = held_at_first_fix(&world, &["--apply"]);
    let tip = world.commit_file("new.txt", "BROKEN");
    world.release("fix");

    let result = world.finish(&id);

    assert_eq!((&result["outcome"], &result["check"]), (&json!("unresolved"), &json!("failed")));
    assert_eq!(world.git(&["rev-parse", "HEAD"]), tip);
}

#[test]
fn a_moved_fix_that_edits_a_test_is_still_reported() {
    let world = World::new();
    world.commit_file("tests/price.txt", "expects BUG alpha");
    world.script("review", "if [ $round = 2 ]; then hold review; fi");
    let id = world.start(&ONE_REVIEW);
    world.held("review", 1);
    world.commit_file("new.txt", "fine");
    world.release("review");

    let result = world.finish(&id);

    assert_eq!(result["edited_tests"]["files"], json!(["tests/price.txt"]), "{result:#}");
}

#[test]
fn fixes_are_not_applied_to_another_branch_that_has_taken_the_name() {
    let world = World::new();
    world.script("fix", "hold fix; echo guard >guard.txt");
    world.start(&with(&ONE_REVIEW, &["--apply"]));
    world.held("fix", 1);
    world.git(&["switch", "-q", "main"]);
    world.git(&["branch", "-qD", "feat"]);
    world.git(&["switch", "-qc", "feat"]);
    let tip = world.write("app.txt", "start\nBUG alpha\n").commit("Do other work");
    world.release("fix");

    world.rlctl(&["wait", "1"]).exits(exit::FAILED).says("why nothing was applied");

    world.rlctl(&["result", "1"]).says("has not reviewed");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), tip);
}

#[test]
fn an_approval_of_other_code_does_not_make_a_wait_pass() {
    let world = World::with_change("fine\n");
    world.run(&ONE_REVIEW);
    world.rlctl(&["review"]).exits(0);
    world.commit_file("new.txt", "BUG beta");

    world.rlctl(&["wait"]).exits(exit::FAILED).says("Loop 1");
    world.rlctl(&["wait", "2"]).exits(0);
}
