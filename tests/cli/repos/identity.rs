//! A fix is committed as the user would commit it on that branch: by name, signed and hooked.

use super::{SIGNING_KEY, has, text, world};
use crate::world::{World, exit};

/// Settings that only some condition brings in.
const WORK: &str = "mkdir ~/hooks; printf '#!/bin/sh\\ntouch ~/hooked' >~/hooks/pre-commit
    chmod +x ~/hooks/pre-commit
    git config -f ~/work user.email work@example.invalid
    git config -f ~/work core.hooksPath '~/hooks'; printf '[commit]\\ngpgSign\\n' >>~/work";

#[track_caller]
fn assert_by_work(world: &World, commit: &str) {
    let emails = world.git(&["log", "-1", "--format=%ae %ce", commit]);
    assert_eq!(emails, "work@example.invalid work@example.invalid");
    has(world.git(&["cat-file", "commit", commit]), "BEGIN SSH SIGNATURE");
}

#[test]
fn settings_for_the_branch_hold_when_it_is_checked_out_nowhere() {
    let world =
        world(&format!("{SIGNING_KEY}; {WORK}; git config includeIf.onbranch:feat.path '~/work'"));
    let id = world.script("fix", "hold fix").start(&[]);
    world.held("fix", 1);
    world.sh("echo more >more; save More; git switch -q main; rm ~/hooked");
    world.release("fix");
    assert_by_work(&world, text(&world.fixed(&id)["head"]));
    world.sh("test -e ~/hooked");

    world.sh("git switch -q feat; echo later >later; save Later; git switch -q main");
    world.rlctl(&["apply", &id]).exits(0).says("replayed");
    assert_by_work(&world, "feat");
    world.rlctl(&["gc"]).exits(0);
    assert_eq!(world.sh("find .git -name 'rlctl-*'"), "");
}

#[test]
fn settings_for_one_worktree_or_one_git_folder_hold() {
    let conditions = [
        "git config extensions.worktreeConfig true; git config --worktree include.path '~/work'",
        "git config --global \"includeIf.gitdir:$(git rev-parse --git-dir).path\" '~/work'",
    ];
    for condition in conditions {
        let mut world = world(&format!(
            "{SIGNING_KEY}; {WORK}; git switch -q main; git worktree add -q ../linked feat
             cd ../linked; {condition}"
        ));
        world.enter("linked");
        assert_by_work(&world, text(&world.fix(&[])["head"]));
        world.sh("test -e ~/hooked");
    }
}

#[test]
fn signing_that_fails_or_hangs_pauses_the_loop_and_keeps_the_fix() {
    let faults = [
        ("git config gpg.ssh.program false", "failed to write commit"),
        ("git config gpg.ssh.program ~/hang", "timed out"),
        ("git config --unset user.signingKey", "signingkey"),
    ];
    for (fault, cause) in faults {
        let world = world(&format!("{SIGNING_KEY}; git config commit.gpgSign true; {fault}"));
        world.write_program("../home/hang", "sleep 600").write_program(".git/hooks/pre-commit", "");
        let id = world.script("fix", "hold fix").start(&[]);
        world.held("fix", 1);
        if cause == "timed out" {
            world.rlctl(&["edit", "--run-timeout", "5s"]).exits(0);
        }
        world.release("fix");
        let result = world.finish(&id);
        assert_eq!(result["pause"], "signing", "{result:#}");
        assert_eq!(result["head"], result["start"]);
        has(&result["reason"], "could not sign the commit");
        has(&result["reason"], cause);

        world.sh("git config gpg.ssh.program ssh-keygen; git config user.signingKey ~/key");
        world.rlctl(&["resume", "--run-timeout", "5m"]).exits(0);
        let result = world.fixed(&id);
        has(world.git(&["cat-file", "commit", text(&result["head"])]), "BEGIN SSH SIGNATURE");
        assert_eq!(world.calls("fix").len(), 1);
    }
}

#[test]
fn with_no_identity_no_agent_starts() {
    let world = world("git config --global --unset user.email; git config user.useConfigOnly true");
    world.rlctl(&["start"]).exits(exit::BAD_INPUT).says("user.email");
    world.rlctl(&["doctor"]).exits(exit::FAILED).says("user.email");
    assert!(world.calls("review").is_empty());
}
