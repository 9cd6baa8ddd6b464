//! A new loop does not pay again for what an earlier loop or review did.

use serde_json::json;

use super::{ONE_REVIEW, with};
use crate::world::{World, column, exit};

#[test]
fn only_the_check_runs_on_code_that_has_had_its_reviews() {
    type Change = fn(&World);
    let cases: [(&str, Change); 3] = [
        ("the same commit", |_| ()),
        ("a rebase", |world| world.rebase_onto_newer_main("upstream.txt")),
        ("a new message", |world| drop(world.git(&["commit", "-q", "--amend", "-m", "Reword"]))),
    ];
    let world = World::with_change("fine\n");
    world.run(&[]);
    for (case, change) in cases {
        change(&world);
        let result = world.run(&[]);
        assert_eq!(result["outcome"], "converged", "{case}");
        assert_eq!(column(&result["runs"], "role"), ["check"], "{case}");
        assert_eq!(result["plan"]["reuse"]["reviews"], 2, "{case}");
        assert_eq!(result["plan"]["forecast"]["clean_usd"], 0.0, "{case}");
        assert_eq!(result["reviewed_commit"], result["head"], "{case}");
    }
}

#[test]
fn other_terms_make_earlier_reviews_void() {
    let cases: [&[&'static str]; 5] = [
        &["--fresh"],
        &["--guidelines", "../rules.md"],
        &["--reviewer", "other"],
        &["--block-on", "low"],
        &["--context", "../rules.md"],
    ];
    let world = World::with_change("fine\n");
    world.write("../rules.md", "Be strict.\n");
    world.config(&format!("[agents.other]\ncommand = {}", world.agent()));
    world.run(&ONE_REVIEW);
    for flags in cases {
        let result = world.run(&with(&ONE_REVIEW, flags));
        assert_eq!(column(&result["runs"], "role"), ["check", "review"], "{flags:?}");
    }
}

#[test]
fn after_new_commits_reviewers_get_the_new_part_and_can_read_the_rest() {
    let world = World::with_change("old line\n");
    world.run(&ONE_REVIEW);
    world.commit_file("new.txt", "new line");
    world.script("review", "cat .rlctl-diff-*/change.diff >\"$here/whole.diff\"");

    world.rlctl(&with(&["start", "--wait"], &ONE_REVIEW)).exits(0).says("only what is new");

    assert_eq!(world.reviewed_lines(), [["old line"], ["new line"]]);
    assert!(world.read("../agent/whole.diff").contains("+old line"));
}

#[test]
fn a_file_in_which_a_rebase_conflicted_is_reviewed_again() {
    let world = World::with_change("ours\n");
    world.write("other.txt", "one\ntwo\nthree\n").commit("Add more");
    world.run(&ONE_REVIEW);
    world.git(&["switch", "-q", "main"]);
    world.write("app.txt", "start\ntheirs\n").commit("Move on");
    world.git(&["rebase", "-q", "--strategy-option=theirs", "main", "feat"]);

    world.run(&ONE_REVIEW);

    assert_eq!(world.reviewed_lines()[1], ["ours"]);
}

#[test]
fn a_file_that_was_too_large_for_an_earlier_review_does_not_count_as_reviewed() {
    let world = World::with_change("fine\n");
    let filler = format!("{:.<99}\n", "filler");
    world.write("big.dat", format!("kept\n{}", filler.repeat(21_000))).commit("Add data");
    assert_eq!(world.run(&ONE_REVIEW)["outcome"], "unresolved");
    world.write("big.dat", format!("kept\n{}", filler.repeat(20_000))).commit("Trim it");

    world.run(&with(&ONE_REVIEW, &["--max-cost", "50"]));

    assert!(world.reviewed_lines().concat().contains(&"kept".into()));
}

#[test]
fn a_new_loop_starts_from_the_unapplied_fixes_and_says_so() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.commit_file("new.txt", "BUG beta");

    let second = world.rlctl(&with(&["start", "--wait", "--apply"], &ONE_REVIEW)).exits(0);

    second.says("starts from loop 1's unapplied fixes of F1");
    assert_eq!(world.calls("fix").len(), 2);
    assert_eq!(world.read("app.txt") + &world.read("new.txt"), "start\nok alpha\nok beta\n");
    assert_eq!(world.reviewed_lines().concat(), ["BUG alpha", "ok alpha", "BUG beta", "ok beta"]);
    assert_eq!(column(&world.json(&["status"])["loops"], "id"), ["2"]);
}

#[test]
fn a_fix_is_not_taken_over_by_a_loop_that_could_not_have_made_it() {
    let world = World::new();
    world.run(&ONE_REVIEW);

    let result = world.run(&with(&ONE_REVIEW, &["--protect", "app.txt"]));

    assert_eq!((&result["outcome"], &result["fixes"]), (&json!("unresolved"), &json!([])));
}

#[test]
fn start_after_review_takes_its_findings_and_pays_for_one_review_fewer() {
    let world = World::new();
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);
    world.script("review", "report");

    let result = world.run(&[]);

    assert_eq!(column(&result["findings"], "status"), ["fixed"], "{result:#}");
    assert_eq!(column(&result["rounds"], "reviews"), ["1", "2"]);
}

#[test]
fn start_after_no_fix_fixes_minor_defects_too_without_another_review_of_the_branch() {
    let world = World::new();
    world.script("review", r#"! git grep -q BUG || report "$(finding 'BUG alpha' app.txt 2 low)""#);
    world.script("triage", "decide fix low");
    assert_eq!(world.run(&with(&ONE_REVIEW, &["--no-fix"]))["tally"]["suggestions"], 1);

    let result = world.run(&ONE_REVIEW);

    assert_eq!(column(&result["findings"], "status"), ["fixed"], "{result:#}");
    assert_eq!(world.reviewed_lines(), [["BUG alpha"], ["ok alpha"]]);
}

#[test]
fn a_bug_that_comes_back_with_reviewed_code_is_triaged_again() {
    let world = World::new();
    world.script("triage", r#"git grep -qF "$title" -- app.txt || decide already_fixed"#);
    let no_fix = with(&ONE_REVIEW, &["--no-fix"]);
    world.run(&no_fix);
    world.write("app.txt", "start\nok alpha\n").commit("Fix it by hand");
    assert_eq!(column(&world.run(&no_fix)["findings"], "status"), ["fixed_by_hand"]);
    world.git(&["revert", "--no-edit", "HEAD"]);

    let result = world.run(&ONE_REVIEW);

    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
}

#[test]
fn a_fix_that_was_reverted_is_not_made_again_by_the_next_loop() {
    let world = World::new();
    world.run(&with(&ONE_REVIEW, &["--apply"]));
    world.git(&["revert", "--no-edit", "HEAD"]);

    assert_eq!(world.run(&ONE_REVIEW)["outcome"], "unresolved");
    assert_eq!(world.calls("fix").len(), 1);
}

#[test]
fn a_fix_that_a_later_loop_has_taken_over_is_dropped_there() {
    let world = World::new();
    world.run(&ONE_REVIEW);
    world.run(&ONE_REVIEW);

    for command in [&["drop", "1", "F1"][..], &["discard", "1"]] {
        world.rlctl(command).exits(exit::BAD_INPUT).says("name loop 2 instead");
    }
    world.rlctl(&["drop", "2", "F1"]).exits(0);
}
