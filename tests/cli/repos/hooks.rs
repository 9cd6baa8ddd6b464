//! Commit hooks run on the worktree, or their absence is reported.

use super::{has, runs, text, world};
use crate::world::column;

const PRE_COMMIT: &str = ".git/hooks/pre-commit";

#[test]
fn huskys_ignored_hooks_run_and_setup_cannot_change_the_users_config() {
    let world = world(
        "mkdir -p .husky/_; echo '*' >.husky/_/.gitignore
        git config core.hooksPath .husky/_",
    );
    world.write_program(".husky/_/pre-commit", r#"tail -1 "${0%/*}/../../app.txt" >~/hooked"#);
    let before = world.belongings();
    let setup = "git config core.hooksPath elsewhere; git config user.name Setup
        touch \"$(git rev-parse --git-common-dir)/hooks/pre-push\"";
    let result = world.fix(&["--setup", setup]);
    assert_eq!(world.sh("cat ~/hooked"), "ok alpha");
    assert_eq!(world.git(&["log", "-1", "--format=%an", text(&result["head"])]), "Test");
    assert_eq!(world.belongings(), before);

    world.rlctl(&["discard"]).exits(0);
    world.sh("rm -r .husky");
    has(&world.fix(&[])["notes"], "no commit hooks ran: core.hooksPath names .husky/_");
}

#[test]
fn hooks_named_by_their_full_path_act_on_the_worktree() {
    let world = world("");
    world.write_program("hooks/pre-commit", r#"cd "${0%/*}/.."; echo tidy >>app.txt; git add -u"#);
    world.sh("save Hooks; git config core.hooksPath \"$PWD/hooks\"");
    let before = world.belongings();
    world.fix(&[]);
    assert_eq!(world.belongings(), before);
    world.rlctl(&["diff"]).says("+ok alpha\n+tidy\n");
}

#[test]
fn the_check_runs_on_what_a_hook_committed() {
    let world = world("");
    world.write_program(PRE_COMMIT, "echo staged >>app.txt; git add -u; echo unstaged >>app.txt");
    world.write_program(".git/hooks/commit-msg", r#"printf '\nTicket: 7\n' >>"$1""#);
    world.write_program(".git/hooks/post-commit", "git config my.key theirs && touch ~/set");
    world.fix(&["--apply", "--check", "cp app.txt ~/checked"]);
    assert_eq!(world.sh("rm ~/set; git config --default unset my.key"), "unset");
    assert_eq!(world.read("app.txt"), "start\nok alpha\nstaged\n");
    assert_eq!(world.read("../home/checked"), world.read("app.txt"));
    assert_eq!(world.git(&["log", "-1", "--format=%b"]), "Ticket: 7");
}

#[test]
fn a_hook_that_reformats_and_fails_once_gets_its_way() {
    let world = world("");
    world.write_program(PRE_COMMIT, "grep -q tidy app.txt || { echo tidy >>app.txt; exit 1; }");
    let result = world.fix(&["--apply"]);
    assert_eq!((runs(&result, "fix"), runs(&result, "commit")), (1, 2));
    assert_eq!(world.read("app.txt"), "start\nok alpha\ntidy\n");
}

#[test]
fn a_hook_that_always_fails_is_quoted_and_the_work_is_kept_under_a_ref() {
    let world = world("");
    world.write_program(PRE_COMMIT, "echo again >>app.txt; echo lint says no; exit 1");
    let result = world.run(&[]);
    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
    assert_eq!((runs(&result, "fix"), runs(&result, "commit")), (2, 4));
    has(&world.calls("fix")[1]["prompt"], "lint says no");

    let reason = text(&result["findings"][0]["reason"]);
    has(reason, "lint says no");
    let kept = reason.split("kept as ").nth(1).unwrap().split(')').next().unwrap();
    world.sh("git gc -q --prune=now");
    has(world.git(&["show", &format!("{kept}:app.txt")]), "ok alpha");
    has(world.git(&["for-each-ref", "--contains", kept]), "refs/rlctl/");
}

#[test]
fn hooks_find_the_branch_checked_out_and_the_user_can_still_switch_to_it() {
    let world = world("git branch -m feat/SHOP-7; git switch -q main");
    // Like lint-staged, this one does not rely on git's variables.
    let refuse_detached = "unset GIT_DIR GIT_INDEX_FILE; git symbolic-ref -q HEAD || exit 1";
    world.write_program(PRE_COMMIT, &format!("{refuse_detached}; {}", world.hold("hook")));
    let add_ticket = r#"printf '\nRefs: %s\n' "$(git branch --show-current | cut -d/ -f2)" >>"$1""#;
    world.write_program(".git/hooks/commit-msg", add_ticket);
    let tip = world.git(&["rev-parse", "feat/SHOP-7"]);

    let id = world.start(&["feat/SHOP-7"]);
    world.held("hook", 1);
    world.git(&["switch", "-q", "feat/SHOP-7"]);
    world.release("hook");
    let result = world.fixed(&id);
    assert_eq!(world.git(&["log", "-1", "--format=%b", text(&result["head"])]), "Refs: SHOP-7");
    assert_eq!(world.git(&["rev-parse", "feat/SHOP-7"]), tip);
    assert_eq!(world.git(&["reflog", "feat/SHOP-7", "--grep-reflog=Mend"]), "");
}

#[test]
fn a_hook_that_pushes_each_commit_publishes_no_fix() {
    let world = world(
        "git init -q --bare ../one.git; git remote add one ../one.git; git push -qu one feat
         git init -q --bare ../two.git; git remote add two ../none.git
         git remote set-url one \"$PWD/../one.git\"; git remote set-url --push two \"$PWD/../two.git\"",
    );
    world.write_program(".git/hooks/post-commit", "git push; git push two HEAD; touch ~/hooked");
    let published = || world.sh("git ls-remote ../one.git; git ls-remote ../two.git");
    let before = published();
    world.fix(&[]);
    world.sh("test -e ~/hooked");
    assert_eq!(published(), before);
}
