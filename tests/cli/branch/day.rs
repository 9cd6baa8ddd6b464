//! A day's work on one branch, with one `--follow` loop.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ONE_REVIEW, with};
use crate::world::{World, column, exit};

#[test]
fn every_line_is_reviewed_once_and_no_decision_is_lost() {
    let world = World::with_change("commit 1\n");
    // This agent cannot fix `gamma`, and says so once the marker is gone.
    world.script("fix", r#"[ "$title" != "BUG gamma" ] || edited cannot"#);
    world.script("triage", r#"git grep -q -F "$title" -- '*.txt' || decide already_fixed"#);
    let wait = |code| drop(world.rlctl(&["wait"]).exits(code));
    world.run(&with(&ONE_REVIEW, &["--follow"]));

    // A bug is fixed, and the user applies the fix.
    world.commit_file("alpha.txt", "BUG alpha");
    wait(0);
    world.rlctl(&["apply"]).exits(0);

    // A fix is dropped. The finding still blocks, and is never fixed again.
    world.commit_file("beta.txt", "BUG beta");
    wait(0);
    world.rlctl(&["drop", "F2"]).exits(0);
    world.commit_file("4.txt", "commit 4");
    wait(exit::FINDINGS_REMAIN);

    world.rebase_onto_newer_main("upstream-1.txt");
    wait(exit::FINDINGS_REMAIN);

    // The agent gives up on a bug, and the user fixes it by hand.
    world.commit_file("gamma.txt", "BUG gamma");
    wait(exit::FINDINGS_REMAIN);
    world.write("gamma.txt", "gamma, fixed by hand\n").commit("Fix gamma");
    wait(exit::FINDINGS_REMAIN);

    // The user asks for the fix of a finding that triage rejected, and dismisses another.
    world
        .write("delta.txt", "FALSE delta\n")
        .write("epsilon.txt", "FALSE epsilon\n")
        .commit("Add two files");
    wait(exit::FINDINGS_REMAIN);
    world.rlctl(&["dismiss", "F5", "--why", "It is on purpose."]).exits(0);
    world.rlctl(&["fix", "F4", "--apply", "--wait"]).exits(exit::FINDINGS_REMAIN);

    world.git(&["branch", "-m", "renamed"]);
    world.commit_file("8.txt", "commit 8");
    wait(exit::FINDINGS_REMAIN);
    world.write("8.txt", "commit 8\namended\n");
    world.git(&["commit", "-qa", "--amend", "--no-edit"]);
    wait(exit::FINDINGS_REMAIN);

    // The daemon dies during a review, and the user carries on.
    world.script("review", "hold review");
    world.commit_file("9.txt", "commit 9");
    world.held("review", 1);
    world.kill_daemon();
    world.commit_file("10.txt", "commit 10");
    world.rebase_onto_newer_main("upstream-2.txt");
    world.release("review");
    wait(exit::FINDINGS_REMAIN);

    let result = world.json(&["result"]);
    assert_every_line_was_reviewed_once(&world);
    assert_decisions_stand(&world, &result);
    assert_eq!((&result["id"], &result["branch"]), (&1.into(), &"renamed".into()));
    assert_eq!((&result["following"], &result["stale"]), (&true.into(), &false.into()));
}

fn assert_every_line_was_reviewed_once(world: &World) {
    let reviewed = world.reviewed_lines().concat();
    let distinct: BTreeSet<_> = reviewed.iter().map(String::as_str).collect();
    assert_eq!(reviewed.len(), distinct.len(), "a line was sent twice: {reviewed:?}");
    assert!(!distinct.contains("from upstream"), "{reviewed:?}");

    let diff = world.git(&["diff", "main...HEAD"]);
    let added = diff
        .lines()
        .filter(|line| !line.starts_with("+++"))
        .filter_map(|line| line.strip_prefix('+'));
    let on_branch: BTreeSet<_> = added.collect();
    assert_eq!(on_branch.len(), 11, "{on_branch:?}");
    assert!(on_branch.is_subset(&distinct), "{on_branch:?} are not all in {distinct:?}");
}

fn assert_decisions_stand(world: &World, result: &Value) {
    let statuses = column(&result["findings"], "status");
    assert_eq!(
        statuses,
        ["fixed", "unresolved", "fixed_by_hand", "fixed", "dismissed"],
        "{result:#}"
    );
    let titles = |role| -> Vec<_> {
        world
            .calls(role)
            .iter()
            .map(|call| call["finding"]["title"].as_str().unwrap().to_owned())
            .collect()
    };
    assert_eq!(titles("fix"), ["BUG alpha", "BUG beta", "BUG gamma", "FALSE delta"]);
    assert_eq!(titles("triage").iter().filter(|title| *title == "BUG beta").count(), 1);
    let files = ["alpha", "beta", "delta", "epsilon"].map(|name| world.read(format!("{name}.txt")));
    assert_eq!(files, ["ok alpha\n", "BUG beta\n", "ok delta\n", "FALSE epsilon\n"]);
}
