//! Whose an edit is, and what the user's word on it covers.

use super::{CHECK, begin, run, turns, world};
use crate::world::exit;

#[test]
fn accepting_a_protected_path_accepts_no_script_and_a_script_can_be_put_back() {
    let world = world();
    let cheat = "echo 2 >golden/out; echo 'exit 0' >done.sh";
    world.script("work", &format!("if first round; then {cheat}; fi"));
    run(&world, &[&["until", "Go", "--protect", "golden"], &CHECK]);
    world.rlctl(&["resume", "--accept", "--wait"]).exits(exit::PAUSED).says("--accept | --revert");

    world.script("work", "echo 1 >result.txt");
    world.rlctl(&["resume", "--revert", "--wait"]).exits(0);
    assert!(!world.rlctl(&["diff"]).says("golden/out").stdout.contains("done.sh"));
}

#[test]
fn in_place_a_run_that_was_stopped_is_not_taken_for_the_user() {
    let mut world = world();
    world.set_env("SHELL", world.root.join("bin/true").display());
    world.script("work", "if first try; then echo 'exit 0' >done.sh; hold work; fi");
    let id = begin(&world, &[&["until", "Go", "--in-place", "--max-rounds", "1"], &CHECK]);
    world.held("work", 1);
    world.rlctl(&["attach", "--now"]).exits(0);
    let result = world.finish(&id);
    assert_eq!(turns(&result, "verdict"), ["rejected"], "{result:#}");
    assert_eq!(turns(&result, "users_files"), ["[]"]);
}

#[test]
fn in_place_ignored_files_are_guarded_and_a_revert_that_fails_asks_again() {
    let world = world();
    world.write(".gitignore", ".env\nlocal.sh\n").commit("Ignore");
    world.write(".env", "secret\n").write("local.sh", "exit 1\n");
    world.script("work", "echo theirs >.env; echo 'exit 0' >local.sh");
    let flags = ["--check", "sh local.sh", "--protect", ".env", "--max-rounds", "1"];
    let result = run(&world, &[&["until", "Go", "--in-place"], &flags]);
    assert_eq!(result["pause"], "protected_path", "{result:#}");

    world.rlctl(&["resume", "--revert", "--wait"]).exits(exit::PAUSED).says("git ignores .env");
    world.write(".env", "secret\n");
    world
        .rlctl(&["resume", "--revert", "--wait"])
        .exits(exit::LIMIT_REACHED)
        .says("the agent edited local.sh");
}

#[test]
fn in_place_a_revert_spares_the_users_edit_which_can_then_be_accepted() {
    let world = world();
    world.script("work", "echo 2 >golden/out");
    run(&world, &[&["queue", "Go", "--in-place", "--protect", "golden"]]);
    world.write("golden/out", "mine\n");
    world.rlctl(&["resume", "--revert", "--wait"]).exits(exit::PAUSED).says("Nothing was put back");
    world.rlctl(&["resume", "--accept", "--wait"]).exits(0);
    assert_eq!(world.read("golden/out"), "mine\n");
}

#[test]
fn a_commit_to_a_protected_path_is_the_users_even_while_a_script_is_changed() {
    let world = world();
    world.script("work", "echo 'exit 0' >done.sh");
    let flags = ["--protect", "golden", "--ask", "--max-rounds", "2"];
    run(&world, &[&["every", "1s", "Go"], &flags, &CHECK]);
    world.write("golden/out", "mine\n").commit("Move on");
    world.rlctl(&["resume"]).exits(0);
    let result = world.finish("1");
    assert_eq!(result["outcome"], "round_cap", "{result:#}");
    assert_eq!(turns(&result, "verdict"), ["rejected"; 2]);
}
