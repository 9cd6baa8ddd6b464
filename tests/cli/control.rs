//! A loop in each phase: cancelled, paused, and left by its daemon or its terminal.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use serde_json::json;

use crate::world::{RLCTL, World, column, exit, is_alive, until};

const PHASES: [&str; 7] = ["setup", "check", "review", "triage", "fix", "verify", "commit"];

/// Starts a loop, and returns once it is held in `phase`.
fn held_in(phase: &str) -> (World, String, Vec<Pid>) {
    let world = World::new();
    let command =
        |name| format!("echo {name} >>{:?}; {}", world.root.join("ran"), world.hold(name));
    let (setup, check) = (command("setup"), command("check"));
    world.config(&format!("setup = {setup:?}\ncheck = {check:?}\nverify.agent = 'scripted'"));
    world.write_program(".git/hooks/pre-commit", &command("commit"));
    for name in PHASES {
        world.script(name, &format!("hold {name}"));
        if name != phase {
            world.release(name);
        }
    }
    let id = world.start(&[]);
    let pids = world.held(phase, if phase == "review" { 2 } else { 1 });
    assert_eq!(world.json(&["status", &id])["phase"], phase);
    (world, id, pids)
}

#[test]
fn a_cancel_in_any_phase_ends_the_runs_and_frees_the_branch() {
    for phase in PHASES {
        let (world, id, pids) = held_in(phase);
        assert_eq!(world.json(&["cancel"])["outcome"], "cancelled", "{phase}");
        assert!(!pids.into_iter().any(is_alive), "{phase}");
        world.rlctl(&["wait", &id]).exits(exit::CANCELLED);
        assert!(world.taken_worktrees().is_empty(), "{phase}");
        world.release(phase);
        assert_eq!(world.run(&["--clean-reviews", "1"])["outcome"], "converged", "{phase}");
    }
}

#[test]
fn a_daemon_killed_in_any_phase_repeats_no_run() {
    for (number, phase) in PHASES.into_iter().enumerate() {
        let (world, id, pids) = held_in(phase);
        world.kill_daemon();
        assert!(pids.iter().copied().all(is_alive), "{phase}");
        // The next daemon finds the run either still going or over.
        if number % 2 == 0 {
            world.rlctl(&["daemon", "start"]).exits(0);
            world.release(phase);
        } else {
            world.release(phase);
            until("the run's end", || (!pids.iter().copied().any(is_alive)).then_some(()));
        }

        let result = world.finish(&id);
        assert_eq!(result["outcome"], "converged", "{phase}: {result:#}");
        let expected = json!({"review": 4, "triage": 1, "fix": 1, "verify": 1});
        assert_eq!(world.call_counts(), expected, "{phase}");
        assert_eq!(world.read("../ran"), "setup\ncheck\ncommit\ncheck\n", "{phase}");
        assert_eq!(result["cost"]["usd"], 0.07, "{phase}");
    }
}

#[test]
fn a_loop_outlives_the_shell_that_started_it() {
    for signal in [Signal::SIGHUP, Signal::SIGKILL] {
        let world = World::new();
        world.script("review", "hold review");
        let mut shell = world.command("sh");
        shell.args(["-c", "\"$0\" start --wait >/dev/null; true", RLCTL]).process_group(0);
        let mut shell = shell.spawn().unwrap();
        world.held("review", 2);
        let daemon = world.daemon();
        killpg(Pid::from_raw(shell.id().try_into().unwrap()), signal).unwrap();
        assert!(!shell.wait().unwrap().success());

        world.release("review");
        assert_eq!(world.finish("1")["outcome"], "converged");
        assert_eq!(world.daemon(), daemon);
    }
}

#[test]
fn a_pause_lets_the_runs_finish_unless_it_is_for_now() {
    for (flags, status, triages) in [(&[][..], "succeeded", 1), (&["--now"], "stopped", 2)] {
        let (world, id, _) = held_in("triage");
        world.rlctl(&[&["pause"], flags].concat()).exits(0);
        world.release("triage");
        world.rlctl(&["wait"]).exits(exit::PAUSED).says("is paused").says("rlctl resume 1");
        let result = world.json(&["result"]);
        assert_eq!(result["pause"], "user");
        assert_eq!(column(&result["runs"], "status").last().unwrap(), status);
        assert!(world.calls("fix").is_empty());

        world.rlctl(&["resume"]).exits(0);
        assert_eq!(world.finish(&id)["outcome"], "converged");
        assert_eq!(world.calls("triage").len(), triages);
    }
}

#[test]
fn a_running_loop_keeps_its_branch_and_outlasts_a_timeout() {
    let (world, id, _) = held_in("review");
    world.rlctl(&["start"]).exits(exit::BAD_INPUT).says(&format!("rlctl cancel {id}"));
    world.rlctl(&["apply"]).exits(exit::BAD_INPUT).says("has not ended");
    world
        .rlctl(&["wait", "--timeout", "0.1s"])
        .exits(exit::UNFINISHED)
        .says("is running (round 1, review)");
    world.rlctl(&["result"]).exits(exit::UNFINISHED);
}
