//! Branches that are renamed, merged, deleted, or whose name is used again.

use serde_json::json;

use super::{ONE_REVIEW, with};
use crate::world::{World, column, exit};

/// A world whose `feat` has had a loop, with F1 dismissed.
fn with_dismissal() -> World {
    let world = World::new();
    world.run(&with(&ONE_REVIEW, &["--no-fix"]));
    world.rlctl(&["dismiss", "F1", "--why", "It is on purpose."]).exits(0);
    world
}

fn statuses_in_a_new_loop(world: &World) -> Vec<String> {
    column(&world.run(&with(&ONE_REVIEW, &["--no-fix", "--fresh"]))["findings"], "status")
}

#[test]
fn the_ledger_follows_a_rename_and_leaves_the_old_name_free() {
    let world = with_dismissal();
    world.git(&["branch", "-m", "renamed"]);
    world.git(&["branch", "-m", "renamed/again"]);
    world.git(&["switch", "-qc", "feat", "main"]);
    world.write("app.txt", "start\nBUG alpha\n").commit("Other work");
    assert_eq!(statuses_in_a_new_loop(&world), ["unresolved"]);

    world.git(&["switch", "-q", "renamed/again"]);

    assert_eq!(statuses_in_a_new_loop(&world), ["dismissed"]);
}

#[test]
fn fixes_are_applied_to_a_branch_that_was_renamed() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.git(&["branch", "-m", "renamed"]);

    world.rlctl(&["apply"]).exits(0).says("Applied 1 fix to renamed");
}

#[test]
fn a_reused_name_inherits_nothing() {
    let cases: [&[&[&str]]; 2] = [
        &[&["switch", "-q", "main"], &["branch", "-D", "feat"], &["switch", "-qc", "feat"]],
        &[&["switch", "-qC", "feat", "main"]],
    ];
    for commands in cases {
        let world = with_dismissal();
        commands.iter().for_each(|command| drop(world.git(command)));
        world.commit_file("other.txt", "BUG beta");

        let result = world.run(&with(&ONE_REVIEW, &["--no-fix"]));

        assert_eq!(column(&result["findings"], "id"), ["F1"], "{commands:?}");
        assert!(!world.calls("review")[1].to_string().contains("on purpose"), "{commands:?}");
    }
}

#[test]
fn a_branch_that_is_squashed_or_made_again_from_its_commits_keeps_its_ledger() {
    let cases: [&[&[&str]]; 2] = [
        &[&["reset", "-q", "--soft", "main"], &["commit", "-qm", "Squash"]],
        &[
            &["switch", "-q", "--detach"],
            &["branch", "-D", "feat"],
            &["commit", "-q", "--amend", "-m", "Add a feature\n\nWhy."],
            &["switch", "-qc", "feat"],
        ],
    ];
    for commands in cases {
        let world = with_dismissal();
        commands.iter().for_each(|command| drop(world.git(command)));

        assert_eq!(statuses_in_a_new_loop(&world), ["dismissed"], "{commands:?}");
    }
}

#[test]
fn a_loop_whose_branch_is_merged_or_deleted_leaves_the_status_and_advises_nothing() {
    let cases: [&[&str]; 2] =
        [&["merge", "-q", "--no-ff", "-m", "Merge", "feat"], &["branch", "-D", "feat"]];
    for command in cases {
        let world = World::new();
        assert_eq!(world.run(&ONE_REVIEW)["next"], "rlctl apply 1");
        world.git(&["switch", "-q", "main"]);
        world.commit_file("upstream.txt", "from upstream");
        assert_eq!(column(&world.json(&["status"])["loops"], "id"), ["1"]);

        world.git(command);

        assert_eq!(world.json(&["status"])["loops"], json!([]), "{command:?}");
        assert_eq!(world.json(&["status", "1"])["next"], json!(null), "{command:?}");
    }
}

#[test]
fn fixes_that_conflict_with_the_branch_are_not_advised_for_apply() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.write("app.txt", "start\nBUG alpha, reworded\n").commit("Reword it");

    assert_eq!(world.json(&["status", "1"])["next"], "rlctl start");
    world.rlctl(&["apply"]).exits(exit::FAILED);
}

#[test]
fn a_dismissal_follows_its_file_through_a_rename() {
    for flags in [&["--no-fix"][..], &["--no-fix", "--follow"]] {
        let world = World::new();
        world.run(&with(&ONE_REVIEW, flags));
        world.rlctl(&["dismiss", "F1", "--why", "It is meant."]).exits(0);
        world.git(&["mv", "app.txt", "renamed.txt"]);
        world.commit("Rename the file");
        world.rlctl(&["wait"]);
        world.rlctl(&["cancel"]);

        let result = world.run(&with(&ONE_REVIEW, &["--no-fix", "--fresh"]));

        assert_eq!(column(&result["findings"], "status"), ["dismissed"], "{flags:?}");
        assert_eq!(column(&result["findings"], "file"), ["renamed.txt"], "{flags:?}");
    }
}

#[test]
fn commands_on_a_new_branch_do_not_reach_the_loop_of_one_that_gave_up_the_name() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.git(&["branch", "-m", "feat", "old"]);
    world.git(&["switch", "-qc", "feat", "main"]);

    world.rlctl(&["wait"]).exits(exit::BAD_INPUT).says("this branch has no loop");
}
