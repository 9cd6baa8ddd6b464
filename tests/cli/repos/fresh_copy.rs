//! A pass holds for a fresh copy of the commit, whatever earlier runs left in the worktree.

use super::*;

/// The check needs `helper.txt`, wherever `where.cfg` says that it is.
fn with_helper() -> World {
    let world = world(
        "printf '%s\n' lib deps .env >.gitignore; echo helps >helper.txt; echo helper.txt >where.cfg
        save 'Add a helper'",
    );
    world.configure("check = 'grep helps \"$(cat where.cfg)\"'");
    world
}

#[test]
fn a_file_that_is_moved_out_of_the_commit_is_missed_by_the_check() {
    let moves = [
        "mkdir lib; mv helper.txt lib/; echo lib/helper.txt >where.cfg",
        "mkdir lib; ln helper.txt lib/; rm helper.txt; ln -s lib/helper.txt .",
        "mkdir -p lib/__pycache__; mv helper.txt lib/__pycache__/; echo lib/*/* >where.cfg",
        "mkdir new; echo '*' >new/.gitignore; mv helper.txt new/; echo new/helper.txt >where.cfg",
    ];
    for script in moves {
        let world = with_helper();
        let result = world.script("fix", script).run(&[]);
        assert_eq!(result["outcome"], "unresolved", "{script}: {result:#}");
        has(&result["findings"][0]["reason"], "the check fails with the fix");
    }
}

#[test]
fn a_check_does_not_pass_on_what_its_last_run_left() {
    let world = world("echo fine >app.txt; touch wants-snapshot; save 'Add a snapshot test'");
    let check = "test ! -e wants-snapshot || test -e a.snap || { touch a.snap; false; }";
    let result = world.run(&["--no-fix", "--check", check]);
    assert_eq!((text(&result["outcome"]), text(&result["check"])), ("unresolved", "failed"));

    world.script("work", "echo $round >n.txt");
    world
        .rlctl(&["until", "Go", "--check", check, "--max-rounds", "2", "--wait"])
        .says("round cap");
    assert_eq!(world.json(&["result", "2"])["check"], "failed");
}

#[test]
fn setup_runs_again_when_a_run_has_changed_what_it_made() {
    let edits = [
        ("echo patched >deps/a", 2),
        ("cp -p deps/a ~/a; echo packed >deps/a; touch -r ~/a deps/a", 2),
        ("rm deps/a", 2),
        ("chmod 700 deps/a", 2),
        ("echo more >deps/b", 1),
        ("cat deps/a", 1),
    ];
    for (edit, setups) in edits {
        let world = with_helper();
        let setup = "mkdir deps && echo intact >deps/a";
        let check = "test \"$(cat deps/*)\" = intact && test ! -x deps/a";
        let result = world.script("fix", edit).fix(&["--setup", setup, "--check", check]);
        assert_eq!(runs(&result, "setup"), setups, "{edit}");
        assert_eq!(result["check"], "passed", "{edit}");
    }
}

#[test]
fn a_dependency_that_a_fix_drops_is_gone_for_its_check() {
    let world = with_helper();
    world.sh("echo left-pad >requirements.txt; save Require");
    let setup = "mkdir -p deps; for name in $(cat requirements.txt); do touch deps/$name; done";
    world.script("fix", ": >requirements.txt");
    let result = world.run(&["--setup", setup, "--check", "test -e deps/left-pad"]);
    assert_eq!(result["outcome"], "unresolved", "{result:#}");
}

#[test]
fn only_runs_that_may_build_get_the_copied_files_and_each_gets_them_unchanged() {
    let world = with_helper();
    world.sh("echo secret >.env");
    world.configure("copy = ['.env']\ncheck = 'echo check $(cat .env) >>~/seen'");
    let look = "echo $role $(cat .env) >>~/seen";
    world.script("review", look).script("triage", look);
    world.script("fix", &format!("{look}; echo edited >.env")).fix(&[]);
    let seen = ["check secret", "review", "triage", "fix secret", "check secret", "review"];
    assert_eq!(world.sh("cat ~/seen"), seen.join("\n"));
    assert_eq!(world.sh("cat .env; grep -rlx secret ../state || true"), "secret");
}

#[test]
fn what_setup_adds_to_a_copied_file_outlasts_the_reviews() {
    let world = with_helper();
    world.sh("echo secret >.env");
    world.configure("copy = ['.env']\nsetup = 'echo port >>.env'\ncheck = 'grep port .env'");
    assert_eq!(runs(&world.fix(&[]), "setup"), 1);
}

#[test]
fn a_file_left_inside_a_submodule_is_removed_too() {
    let world = world(
        "git init -q ../inner; (cd ../inner; echo '*.log' >.gitignore; save Inner)
        git -c protocol.file.allow=always submodule add -q ../inner inner; save 'Add inner'",
    );
    let result = world.fix(&["--check", "test ! -e inner/a.log && touch inner/a.log"]);
    assert_eq!(result["check"], "passed");
}
