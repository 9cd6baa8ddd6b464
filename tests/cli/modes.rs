//! Proofs, panels, maturity, review without fixes, and diffs in parts.

use serde_json::json;

use crate::world::{World, column, exit};

const PROVE: [&str; 5] =
    ["--prove", "--clean-reviews", "1", "--check", "for t in tests/*; do sh $t || exit; done"];

fn with_tests() -> World {
    let world = World::new();
    world.write("tests/old.sh", "true\n").commit("Add a test");
    world.script("reproduce", "echo '! grep BUG app.txt' >tests/new.sh; edited");
    world
}

#[test]
fn a_proven_fix_comes_with_the_test_that_failed_without_it() {
    let world = with_tests();
    let result = world.run(&PROVE);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["fixes"], "proven"), ["true"]);
    world.rlctl(&["result"]).says("proven by a test");
    world.rlctl(&["diff"]).says("+! grep BUG app.txt").says("+ok alpha");
}

#[test]
fn a_finding_stays_unresolved_unless_its_test_fails_and_is_left_intact() {
    let cases = [
        ("reproduce", "echo true >tests/new.sh; edited", "could not be reproduced"),
        ("reproduce", "edited cannot", "could not be reproduced"),
        ("fix", "echo true >tests/new.sh", "tests/new.sh"),
    ];
    for (role, script, why) in cases {
        let world = with_tests();
        world.script(role, script);
        assert_eq!(world.run(&PROVE)["fixes"], json!([]), "{script}");
        world.rlctl(&["result"]).exits(exit::FINDINGS_REMAIN).says(why);
    }
    with_tests().rlctl(&["start", "--prove", "--no-check"]).exits(exit::BAD_INPUT).says("--check");
}

#[test]
fn a_panel_pools_its_findings_and_a_member_that_fails_counts_for_nothing() {
    let world = World::new();
    let member =
        |name| format!("[agents.{name}]\ncommand = {}\nenv.WHO = '{name}'\n", world.agent());
    world.config(&["one", "two", "three"].map(member).concat());
    let only_two = r#"report "$(markers; finding 'A leak' check.sh 1)""#;
    world.script("review", &format!("case $WHO in two) {only_two} ;; three) fail other ;; esac"));
    let panel = ["--reviewer", "one", "--reviewer", "two", "--reviewer", "three"];
    let result = world.run(&[&["--no-fix"], &panel[..]].concat());

    assert_eq!(column(&result["findings"], "reported_by"), [r#"["one","two"]"#, r#"["two"]"#]);
    assert_eq!(column(&result["findings"], "status"), ["unresolved", "unresolved"]);
    assert_eq!(column(&result["rounds"], "reviews"), ["2"]);
    world.rlctl(&["result"]).exits(exit::FINDINGS_REMAIN).says("review by three failed");
}

#[test]
fn maturity_comes_from_the_flag_the_config_or_a_trailer() {
    let world = World::with_change("fine\n");
    world.script("review", r#"report "$(finding "unsafe$$" file$$ 1 high hardening)""#);
    world.script("triage", "decide skip");
    let rule = |flags: &[&str]| {
        let flags = [&["--no-fix", "--fresh", "--clean-reviews", "1"], flags].concat();
        world.run(&flags)["findings"][0]["rule"].clone()
    };
    assert_eq!(rule(&[]), "needs_triage");
    assert_eq!(rule(&["--maturity", "Prototype"]), "prototype_hardening");
    world.config("policy.maturity = 'prototype'");
    assert_eq!(rule(&[]), "prototype_hardening");
    world.config("");
    world.git(&["commit", "--allow-empty", "-m", "Try it\n\nMaturity: prototype"]);
    assert_eq!(rule(&[]), "prototype_hardening");
    assert_eq!(rule(&["--maturity", "production"]), "needs_triage");
}

#[test]
fn no_fix_gives_the_stored_verdict_for_the_same_commit_and_settings() {
    let world = World::new();
    let result = world.run(&["--no-fix"]);
    assert_eq!((&result["outcome"], &result["head"]), (&json!("unresolved"), &result["start"]));
    assert_eq!((world.calls("review").len(), world.calls("fix").len()), (2, 0));

    world
        .rlctl(&["start", "--no-fix", "--wait"])
        .exits(exit::FINDINGS_REMAIN)
        .says("stored verdict of loop 1");
    assert_eq!(world.calls("review").len(), 2);
    assert_eq!(world.run(&["--no-fix", "--fresh"])["id"], 2);
    assert_eq!(world.run(&["--no-fix", "--focus", "speed"])["id"], 3);
}

#[test]
fn however_often_a_branch_was_reviewed_new_lines_meet_the_normal_bar() {
    let world = World::with_change("old\n");
    for _ in 0..2 {
        world.run(&["--no-fix", "--fresh"]);
    }
    world.write("app.txt", "start\nold\nnew\n").commit("Add a line");
    let findings = "finding 'Stale cache' app.txt 2 medium; finding 'Lost write' app.txt 3 medium";
    world.script("review", &format!("report \"$({findings})\""));
    let result = world.run(&["--no-fix"]);
    assert_eq!(column(&result["findings"], "rule"), ["well_reviewed", "needs_triage"]);
    assert_eq!(column(&result["findings"], "status"), ["suggestion", "unresolved"]);
}

#[test]
fn a_large_diff_is_reviewed_in_parts_and_what_was_not_is_named() {
    let world = World::with_change("fine\n");
    let bulk = |name: &str, lines| format!("{name:.<99}\n").repeat(lines);
    world.write("a.dat", bulk("first", 2000)).write("b.dat", bulk("second", 2000));
    world.write("logo.png", b"\x89PNG\0").commit("Add data");
    let result = world.run(&["--clean-reviews", "1"]);
    let shown = |name| {
        column(&json!(world.calls("review")), "prompt").iter().filter(|p| p.contains(name)).count()
    };
    assert_eq!((world.calls("review").len(), shown("+first."), shown("+second.")), (2, 1, 1));
    assert!(result["reason"].as_str().unwrap().ends_with("; 1 file not reviewed"), "{result:#}");

    world.script("review", "if asked +second.; then fail other; fi");
    assert_eq!(world.run(&["--clean-reviews", "1", "--fresh"])["outcome"], "failed");

    world.script("review", "").write("b.dat", bulk("huge", 30_000)).commit("Add more");
    assert_eq!(world.run(&["--clean-reviews", "1"])["outcome"], "unresolved");
    world
        .rlctl(&["result"])
        .exits(exit::FINDINGS_REMAIN)
        .says("b.dat (too large)")
        .says("logo.png (binary)");
}

#[test]
fn a_panels_model_is_not_given_to_a_second_vendor() {
    let mut world = World::new();
    world.set_env("FAKE_LOGIN", "api_key");
    for name in ["claude", "codex"] {
        let fake = format!("{}/crates/agents/tests/fakes/{name}", env!("CARGO_MANIFEST_DIR"));
        std::os::unix::fs::symlink(fake, world.root.join("bin").join(name)).unwrap();
    }
    world.config("[review]\nagent = ['scripted', 'claude', 'codex']\nmodel = 'claude-opus-5'");

    let panel = &world.json(&["start", "--no-fix"])["plan"]["agents"]["review"];
    assert_eq!(column(panel, "agent"), ["scripted", "claude", "codex"]);
    assert_eq!(column(panel, "model"), ["claude-opus-5", "claude-opus-5", "null"]);
}

#[test]
fn each_member_of_a_panel_runs_with_its_own_model_and_effort() {
    let world = World::with_change("fine\n");
    let member = |name: &str, effort: &str| {
        let command = world.agent();
        format!("[agents.{name}]\ncommand = {command}\nmodel = '{name}-1'\neffort = '{effort}'\n")
    };
    world.config(&[member("big", "high"), member("small", "low")].concat());
    world.run(&["--no-fix", "--reviewer", "big", "--reviewer", "small"]);

    let mut calls = world.calls("review");
    calls.sort_by_key(|call| call["model"].to_string());
    assert_eq!(column(&json!(calls), "model"), ["big-1", "small-1"]);
    assert_eq!(column(&json!(calls), "effort"), ["high", "low"]);
}
