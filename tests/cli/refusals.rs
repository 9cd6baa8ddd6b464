//! Bad input is refused before any spend, with its cause and its hint.

use crate::world::{World, exit};

#[track_caller]
fn refuses(world: &World, flags: &[&str], kind: &str, cause: &str, hint: &str) {
    let args = [&["start"], flags].concat();
    let text = world.rlctl(&args).exits(exit::BAD_INPUT).says(cause).says(hint);
    assert_eq!(text.stdout, "");
    let json = world.rlctl(&[&args[..], &["--json"]].concat()).exits(exit::BAD_INPUT).says(cause);
    assert_eq!((&json.json()["error"]["kind"], &*json.stderr), (&kind.into(), ""));
    assert!(world.calls("review").is_empty());
}

#[test]
fn a_place_with_no_change_to_review() {
    let world = World::empty_in(&std::env::temp_dir());
    refuses(
        &world,
        &["-C", "../home"],
        "not_a_repository",
        "not in a git repository",
        "run this inside",
    );
    refuses(&world, &["-C", "../nowhere"], "invalid_input", "nowhere", "-C");
    refuses(&world, &[], "nothing_to_review", "no commits", "commit");

    let world = World::new();
    refuses(&world, &["--base", "mian"], "invalid_input", "mian", "--base");
    refuses(&world, &["faet"], "invalid_input", "faet", "did you mean \"feat\"");
    world.git(&["switch", "-qc", "idle", "main"]);
    refuses(&world, &[], "nothing_to_review", "nothing to review", "--base");
    world.write("app.txt", "unsaved");
    refuses(&world, &[], "nothing_to_review", "no committed changes", "--scope working-tree");
    assert_eq!(world.json(&["status"])["loops"], serde_json::json!([]));
}

#[test]
fn bad_numbers_and_flags() {
    let world = World::new();
    let cases = [
        ("--max-rounds", "0", "from 1 up"),
        ("--max-rounds", "-3", "from 1 up"),
        ("--max-rounds", "2.5", "whole number"),
        ("--max-cost", "NaN", "a number"),
        ("--max-cost", "-1", "negative"),
        ("--max-cost", "inf", "a number"),
        ("--max-time", "10", "10m"),
        ("--run-timeout", "soon", "90s"),
        ("--max-round", "3", "--max-rounds"),
    ];
    for (flag, value, hint) in cases {
        refuses(&world, &[flag, value], "invalid_input", flag, hint);
    }
    refuses(&world, &["--protect", "a[b"], "invalid_config", "a[b", "protect");
    refuses(&world, &["--check", " "], "invalid_config", "check", "false");
    refuses(&world, &["--guidelines", "none.md"], "invalid_input", "none.md", "No such file");
}

#[test]
fn a_config_that_is_misspelt_or_turns_loops_off() {
    let mut world = World::new();
    world.config("[limits]\nmax_round = 3");
    refuses(&world, &[], "invalid_config", "config.toml:4", "max_rounds");
    world.config("enabled = false");
    refuses(&world, &[], "disabled", "enabled = false", "config.toml:3");
    world.config("");
    world.set_env("RLCTL_NESTED", "1");
    refuses(&world, &[], "disabled", "RLCTL_NESTED", "your own shell");
}

#[test]
fn no_agent_that_is_ready() {
    let world = World::new();
    refuses(&world, &["--agent", "cluade"], "invalid_config", "cluade", "use `claude`");
    refuses(&world, &["--agent", "codex"], "agent_unavailable", "codex", "npm install");
    world.write("../state/config.toml", "");
    refuses(&world, &[], "agent_unavailable", "no agent is installed", "rlctl demo");
}

#[test]
fn a_loop_or_a_finding_that_does_not_exist() {
    let world = World::new();
    world
        .rlctl(&["result"])
        .exits(exit::BAD_INPUT)
        .says("this branch has no loop")
        .says("rlctl start");
    for command in ["status", "result", "wait", "cancel", "resume", "apply", "diff", "logs"] {
        for id in ["7", "18446744073709551615"] {
            let error =
                &world.rlctl(&[command, id, "--json"]).exits(exit::BAD_INPUT).json()["error"];
            assert_eq!(error["kind"], "not_found", "{command} {id}");
        }
    }
    world.run(&[]);
    world.rlctl(&["drop", "1", "F9"]).exits(exit::BAD_INPUT).says("F9").says("rlctl result 1");
    world.rlctl(&["drop", "1", "first"]).exits(exit::BAD_INPUT).says("F1 or F2");
    world.rlctl(&["dismiss", "1", "F1", "--why", " "]).exits(exit::BAD_INPUT).says("--why");
}
