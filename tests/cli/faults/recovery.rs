//! Worse than a killed daemon: a killed shim, a reboot, a stop, and a checkpoint of another version.

use std::fs;

use nix::unistd::Pid;
use serde_json::json;

use super::scene::{assert_converged, await_death, flawless, kill_all, runs, walk};
use crate::world::{World, column, is_alive};

/// Starts a loop whose first fixer makes a mess and then hangs. Returns its shim and its processes.
fn in_mid_fix() -> (World, Pid, Vec<Pid>) {
    let world = World::new();
    world.script(
        "fix",
        r#"git status --porcelain >>"$here/dirt"
           if first try; then
               echo half >>app.txt; echo half >junk.txt
               printf '%s\n' $PPID $$ >"$here/family"
               hold fix
           fi"#,
    );
    world.start(&[]);
    let held = world.held("fix", 1)[0];
    let family = world.pids("family");
    (world, family[0], vec![family[1], held])
}

#[track_caller]
fn assert_only_the_fix_was_repeated(world: &World, failure: &str) {
    let result = world.finish("1");
    assert_converged(&result);
    assert_eq!(world.call_counts(), json!({"review": 4, "triage": 1, "fix": 2, "verify": 0}));
    assert_eq!(column(&runs(&result, "fix"), "failure"), [failure, "null"]);
    assert_eq!(result["cost"], json!({"usd": 0.16, "estimated": true}));
    assert_eq!(world.noted("dirt"), [""; 0]);
    let head = result["head"].as_str().unwrap();
    assert_eq!(world.git(&["diff", "--name-only", "feat", head]), "app.txt");
    assert_eq!(world.git(&["show", &format!("{head}:app.txt")]), "start\nok alpha");
}

#[test]
fn a_killed_shims_run_is_ended_and_repeated_from_a_clean_tree() {
    for daemon_dies_too in [false, true] {
        let (world, shim, processes) = in_mid_fix();
        if daemon_dies_too {
            world.kill_daemon();
        }
        kill_all(&[shim]);
        assert_only_the_fix_was_repeated(&world, "lost");
        assert!(!processes.into_iter().any(is_alive));
    }
}

#[test]
fn after_a_reboot_only_the_interrupted_run_is_repeated() {
    let (world, shim, processes) = in_mid_fix();
    world.kill_daemon();
    kill_all(&[vec![shim], processes].concat());
    // What a power cut leaves of files that were never synced, and of a git command in mid-write.
    for path in walk(&world.state().join("runs")) {
        if path.ends_with("shim.start.json") || path.ends_with("stdout") {
            fs::write(path, "").unwrap();
        }
    }
    let worktree = world.taken_worktrees().remove(0);
    let name = worktree.file_name().unwrap().to_str().unwrap();
    world.write(format!(".git/worktrees/{name}/index.lock"), "");
    assert_only_the_fix_was_repeated(&world, "lost");
}

#[test]
fn a_stop_ends_the_runs_and_the_loop_goes_on_at_the_next_start() {
    for daemon_is_dead in [false, true] {
        let (world, _, processes) = in_mid_fix();
        if daemon_is_dead {
            world.kill_daemon();
        }
        world.rlctl(&["daemon", "stop"]).exits(0);
        assert!(!processes.into_iter().any(is_alive), "dead: {daemon_is_dead}");
        assert_eq!(world.daemon(), None);
        assert_eq!(world.calls("fix").len(), 1);
        assert_only_the_fix_was_repeated(&world, "stopped");
    }
}

#[test]
fn a_shim_that_is_killed_every_time_ends_the_loop() {
    let world = flawless();
    world.script("review", r#"echo $$ >>"$here/agents"; kill -9 $PPID; exec sleep 300"#);
    let result = world.run_short(&[]);
    assert_eq!(result["outcome"], "failed");
    assert!(column(&result["runs"], "failure").iter().all(|failure| failure == "lost"));
    assert!(!world.pids("agents").into_iter().any(is_alive));
}

#[test]
fn a_run_whose_record_cannot_be_read_is_no_pass_and_not_free() {
    let world = flawless();
    world.script("review", r#"first try && echo $PPID >"$here/shim" && hold review"#);
    let id = world.start_short(&[]);
    world.held("review", 1);
    world.kill_daemon();
    world.release("review");
    await_death(&world.pids("shim"));
    let files = walk(&world.state().join("runs"));
    let record = files.iter().find(|path| path.ends_with("shim.exit.json")).unwrap();
    fs::write(record, r#"{"version": 999}"#).unwrap();

    let run = &world.finish(&id)["runs"][0];
    assert_eq!(run["status"], "failed");
    assert_eq!(run["cost"], json!({"usd": 0.1, "estimated": true}));
}

#[test]
fn an_unreadable_checkpoint_ends_its_runs_and_restarts_the_round() {
    // A crash right after a launch leaves the run without a row.
    for forget in ["", "DELETE FROM runs WHERE status = 'running'"] {
        let (world, _, processes) = in_mid_fix();
        world.kill_daemon();
        let sql = format!("UPDATE checkpoints SET version = 0; {forget}");
        world.database().execute_batch(&sql).unwrap();

        let result = world.finish("1");
        assert_converged(&result);
        assert_eq!(result["tally"]["fixes"], 1);
        assert!(!processes.iter().copied().any(is_alive), "{forget}");
    }
}
