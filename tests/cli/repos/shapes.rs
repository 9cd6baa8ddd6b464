//! The shapes that a repository and its checkout can have.

use super::{has, text, world};
use crate::world::{World, exit};

/// A whole loop, `apply` and `undo`, in the current folder.
#[track_caller]
fn round_trip(world: &World) {
    let result = world.fix(&[]);
    for (command, tip, line) in [("apply", "head", "ok alpha"), ("undo", "start", "BUG alpha")] {
        world.rlctl(&[command]).exits(0);
        let expected = format!("{}\n{line}", text(&result[tip]));
        assert_eq!(world.sh("git rev-parse HEAD; git status -s; tail -1 app.txt"), expected);
    }
}

#[test]
fn a_linked_worktree_has_its_own_branch_reviewed() {
    let mut world = world("git switch -q main; git worktree add -q ../linked feat");
    world.enter("linked");
    round_trip(&world);
    has(world.prompt("review"), "+BUG alpha");
    assert_eq!(world.read("../repo/app.txt"), "start\n");
}

#[test]
fn a_bare_repository_works_from_a_sibling_worktree_and_from_itself() {
    let mut world =
        world("git clone -q --bare . ../bare; git -C ../bare worktree add -q ../tree feat");
    world.enter("tree");
    round_trip(&world);
    world.enter("bare");
    world.fix(&["feat", "--apply"]);
    has(world.read("../tree/app.txt"), "ok alpha");
    world.rlctl(&["start", "--scope", "working-tree"]).exits(exit::BAD_INPUT).says("bare");
}

#[test]
fn a_detached_head_moves_and_no_branch_does() {
    let world = world("git switch -q --detach");
    world.fix(&["--apply"]);
    assert_eq!(world.sh("git log --format=%s feat..; git branch --show-current"), "Mend BUG alpha");
}

#[test]
fn a_rebase_in_progress_holds_up_start_and_apply() {
    let world = world("");
    world.fix(&[]);
    world.sh("! git rebase -q --exec false main");
    let before = world.belongings();
    world.rlctl(&["start"]).exits(exit::BAD_INPUT).says("finish or abort the rebase");
    world.rlctl(&["apply"]).says("finish or abort the rebase");
    assert_eq!(world.belongings(), before);
    world.sh("git rebase --abort");
    world.rlctl(&["apply"]).exits(0);
}

#[test]
fn the_git_folder_may_lie_elsewhere() {
    round_trip(&world("git init -q --separate-git-dir ../store"));
}

#[test]
fn a_submodule_is_a_repository_like_any_other() {
    let mut world = world(
        "git switch -q main; git init -q ../outer; cd ../outer
        git -c protocol.file.allow=always submodule -q add ../repo inner; save Outer
        git -C inner switch -q feat",
    );
    world.enter("outer/inner");
    round_trip(&world);
}

#[test]
fn sha_256_and_reftable_work() {
    // Reftable came with git 2.45. An older one disregards the variable.
    let mut world = world(
        "GIT_DEFAULT_REF_FORMAT=reftable git init -q --object-format=sha256 ../new
        git fast-export --all | git -C ../new fast-import --quiet; cd ../new; git switch -q feat
        git config -f ~/work user.name Work; git config includeIf.onbranch:feat.path '~/work'",
    );
    world.enter("new");
    round_trip(&world);
    world.sh("echo x >x; save Moved; git switch -q main");
    world.rlctl(&["apply", "1"]).exits(0).says("replayed");
    assert_eq!(world.sh("git log -1 --format='%an %cn' feat"), "Work Work");
}

#[test]
fn a_sparse_checkout_gets_a_full_worktree_and_stays_sparse() {
    let world = world(
        "mkdir far; mv app.txt far; echo needed >far/data; save Move
        git sparse-checkout set --sparse-index near",
    );
    world.fix(&["--apply", "--check", "test -f far/data"]);
    assert_eq!(
        world.sh("ls; git status -s; git show feat:far/app.txt"),
        "check.sh\nstart\nok alpha"
    );
}

#[test]
fn a_partial_clone_works_or_names_the_fetch_that_cures_it() {
    let mut world = world(
        "git switch -q main; mkdir far; echo data >far/data; save Far
        git rebase -q main feat; git config uploadpack.allowFilter true
        git switch -q main; git clone -q -b feat --filter=blob:none --sparse \"file://$PWD\" ../clone",
    );
    world.enter("clone");
    // The base's version of a changed file is missing, and so is a file outside the sparse cone.
    for _ in 0..2 {
        let ran = world.rlctl(&["start", "--wait", "--json"]);
        has(&ran, "git fetch --refetch --no-filter");
        world.sh("git diff origin/main");
    }
    assert!(world.calls("review").is_empty());
    world.sh("git fetch -q --refetch --no-filter");
    round_trip(&world);
}

#[test]
fn a_shared_core_worktree_leads_no_run_to_the_users_files() {
    let world = world(
        "git config core.worktree \"$PWD\"; git config extensions.worktreeConfig true
        echo mine >>app.txt",
    );
    let before = world.belongings();
    world.fix(&["--check", "git reset -q --hard"]);
    assert_eq!(world.belongings(), before);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs a disk that tells the cases apart")]
fn names_that_differ_only_in_case_are_reported_before_any_spend() {
    let world = world("echo a >Notes.md; echo b >notes.md; save Notes");
    assert_eq!(world.plan(&[])["warnings"], serde_json::json!([]));
    world.sh("git config core.ignoreCase true");
    has(&world.plan(&[])["warnings"], "Notes.md and notes.md differ only in case");

    // On a file system that ignores case, the daemon's lock file is also found by this name.
    world.write("../state/DAEMON.LOCK", "");
    world.rlctl(&["start"]).exits(exit::BAD_INPUT).says("cannot hold both").says("git mv");
}
