//! A full disk, a locked database, and a repository that is deleted in mid-loop.

use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use super::scene::{assert_converged, assert_ended, await_death, flawless};
use crate::world::{RLCTL, World, exit, is_alive, until};

#[test]
fn a_write_lock_of_ten_seconds_costs_nothing() {
    let world = World::new();
    world.script("triage", "hold triage");
    let id = world.start(&[]);
    world.held("triage", 1);
    let (daemon, database) = (world.daemon(), world.database());
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    world.release("triage");
    // The length of the fault, and no wait for the product.
    thread::sleep(Duration::from_secs(10));
    assert_eq!(world.json(&["status", &id])["phase"], "triage");
    assert!(world.calls("fix").is_empty());

    database.execute_batch("ROLLBACK").unwrap();
    let result = world.finish(&id);
    assert_converged(&result);
    assert_eq!(result["cost"]["usd"], 0.06);
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_cancel_ends_the_run_while_the_database_is_locked() {
    let world = flawless();
    world.script("review", "hold review");
    let id = world.start_short(&[]);
    let run = world.held("review", 1);
    until("the run's row", || world.json(&["result", &id])["runs"].get(0).cloned());
    let database = world.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();

    let mut cancel = world.command(RLCTL).arg("cancel").stdout(Stdio::null()).spawn().unwrap();
    await_death(&run);
    database.execute_batch("ROLLBACK").unwrap();
    assert!(cancel.wait().unwrap().success());
    assert_eq!(world.finish(&id)["outcome"], "cancelled");
}

/// A limit on the size of files stands in for the disk, since a test cannot mount one. The
/// database's log runs into it, and emptying that log frees the space.
#[test]
fn a_full_disk_holds_the_loop_with_a_clear_reason_until_there_is_room() {
    let world = World::new();
    let serve = r#"trap "" XFSZ; ulimit -f 900; exec "$0" daemon run"#;
    let mut daemon = world.command("sh").args(["-c", serve, RLCTL]).spawn().unwrap();
    until("the daemon", || world.daemon());
    let id = world.start(&[]);
    let reason = until("the disk to fill", || {
        let status = world.json(&["status", &id]);
        assert_ne!(status["state"], "done", "{status:#}");
        status["reason"].as_str().map(String::from)
    });
    assert!(reason.contains("cannot be saved") && reason.contains("free some disk"), "{reason}");

    let database = world.database();
    until("the loop's end", || {
        database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        (world.json(&["status", &id])["state"] == "done").then_some(())
    });
    let result = world.json(&["result", &id]);
    assert_converged(&result);
    assert_eq!(result["cost"]["usd"], 0.06);
    world.assert_database_is_sound();
    world.rlctl(&["daemon", "stop"]).exits(0);
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn a_repository_deleted_in_mid_loop_fails_it_and_leaves_nothing_behind() {
    for role in ["review", "fix"] {
        let world = World::new();
        world.script(role, "hold run");
        let id = world.start(&[]);
        let run = world.held("run", 1)[0];
        // The folder stays, since the test's commands start in it.
        fs::remove_dir_all(world.repo.join(".git")).unwrap();
        world.release("run");

        let result = world.finish(&id);
        assert_ended(&result, "failed", "repository");
        let calls = world.noted("calls.log").len();
        assert_eq!(result["cost"]["usd"], calls as f64 / 100.0, "{role}");
        assert!(!is_alive(run) && world.taken_worktrees().is_empty(), "{role}");
        assert!(!world.repo.join(".git").exists(), "{role}");
        world.rlctl(&["status", "--all"]).exits(0).says("failed");
        world.rlctl(&["gc", "--older-than", "0"]).exits(0);
        world.assert_database_is_sound();
    }
}

#[test]
fn a_loop_that_cannot_be_stored_leaves_no_ref_or_environment_behind() {
    let world = World::new();
    world.rlctl(&["daemon", "start"]).exits(0);
    let refuse =
        "CREATE TRIGGER refuse BEFORE INSERT ON loops BEGIN SELECT RAISE(ABORT, 'no room'); END";
    world.database().execute_batch(refuse).unwrap();

    world.rlctl(&["start"]).exits(exit::FAILED).says("no room");
    assert_eq!(world.git(&["for-each-ref", "refs/rlctl/"]), "");
    assert_eq!(fs::read_dir(world.state().join("env")).unwrap().count(), 0);
}
