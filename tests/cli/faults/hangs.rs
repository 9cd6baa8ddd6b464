//! Runs that hang, flood or leave processes behind.

use serde_json::json;

use super::scene::{assert_converged, await_death, flawless, runs};
use crate::world::{column, is_alive, until};

/// Leaves a grandchild in a session of its own that ignores TERM and has cleared its environment.
#[cfg(target_os = "linux")]
const ESCAPEE: &str = r#"
    (setsid env -i /bin/sh -c 'trap "" TERM; echo $$ >>"$0"; exec "$1" 300' \
        "$here/escapees" "$(command -v sleep)" &)
    until [ -s "$here/escapees" ]; do sleep 0.01; done"#;

#[test]
fn a_result_is_kept_when_the_agent_or_its_child_stays() {
    let stays = r#"(report); echo $$ >"$here/left"; exec sleep 300"#;
    let child_stays = r#"sleep 300 & echo $! >"$here/left""#;
    for script in [stays, child_stays] {
        let world = flawless();
        world.script("review", script);
        let result = world.run_short(&[]);
        assert_converged(&result);
        assert_eq!(result["cost"], json!({"usd": 0.01, "estimated": false}));
        assert!(!is_alive(world.pids("left")[0]));
    }
}

#[test]
fn silence_meets_the_idle_limit_and_chatter_the_total_one() {
    let cases = [
        ("sleep 300", "--idle-timeout", "idle"),
        ("while :; do echo more; sleep 0.05; done", "--run-timeout", "timed_out"),
    ];
    for (script, flag, failure) in cases {
        let world = flawless();
        world.script("review", script);
        let result = world.run_short(&[flag, "0.3s"]);
        assert_eq!(result["outcome"], "failed");
        assert_eq!(result["runs"][0]["failure"], failure);
        assert_eq!(result["runs"][0]["cost"], json!({"usd": 0.1, "estimated": true}));
    }
}

#[test]
fn status_shows_the_time_since_the_last_output() {
    let world = flawless();
    world.script("review", "hold review");
    let id = world.start_short(&[]);
    world.held("review", 1);
    until("the output's time", || world.json(&["status", &id])["last_output_at"].as_i64());
    world.rlctl(&["status", &id]).says("last seen");
}

#[test]
fn a_flood_on_stderr_before_a_large_prompt_is_read_finishes() {
    let world = flawless();
    let agent = world.root.join("agent/agent.sh");
    let flood = format!("head -c 5000000 /dev/zero >&2; exec sh {agent:?}");
    world.write("../state/prompt.md", "Look closely.\n".repeat(60_000));
    world.write("large.txt", "a line of the change\n".repeat(11_000)).commit("Add much");
    world.config(&format!(
        "agent = 'flood'\n[review]\nprompt_file = 'prompt.md'\n\
         [agents.flood]\ncommand = ['sh', '-c', {flood:?}]"
    ));
    assert_converged(&world.run_short(&[]));
    assert!(world.calls("review")[0]["prompt"].as_str().unwrap().len() > 1 << 20);
}

#[cfg(target_os = "linux")]
#[test]
fn a_grandchild_in_its_own_session_outlives_no_end() {
    let ends = [("", "converged"), ("hold cancel", "cancelled"), ("hold timeout", "failed")];
    for (then, outcome) in ends {
        let world = flawless();
        let mut bystander = world.command("sleep").arg("300").spawn().unwrap();
        world.script("review", &format!("first try || fail other\n{ESCAPEE}\n{then}"));
        let timeout = if outcome == "failed" { "2s" } else { "5m" };
        let id = world.start_short(&["--run-timeout", timeout]);
        if outcome == "cancelled" {
            world.held("cancel", 1);
            world.rlctl(&["cancel"]).exits(0);
        }
        let result = world.finish(&id);
        let was_spared = bystander.try_wait().unwrap().is_none();
        bystander.kill().unwrap();
        bystander.wait().unwrap();

        assert_eq!(result["outcome"], outcome);
        assert!(!is_alive(world.pids("escapees")[0]), "{outcome}");
        assert!(was_spared, "{outcome}");
    }
}

#[test]
fn a_run_meets_its_deadline_with_no_daemon() {
    let world = flawless();
    world.script("review", "first try && hold review");
    let id = world.start_short(&["--run-timeout", "2s"]);
    let pids = world.held("review", 1);
    world.kill_daemon();
    await_death(&pids);
    assert_eq!(world.daemon(), None);
    assert_eq!(world.finish(&id)["runs"][0]["failure"], "timed_out");
}

#[test]
fn a_check_that_reopens_its_output_loses_none() {
    let world = flawless();
    let check = "echo one; echo two >/dev/stderr; echo three >/dev/stdout; echo four";
    let result = world.run(&["--clean-reviews", "1", "--check", check]);
    let run = &column(&runs(&result, "check"), "id")[0];
    assert_eq!(world.rlctl(&["logs", "--run", run]).stdout, "one\ntwo\nthree\nfour\n");
}
