//! When `setup` and the check run, and what they are given.

use super::{has, runs, text, world};
use crate::world::until;

#[test]
fn setup_runs_again_only_when_a_lockfile_changes() {
    let world = world("echo 1 >yarn.lock; echo installed >.gitignore; save Lock");
    let check = "echo $(cat yarn.lock installed) $RLCTL_BASE >>~/seen";
    world.configure(&format!("setup = 'cp yarn.lock installed'\ncheck = '{check}'"));
    let plain = world.fix(&[]);
    assert_eq!((runs(&plain, "setup"), runs(&plain, "check")), (1, 2));

    world.rlctl(&["discard"]).exits(0);
    world.script("fix", "echo 2 >yarn.lock").sh("rm ~/seen");
    let result = world.fix(&["--fresh"]);
    assert_eq!(runs(&result, "setup"), 3, "before the edit, the commit's hooks and the check");
    let base = world.git(&["rev-parse", "main"]);
    assert_eq!(world.sh("cat ~/seen"), format!("1 1 {base}\n2 2 {base}"));
}

#[test]
fn a_repository_runs_one_check_at_a_time_and_the_wait_is_not_running_time() {
    let world = world("git worktree add -q -b other ../other feat");
    let first = world.start(&["--no-fix", "--check", &world.hold("first")]);
    world.held("first", 1);
    let second = world.start(&["-C", "../other", "--no-fix", "--check", "touch ~/second"]);
    let queued = until("the second loop to queue", || {
        let status = world.json(&["status", &second]);
        (status["state"] == "queued").then_some(status)
    });

    // Another repository is not held up. Its whole loop is time that the second one waits.
    world.sh("git clone -q . ../clone; git -C ../clone remote set-head origin main");
    assert_eq!(world.run(&["-C", "../clone", "--no-fix"])["check"], "passed");
    world.sh("test ! -e ~/second");
    assert_eq!(world.json(&["status", &second])["running_seconds"], queued["running_seconds"]);

    world.release("first");
    let [first, second] = [first, second].map(|id| world.finish(&id));
    assert_eq!((text(&first["check"]), text(&second["check"])), ("passed", "passed"));
}

#[test]
fn with_no_check_the_result_says_unchecked() {
    let world = world("");
    let result = world.fix(&["--no-check"]);
    assert_eq!((text(&result["check"]), runs(&result, "check")), ("unchecked", 0));
    world.rlctl(&["result"]).exits(0).says("unchecked");
}

#[test]
fn a_flaky_check_is_reported_and_causes_no_edit() {
    let world = world("echo fine >app.txt; echo more >more; save Fine");
    let result = world.run(&["--check", "! mkdir ~/once"]);
    assert_eq!((text(&result["outcome"]), text(&result["check"])), ("converged", "flaky"));
    assert_eq!(runs(&result, "fix"), 0);
    has(&result["notes"], "flaky");
}
