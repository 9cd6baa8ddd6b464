//! The user decides: `fix`, `drop`, `dismiss`, `discard`, and what a loop is told.

use serde_json::json;

use crate::world::rpc::Rpc;
use crate::world::{World, column, exit};

const NO_FIX: [&str; 3] = ["--no-fix", "--clean-reviews", "1"];
const ONE_REVIEW: [&str; 2] = ["--clean-reviews", "1"];

#[test]
fn a_rejected_finding_is_fixed_on_request_and_nothing_else_is() {
    let world = World::with_two_findings();
    world.run(&NO_FIX);
    let triages = world.calls("triage").len();

    world.rlctl(&["fix", "F2", "--wait", "--apply"]).exits(0).says("completed");

    assert_eq!(world.read("more.txt"), "ok beta\n");
    assert_eq!(world.read("app.txt"), "start\nBUG alpha\n");
    assert_eq!(world.calls("triage").len(), triages);
    assert!(world.last_prompt("fix").contains("The user has asked for this fix"));
    assert!(world.last_prompt("review").contains("+ok beta"));
    assert_eq!(column(&world.json(&["result"])["findings"], "status"), ["unresolved", "fixed"]);
}

#[test]
fn the_findings_of_a_review_are_fixed_one_after_another_under_their_own_ids() {
    let world = World::with_two_findings();
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);

    world.rlctl(&["fix", "F2", "--wait"]).exits(0);
    world.rlctl(&["fix", "F1", "--wait", "--apply"]).exits(0).says("unapplied fixes of F2");

    assert_eq!(world.read("app.txt") + &world.read("more.txt"), "start\nok alpha\nok beta\n");
    assert_eq!(world.calls("triage").len(), 0);
}

#[test]
fn the_users_own_finding_is_fixed_without_vouching_for_the_rest_of_the_branch() {
    let world = World::with_change("SLOW loop\n");
    world.write("sub/keep.txt", "kept\n").commit("Add a folder");

    let fix =
        ["-C", "sub", "fix", "--finding", "SLOW loop", "--at", "../app.txt:2", "--wait", "--apply"];
    world.rlctl(&fix).exits(0);

    assert_eq!(world.read("app.txt"), "start\nok loop\n");
    let finding = &world.calls("fix")[0]["finding"];
    assert_eq!((&finding["file"], &finding["line"]), (&json!("app.txt"), &json!(2)));
    assert!(!world.last_prompt("review").contains("+kept"));
    world.run(&[]);
    assert!(world.last_prompt("review").contains("+kept"));
}

#[test]
fn a_requested_fix_has_the_same_guards_and_check_as_any_other() {
    let world = World::with_two_findings();
    world.run(&[&NO_FIX[..], &["--protect", "more.txt"]].concat());
    world.rlctl(&["fix", "F2", "--wait"]).exits(exit::FINDINGS_REMAIN).says("protected path");

    world.script("fix", "echo BROKEN >new.txt");
    world
        .rlctl(&["fix", "F1", "--wait"])
        .exits(exit::FINDINGS_REMAIN)
        .says("check fails with the fix");
}

#[test]
fn a_running_loop_takes_the_request_itself() {
    let world = World::with_two_findings();
    world.script("fix", "hold fix");
    let id = world.start(&ONE_REVIEW);
    world.held("fix", 1);

    world.rlctl(&["fix", "F2", "--apply"]).exits(0).says("Loop 1 will fix F2");
    world.release("fix");

    assert_eq!(column(&world.finish(&id)["findings"], "status"), ["fixed", "fixed"]);
    assert_eq!(world.read("more.txt"), "ok beta\n");
}

#[test]
fn a_request_that_cannot_be_met_is_refused_before_any_spend() {
    let world = World::new();
    world.rlctl(&["fix", "F1"]).exits(exit::BAD_INPUT).says("no loop");
    world.run(&ONE_REVIEW);
    let cases: [(&[&str], &str); 8] = [
        (&["F9"], "has no finding F9"),
        (&["F1"], "F1 is fixed already"),
        (&["1"], "no finding is named"),
        (&["bug"], "not a valid finding id"),
        (&["--finding", " "], "the finding is empty"),
        (&["--finding", "x", "--at", "gone.txt:1"], "gone.txt"),
        (&["--finding", "x", "--at", "app.txt:9"], "app.txt has 2 lines"),
        (&["--finding", "x", "--at", "../home/.gitconfig"], "outside the repository"),
    ];
    for (args, cause) in cases {
        world.rlctl(&[&["fix"], args].concat()).exits(exit::BAD_INPUT).says(cause);
    }
    assert_eq!(column(&world.json(&["status"])["loops"], "id"), ["1"]);
    assert_eq!(world.git(&["for-each-ref", "refs/rlctl/*/head"]).lines().count(), 1);
}

#[test]
fn a_repeated_call_on_the_socket_starts_one_loop() {
    let world = World::new();
    let call =
        json!({"cwd": world.repo, "env": world.env, "text": "BUG alpha", "request_id": "once"});
    let mut rpc = Rpc::connect(&world);

    assert_eq!(rpc.call("loop.fix", call.clone())["result"]["id"], 1);
    world.finish("1");

    assert_eq!(rpc.call("loop.fix", call)["result"]["id"], 1);
}

#[test]
fn a_dropped_fix_is_not_made_again_until_its_code_changes() {
    // The fix of F2 is within the lines that count as the code of F1.
    let world = World::with_change("BUG alpha\none\ntwo\nBUG beta\n");
    world.run(&ONE_REVIEW);
    world.rlctl(&["drop", "F1"]).exits(0);
    world.rlctl(&["apply"]).exits(0);

    let again = world.run(&["--clean-reviews", "1", "--fresh"]);
    assert_eq!((&again["outcome"], world.calls("fix").len()), (&json!("unresolved"), 2));

    world.write("app.txt", "start\nBUG alpha, changed\none\ntwo\nok beta\n").commit("Change it");
    assert_eq!(world.run(&ONE_REVIEW)["outcome"], "converged");
}

#[test]
fn the_loops_own_fix_beside_a_dismissed_finding_does_not_reopen_it() {
    let world = World::with_change("BUG alpha\none\nBUG beta\n");
    world.run(&NO_FIX);
    world.rlctl(&["dismiss", "F1", "--why", "It is on purpose."]).exits(0);

    world.run(&["--clean-reviews", "1", "--apply"]);
    world.run(&["--clean-reviews", "1", "--apply", "--fresh"]);

    assert_eq!(world.read("app.txt"), "start\nBUG alpha\none\nok beta\n");
}

#[test]
fn a_review_is_shown_what_was_dismissed_and_its_own_decision_stands() {
    let world = World::new();
    world.run(&NO_FIX);
    world.rlctl(&["dismiss", "F1", "--why", "It is on purpose."]).exits(0);

    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);

    assert!(world.last_prompt("review").contains("It is on purpose."));
}

#[test]
fn a_finding_dismissed_on_a_review_reaches_the_gate_and_later_loops() {
    let world = World::new();
    world.script("review", "if asked 'on purpose' && first approval; then report; fi");
    let stop = json!({"cwd": world.repo, "env": world.env, "conversation": "one"});
    let mut rpc = Rpc::connect(&world);
    assert_eq!(rpc.call("gate.stop", stop.clone())["result"]["block"], true);

    world.rlctl(&["dismiss", "F1", "--why", "It is on purpose."]).exits(0).says("review 1");

    assert_eq!(rpc.call("gate.stop", stop)["result"]["block"], false);
    let result = world.run(&[]);
    assert_eq!(column(&result["findings"], "status"), ["dismissed"]);
    assert_eq!(world.calls("triage").len(), 0);
}

#[test]
fn a_discarded_loop_is_gone_from_the_status_and_no_loop_starts_from_its_fixes() {
    let world = World::new();
    world.run(&ONE_REVIEW);

    world.rlctl(&["discard"]).exits(0).says("unapplied fixes");

    assert_eq!(world.json(&["status"])["loops"], json!([]));
    world.rlctl(&["apply", "1"]).exits(exit::BAD_INPUT).says("discarded");
    world.rlctl(&["diff", "1"]).exits(0).says("+ok alpha");
    world.rlctl(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(world.git(&["for-each-ref", "refs/rlctl"]), "");
    assert_eq!(world.run(&ONE_REVIEW)["plan"]["reuse"]["fixes"], json!([]));
    assert_eq!(world.calls("fix").len(), 2);
}

#[test]
fn discard_ends_a_running_loop() {
    let world = World::new();
    world.script("review", "hold review");
    world.start(&ONE_REVIEW);
    world.held("review", 1);

    let discarded = world.json(&["discard"]);

    assert_eq!(
        (&discarded["outcome"], &discarded["discarded"]),
        (&json!("cancelled"), &json!(true))
    );
}

#[test]
fn context_and_focus_reach_every_role() {
    let world = World::new();
    world.write("../ticket.md", "Orders over 50 ship free.\n");

    world.run(&["--context", "../ticket.md", "--focus", "the boundary"]);

    for role in ["review", "triage", "fix"] {
        let prompt = world.last_prompt(role);
        assert!(
            prompt.contains("Orders over 50 ship free.") && prompt.contains("the boundary"),
            "{role}"
        );
    }
    world.rlctl(&["start", "--context", "gone.md"]).exits(exit::BAD_INPUT).says("gone.md");
}

#[test]
fn a_category_that_the_policy_names_blocks_without_a_scenario() {
    let world = World::with_change("fine\n");
    let finding = r#"finding 'No test' app.txt 2 medium tests | sed 's/"Run it[^"]*"/null/'"#;
    world.script("review", &format!("report \"$({finding})\""));
    assert_eq!(world.run(&NO_FIX)["outcome"], "converged");

    world.config("policy.category_block_on.tests = 'medium'");

    assert_eq!(world.run(&NO_FIX)["outcome"], "unresolved");
    assert!(world.last_prompt("triage").contains("`tests` (medium)"));
}

#[test]
fn steer_and_undo_take_the_branchs_loop() {
    let world = World::new();
    world.script("fix", "hold fix");
    let id = world.start(&["--clean-reviews", "1", "--apply"]);
    world.held("fix", 1);
    world.rlctl(&["steer", "Mind the docs."]).exits(0);
    world.release("fix");
    world.finish(&id);
    assert!(world.last_prompt("review").contains("Mind the docs."));

    // A later loop that applied nothing is not the one to undo.
    world.run(&ONE_REVIEW);
    world.rlctl(&["undo"]).exits(0).says("rlctl apply 1");
}

#[test]
fn a_loops_id_by_itself_is_not_taken_for_a_finding_or_a_message() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.rlctl(&["drop", "1"]).exits(exit::BAD_INPUT).says("no finding is named");
    world.rlctl(&["steer", "1"]).exits(exit::BAD_INPUT).says("no message");
}

#[test]
fn diff_stat_lists_the_files() {
    let world = World::new();
    world.script("fix", "printf 'one\\ntwo\\n' >new.txt");
    world.run(&ONE_REVIEW);

    let stat = world.rlctl(&["diff", "--stat"]).exits(0).stdout;

    assert_eq!(
        stat,
        "app.txt | +1 -1\nnew.txt | +2 -0\n2 files changed, 3 lines added, 1 removed\n"
    );
    assert_eq!(
        world.json(&["diff", "F1", "--stat"])["files"][1],
        json!({"path": "new.txt", "added": 2, "removed": 0})
    );
}

#[test]
fn a_wait_after_a_requested_fix_passes_only_if_the_whole_branch_does() {
    let unreviewed = World::with_change("SLOW loop\n");
    unreviewed.rlctl(&["fix", "--finding", "SLOW loop", "--at", "app.txt:2", "--wait"]).exits(0);
    unreviewed.rlctl(&["wait"]).exits(exit::FAILED).says("has not been reviewed");

    let world = World::with_two_findings();
    world.run(&NO_FIX);
    world.rlctl(&["fix", "F2", "--wait"]).exits(0);
    world.rlctl(&["wait"]).exits(exit::FINDINGS_REMAIN).says("1 blocking finding");
    world.rlctl(&["fix", "F1", "--wait"]).exits(0);
    world.rlctl(&["wait"]).exits(0);
    world.rlctl(&["discard"]).exits(0);
    world.rlctl(&["wait"]).exits(exit::CANCELLED);
}

#[test]
fn a_requested_fix_gets_the_earlier_loops_copy_of_its_context() {
    let world = World::new();
    world.write("../ticket.md", "Alpha must be ok.\n");
    world.run(&[&NO_FIX[..], &["--context", "../ticket.md"]].concat());
    std::fs::remove_file(world.repo.join("../ticket.md")).unwrap();

    world.rlctl(&["fix", "F1", "--wait"]).exits(0);

    assert!(world.last_prompt("fix").contains("Alpha must be ok."));
}
