//! Makes the writes and git calls of `apply` and `undo` fail, one after the other.
//!
//! `RLCTL_FAULTS=all` fails every one, which takes minutes, and the default is a sample.
//! `RLCTL_SEED` picks that sample, and the kind of each fault.

use std::env;

use super::Scene;
use super::injector::Fault;

const FAULTS: [Fault; 3] = [Fault::Error, Fault::DiskFull, Fault::Kill];
/// The sample takes one operation from each run of this many.
const SAMPLE_STEP: u64 = 30;

#[test]
fn a_branch_is_moved_completely_or_not_at_all() {
    sweep("branch");
}

#[test]
fn uncommitted_files_are_changed_completely_or_not_at_all() {
    sweep("working-tree");
}

fn sweep(scope: &str) {
    let scene = Scene::new(scope);
    let unapplied = scene.state();
    scene.world.rlctl(&["apply"]).exits(0);
    let applied = scene.state();
    scene.world.rlctl(&["undo"]).exits(0);
    assert!(applied.contains("ok alpha") && scene.state() == unapplied);

    let is_exhaustive = env::var("RLCTL_FAULTS").is_ok_and(|faults| faults == "all");
    let step = if is_exhaustive { 1 } else { SAMPLE_STEP };
    let mut random =
        fastrand::Rng::with_seed(env::var("RLCTL_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut faults = Vec::new();
    for round in 0.. {
        let fault = FAULTS[random.usize(..FAULTS.len())];
        let nth = 1 + round * step + random.u64(..step);
        let in_apply = attempt(&scene, "apply", fault, nth, [&unapplied, &applied]);
        let in_undo = attempt(&scene, "undo", fault, nth, [&applied, &unapplied]);
        if in_apply.is_none() && in_undo.is_none() {
            break;
        }
        faults.extend([in_apply, in_undo].into_iter().flatten());
    }

    let completed = faults.iter().filter(|fault| fault.was_completed).count();
    println!("{scope}: {} faults, of which {completed} left it fully changed", faults.len());
    assert!(0 < completed && completed < faults.len());
    let daemons_folders = ["/rlctl-replaced", "/written", "/old/"];
    let is_in_daemon =
        |fault: &Injected| daemons_folders.iter().any(|folder| fault.operation.contains(folder));
    assert!(faults.iter().any(is_in_daemon), "no fault reached the daemon's own writes");
    assert_eq!(scene.temporary_files(), "");
}

struct Injected {
    operation: String,
    /// The command made its whole change in spite of the fault.
    was_completed: bool,
}

/// Runs `command` with a fault, and again without one if need be, so that it ends up done.
/// Returns `None` if the command has fewer than `nth` operations.
fn attempt(
    scene: &Scene,
    command: &str,
    fault: Fault,
    nth: u64,
    states: [&str; 2],
) -> Option<Injected> {
    let [before, after] = states;
    scene.injector.arm(fault, nth.try_into().unwrap(), "");
    let ran = scene.world.rlctl(&[command, "1"]);
    let failed = scene.injector.disarm();
    scene.recover();

    let state = scene.state();
    let case = format!("{command} with {fault:?} at operation {nth}, {failed:?}\n{ran}");
    assert!(state == before || state == after, "{case}\nleft {state}\nin place of {before}");
    assert!(state == after || ran.code != 0, "{case}");
    let has_index_lock = scene.world.repo.join(".git/index.lock").exists();
    let could_not_unlock =
        failed.as_ref().is_some_and(|failed| failed.ends_with("/.git/index.lock"));
    assert!(!has_index_lock || (could_not_unlock && ran.code != 0), "{case}");

    // A git that is killed leaves its own locks on refs, which its next message says to delete.
    scene.sh("rm -f .git/HEAD.lock; find .git/refs -name '*.lock' -delete");
    let was_completed = state == after;
    if !was_completed {
        let again = scene.world.rlctl(&[command, "1"]);
        assert!(again.code == 0 && scene.state() == after, "{case}\nand then {again}");
    }
    failed.map(|operation| Injected { operation, was_completed })
}
