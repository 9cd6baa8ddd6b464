//! `start --follow`.

use serde_json::{Value, json};

use super::{ONE_REVIEW, with};
use crate::world::{World, column, exit, until};

/// A world whose loop 1 follows `feat`, and has ended its first pass.
fn following(change: &str, flags: &[&'static str]) -> World {
    let world = World::with_change(change);
    world.run(&[&ONE_REVIEW[..], &["--follow"], flags].concat());
    world
}

/// Waits for the loop by reading its status, which unlike `rlctl wait` does not prompt it.
fn status_once(world: &World, what: &str, is_met: impl Fn(&Value) -> bool) -> Value {
    until(what, || Some(world.json(&["status", "1"])).filter(&is_met))
}

fn pass_on(world: &World, tip: &str) -> Value {
    status_once(world, "a pass", |status| status["start"] == tip && status["state"] == "done")
}

#[test]
fn a_burst_of_commits_is_reviewed_as_one_with_no_prompting_and_no_hook() {
    let world = following("fine\n", &[]);
    // The commits are made elsewhere first, so that a slow machine cannot stretch the burst.
    world.git(&["switch", "-qc", "burst"]);
    let commits =
        ["one", "two", "three"].map(|name| world.commit_file(&format!("{name}.txt"), name));
    for commit in &commits {
        world.git(&["branch", "-f", "feat", commit]);
    }

    assert_eq!(pass_on(&world, &commits[2])["outcome"], "converged");

    assert_eq!(world.reviewed_lines(), [&["fine"][..], &["one", "three", "two"]]);
    let hooks = std::fs::read_dir(world.repo.join(".git/hooks")).into_iter().flatten();
    assert!(hooks.map(|hook| hook.unwrap().path()).all(|path| path.extension().is_some()));
}

#[test]
fn a_wait_right_after_a_commit_is_about_that_commit() {
    let world = following("fine\n", &["--no-fix"]);
    world.commit_file("new.txt", "BUG beta");

    world.rlctl(&["wait"]).exits(exit::FINDINGS_REMAIN).says("follows the branch");
}

#[test]
fn a_commit_made_while_the_daemon_was_down_is_reviewed_when_it_is_back() {
    let world = following("fine\n", &[]);
    world.rlctl(&["daemon", "stop"]).exits(0);
    let tip = world.commit_file("new.txt", "BUG beta");

    assert_eq!(pass_on(&world, &tip)["tally"]["fixes"], 1);
}

#[test]
fn each_pass_has_the_loops_caps_and_the_daily_cap_bounds_them_all() {
    let world = World::with_change("fine\n");
    world.config("limits.daily_rounds_per_branch = 2");
    world.run(&with(&ONE_REVIEW, &["--follow", "--max-rounds", "1"]));

    world.commit_file("one.txt", "one");
    world.rlctl(&["wait"]).exits(0);
    world.commit_file("two.txt", "two");
    world.rlctl(&["wait"]).exits(exit::LIMIT_REACHED).says("daily_rounds_per_branch");

    assert_eq!(world.calls("review").len(), 2);
}

#[test]
fn following_ends_with_the_branch() {
    let cases: [(&[&[&str]], &str); 3] = [
        (&[&["merge", "-q", "feat"]], "was merged"),
        (&[&["merge", "-q", "--squash", "feat"], &["commit", "-qm", "Squash"]], "was merged"),
        (&[&["branch", "-D", "feat"]], "was deleted"),
    ];
    let worlds = cases.map(|(commands, why)| {
        let world = following("fine\n", &[]);
        world.git(&["switch", "-q", "main"]);
        commands.iter().for_each(|command| drop(world.git(command)));
        (world, why)
    });
    for (world, why) in worlds {
        status_once(&world, why, |status| status["following"] == false);
        world.rlctl(&["result", "1"]).says(why);
        assert_eq!(world.json(&["status"])["loops"], json!([]), "{why}");
    }
}

#[test]
fn a_following_loop_holds_its_branch_and_its_environment_until_it_is_cancelled() {
    let world = following("fine\n", &[]);
    let environments = || std::fs::read_dir(world.state().join("env")).unwrap().count();
    world.rlctl(&["start"]).exits(exit::BAD_INPUT).says("rlctl cancel 1");
    assert_eq!(environments(), 1);

    let cancelled = world.json(&["cancel"]);

    assert_eq!(
        (&cancelled["following"], &cancelled["outcome"]),
        (&json!(false), &json!("converged"))
    );
    assert_eq!(environments(), 0);
    assert_eq!(world.start(&[]), "2");
}

#[test]
fn a_squash_by_reset_does_not_end_the_following() {
    let world = following("a first line\n", &[]);
    world.git(&["reset", "-q", "--soft", "main"]);
    world.rlctl(&["wait"]).exits(exit::FAILED).says("follows the branch");
    world.commit("Squash");

    world.rlctl(&["wait"]).exits(0).says("follows the branch");
    assert_eq!(world.calls("review").len(), 1);
}

#[test]
fn a_fix_that_the_user_reverts_is_not_made_again() {
    let world = following("BUG alpha\n", &["--apply"]);
    world.git(&["revert", "--no-edit", "HEAD"]);

    world.rlctl(&["wait"]).exits(exit::FINDINGS_REMAIN);

    world.rlctl(&["result"]).says("the user took its fix off the branch");
    assert_eq!(
        (world.calls("fix").len(), world.read("app.txt").as_str()),
        (1, "start\nBUG alpha\n")
    );
}

#[test]
fn after_an_undo_the_next_pass_applies_nothing() {
    let world = following("BUG alpha\n", &["--apply"]);
    world.rlctl(&["undo"]).exits(0);
    let tip = world.commit_file("new.txt", "fine");

    world.rlctl(&["wait"]).exits(0);

    assert_eq!(world.git(&["rev-parse", "HEAD"]), tip);
    assert_eq!(column(&world.json(&["result"])["fixes"], "finding"), ["F1"]);
}

#[test]
fn only_a_local_branch_can_be_followed() {
    let world = World::new();
    world.write("app.txt", "uncommitted\n");
    world
        .rlctl(&["start", "--follow", "--scope", "working-tree"])
        .exits(exit::BAD_INPUT)
        .says("local branch");
}

#[test]
fn a_commit_made_during_a_pass_gets_caps_of_its_own() {
    let world = World::with_change("fine\n");
    world.script("review", "hold review");
    world.start(&with(&ONE_REVIEW, &["--follow", "--max-rounds", "1"]));
    world.held("review", 1);
    world.commit_file("new.txt", "new");
    world.release("review");

    world.rlctl(&["wait"]).exits(0);

    assert_eq!(world.reviewed_lines(), [["fine"], ["new"]]);
}

#[test]
fn following_ends_when_the_branch_is_restarted_with_other_work() {
    let world = following("the first work\n", &[]);
    world.git(&["reset", "-q", "--hard", "main"]);
    world.commit_file("other.txt", "something else");

    world.rlctl(&["wait"]).exits(exit::FAILED);

    world.rlctl(&["result"]).says("holds other work");
}
