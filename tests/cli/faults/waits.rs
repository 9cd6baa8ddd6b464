//! The classes of failure: what is tried again, what waits, and what needs the user.

use super::scene::{assert_converged, assert_ended, flawless, now, runs};
use crate::world::{World, column, exit};

#[test]
fn a_transient_failure_is_tried_again_and_keeps_its_cost() {
    let world = flawless();
    world.script("review", "first try && fail transient");
    let result = world.run_short(&[]);
    assert_converged(&result);
    assert_eq!(column(&result["runs"], "failure"), ["transient", "null"]);
    assert_eq!(result["cost"]["usd"], 0.02);
}

#[test]
fn talk_of_a_usage_limit_is_no_usage_limit() {
    let world = World::with_change("BUG alpha\n429 usage limit reached\n");
    world.script(
        "review",
        r#"echo "Error: 429 usage limit reached" >&2
           echo '{"error":{"kind":"usage_limit","message":"429"}} says the tool'
           report "$(finding "429: usage limit reached" app.txt 3 info)""#,
    );
    let result = world.run_short(&["--max-wait", "1s"]);
    assert_converged(&result);
    assert_eq!(column(&result["runs"], "status"), ["succeeded"]);

    world.script("review", "echo '429 usage limit reached' >&2; exit 1");
    let result = world.run_short(&["--max-wait", "1s", "--fresh"]);
    assert_eq!(result["outcome"], "failed");
    assert!(column(&result["runs"], "failure").iter().all(|failure| failure == "other"));
}

#[test]
fn a_usage_limit_is_waited_out_across_a_crash_and_takes_no_running_time() {
    let world = flawless();
    world.script("review", "first try && fail usage_limit $(($(date +%s) + 3))");
    let id = world.start_short(&[]);
    let until = world.reaches(&id, "waiting")["waiting_until"].as_i64().unwrap();
    world.kill_daemon();

    let result = world.finish(&id);
    assert_converged(&result);
    assert!(result["runs"][1]["started_at"].as_i64().unwrap() >= until);
    let seconds = column(&result["runs"], "seconds");
    let in_runs: f64 = seconds.iter().map(|seconds| seconds.parse::<f64>().unwrap()).sum();
    assert!((result["running_seconds"].as_f64().unwrap() - in_runs).abs() < 0.01, "{result:#}");
}

#[test]
fn other_loops_on_the_agent_wait_too_and_those_on_another_do_not() {
    for resets_at in [(now() + 3600).to_string(), "null".into()] {
        let world = flawless();
        world.branch("same", "a\n");
        world.branch("other", "b\n");
        world.config(&format!("[agents.spare]\ncommand = {}", world.agent()));
        world.script("review", &format!("first try && fail usage_limit {resets_at}"));
        let first = world.start_short(&[]);
        world.reaches(&first, "waiting");

        let second = world.start_short(&["same"]);
        assert!(world.reaches(&second, "waiting")["waiting_until"].as_i64().unwrap() > now());
        world.rlctl(&["status", &second]).says("is waiting until").says("made-up usage_limit");
        assert_eq!(world.calls("review").len(), 1);
        assert_converged(&world.run_short(&["other", "--agent", "spare"]));

        world.rlctl(&["resume", &second]).exits(0);
        assert_converged(&world.finish(&second));
        assert_eq!(world.json(&["cancel", &first])["outcome"], "cancelled");
    }
}

#[test]
fn a_limit_that_outlasts_max_wait_ends_the_loop() {
    let world = flawless();
    world.script("review", &format!("fail usage_limit {}", now() + 7200));
    let id = world.start_short(&["--max-wait", "1h"]);
    assert_ended(&world.finish(&id), "time_cap", "max_wait");
    world.rlctl(&["resume", "--max-wait", "3h"]).exits(0);
    world.reaches(&id, "waiting");
}

#[test]
fn no_run_starts_above_the_window_share() {
    let resets_at = now() + 3600;
    let world = flawless();
    world.config("agent = 'claude'").claude(&format!("window 0.95 {resets_at}; approve 0.01"));
    assert_converged(&world.run_short(&[]));

    let id = world.start_short(&["--fresh"]);
    assert_eq!(world.reaches(&id, "waiting")["waiting_until"], resets_at);
    world.rlctl(&["status", &id]).says("has used 95%");
    world.rlctl(&["cancel"]).exits(0);
    assert_eq!(world.noted("budgets").len(), 1);

    world.config("agent = 'claude'\n[limits]\nmax_window_percent = 96");
    assert_converged(&world.run_short(&["--fresh"]));
}

#[test]
fn an_expired_login_or_no_credit_pauses_with_the_hint() {
    for (status, hint) in [(401, "claude auth login"), (402, "add credit")] {
        let world = flawless();
        world.config("agent = 'claude'").claude(&format!(
            r#"echo '{{"type":"result","subtype":"success","is_error":true,"api_error_status":{status}}}'"#
        ));
        let result = world.run_short(&[]);
        assert_eq!(result["pause"], "needs_login");
        assert!(result["reason"].as_str().unwrap().contains(hint), "{result:#}");
        world.rlctl(&["wait"]).exits(exit::PAUSED).says("rlctl resume 1");
        assert_eq!(world.noted("budgets").len(), 1);
    }
}

#[test]
fn resume_brings_a_fresh_environment() {
    let mut world = flawless();
    world.script("review", r#"[ "$LOGIN" = fresh ] && [ -z "$STALE" ] || fail auth"#);
    world.set_env("STALE", "yes");
    let id = world.start_short(&[]);
    assert_eq!(world.finish(&id)["pause"], "needs_login");
    world.kill_daemon();

    world.env.remove("STALE");
    world.set_env("LOGIN", "fresh");
    world.rlctl(&["resume"]).exits(0);
    let result = world.finish(&id);
    assert_converged(&result);
    assert_eq!(column(&runs(&result, "review"), "failure"), ["auth", "null"]);
}
