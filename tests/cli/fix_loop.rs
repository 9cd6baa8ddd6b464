//! The main job, from `start` to `apply`.

use serde_json::json;

use crate::world::{World, column, exit};

#[test]
fn real_findings_get_one_commit_each_and_the_loop_converges() {
    let world = World::with_change("BUG alpha\nFALSE beta\nBUG gamma\n");
    let start = world.git(&["rev-parse", "HEAD"]);
    let result = world.run(&[]);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["findings"], "id"), ["F1", "F2", "F3"]);
    assert_eq!(column(&result["findings"], "status"), ["fixed", "rejected", "fixed"]);
    assert_eq!((&result["start"], &result["next"]), (&json!(start), &json!("rlctl apply 1")));
    // A rejection takes two triages, and two more once the fixes have changed the lines around it.
    assert_eq!(world.call_counts(), json!({"review": 4, "triage": 6, "fix": 2, "verify": 0}));
    assert_eq!(result["cost"], json!({"usd": 0.12, "estimated": false}));

    assert_eq!(world.git(&["rev-parse", "HEAD"]), start);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert!(world.taken_worktrees().is_empty());
    world.rlctl(&["diff"]).exits(0).says("-BUG alpha\n+ok alpha\n").says("+ok gamma\n");
    assert!(!world.rlctl(&["diff", "1", "F3"]).says("+ok gamma").stdout.contains("+ok alpha"));

    world.rlctl(&["apply"]).exits(0).says("Applied 2 fixes to feat");
    assert_eq!(world.read("app.txt"), "start\nok alpha\nFALSE beta\nok gamma\n");
    assert_eq!(world.git(&["log", "-2", "--format=%s"]), "Mend BUG gamma\nMend BUG alpha");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), result["head"]);
}

#[test]
fn reviews_and_triages_run_side_by_side() {
    let world = World::with_change("BUG alpha\nBUG beta\nBUG gamma\n");
    world.script("review", "hold review").script("triage", "hold triage");
    let id = world.start(&[]);
    world.held("review", 2);
    world.release("review");
    world.held("triage", 3);
    world.release("triage");
    assert_eq!(world.finish(&id)["outcome"], "converged");
}

#[test]
fn a_fix_that_breaks_the_check_is_tried_again_with_the_evidence_then_rolled_back() {
    let world = World::with_change("BUG alpha\nfiller\nfiller\nfiller\nBUG beta\n");
    world.script("fix", r#"[ "$title" = "BUG beta" ] || echo BROKEN build >new.txt"#);
    let result = world.run(&[]);

    assert_eq!(result["outcome"], "unresolved", "{result:#}");
    assert_eq!(column(&result["findings"], "status"), ["unresolved", "fixed"]);
    assert!(
        column(&json!(world.calls("fix")), "prompt").iter().any(|p| p.contains("BROKEN build"))
    );
    assert!(!world.rlctl(&["diff"]).says("+ok beta").stdout.contains("BROKEN"));
    world.rlctl(&["result"]).exits(exit::FINDINGS_REMAIN).says("Still to fix");
}

#[test]
fn each_cap_ends_the_loop_and_resume_can_raise_it() {
    let cases = [
        ("round_cap", ["--max-rounds", "1"], ["--max-rounds", "5"]),
        ("cost_cap", ["--max-cost", "0.02"], ["--max-cost", "$1"]),
        ("time_cap", ["--max-time", "1s"], ["--max-time", "5 min"]),
    ];
    for (outcome, low, high) in cases {
        let world = World::new();
        if outcome == "time_cap" {
            world.script("review", "hold slow");
        }
        let result = world.run(&low);
        assert_eq!(result["outcome"], outcome, "{result:#}");
        assert!(result["cost"]["usd"].as_f64() <= result["plan"]["max_cost"].as_f64());
        world
            .rlctl(&["result"])
            .exits(exit::LIMIT_REACHED)
            .says(&format!("rlctl resume 1 {}", low[0]));

        world.release("slow");
        world.rlctl(&[&["resume", "--wait"], &high[..]].concat()).exits(0).says("converged");
    }
}

#[test]
fn an_agent_that_hangs_meets_its_idle_or_its_total_limit() {
    let cases = [
        ("hold silent", "--idle-timeout", "idle"),
        ("while :; do echo thinking; sleep 0.05; done", "--run-timeout", "timed_out"),
    ];
    for (script, flag, failure) in cases {
        let world = World::new();
        world.script("review", script);
        let result = world.run(&["--no-check", flag, "0.5s"]);
        assert_eq!(result["outcome"], "failed", "{result:#}");
        assert_eq!(column(&result["runs"], "failure"), [failure, failure]);
        assert_eq!(result["cost"], json!({"usd": 0.2, "estimated": true}));
    }
}

#[test]
fn agent_model_and_effort_are_set_per_role() {
    let world = World::new();
    let roles = "[review]\nagent = 'other'\nmodel = 'big'\n[triage]\neffort = 'low'\n";
    world.config(&format!("{roles}[agents.other]\ncommand = {}", world.agent()));
    let result = world.run(&["--model", "small"]);

    let route = |role| ["model", "effort"].map(|key| world.calls(role)[0][key].clone());
    assert_eq!(route("review"), [json!("big"), json!(null)]);
    assert_eq!(route("triage"), [json!("small"), json!("low")]);
    assert_eq!(route("fix"), [json!("small"), json!(null)]);
    assert_eq!(column(&result["runs"], "agent")[1..4], ["other", "other", "scripted"]);
}

#[test]
fn later_layers_of_config_win() {
    let world = World::new();
    world.git(&["switch", "-q", "main"]);
    let project = "[limits]\nmax_rounds = 7\nmax_cost = 7\nmax_time = '7h'\n";
    world.write(".review-loop/config.toml", project).commit("Configure");
    world.git(&["rebase", "-q", "main", "feat"]);
    let user = "[limits]\nmax_rounds = 6\nmax_cost = 6\nmax_time = '6h'\nclean_reviews = 1\n";
    let own = "limits.max_cost = 8\nlimits.max_time = '8h'";
    world.config(&format!("{user}[projects.{:?}]\n{own}", world.repo));

    let result = world.run(&["--max-time", "9h"]);
    let plan = ["max_rounds", "max_cost", "max_time"].map(|key| &result["plan"][key]);
    assert_eq!(plan, [&json!(7), &json!(8.0), &json!("9h")]);
    assert_eq!(column(&result["rounds"], "reviews"), ["1", "1"]);
}

#[test]
fn logs_give_each_runs_transcript_and_prompt() {
    let world = World::new();
    world.run(&[]);
    world.rlctl(&["logs"]).exits(0).says("triage of F1 by scripted").says("review of round 2");
    world.rlctl(&["logs", "--role", "fix", "--stream", "stdin"]).exits(0).says("+BUG alpha");
    assert_eq!(world.json(&["logs", "--list", "--role", "review"])["runs"][3]["round"], 2);
    world.rlctl(&["logs", "--run", "999"]).exits(exit::BAD_INPUT).says("--list");
}

#[test]
fn the_demo_needs_no_account_and_calls_its_agent_scripted() {
    let mut world = World::empty_in(&std::env::temp_dir());
    world.set_env("TMPDIR", world.root.join("home").display());
    world.write("../home/.gitconfig", "[commit]\ngpgsign = true\n");
    let demo = world.rlctl(&["demo"]).exits(0).says("agent is scripted").says("converged");
    demo.says("Ship free from 5000 up").says("rejected").says("`sh test.sh` passed");
    assert_eq!(std::fs::read_dir(world.root.join("home")).unwrap().count(), 1);
    assert!(!world.state().join("rlctl.db").exists());
}

#[test]
fn parallel_triages_share_the_start_of_their_prompts() {
    let world = World::with_change("BUG alpha\n\n\n\n\nFALSE beta\n");
    world.run(&["--no-fix", "--clean-reviews", "1"]);
    let prompts = column(&world.calls("triage").into(), "prompt");
    let [first, second, ..] = &prompts[..] else { panic!("{prompts:?}") };
    let shared = first.chars().zip(second.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a);
    let shared: String = shared.collect();
    assert_ne!(first, second);
    assert!(shared.contains("+FALSE beta") && shared.contains("Set `regression`"), "{shared}");
}
