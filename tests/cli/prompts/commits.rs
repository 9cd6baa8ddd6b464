//! The message of the commit that holds a prompt loop's work.

use super::{CHECK, run, world};
use crate::world::{World, exit};

fn with_conventional_commits() -> World {
    let world = world();
    let hook = r#"grep -qE '^(feat|fix): ' "$1" || { echo not conventional; exit 1; }"#;
    world.write_program(".git/hooks/commit-msg", hook);
    world
}

#[test]
fn the_agent_writes_it_in_the_repositorys_style() {
    let world = with_conventional_commits();
    world.script("work", r"echo 1 >result.txt; say 'Done.\nLOOP_COMMIT: feat: add a result'");
    assert_eq!(run(&world, &[&["until", "Make a result", "--apply"], &CHECK])["applied"], true);
    assert_eq!(world.git(&["log", "-1", "--format=%B"]), "feat: add a result");
    assert!(world.last_prompt("work").contains("Say what done means"));
}

#[test]
fn apply_takes_the_users_message_if_a_hook_refuses_the_agents() {
    let world = with_conventional_commits();
    world.script("work", "echo 1 >result.txt");
    run(&world, &[&["queue", "Make a result"]]);
    world.rlctl(&["apply"]).exits(exit::FAILED).says("not conventional").says("rlctl apply -m");
    world.rlctl(&["apply", "-m", " "]).exits(exit::BAD_INPUT).says("message is empty");
    world.rlctl(&["apply", "-m", "fix: add a result\n\nBy hand."]).exits(0);
    assert_eq!(world.git(&["log", "-1", "--format=%B"]), "fix: add a result\n\nBy hand.");
}

#[test]
fn fixes_are_committed_already_and_take_no_message() {
    let world = World::new();
    world.run(&[]);
    world.rlctl(&["apply", "-m", "Mine"]).exits(exit::BAD_INPUT).says("leave out `-m`");
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "Add a feature");
}
