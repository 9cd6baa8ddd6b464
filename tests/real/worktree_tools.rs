//! git-lfs and mise in rlctl's worktree, with the scripted agent.

use std::os::unix::fs::symlink;

use crate::tools;
use crate::world::{Ran, World};

/// The branch plants a bug. Both it and its base come after `script`.
fn world_with(tool: &str, script: &str) -> World {
    let world = World::new();
    symlink(tools::utility(tool), world.root.join("bin").join(tool)).unwrap();
    sh(&world, &format!("git switch -q main; {script}; git rebase -q main feat"));
    world
}

#[track_caller]
fn sh(world: &World, script: &str) -> String {
    Ran::of(world.command("sh").args(["-ec", script])).exits(0).stdout
}

#[test]
fn an_lfs_file_that_was_never_downloaded_stays_a_pointer() {
    let mut world = world_with(
        "git-lfs",
        "git lfs install; git lfs track '*.bin'; echo small >small.bin; echo huge >huge.bin
         git add -A; git commit -qm Assets",
    );
    sh(&world, "GIT_LFS_SKIP_SMUDGE=1 git clone -q \"file://$PWD\" ../clone");
    world.repo = world.root.join("clone");
    sh(&world, "git lfs pull --include small.bin");
    let objects = || sh(&world, "find .git -path '*/lfs/objects/*' -type f");
    let before = objects();
    assert_eq!(before.lines().count(), 1);

    let check = "grep -x small small.bin && grep 'oid sha256' huge.bin";
    let result = world.run(&["--base", "origin/main", "--check", check, "--apply"]);
    assert_eq!(
        (&result["check"], &result["applied"]),
        (&"passed".into(), &true.into()),
        "{result:#}"
    );
    assert_eq!(objects(), before);
    assert_eq!(sh(&world, "git status --porcelain; git diff --name-only HEAD~"), "app.txt\n");
}

#[test]
fn mise_loads_the_projects_config_for_the_check_and_not_for_a_reviewer() {
    let mut world = world_with(
        "mise",
        r#"printf '[env]\nSHOP = "open"\n' >mise.toml; git add -A; git commit -qm Tools"#,
    );
    world.set_env("MISE_OFFLINE", "1");
    // In CI, mise trusts every config.
    world.set_env("CI", "false");
    sh(&world, "mise trust");
    world.script("review", "mise exec -- sh -c 'echo shop=$SHOP' >~/reviewer 2>&1");

    let result = world.run(&["--check", "mise exec -- sh -c '[ \"$SHOP\" = open ]'"]);
    assert_eq!(result["check"], "passed", "{result:#}");
    assert_eq!(world.read("../home/reviewer"), "shop=\n");
}
