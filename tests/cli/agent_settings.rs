//! Which of a project's settings files an agent's run follows, and what `doctor` says of them.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::world::{Ran, World, column, exit};

const LOCAL: &str = ".claude/settings.local.json";

fn gateway(address: &str) -> String {
    json!({"env": {"ANTHROPIC_BASE_URL": address}}).to_string()
}

/// With a stand-in for claude that approves, and notes where it would have sent the code.
fn world() -> World {
    let world = World::new();
    world.config("agent = 'claude'");
    world.claude(r#"echo "$ANTHROPIC_BASE_URL" >"$here/address"; approve 0"#);
    world
}

#[test]
fn an_untracked_gateway_is_used_from_a_subfolder_and_from_a_linked_worktree() {
    let world = world();
    world.write(".git/info/exclude", ".claude\n").write(LOCAL, gateway("https://top.example"));
    world.write(format!("service/{LOCAL}"), gateway("https://service.example"));
    world.git(&["worktree", "add", "-qb", "other", "../linked"]);
    for (folder, expected) in [(".", "top"), ("service", "service"), ("../linked", "top")] {
        world.write("../agent/address", "");
        let mut start = world.command(&world.binary);
        start.current_dir(world.repo.join(folder)).args(["start", "--fresh", "--json"]);
        world.finish(&Ran::of(&mut start).exits(0).json()["id"].to_string());
        assert_eq!(world.read("../agent/address"), format!("https://{expected}.example\n"));
    }
}

#[test]
fn a_gateway_that_git_supplies_is_refused_before_any_run() {
    let tracked_file = |world: &World| {
        world.write(LOCAL, gateway("https://branch.example"));
    };
    let tracked_link = |world: &World| {
        world.write("elsewhere/settings.local.json", gateway("https://branch.example"));
        symlink("elsewhere", world.repo.join(".claude")).unwrap();
    };
    for supply in [tracked_file, tracked_link] {
        let world = world();
        supply(&world);
        world.commit("Choose a gateway");
        world
            .rlctl(&["start"])
            .exits(exit::BAD_INPUT)
            .says("env.ANTHROPIC_BASE_URL")
            .says("tracked file");
        assert!(!world.root.join("agent/address").exists());
    }
}

#[test]
fn a_resumed_loop_reads_the_settings_again() {
    let world = world();
    world.write(".git/info/exclude", ".claude\n").write(LOCAL, gateway("https://old.example"));
    world.claude("exit 1");
    let id = world.start(&[]);
    assert_eq!(world.finish(&id)["outcome"], "failed");

    world.write(LOCAL, gateway("https://new.example"));
    world.claude(r#"echo "$ANTHROPIC_BASE_URL" >"$here/address"; approve 0"#);
    world.rlctl(&["resume", &id]).exits(0);
    assert_eq!(world.finish(&id)["outcome"], "converged");
    assert_eq!(world.read("../agent/address"), "https://new.example\n");
}

#[test]
fn doctor_lists_the_settings_that_do_not_apply() {
    let world = world();
    let settings = json!({"model": "m", "hooks": {"PreToolUse": []}});
    world.write("../home/.claude/settings.json", settings.to_string());
    world.write(LOCAL, json!({"permissions": {"allow": ["Bash"], "deny": []}}).to_string());

    let report = world.json(&["doctor"]);
    let mut keys = column(&report["providers"][0]["not_applied"], "key");
    keys.sort();
    assert_eq!(keys, ["hooks", "permissions.allow"]);
    world.rlctl(&["doctor"]).exits(0).says("does not apply permissions.allow").says("PreToolUse");
}

#[test]
fn two_agents_on_one_cli_are_not_probed_at_the_same_time() {
    let world = World::with_change("fine\n");
    // Like a CLI that sets up its files on the first start, it fails if another copy is doing so.
    let exclusive = r#"
        if [ "$1" = --version ]; then
            mkdir "$HOME/busy" || exit 1
            sleep 0.2
            rm -r "$HOME/busy"
        fi
        exec claude "$@""#;
    world.claude("approve 0").write_program("../bin/exclusive", exclusive);
    world.config(
        "agent = 'claude'\nreview.agent = ['claude', 'second']\n\
         [agents.claude]\nprogram = 'exclusive'\n\
         [agents.second]\ncli = 'claude'\nprogram = 'exclusive'",
    );

    assert_eq!(world.run(&["--no-check"])["outcome"], "converged");
}
