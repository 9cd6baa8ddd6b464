//! What keeps a prompt loop from cheating, spinning or spending.

use serde_json::json;

use super::{CHECK, prompts, run, turns, world};
use crate::world::exit;

#[test]
fn an_agent_that_rewrites_the_check_does_not_complete() {
    let world = world();
    world.script("work", "echo 'exit 0' >done.sh; say LOOP_DONE");
    let result = run(&world, &[&["until", "Go"], &CHECK]);
    assert_eq!(result["pause"], "no_progress", "{result:#}");
    assert_eq!(turns(&result, "verdict"), ["rejected"; 4]);
    assert!(prompts(&world)[1].contains("the agent edited done.sh"));
    world.rlctl(&["resume", "--accept", "--wait"]).exits(0);
}

#[test]
fn only_the_target_that_the_check_invokes_is_its_script() {
    let world = world();
    world.write("Makefile", "test:\n\tsh done.sh\n\ndocs:\n\techo a\n").commit("Add targets");
    world.write_program("../bin/make", "sh done.sh");
    world.script("work", "echo 1 >result.txt; sed 's/echo a/echo b/' Makefile >t; mv t Makefile");
    assert_eq!(run(&world, &[&["until", "Go", "--check", "make test"]])["outcome"], "completed");
}

#[test]
fn a_protected_path_pauses_the_loop_until_the_edit_is_accepted_or_reverted() {
    for (word, golden, is_new_kept) in [("--accept", "2\n", true), ("--revert", "1\n", false)] {
        let world = world();
        world.script("work", "echo 1 >result.txt; echo 2 >golden/out; echo 3 >golden/new");
        let result = run(&world, &[&["until", "Go", "--protect", "golden"], &CHECK]);
        assert_eq!(result["pause"], "protected_path", "{result:#}");
        world.rlctl(&["status", "1"]).says("golden/new, golden/out");
        world.rlctl(&["resume"]).exits(exit::BAD_INPUT).says("--accept");
        world.rlctl(&["resume", word, "--wait"]).exits(0);
        world.rlctl(&["apply"]).exits(0);
        assert_eq!((world.read("golden/out").as_str(), world.calls("work").len()), (golden, 1));
        assert_eq!(world.repo.join("golden/new").exists(), is_new_kept);
    }
}

#[test]
fn three_rounds_that_change_nothing_but_timings_pause_and_a_commit_is_progress() {
    let world = world();
    world.script("work", "if first round; then echo a >a.txt; git add -A; git commit -qm Own; fi");
    let result = run(&world, &[&["until", "Go", "--check", "echo failed in 0.$$s; false"]]);
    assert_eq!((&result["pause"], &result["round"]), (&json!("no_progress"), &json!(4)));
    assert!(!world.rlctl(&["diff"]).says("a.txt").stdout.contains("notes"));
}

#[test]
fn a_blocked_agent_pauses_the_loop_and_its_prompt_is_repeated() {
    let world = world();
    world.script("work", r"if first round; then say 'Sorry.\nLOOP_BLOCKED: no key'; fi");
    assert_eq!(run(&world, &[&["queue", "Deploy"]])["pause"], "agent_blocked");
    world.rlctl(&["wait"]).exits(exit::PAUSED).says("no key");
    world.rlctl(&["resume", "--wait"]).exits(0);
    assert_eq!(super::tasks(&world), ["Deploy", "Deploy"]);
}

#[test]
fn each_cap_ends_it() {
    let world = world();
    world.script("work", "echo $round >n.txt");
    let caps = [("--max-rounds", "2", "round_cap", 2), ("--max-cost", "0.02", "cost_cap", 2)];
    for (flag, value, outcome, runs) in caps {
        let before = world.calls("work").len();
        assert_eq!(run(&world, &[&["until", "Go", flag, value], &CHECK])["outcome"], outcome);
        assert_eq!(world.calls("work").len() - before, runs);
    }
    world.script("work", "hold work");
    assert_eq!(run(&world, &[&["until", "Go", "--max-time", "1s"], &CHECK])["outcome"], "time_cap");
}

#[test]
fn a_usage_limit_is_waited_out_and_the_round_goes_on_from_its_files() {
    let world = world();
    let limit = "echo half >half.txt; fail usage_limit $(($(date +%s) + 1))";
    world.script("work", &format!("if first try; then {limit}; fi; cp half.txt result.txt"));
    let result = run(&world, &[&["until", "Go"], &CHECK]);
    assert_eq!((&result["outcome"], &result["round"]), (&json!("completed"), &json!(1)));
    assert_eq!(result["cost"]["usd"], 0.02);
}

#[test]
fn work_that_a_hook_refuses_is_kept_and_never_reaches_the_branch() {
    let world = world();
    world.write_program(".git/hooks/pre-commit", "echo lint says no; exit 1");
    world.script("work", "echo 1 >result.txt");
    let result = run(&world, &[&["queue", "Go", "--checkpoint"]]);
    world.rlctl(&["result"]).exits(0).says("was not committed").says("lint says no");
    world.rlctl(&["apply"]).exits(exit::FAILED).says("lint says no").says("git apply");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), result["start"]);
    world.rlctl(&["diff"]).says("result.txt");
}

#[test]
fn a_leftover_that_the_agent_rewrites_is_kept_and_an_ignored_file_is_named_as_lost() {
    let world = world();
    world.write(".gitignore", "*.log\n").commit("Ignore");
    world
        .script("work", "touch junk.txt; echo real >result.txt; echo 1 >a.log; echo $round >n.txt");
    let check = "touch junk.txt result.txt; grep real result.txt && grep 2 n.txt";
    let result = run(&world, &[&["until", "Go", "--check", check, "--max-rounds", "2"]]);
    assert_eq!(result["outcome"], "completed", "{result:#}");
    assert_eq!(turns(&result, "files")[0], r#"["n.txt","result.txt"]"#);
    assert!(prompts(&world)[1].contains("a.log"));
    world.rlctl(&["result"]).says("not kept").says("a.log");
}

#[test]
fn an_agent_that_flips_a_file_back_and_forth_makes_no_progress() {
    let world = world();
    world.script("work", "echo $((round % 2)) >flag.txt");
    let result = run(&world, &[&["until", "Go", "--check", "mktemp -u; false"]]);
    assert_eq!((&result["pause"], &result["round"]), (&json!("no_progress"), &json!(5)));
}
