//! The ways in which a CLI reaches its model, and what `doctor` says of them.

use serde_json::{Value, json};

use crate::mock::Reply;
use crate::model::diligent;
use crate::planted::SHELL;
use crate::rig::{Cli, KEY, Rig, with_claude_and_codex};
use crate::tools::{CLAUDE_VERSION, CODEX_VERSION};
use crate::world::{column, exit};

with_claude_and_codex!(
    a_cli_that_is_not_logged_in_is_refused_with_the_hint,
    a_rejected_key_pauses_the_loop_and_resume_brings_a_new_one,
);

fn hint(cli: Cli) -> &'static str {
    if cli == Cli::Claude { "claude auth login" } else { "codex login" }
}

fn logged_out(cli: Cli) -> Rig {
    let mut rig = Rig::empty(|request| diligent(&SHELL, request));
    rig.install(cli).plant();
    rig
}

fn a_cli_that_is_not_logged_in_is_refused_with_the_hint(cli: Cli) {
    let rig = logged_out(cli);
    let (name, complaint) = (cli.to_string(), format!("{cli} is not logged in"));
    for args in [&["start"][..], &["start", "--agent", &name]] {
        rig.rlctl(args).exits(exit::BAD_INPUT).says(&complaint).says(hint(cli));
    }
    rig.rlctl(&["doctor"]).exits(exit::FAILED).says(&complaint).says(hint(cli));
    assert_eq!(rig.json(&["status"])["loops"], json!([]));
    assert!(rig.mock.requests().is_empty());
}

fn a_rejected_key_pauses_the_loop_and_resume_brings_a_new_one(cli: Cli) {
    let mut rig = Rig::new(cli, |request| match request.credential() {
        Some(KEY) => Reply::Fail(401),
        _ => diligent(&SHELL, request),
    });
    let id = rig.start(&["--clean-reviews", "1"]);
    let result = rig.finish(&id);
    assert_eq!(result["pause"], "needs_login", "{result:#}");
    assert!(result["reason"].as_str().unwrap().contains(hint(cli)), "{result:#}");
    assert_eq!(result["cost"]["usd"], 0.0);

    rig.env.values_mut().filter(|value| *value == KEY).for_each(|key| key.push_str("-renewed"));
    rig.rlctl(&["resume", &id]).exits(0);
    assert_eq!(rig.finish(&id)["outcome"], "converged");
}

#[test]
fn doctor_gives_each_clis_version_login_and_sandbox() {
    let mut rig = logged_out(Cli::Claude);
    rig.install(Cli::Codex).log_in(Cli::Codex).set_env("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token");
    let report = rig.rlctl(&["doctor", "--json"]).exits(0).json();

    assert_eq!(column(&report["providers"], "name"), ["claude", "codex", "gemini", "opencode"]);
    assert_eq!(column(&report["providers"], "version")[..2], [CLAUDE_VERSION, CODEX_VERSION]);
    assert_eq!(column(&report["providers"], "login")[..2], ["subscription", "api_key"]);
    assert!(column(&report["checks"], "status").iter().all(|status| status == "ok"), "{report:#}");
    rig.rlctl(&["doctor"]).says("its sandbox starts");

    rig.log_in(Cli::Claude).rlctl(&["doctor"]).exits(0).says("ANTHROPIC_API_KEY is set");
    assert!(rig.mock.requests().is_empty());
}

#[test]
fn claude_logs_in_through_the_key_helper_in_its_settings() {
    assert_logs_in(json!({"apiKeyHelper": format!("echo {KEY}"), "env": {}}));
}

#[test]
fn claude_logs_in_through_the_variables_in_its_settings() {
    assert_logs_in(json!({"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}));
}

fn assert_logs_in(mut settings: Value) {
    let mut rig = logged_out(Cli::Claude);
    settings["env"]["ANTHROPIC_BASE_URL"] = rig.env.remove("ANTHROPIC_BASE_URL").into();
    settings["model"] = "claude-sonnet-5".into();
    rig.write("../home/.claude/settings.json", settings.to_string());
    let result = rig.converge(&["--clean-reviews", "1"]);

    assert_eq!(result["plan"]["subscription"], false);
    assert_ran_as(&rig, &result, "claude-sonnet-5");
}

#[test]
fn codex_keeps_its_custom_provider() {
    let mut rig = logged_out(Cli::Codex);
    rig.write("../home/.codex/config.toml", rig.codex_provider());
    rig.rlctl(&["start"]).exits(exit::BAD_INPUT).says("export ACME_KEY");

    rig.set_env("ACME_KEY", KEY);
    let result = rig.converge(&["--clean-reviews", "1"]);
    assert_ran_as(&rig, &result, "acme-large");
    assert_eq!(rig.read("../home/.codex/config.toml"), rig.codex_provider());
}

#[track_caller]
fn assert_ran_as(rig: &Rig, result: &Value, model: &str) {
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    for request in rig.mock.requests() {
        assert_eq!((request.credential(), &request.body["model"]), (Some(KEY), &json!(model)));
    }
    let kept = rig.sh(&format!("grep -rl {KEY} {} || true", rig.state().display()));
    assert_eq!(kept, "", "the key outlived the loop");
}
