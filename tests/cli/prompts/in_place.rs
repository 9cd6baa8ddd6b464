//! Loops that work in the user's own folder.

use serde_json::json;

use super::{CHECK, begin, run, turns, world};
use crate::world::exit;

#[test]
fn a_folder_with_no_repository_is_worked_in_guarded_and_left_clean() {
    let mut world = world();
    world.repo = world.root.join("plain");
    world.write("done.sh", "test -e result.txt\n").write("keep.txt", "mine\n");
    world
        .script("work", "echo 1 >result.txt; echo theirs >keep.txt; echo x >.rlctl-notes/notes.md");
    let flags = ["until", "Go", "--in-place", "--protect", "keep.txt", "--evaluate", "Good"];
    let result = run(&world, &[&flags, &CHECK]);
    assert_eq!((&result["pause"], &result["repo"]), (&json!("protected_path"), &json!(null)));
    world
        .rlctl(&["queue", "More", "--in-place"])
        .exits(exit::BAD_INPUT)
        .says("already works in this folder");

    world.script("verify", "verdict true");
    world.rlctl(&["resume", "--revert", "--wait"]).exits(0);
    let names = std::fs::read_dir(&world.repo).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!((names.count(), world.read("keep.txt").as_str()), (3, "mine\n"));
    world.rlctl(&["diff"]).exits(0).says("result.txt");
    world.rlctl(&["apply"]).exits(exit::BAD_INPUT).says("in place");
}

#[test]
fn in_a_repository_the_users_own_changes_stay_uncommitted_and_are_not_the_agents() {
    let world = world();
    world.write("draft.txt", "mine\n");
    world
        .rlctl(&["queue", "Go", "--in-place", "--checkpoint"])
        .exits(exit::BAD_INPUT)
        .says("draft.txt");
    world.script("work", "echo $round >n$round.txt");
    let id = begin(&world, &[&["queue", "a", "b", "--in-place", "--ask", "--protect", "golden"]]);
    world.finish(&id);
    world.write("golden/out", "mine\n").rlctl(&["resume"]).exits(0);
    assert_eq!(turns(&world.finish(&id), "files"), [r#"["n1.txt"]"#, r#"["n2.txt"]"#]);
    assert_eq!(world.git(&["status", "--porcelain"]).lines().count(), 4);

    world.commit("Mine");
    world.script("work", "echo $round >>log.txt");
    assert_eq!(
        run(&world, &[&["queue", "c", "d", "--in-place", "--checkpoint"]])["outcome"],
        "completed"
    );
    assert_eq!(world.git(&["log", "-3", "--format=%s"]), "d\nc\nMine");
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_checkpoint_waits_until_it_would_take_nothing_of_the_users_and_extend_the_right_branch() {
    let world = world();
    world.script("work", "echo $round >>log.txt");
    let flags = ["--in-place", "--checkpoint", "--ask", "--check", "touch report.txt"];
    run(&world, &[&["queue", "a", "b"], &flags]);
    world.write("draft.txt", "mine\n").git(&["switch", "-qc", "other"]);
    world.rlctl(&["resume", "1", "--wait"]).exits(exit::PAUSED).says("git switch feat");
    world.git(&["switch", "-q", "feat"]);
    world.rlctl(&["resume", "--wait"]).exits(exit::PAUSED).says("changes to draft.txt;");

    world.git(&["clean", "-qf", "draft.txt"]);
    world.rlctl(&["resume", "--wait"]).exits(0);
    assert_eq!(world.git(&["show", "--name-only", "--format=%s"]), "b\n\nlog.txt\nreport.txt");
}

#[test]
fn a_loop_that_leaves_out_uncommitted_work_suggests_working_in_place() {
    let world = world();
    world.write("draft.txt", "mine\n");
    let warnings = world.json(&["queue", "Go"])["plan"]["warnings"].to_string();
    assert!(warnings.contains("commit it, or use `--in-place`"), "{warnings}");
}

#[test]
fn a_run_that_only_reads_the_repository_leaves_the_users_index_alone() {
    let world = world();
    // With a file's time changed, `git status` would take the lock and write a new index.
    world.script("work", "touch -t 200101010000 app.txt; git status; echo 1 >result.txt");
    let index = || std::fs::read(world.repo.join(".git/index")).unwrap();
    let before = index();
    let result = run(&world, &[&["queue", "Go", "--in-place", "--check", "git status"]]);
    assert_eq!(result["outcome"], "completed");
    assert!(index() == before, "the index was written");
}
