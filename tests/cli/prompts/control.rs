//! Pausing, editing, steering and attaching.

use serde_json::json;

use super::{CHECK, begin, prompts, run, turns, world};
use crate::world::{RLCTL, Ran, World, column, exit, until};

#[test]
fn a_pause_waits_for_the_round_and_steering_reaches_only_the_next() {
    let world = world();
    world.script("work", "echo $round >n.txt; hold work");
    let id = begin(&world, &[&["until", "Go", "--max-rounds", "3"], &CHECK]);
    world.held("work", 1);
    world.rlctl(&["pause"]).exits(0).says("after this round");
    world.rlctl(&["steer", &id, "Try the cache"]).exits(0).says("sent in round 2");
    world.release("work");
    let result = world.finish(&id);
    assert_eq!(
        (&result["pause"], turns(&result, "verdict")),
        (&json!("user"), vec!["not_done".into()])
    );

    world.rlctl(&["apply"]).exits(0);
    world.rlctl(&["resume", "--wait"]).exits(exit::LIMIT_REACHED);
    let told: Vec<_> = prompts(&world)
        .iter()
        .map(|prompt| prompt.contains("from the user") && prompt.contains("Try the cache"))
        .collect();
    assert_eq!(told, [false, true, false]);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("n.txt"), "3\n");
}

#[test]
fn a_loop_that_waits_for_its_next_round_is_paused_at_once() {
    let world = world();
    let id = begin(&world, &[&["every", "1h", "Look", "--no-check"]]);
    until("the wait", || (world.json(&["status", &id])["state"] == "waiting").then_some(()));
    world.rlctl(&["pause"]).exits(0).says("is paused");
}

#[test]
fn a_fix_loop_can_be_steered_and_its_caps_edited() {
    let world = World::new();
    world.script("triage", "hold triage");
    let id = world.start(&["--clean-reviews", "1", "--max-rounds", "1"]);
    world.held("triage", 1);
    world.rlctl(&["steer", &id, "Mind the locks"]).exits(0);
    world.rlctl(&["edit", "--max-rounds", "2"]).exits(0).says("2 rounds");
    world.rlctl(&["edit", "--no-check"]).exits(exit::BAD_INPUT).says("rlctl pause");
    world
        .rlctl(&["edit", "--add", "More"])
        .exits(exit::BAD_INPUT)
        .says("this kind of loop does not support that");
    world.release("triage");
    assert_eq!(world.finish(&id)["outcome"], "converged");
    assert!(column(&world.calls("review").into(), "prompt")[1].contains("Mind the locks"));
}

#[test]
fn a_check_that_is_replaced_while_it_runs_counts_for_nothing() {
    let world = world();
    world.script("work", "echo $round >n.txt");
    let old = format!("test -e n.txt && {}", world.hold("check"));
    let id = begin(&world, &[&["until", "Go", "--check", &old, "--max-rounds", "1"]]);
    world.held("check", 1);
    world.rlctl(&["edit", "--check", "false"]).exits(0);
    world.rlctl(&["edit", "--no-check"]).exits(exit::BAD_INPUT).says("--evaluate");
    world.release("check");
    assert_eq!(world.finish(&id)["outcome"], "round_cap");
}

#[test]
fn attach_holds_the_loop_and_records_what_changed_as_the_users() {
    let mut world = world();
    world.write_program("../bin/visit", &format!("echo mine >golden/out; {}", world.hold("visit")));
    world.set_env("SHELL", world.root.join("bin/visit").display());
    world.script("work", "hold work; [ $round = 1 ] || echo 1 >result.txt");
    let id = begin(&world, &[&["until", "Go", "--protect", "golden"], &CHECK]);
    world.held("work", 1);

    std::thread::scope(|scope| {
        let attached = scope.spawn(|| Ran::of(world.command(RLCTL).arg("attach")));
        crate::world::until("the hold", || {
            world.json(&["status", &id])["reason"].as_str().map(drop)
        });
        world.release("work");
        world.held("visit", 1);
        world.rlctl(&["resume"]).exits(exit::BAD_INPUT).says("attached");
        world.rlctl(&["cancel"]).exits(exit::BAD_INPUT).says("attached");
        assert_eq!(world.calls("work").len(), 1);
        world.release("visit");
        attached.join().unwrap().exits(0);
    });
    let result = world.finish(&id);
    assert_eq!(result["outcome"], "completed", "{result:#}");
    assert_eq!(turns(&result, "users_files"), [r#"["golden/out"]"#, "[]"]);
    assert!(prompts(&world)[1].contains("the user has changed these files"));
}

#[test]
fn attach_keeps_the_agents_variables_after_a_restart_of_the_daemon() {
    let mut world = world();
    let config = world.state().join("config.toml");
    world.write(&config, world.read(&config) + "env = { AGENT_KEY = 'made-up' }\n");
    // The loop's stored environment is what a built-in agent would be opened with.
    let stored = world.state().join("env");
    world.write_program("../bin/visit", &format!("cat '{}'/*", stored.display()));
    world.set_env("SHELL", world.root.join("bin/visit").display());
    assert_eq!(run(&world, &[&["until", "Go", "--ask"], &CHECK])["pause"], "ask");
    world.rlctl(&["daemon", "stop"]).exits(0);
    world.rlctl(&["attach"]).exits(0).says(r#""AGENT_KEY":"made-up""#);
}

#[test]
fn what_was_changed_survives_a_client_that_died_while_attached() {
    let mut world = world();
    world.write_program("../bin/visit", "echo mine >mine.txt; kill -9 $PPID");
    world.set_env("SHELL", world.root.join("bin/visit").display());
    assert_eq!(run(&world, &[&["until", "Go", "--ask"], &CHECK])["pause"], "ask");
    world.rlctl(&["attach"]).exits(exit::KILLED_BY_SIGNAL);
    world.rlctl(&["cancel"]).exits(0);
    world.rlctl(&["diff"]).says("+mine");
}

#[test]
fn the_files_of_a_stopped_run_reach_the_visitor_the_next_try_and_the_branch() {
    let mut world = world();
    world.write_program("../bin/visit", "cp 1.txt mine.txt");
    world.set_env("SHELL", world.root.join("bin/visit").display());
    world.script("work", "if first try; then echo a >1.txt; else cp mine.txt 2.txt; fi; hold work");
    begin(&world, &[&["queue", "Go"]]);
    world.held("work", 1);
    world.rlctl(&["attach", "--now"]).exits(0);
    world.held("work", 2);
    world.rlctl(&["cancel"]).exits(0);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("2.txt"), "a\n");
    assert!(prompts(&world)[1].contains("mine.txt"));
}

#[test]
fn each_apply_is_named_after_its_own_rounds_and_the_last_round_ends_an_attach() {
    let world = world();
    world.script("work", "echo $round >>log.txt; [ $round = 1 ] || hold work");
    run(&world, &[&["queue", "a", "b", "--ask"]]);
    world.rlctl(&["apply"]).exits(0);
    world.rlctl(&["resume"]).exits(0);
    world.held("work", 1);
    std::thread::scope(|scope| {
        let attached = scope.spawn(|| world.rlctl(&["attach"]));
        crate::world::until("the hold", || {
            world.json(&["status", "1"])["reason"].as_str().map(drop)
        });
        world.release("work");
        attached.join().unwrap().exits(0).says("nothing left to attach to");
    });
    assert_eq!(world.json(&["status", "1"])["stale"], false);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.git(&["log", "-2", "--format=%B"]), "b\n\na");
}
