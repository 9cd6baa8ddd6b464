//! `apply` and `undo`, wherever the branch is and whatever has become of it.

use super::{has, text, world};
use crate::world::exit;

#[test]
fn the_branch_may_be_checked_out_here_elsewhere_or_nowhere() {
    let world = world("");
    let result = world.fix(&[]);
    let (start, head) = (text(&result["start"]), text(&result["head"]));
    let places = [
        ("", Some("app.txt")),
        ("git switch -q main", None),
        ("git worktree add -q ../other feat", Some("../other/app.txt")),
    ];
    for (arrange, file) in places {
        world.sh(arrange);
        for (command, tip, line) in [("apply", head, "ok alpha"), ("undo", start, "BUG alpha")] {
            world.rlctl(&[command, "1"]).exits(0);
            assert_eq!(world.git(&["rev-parse", "feat"]), tip, "{command} after {arrange:?}");
            assert_eq!(world.git(&["status", "--porcelain"]), "");
            file.into_iter().for_each(|file| has(world.read(file), line));
        }
    }
    assert_eq!(world.read("app.txt"), "start\n");
    assert_eq!(world.git(&["-C", "../other", "status", "--porcelain"]), "");
    world.rlctl(&["undo", "1"]).exits(exit::BAD_INPUT).says("cannot undo");
}

#[test]
fn a_conflict_changes_nothing_and_says_how_to_merge_by_hand() {
    let world = world("");
    let result = world.fix(&[]);
    world.sh("printf 'start\\nmine\\n' >app.txt");
    let before = world.belongings();
    world.rlctl(&["apply"]).exits(exit::FAILED).says("overwritten in app.txt").says("stash");
    assert_eq!(world.belongings(), before);

    world.commit("Mend it my way");
    let before = world.belongings();
    let error = world.json(&["apply"])["error"].clone();
    assert_eq!(world.belongings(), before);
    has(&error["message"], "conflict in app.txt");
    assert_eq!(world.json(&["status", "1"])["applied"], false);

    let hint = text(&error["hint"]).split('`').nth(1).unwrap_or_else(|| panic!("{error}"));
    world.sh(&format!("! {hint}"));
    assert_eq!(world.git(&["rev-parse", "CHERRY_PICK_HEAD"]), result["head"]);
    world.rlctl(&["apply"]).exits(exit::FAILED);
}

#[test]
fn an_ignored_file_is_not_overwritten() {
    let world = world("");
    world.script("fix", "echo theirs >local.cfg").fix(&[]);
    world.sh("echo local.cfg >>.git/info/exclude; echo mine >local.cfg");
    let before = world.belongings();
    world.rlctl(&["apply"]).exits(exit::FAILED).says("overwritten in local.cfg");
    assert_eq!(world.belongings(), before);

    world.sh("rm local.cfg");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.read("local.cfg"), "theirs\n");
}

#[test]
fn undo_reverts_what_was_built_on_or_pushed() {
    let world = world("git init -q --bare ../remote; git remote add origin ../remote");
    world.fix(&["--apply"]);
    world.sh("git push -q origin feat");
    world.rlctl(&["undo"]).exits(0);
    assert_eq!(world.sh("git log --format=%s origin/feat.."), "Revert \"Mend BUG alpha\"");

    world.rlctl(&["apply"]).exits(0);
    world.sh("echo more >more; save Later");
    world.rlctl(&["undo"]).exits(0);
    assert_eq!(world.sh("git diff --name-only feat~5; cat app.txt"), "more\nstart\nBUG alpha");
}

#[test]
fn fixes_outlive_their_branch_and_a_garbage_collection() {
    let world = world("");
    let result = world.fix(&[]);
    world.sh("git switch -q main; git branch -qD feat
        git reflog expire --expire=now --all; git gc -q --prune=now");
    let error = world.json(&["apply", "1"])["error"].clone();
    has(&error["message"], "no branch named");
    has(&error["hint"], "`git cherry-pick ");
    world.sh(text(&error["hint"]).split('`').nth(1).unwrap_or_else(|| panic!("{error}")));
    world.rlctl(&["apply", "1"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "feat"]), result["head"]);
}

#[test]
fn a_loop_on_uncommitted_work_or_a_detached_head_applies_to_no_other_branch() {
    for (arrange, scope) in
        [("git switch -q --detach", "branch"), ("echo more >more", "working-tree")]
    {
        let world = world(arrange);
        world.fix(&["--scope", scope]);
        world.sh("git switch -qc other");
        let before = world.belongings();
        world.rlctl(&["apply", "1"]).exits(exit::FAILED).says("git switch");
        assert_eq!(world.belongings(), before);
    }
}

#[test]
fn a_wait_fails_if_the_apply_does_and_no_move_is_claimed_that_was_not_made() {
    let world = world("echo mine >>app.txt");
    world.rlctl(&["start", "--wait", "--apply"]).exits(exit::FAILED).says("could not be applied");
    world.sh("git checkout -q app.txt");
    let again = world.rlctl(&["start", "--wait", "--no-fix"]);
    has(&again.stderr, "loop 1 has unapplied fixes for the same code");
    assert_eq!(world.json(&["status", "1"])["next"], "rlctl apply 1");

    world.sh("printf 'start\\nok alpha\\n' >app.txt; save Mine");
    assert_eq!(world.json(&["status", "1"])["next"], serde_json::Value::Null);
    for command in ["apply", "apply", "undo"] {
        world.rlctl(&[command, "1"]).exits(0).says("Nothing changed");
    }
}

#[test]
fn a_fix_that_the_user_took_back_is_not_applied_and_can_be_applied_again() {
    let edit_back = "printf 'start\\nBUG alpha\\n' >app.txt";
    for (scope, take_back) in [
        ("branch", "git reset -q --hard HEAD~1"),
        ("branch", "git revert --no-edit HEAD"),
        ("branch", &format!("{edit_back}; save Mine")),
        ("working-tree", edit_back),
    ] {
        let world = world("echo more >more");
        world.fix(&["--scope", scope, "--apply"]);
        world.sh(take_back);
        let status = world.json(&["status", "1"]);
        assert_eq!((&status["applied"], text(&status["next"])), (&false.into(), "rlctl apply 1"));
        world.rlctl(&["apply"]).exits(0).says("Applied 1 fix");
        assert_eq!(world.read("app.txt"), "start\nok alpha\n", "{take_back}");

        world.sh(take_back);
        world.rlctl(&["undo"]).exits(exit::BAD_INPUT).says("have not been applied");
        world.rlctl(&["drop", "1", "F1"]).exits(0);
    }
}

#[test]
fn a_fix_stays_applied_through_later_edits_and_rebases() {
    let world = world("");
    world.fix(&["--apply"]);
    for change in [
        "printf 'start\\nok, reworded\\n' >app.txt; save Reword",
        "git reset -q --soft HEAD~; git commit -q --amend --no-edit",
        "git switch -q main; echo x >x; save Base; git rebase -q main feat",
    ] {
        world.sh(change);
        assert_eq!(world.json(&["status", "1"])["applied"], true, "{change}");
        world.rlctl(&["apply", "1"]).exits(0).says("Nothing changed");
    }
}

#[test]
fn the_missing_one_of_two_fixes_is_applied_again() {
    let world = world("echo 'BUG beta' >other.txt; save More");
    let result = world.run(&["--apply"]);
    world.sh("git reset -q --hard HEAD~1");
    assert_eq!(world.json(&["status", "1"])["applied"], false);
    world.rlctl(&["drop", "1", "F1"]).exits(exit::BAD_INPUT).says("have been applied");
    world.rlctl(&["apply"]).exits(0).says("Applied");
    assert_eq!(world.git(&["rev-parse", "feat"]), result["head"]);
}

#[test]
fn a_fix_that_the_user_merged_by_hand_is_applied() {
    let world = world("");
    let result = world.fix(&[]);
    world.git(&["merge", "-q", text(&result["head"])]);
    assert_eq!(world.json(&["status", "1"])["applied"], true);
    world.rlctl(&["drop", "1", "F1"]).exits(exit::BAD_INPUT).says("have been applied");
    world.rlctl(&["undo"]).exits(0);
    assert_eq!(world.git(&["rev-parse", "feat"]), result["start"]);
}

#[test]
fn a_fix_that_was_reset_away_is_kept_by_gc_pushed_by_push_and_open_in_the_next_loop() {
    let world = world("git init -q --bare ../remote; git remote add origin ../remote");
    world.sh("git push -qu origin feat");
    let result = world.fix(&["--apply"]);
    world.sh("git reset -q --hard HEAD~1");
    world.rlctl(&["gc", "--older-than", "0"]).exits(0);
    world.sh("git reflog expire --expire=now --all; git gc -q --prune=now");

    let next = world.script("review", "report ''").run(&["--no-fix"]);
    has(&next["plan"]["warnings"], "loop 1 has unapplied fixes for the same code");
    assert_eq!(next["tally"]["blocking"], 1, "{next:#}");
    world.rlctl(&["push", "1"]).exits(0);
    assert_eq!(world.git(&["-C", "../remote", "rev-parse", "feat"]), result["head"]);
}
