//! Usage limits, stalls and cancels.

use std::fs;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde_json::json;

use crate::mock::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};
use crate::model::{diligent, role};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_claude_and_codex, with_every_cli};
use crate::world::{column, until};

with_every_cli!(
    a_cancelled_run_keeps_its_cost,
    a_child_in_its_own_session_does_not_outlive_a_cancel
);
with_claude_and_codex!(
    a_usage_limit_shows_when_it_ends,
    a_usage_limit_is_waited_out,
    a_stall_meets_the_idle_timeout,
);

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn a_usage_limit_shows_when_it_ends(cli: Cli) {
    let resets_at = now() + 5 * 3600;
    let mut rig = Rig::subscribed(cli, move |_| Reply::UsageLimit(resets_at));
    // Codex tells the time in its own zone, which it does not name.
    rig.set_env("TZ", "JST-9");
    let id = rig.start(&["--clean-reviews", "1"]);
    let status = until("the wait", || {
        Some(rig.json(&["status", &id]))
            .filter(|status| !["queued", "running"].contains(&status["state"].as_str().unwrap()))
    });

    assert_eq!(status["state"], "waiting", "{status:#}");
    // It drops the seconds too.
    let late = status["waiting_until"].as_i64().unwrap() - resets_at;
    assert!((0..=60).contains(&late), "{status:#}");
    assert_eq!(status["cost"]["usd"], 0.0);
}

fn a_usage_limit_is_waited_out(cli: Cli) {
    let resets_at = Arc::new(OnceLock::new());
    let end = resets_at.clone();
    let rig = Rig::subscribed(cli, move |request| match end.set(now() + 5) {
        Ok(()) => Reply::UsageLimit(*end.wait()),
        Err(_) => diligent(&SHELL, request),
    });
    let result = rig.converge(&["--clean-reviews", "1"]);

    let reviews = runs(&result, "review");
    assert_eq!(column(&reviews, "failure"), ["usage_limit", "null", "null"]);
    assert!(reviews[1]["started_at"].as_i64().unwrap() >= *resets_at.wait(), "{reviews:#}");
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
}

fn a_stall_meets_the_idle_timeout(cli: Cli) {
    let rig = Rig::new(cli, |_| Reply::Stall);
    let result = rig.run(&["--clean-reviews", "1", "--idle-timeout", "10s"]);

    assert_eq!(result["outcome"], "failed", "{result:#}");
    assert_eq!(column(&runs(&result, "review"), "failure"), ["idle"]);
    assert_eq!(rig.mock.requests().len(), 1);
    // The provider bills a response that it has begun.
    assert!(result["cost"]["usd"].as_f64() > Some(0.0), "{result:#}");
}

fn a_cancelled_run_keeps_its_cost(cli: Cli) {
    let rig = Rig::new(cli, |request| match request.tool_results().len() {
        0 => request.read(SHELL.source),
        _ => Reply::Stall,
    });
    let id = rig.start(&["--clean-reviews", "1"]);
    until("the second request", || (rig.mock.requests().len() == 2).then_some(()));
    rig.rlctl(&["cancel", &id]).exits(0);
    let result = rig.finish(&id);

    assert_eq!(result["outcome"], "cancelled");
    let run = &runs(&result, "review")[0];
    assert!(run["tokens"]["input"].as_u64() >= Some(INPUT_TOKENS), "{run:#}");
    assert!(run["tokens"]["output"].as_u64() >= Some(OUTPUT_TOKENS), "{run:#}");
    assert!(run["cost"]["usd"].as_f64() > Some(0.0), "{run:#}");
    assert_eq!(run["cost"]["estimated"], json!(!cli.reports_dollars()), "{run:#}");
    assert_eq!(result["cost"], run["cost"]);
}

fn a_child_in_its_own_session_does_not_outlive_a_cancel(cli: Cli) {
    let rig = Rig::new(cli, |request| match (&*role(request), request.tool_results().len()) {
        ("fix", 0) => request.shell("sh serve.sh"),
        ("fix", _) => Reply::Stall,
        _ => diligent(&SHELL, request),
    });
    // It ends with the test's folder, should rlctl fail to end it.
    let server = rig.root.join("server.sh").display().to_string();
    rig.write(&server, "while [ -e \"$0\" ]; do sleep 1; done\n");
    let serve =
        format!("trap '' HUP INT TERM\n(setsid sh {server} >/dev/null 2>&1 &)\nsleep 600\n");
    rig.write("serve.sh", serve).commit("Add a server");

    let id = rig.start(&["--clean-reviews", "1", "--allow", "sh serve.sh"]);
    until("the server", || is_running(&["sh", &server]).then_some(()));
    rig.rlctl(&["cancel", &id]).exits(0);
    assert_eq!(rig.finish(&id)["outcome"], "cancelled");
    assert!(!is_running(&["sh", &server]));
}

/// By its arguments, since a process in codex's sandbox does not know its id outside.
fn is_running(args: &[&str]) -> bool {
    let wanted = format!("{}\0", args.join("\0"));
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| fs::read(process.path().join("cmdline")).ok())
        .any(|line| line == wanted.as_bytes())
}
