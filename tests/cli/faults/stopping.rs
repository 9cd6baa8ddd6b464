//! `cancel`, `daemon stop` and the time cap reach every child process, git's filters included.

use std::process::{Child, Stdio};

use nix::unistd::Pid;

use super::scene::assert_ended;
use crate::world::{RLCTL, Ran, World, exit, is_alive};

fn spawn(world: &World, args: &[&str]) -> Child {
    let mut command = world.command(RLCTL);
    command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait(child: Child) -> Ran {
    Ran::from(child.wait_with_output().unwrap())
}

/// Gives `app.txt` a clean filter that hangs once the file has been fixed.
fn add_hanging_filter(world: &World) {
    let script = format!(
        r#"text=$(cat); case $text in *"ok alpha"*) {};; esac; echo "$text""#,
        world.hold("filter")
    );
    world.write(".git/info/attributes", "app.txt filter=hanging\n");
    world.git(&["config", "filter.hanging.clean", &script]);
}

/// Starts a loop, and returns the filter that hangs while rlctl saves the fix.
fn start_and_hang(world: &World, flags: &[&str]) -> Pid {
    add_hanging_filter(world);
    world.start(flags);
    world.held("filter", 1)[0]
}

#[test]
fn cancel_ends_the_check_of_a_drop_and_the_fix_stays() {
    let world = World::new();
    world.write("other.txt", "BUG beta\n").commit("Add another bug");
    let check = format!("! grep BUG app.txt || ! grep ok other.txt || {}", world.hold("check"));
    let before = world.run(&["--check", &check]);

    let dropping = spawn(&world, &["drop", "1", "F1"]);
    let check = world.held("check", 1)[0];
    world.rlctl(&["cancel", "1"]).exits(0);
    assert!(!is_alive(check));
    wait(dropping).exits(exit::FAILED).says("stopped by `rlctl cancel`");

    let after = world.json(&["result", "1"]);
    assert_eq!(after["outcome"], "converged");
    assert_eq!(after["head"], before["head"]);
}

#[test]
fn cancel_ends_a_hung_filter() {
    let world = World::new();
    let filter = start_and_hang(&world, &[]);
    world.rlctl(&["cancel", "1"]).exits(0);
    assert!(!is_alive(filter));
    assert_eq!(world.json(&["status", "1"])["outcome"], "cancelled");
}

#[test]
fn the_time_cap_ends_a_hung_filter() {
    let world = World::new();
    let filter = start_and_hang(&world, &["--max-time", "8s", "--no-check"]);
    assert_ended(&world.finish("1"), "time_cap", "max_time");
    assert!(!is_alive(filter));
}

#[test]
fn daemon_stop_ends_a_hung_filter_and_the_loop_goes_on_later() {
    let world = World::new();
    let filter = start_and_hang(&world, &[]);
    world.rlctl(&["daemon", "stop"]).exits(0);
    assert!(!is_alive(filter));

    world.release("filter");
    assert_eq!(world.finish("1")["outcome"], "converged");
}

#[test]
fn the_hung_filter_of_a_killed_daemon_is_ended_too() {
    for command in [["daemon", "stop"], ["cancel", "1"]] {
        let world = World::new();
        let filter = start_and_hang(&world, &[]);
        world.kill_daemon();
        world.rlctl(&command).exits(0);
        assert!(!is_alive(filter), "{command:?}");
    }
}

#[test]
fn daemon_stop_ends_a_filter_that_holds_up_a_start() {
    let world = World::new();
    add_hanging_filter(&world);
    world.write("app.txt", "ok alpha\n");
    let starting = spawn(&world, &["start", "--scope", "working-tree"]);
    let filter = world.held("filter", 1)[0];
    world.rlctl(&["daemon", "stop"]).exits(0);
    assert!(!is_alive(filter));
    world.release("filter");
    wait(starting);
}

#[test]
fn cancel_ends_an_apply_that_hangs_and_the_checkout_is_unchanged() {
    let world = World::new();
    world.run(&[]);
    world.write(".git/info/attributes", "app.txt filter=hanging\n");
    world.git(&["config", "filter.hanging.smudge", &world.hold("filter")]);

    let applying = spawn(&world, &["apply", "1"]);
    let filter = world.held("filter", 1)[0];
    world.rlctl(&["cancel", "1"]).exits(0);
    assert!(!is_alive(filter));
    wait(applying).exits(exit::FAILED).says("stopped by `rlctl cancel`");
    assert_eq!(world.read("app.txt"), "start\nBUG alpha\n");
    assert!(!world.repo.join(".git/index.lock").exists());
}
