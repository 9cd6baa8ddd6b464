//! Where each kind's prompt comes from, when a round starts, and what counts as done.

use serde_json::json;

use super::{CHECK, begin, prompts, run, tasks, turns, world};
use crate::world::{column, exit, until};

#[test]
fn a_claim_with_a_failing_check_goes_on_and_the_next_round_gets_the_evidence() {
    let world = world();
    let note = "echo tried A >.rlctl-notes/notes.md; echo a >a.txt; say LOOP_DONE";
    world.script("work", &format!("if first round; then {note}; fi; echo 1 >result.txt"));
    let result = run(&world, &[&["until", "Make a result\nwith care"], &CHECK]);

    assert_eq!(result["outcome"], "completed", "{result:#}");
    assert_eq!(turns(&result, "verdict"), ["not_done", "done"]);
    assert_eq!(turns(&result, "files"), [r#"["a.txt"]"#, r#"["result.txt"]"#]);
    for evidence in ["Round 2", "18 rounds", "$4.99", "no result yet", "tried A"] {
        assert!(prompts(&world)[1].contains(evidence), "{evidence}");
    }
    assert_eq!(column(&world.calls("work").into(), "session_id"), ["null", "null"]);
    world
        .rlctl(&["result"])
        .exits(0)
        .says("not done: the check fails ($0.01)")
        .says("no result yet");
    assert!(!world.rlctl(&["diff", "--round", "2"]).says("result.txt").stdout.contains("a.txt"));

    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.write_program(".git/hooks/commit-msg", "echo Hooked: yes >>\"$1\"");
    world.rlctl(&["apply"]).exits(0);
    let commit = world.git(&["show", "--name-only", "--format=%an %B"]);
    assert_eq!(commit, "Test Make a result\nHooked: yes\n\n\na.txt\nresult.txt");
    world.rlctl(&["undo"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "HEAD"]), result["start"]);
}

#[test]
fn a_check_that_passed_before_needs_the_claim_on_a_line_of_its_own() {
    let world = world();
    let messages =
        r#"case $round in 1) say 'I will say LOOP_DONE soon.' ;; 3) say 'Yes.\nLOOP_DONE' ;; esac"#;
    world.script("work", &format!("echo $round >n.txt; echo LOOP_DONE; {messages}"));
    let result = run(&world, &[&["until", "Go", "--check", "true", "--continue", "--apply"]]);
    assert_eq!(turns(&result, "verdict"), ["not_done", "not_done", "done"], "{result:#}");
    assert_eq!(world.read("n.txt"), "3\n");
    assert!(world.calls("work")[1]["session_id"].is_string());
}

#[test]
fn the_evaluator_must_agree_and_its_failure_means_not_met() {
    let world = world();
    world.script("work", "echo $round >n.txt; [ $round = 1 ] || echo 1 >result.txt");
    world
        .script("verify", "case $round in 2) fail other ;; 3) verdict false ;; esac; verdict true");
    let result = run(&world, &[&["until", "Go", "--evaluate", "It is tidy"], &CHECK]);
    assert_eq!(turns(&result, "verdict"), ["not_done", "not_done", "not_done", "done"]);
    assert_eq!(column(&world.calls("verify").into(), "round"), ["2", "3", "4"]);
    assert!(world.calls("verify")[0]["prompt"].as_str().unwrap().contains("It is tidy"));
    assert!(prompts(&world)[3].contains("Looked again."));
}

#[test]
fn every_round_sees_the_branchs_tip_and_a_missed_tick_is_caught_up_once() {
    let world = world();
    world.script("work", "cat app.txt >>seen.txt");
    let started = world.rlctl(&["every", "1h", "Look", "--max-rounds", "3", "--no-check"]);
    started.exits(0).says("by the round cap in 2h");
    let waits_after = |round: u64| {
        let is_waiting =
            |status: &serde_json::Value| status["state"] == "waiting" && status["round"] == round;
        until("the wait", || Some(world.json(&["status", "1"])).filter(is_waiting))
    };
    assert!(
        waits_after(1)["waiting_until"].as_i64()
            > Some(waits_after(1)["created_at"].as_i64().unwrap() + 3599)
    );

    let tip = world.write("app.txt", "moved\n").commit("Move on");
    world.rlctl(&["edit", "--interval", "1s", "--prompt", "Look again"]).exits(0);
    let result = world.finish("1");
    assert_eq!((&result["outcome"], &result["start"]), (&json!("round_cap"), &json!(tip)));
    assert_eq!(tasks(&world), ["Look", "Look again", "Look again"]);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("seen.txt"), "start\nfine\nmoved\nmoved\n");
}

#[test]
fn work_that_conflicts_with_the_new_tip_pauses_and_can_be_set_aside() {
    let world = world();
    world.script("work", "[ $round != 1 ] || echo theirs >app.txt");
    run(&world, &[&["every", "1s", "Look", "--ask", "--max-rounds", "2", "--no-check"]]);
    world.write("app.txt", "mine\n").commit("Move on");
    world.rlctl(&["resume", "--wait"]).exits(exit::PAUSED).says("conflicts");
    world.rlctl(&["resume", "--wait", "--revert"]).exits(exit::LIMIT_REACHED).says("set aside as");
    assert_eq!(world.json(&["status", "1"])["changed"], false);
}

#[test]
fn a_queue_runs_in_order_in_one_conversation_through_a_crash_and_takes_more_prompts() {
    let world = world();
    world.write("../more.md", "two\nlines\n---\nthree\n");
    world.script("work", "echo $round >>log.txt; [ $round != 2 ] || hold work");
    let id = begin(&world, &[&["queue", "one", "--file", "../more.md", "--checkpoint"]]);
    world.held("work", 1);
    world.rlctl(&["edit", "--add", "four"]).exits(0);
    assert_eq!(world.json(&["result"])["queue"], json!(["three", "four"]));
    world.kill_daemon();
    world.release("work");

    assert_eq!(world.finish(&id)["outcome"], "completed");
    assert_eq!(tasks(&world), ["one", "two", "three", "four"]);
    let first = world.read("../agent/calls.log").split(' ').nth(1).unwrap().to_owned();
    assert_eq!(column(&world.calls("work").into(), "session_id")[..2], ["null", &first]);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.git(&["log", "-4", "--format=%s"]), "four\nthree\ntwo\none");
    assert_eq!(world.read("log.txt"), "1\n2\n3\n4\n");
}

#[test]
fn a_queue_repeats_to_its_cap_and_never_skips_a_prompt_that_failed() {
    let world = world();
    world.script("work", "echo $round >n.txt; [ $round != 2 ] || fail other");
    let result = run(&world, &[&["queue", "a", "b", "--repeat", "--fresh", "--max-rounds", "4"]]);
    assert_eq!(result["outcome"], "failed", "{result:#}");
    world.rlctl(&["resume", "--wait"]).exits(exit::LIMIT_REACHED);
    assert_eq!(tasks(&world), ["a", "b", "b", "a"]);
    assert_eq!(run(&world, &[&["queue", "c"], &CHECK])["outcome"], "unresolved");
}
