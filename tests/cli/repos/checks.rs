//! When `setup` and the check run, and what they are given.

use super::{has, runs, text, world};
use crate::world::{exit, until};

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

#[test]
fn the_user_can_allow_several_checks_at_once() {
    let world = world("git worktree add -q -b other ../other feat");
    world.configure(&format!("check = {:?}\nlimits.concurrent_checks = 2", world.hold("check")));
    let ids = [world.start(&["--no-fix"]), world.start(&["-C", "../other", "--no-fix"])];
    world.held("check", 2);
    world.release("check");
    assert_eq!(ids.map(|id| world.finish(&id)["check"].clone()), ["passed"; 2]);
}

#[test]
fn reviews_do_not_wait_for_a_check_that_is_known_to_work() {
    let world = world("");
    let check = format!("[ ! -e ~/slow ] || {}; sh check.sh", world.hold("check"));
    world.configure(&format!("check = {check:?}"));
    world.rlctl(&["init"]).exits(0);
    world.sh("touch ~/slow");
    let id = world.script("review", "hold review").start(&[]);
    world.held("check", 1);
    world.held("review", 1);

    world.kill_daemon();
    world.release("review");
    world.release("check");
    assert_eq!(runs(&world.fixed(&id), "review"), 2);
    world.rlctl(&["gc"]).exits(0);
    assert_eq!(world.sh("git worktree list | wc -l"), "1");
}

#[test]
fn a_check_that_times_out_runs_once_and_is_then_waited_for_again() {
    let world = world("");
    world.configure("check = '[ ! -e ~/slow ] || sleep 600'");
    world.rlctl(&["init"]).exits(0);
    world.sh("touch ~/slow");
    world.script("review", "hold review");
    let time_out = || {
        let result = world.run(&["--run-timeout", "2s", "--fresh"]);
        assert_eq!(runs(&result, "check"), 1);
        world.rlctl(&["cancel"]);
        result
    };
    time_out();

    let second = time_out();
    assert_eq!((text(&second["pause"]), runs(&second, "review")), ("check_broken", 0));
    has(&second["next"], "--run-timeout");
}

#[test]
fn a_failed_setup_is_not_called_a_failed_check() {
    let world = world("");
    let ran = world.rlctl(&["start", "--wait", "--setup", "echo no registry; false"]);
    ran.exits(exit::PAUSED).says("setup fails").says("no registry").says("has not run");
}

#[test]
fn setup_the_check_and_the_fixer_run_as_in_ci_and_hooks_do_not() {
    let world = world("");
    let record = |name: &str| format!("echo {name}=$CI >>~/seen");
    world.script("fix", &record("fix")).write_program(".git/hooks/pre-commit", &record("hook"));
    world.fix(&["--setup", &record("setup"), "--check", &record("check")]);
    assert_eq!(world.sh("sort -u ~/seen"), "check=1\nfix=1\nhook=\nsetup=1");
}
