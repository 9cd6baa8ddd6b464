//! A rejected key, a rate limit, a cut-off answer and a killed daemon, with every CLI.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde_json::json;

use crate::mock::{INPUT_TOKENS, Reply};
use crate::model::diligent;
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_every_cli};
use crate::world::{column, until};

with_every_cli!(
    a_401_pauses_the_loop_at_no_cost,
    a_long_rate_limit_shows_as_a_wait,
    a_cut_off_answer_is_never_a_clean_review,
    a_killed_daemon_repeats_no_run,
);

const ONE_REVIEW: [&str; 3] = ["--no-fix", "--clean-reviews", "1"];

fn a_401_pauses_the_loop_at_no_cost(cli: Cli) {
    let result = Rig::new(cli, |_| Reply::Fail(401)).run(&ONE_REVIEW);
    assert_eq!(result["pause"], "needs_login", "{result:#}");
    assert!(result["reason"].as_str().unwrap().contains(&format!("`{cli}")), "{result:#}");
    assert_eq!(result["cost"]["usd"], 0.0);
}

fn a_long_rate_limit_shows_as_a_wait(cli: Cli) {
    let rig = Rig::subscribed(cli, |_| Reply::UsageLimit(Timestamp::now().as_second() + 3600));
    let now = Timestamp::now().as_second();
    let id = rig.start(&ONE_REVIEW);
    let status = until("the wait", || {
        Some(rig.json(&["status", &id]))
            .filter(|status| !["queued", "running"].contains(&status["state"].as_str().unwrap()))
    });

    assert_eq!(status["state"], "waiting", "{status:#}");
    // OpenCode does not say when the limit ends.
    let least_wait = if cli == Cli::Opencode { 15 * 60 } else { 3590 };
    assert!(status["waiting_until"].as_i64().unwrap() >= now + least_wait, "{status:#}");
    assert_eq!(status["cost"]["usd"], 0.0);
}

fn a_cut_off_answer_is_never_a_clean_review(cli: Cli) {
    let clean = json!({
        "reviewed": true, "decision": "approved", "summary": "Fine.", "findings": [],
        "limitations": [],
    });
    let text = format!("A first draft:\n```json\n{clean}\n```\nBut on a second look, the");
    let result = Rig::new(cli, move |_| Reply::CutOff(text.clone())).run(&ONE_REVIEW);

    assert_eq!(result["outcome"], "failed", "{result:#}");
    assert!(!column(&runs(&result, "review"), "status").contains(&"succeeded".into()));
    assert!(result["cost"]["usd"].as_f64() > Some(0.0), "{result:#}");
}

fn a_killed_daemon_repeats_no_run(cli: Cli) {
    let daemon_is_dead = Arc::new(OnceLock::new());
    let signal = daemon_is_dead.clone();
    let rig = Rig::new(cli, move |request| {
        signal.wait();
        diligent(&SHELL, request)
    });
    let id = rig.start(&ONE_REVIEW);
    until("the first request", || rig.mock.requests().pop());
    rig.kill_daemon();
    daemon_is_dead.set(()).unwrap();
    until("the review's last request", || (rig.mock.requests().len() == 2).then_some(()));
    let result = rig.finish(&id);

    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
    let reviews = runs(&result, "review");
    assert_eq!(column(&reviews, "status"), ["succeeded"]);
    assert_eq!(reviews[0]["tokens"]["input"], 2 * INPUT_TOKENS);
    assert_eq!(rig.mock.requests().len(), 4, "two for the review, and two for its triage");
}
