//! The user's `on_done` and `on_pause`.

use serde_json::Value;

use crate::world::{World, column, exit, is_alive, until};

fn with_hooks(world: &World, done: &str, more: &str) {
    world.config(&format!("[hooks]\non_done = {done:?}\n{more}"));
}

/// Waits until no hook is owed.
fn settle(world: &World) {
    until("the hooks' end", || (world.json(&["daemon", "start"])["loops"] == 0).then_some(()));
}

/// The loops that hooks have written to `heard`, in the config's folder.
fn heard(world: &World) -> Value {
    settle(world);
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    world.read("../state/heard").lines().map(parse).collect()
}

#[test]
fn each_pause_and_end_is_told_once_as_data() {
    let mut world = World::new();
    let branch = "a'\"$(touch${IFS}owned)`true`";
    world.git(&["switch", "-qc", branch]);
    world.set_env("LOG", "heard");
    world.script("triage", "hold triage");
    let hook = "test \"$RLCTL_NESTED\" && cat >> \"$LOG\"";
    with_hooks(&world, hook, &format!("on_pause = {hook:?}"));

    let id = world.start(&[]);
    world.held("triage", 1);
    world.rlctl(&["pause", "--now"]).exits(0);
    world.rlctl(&["edit", "--max-cost", "9"]).exits(0);
    settle(&world);
    world.release("triage");
    world.rlctl(&["resume"]).exits(0);
    world.finish(&id);
    for errand in [&["apply"][..], &["undo", &id], &["drop", &id, "F1"]] {
        world.rlctl(errand).exits(0);
    }
    let heard = heard(&world);
    assert_eq!(column(&heard, "state"), ["paused", "done"]);
    assert_eq!(column(&heard, "outcome"), ["null", "converged"]);
    assert_eq!(column(&heard, "branch"), [branch; 2]);
    assert!(!world.state().join("owned").exists());
    assert_eq!(std::fs::read_dir(world.state().join("env")).unwrap().count(), 0);
}

#[test]
fn a_crash_neither_repeats_a_hook_nor_hides_its_failure_and_nothing_stays_behind() {
    let world = World::with_change("fine\n");
    let (child, hold) = (world.hold("child"), world.hold("hook"));
    let setsid = if cfg!(target_os = "linux") { "setsid" } else { "" };
    with_hooks(
        &world,
        &format!("cat >> heard; {setsid} {child} & {hold}; echo no chat; exit 3"),
        "",
    );
    let id = world.start(&[]);
    let child = world.held("child", 1)[0];
    world.rlctl(&["wait", &id]).exits(0);
    world.kill_daemon();
    world.rlctl(&["daemon", "start"]).exits(0);
    world.release("hook");

    assert_eq!(column(&heard(&world), "outcome"), ["converged"]);
    assert!(!is_alive(child));
    let note = "The on_done hook failed: it exited with status 3. It printed: no chat";
    world.rlctl(&["result", &id]).exits(0).says(note);
}

#[test]
fn a_reviews_account_tells_of_a_failed_hook() {
    let world = World::with_change("fine\n");
    with_hooks(&world, "exit 3", "");
    world.rlctl(&["review"]).exits(0);
    settle(&world);
    world.rlctl(&["result"]).exits(0).says("The on_done hook failed");
}

#[test]
fn a_hook_has_a_deadline() {
    let world = World::with_change("fine\n");
    with_hooks(&world, &world.hold("hook"), "timeout = '0.1s'");
    world.run(&[]);
    settle(&world);
    world.rlctl(&["result"]).exits(0).says("it ran past `hooks.timeout`");
}

#[test]
fn only_the_users_config_can_set_a_hook() {
    let world = World::new();
    world.write(".review-loop/config.toml", "[hooks]\non_done = 'true'\n").commit("Add a hook");
    world.rlctl(&["start", "--trust-config"]).exits(exit::BAD_INPUT).says("in your own config");
}
