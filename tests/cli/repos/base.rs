//! The default base gives the branch's own commits, and only those.

use serde_json::json;

use super::{has, lacks, text, world};
use crate::world::{World, exit};

#[track_caller]
fn assert_base(world: &World, flags: &[&str], name: &str) {
    let plan = world.plan(flags);
    assert_eq!(json!([plan["base"], plan["commits"], plan["files"]]), json!([name, 1, 1]));
}

#[test]
fn any_trunk_will_do_be_it_local_behind_its_remote_or_a_forks_upstream() {
    let world = world("");
    assert_base(&world, &[], "main");
    for name in ["trunk", "master"] {
        world.sh(&format!(
            "git branch -m $(git branch --format='%(refname:short)' | grep -v feat) {name}"
        ));
        assert_base(&world, &[], name);
    }
    for remote in ["origin", "upstream"] {
        world.sh(&format!(
            "git remote add {remote} ../nowhere; git switch -q --detach feat~
             echo theirs >{remote}; save Theirs; git update-ref refs/remotes/{remote}/master HEAD
             git rebase -q HEAD feat"
        ));
        assert_base(&world, &[], &format!("{remote}/master"));
    }
}

#[test]
fn a_stacked_branch_starts_at_its_parent_even_after_init() {
    let world = world(
        "git switch -qc top; echo 'BUG beta' >top.txt; save Top
        git switch -q feat; echo later >later; save Later; git switch -q top",
    );
    assert_base(&world, &[], "feat");
    assert_eq!(world.json(&["init"])["base"], "main");
    world
        .rlctl(&["start", "--no-fix", "--fresh", "--wait"])
        .exits(exit::FINDINGS_REMAIN)
        .says("stacked on");
    let prompt = text(&world.calls("review").pop().unwrap()["prompt"]).to_owned();
    has(&prompt, "+BUG beta");
    lacks(&prompt, "+BUG alpha");

    assert_eq!(world.plan(&["--base", "main"])["commits"], 2);
    assert_eq!(world.plan(&["feat"])["base"], "main");
}

#[test]
fn a_shallow_clone_is_refused_with_the_fetch_that_cures_it() {
    let mut world =
        world("git switch -q main; git clone -q --depth 1 --branch feat \"file://$PWD\" ../clone");
    world.enter("clone");
    let error = world.rlctl(&["start", "--json"]).exits(exit::BAD_INPUT).json()["error"].clone();
    has(&error["message"], "shallow");
    assert!(world.calls("review").is_empty());

    world.sh(text(&error["hint"]).split('`').nth(1).unwrap());
    assert_base(&world, &[], "origin/main");
}

#[test]
fn a_shallow_clone_that_holds_the_merge_base_is_enough() {
    let mut world = world(
        "git switch -q main; echo more >more; save More; git rebase -q main feat
        git switch -q main; git clone -q --depth 2 --branch feat \"file://$PWD\" ../clone
        git -C ../clone fetch -q --depth 1 origin main:main",
    );
    world.enter("clone");
    assert_eq!(world.fix(&["--apply"])["plan"]["commits"], 1);
    assert_eq!(
        world.sh("git rev-parse --is-shallow-repository; tail -1 app.txt"),
        "true\nok alpha"
    );
}
