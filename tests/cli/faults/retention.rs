//! What `gc` and the daemon's own sweep take, and what they leave.

use std::fs::{self, File};
use std::time::SystemTime;

use super::scene::{assert_converged, flawless};
use crate::world::{World, column, until};

/// The names of rlctl's refs, without their loop's uuid.
fn refs(world: &World) -> Vec<String> {
    let names = world.git(&["for-each-ref", "--format=%(refname:lstrip=3)", "refs/rlctl"]);
    names.lines().map(Into::into).collect()
}

fn collect_all(world: &World) {
    until("the loops to retire", || (world.json(&["daemon", "start"])["loops"] == 0).then_some(()));
    world.rlctl(&["gc", "--older-than", "0"]).exits(0);
}

fn prune(world: &World) {
    world.git(&["reflog", "expire", "--expire=now", "--all"]);
    world.git(&["gc", "-q", "--prune=now"]);
}

#[test]
fn unapplied_fixes_the_ledger_and_the_spend_outlast_gc() {
    let world = World::with_change("BUG alpha\nFALSE beta\n");
    let before = world.run(&[]);
    assert_eq!(world.json(&["gc"])["transcripts"], 0);
    world.rlctl(&["logs"]).exits(0).says("review of round 1");

    collect_all(&world);
    prune(&world);
    assert!(world.kept("runs").is_empty());
    assert_eq!(refs(&world), ["head"]);
    world.rlctl(&["logs"]).says("have been deleted");
    assert_eq!(world.json(&["result"]), before);

    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("app.txt"), "start\nok alpha\nFALSE beta\n");
    let triages = world.calls("triage").len();
    assert_converged(&world.run(&[]));
    assert_eq!(world.calls("triage").len(), triages);
    world.config(&format!("[limits]\ndaily_cost = {}", before["cost"]["usd"]));
    world.rlctl(&["start"]).says("`limits.daily_cost` has been reached");
}

#[test]
fn applied_fixes_leave_no_refs_and_an_undo_protects_them_again() {
    let world = World::new();
    assert_converged(&world.run(&["--apply"]));
    collect_all(&world);
    assert!(refs(&world).is_empty() && world.kept("runs").is_empty());

    world.rlctl(&["undo", "1"]).exits(0);
    collect_all(&world);
    prune(&world);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("app.txt"), "start\nok alpha\n");
}

#[test]
fn a_refused_fix_stays_until_a_later_loop_has_the_branch() {
    let world = World::new();
    world.config("verify.agent = 'scripted'");
    world.script("verify", "first a || first b && verdict false");
    assert_eq!(world.run(&[])["outcome"], "unresolved");
    let before = refs(&world);
    assert!(before.iter().any(|name| name.starts_with("work/")));
    collect_all(&world);
    assert_eq!(refs(&world), before);

    assert_converged(&world.run(&["--apply"]));
    collect_all(&world);
    assert_eq!(refs(&world), [""; 0]);
}

#[test]
fn gc_spares_a_live_loop_and_takes_what_nobody_owns() {
    let world = World::new();
    world.script("fix", "hold fix");
    let id = world.start(&[]);
    world.held("fix", 1);
    for folder in ["worktrees", "runs"] {
        for name in ["old", "new"] {
            fs::create_dir_all(world.state().join(folder).join(name)).unwrap();
        }
        let old = File::open(world.state().join(folder).join("old")).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert_eq!(world.json(&["gc", "--older-than", "0"])["worktrees"], 1);
    assert_eq!(world.kept("worktrees").len(), 1);
    assert_eq!(world.kept("runs").len(), 2);
    assert_eq!(world.kept("env").len(), 1);
    assert_eq!(world.taken_worktrees().len(), 1);
    world.release("fix");
    assert_converged(&world.finish(&id));
}

#[test]
fn the_daemon_sweeps_by_itself_after_keep_for() {
    let world = flawless();
    world.run_short(&[]);
    world.run_short(&["--fresh"]);
    world.rlctl(&["daemon", "stop"]).exits(0);
    let age = "UPDATE loops SET ended_at = ended_at - (32 - 3 * (id - 1)) * 86400";
    world.database().execute_batch(age).unwrap();

    world.rlctl(&["daemon", "start"]).exits(0);
    until("the sweep", || (world.kept("runs").len() == 1).then_some(()));
    world.rlctl(&["logs", "1"]).says("have been deleted");
    world.rlctl(&["logs", "2"]).exits(0).says("review of round 1");
    assert_eq!(column(&world.json(&["result", "1"])["runs"], "role"), ["review"]);
}

#[test]
fn a_verified_fix_that_a_cancel_cut_off_outlasts_a_later_loop() {
    let world = World::with_change(&format!("BUG alpha\n{}BUG beta\n", "gap\n".repeat(30)));
    let id = world.script("fix", "first a || hold fix").start(&[]);
    world.held("fix", 1);
    world.rlctl(&["cancel", &id]).exits(0);
    world.rlctl(&["wait", &id]);
    let notes = world.json(&["result", &id])["notes"].to_string();
    let pick = notes.split('`').find(|part| part.starts_with("git cherry-pick")).unwrap();

    world.run(&["--no-fix"]);
    collect_all(&world);
    prune(&world);
    world.git(&pick.split(' ').skip(1).collect::<Vec<_>>());
    assert!(world.read("app.txt").contains("ok alpha"));
}
