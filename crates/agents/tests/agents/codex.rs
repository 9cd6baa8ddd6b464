//! Codex's streams and session files.

use std::fs;

use rlctl_agents::{Kind, Report, Window};
use rlctl_engine::FailureKind::{Auth, BadAnswer, Credit, Other, TooLong, Transient, UsageLimit};
use rlctl_engine::{Role, Tokens};
use serde_json::{Value, json};

use crate::fixture::{self, APPROVAL, Home, agent, assert_fails, outcome, readable};

const ONE_RESPONSE: Tokens = Tokens { input: 2000, output: 100, cache_read: 3000, cache_write: 0 };

fn recording(name: &str) -> String {
    fixture::recording(&format!("codex/{name}"))
}

fn replay(stdout: impl AsRef<[u8]>) -> Report {
    fixture::replay(Kind::Codex, &Home::new().env, stdout, None)
}

/// Where codex put the session file of a recording, under its home.
fn session_path(name: &str, day: u8) -> String {
    let first: Value = serde_json::from_str(recording(name).lines().next().unwrap()).unwrap();
    let thread = first["thread_id"].as_str().unwrap();
    format!("sessions/2026/12/{day}/rollout-2026-12-{day}T12-14-43-{thread}.jsonl")
}

/// Replays a recording with its session file, after applying `edit` to both.
fn replay_with_session(name: &str, tz: &str, edit: impl Fn(String) -> String) -> Report {
    let home = Home::new().with(&[("TZ", tz)]);
    let session = edit(recording(&format!("{name}.session")));
    home.write(&format!(".codex/{}", session_path(name, 25)), &session);
    fixture::replay(Kind::Codex, &home.env, edit(recording(name)), None)
}

#[test]
fn the_last_message_counts() {
    // An approval comes first, and a tool prints "usage limit" and "429".
    let report = replay_with_session("review", "UTC0", |text| text);
    assert_eq!(outcome(&report), Ok(1));
    assert_eq!(report.tokens, Some(Tokens { input: 200, output: 20, ..Tokens::default() }));
    assert_eq!(report.model.as_deref(), Some("gpt-6.3-astra"));
    assert!(report.usd.is_none() && report.session.is_some() && !report.subscription);
}

#[test]
fn a_cut_stream_is_a_failure() {
    fixture::assert_no_prefix_passes(Kind::Codex, &recording("review"));
}

#[test]
fn an_earlier_message_never_stands_in_for_an_overlong_one() {
    let stdout = recording("review").replace("Off by one", &"x".repeat(9 << 20));
    let mut reader = agent(Kind::Codex).reader(&Home::new().env);
    reader.feed(stdout.as_bytes());
    assert_fails(&reader.finish(Role::Review, Some(0), ""), BadAnswer, "readable message");
}

#[test]
fn errors_and_noise_before_a_completed_turn_are_no_failure() {
    let noise = b"usage limit 429 \xff\n{\"type\":\"new\"}\n{broken\n";
    for name in ["recover_429_retry_after", "recover_disconnect"] {
        let stdout = recording(name).replace(r#""ok""#, &json!(APPROVAL).to_string());
        let noisy = stdout.split_inclusive('\n').flat_map(|line| [line.as_bytes(), noise].concat());
        assert_eq!(outcome(&replay(noisy.collect::<Vec<_>>())), Ok(0), "{name}");
    }
}

#[test]
fn a_failure_has_its_class_and_its_message() {
    let until = |seconds| UsageLimit { resets_at: Some(seconds) };
    for (name, kind, words) in [
        ("err_401", Auth, "codex login"),
        ("err_429", Transient, "429"),
        ("err_429_quota", Credit, "billing"),
        ("err_500", Transient, "high demand"),
        ("err_503_overloaded", Transient, "at capacity"),
        ("err_connection_refused", Other, "was stopped"),
        ("err_connection_refused_bounded", Transient, "Connection failed"),
        ("err_context_window", TooLong, "context window"),
        ("err_credits_depleted", Credit, "out of credits"),
        ("err_policy", Other, "flagged"),
        ("err_unknown_model_404", Other, "does not exist"),
        ("err_usage_limit_later_day", until(1_798_885_980), "Jan 2nd"),
        ("err_usage_limit_model", until(1_798_201_980), "some-model"),
        ("err_usage_limit_no_time", UsageLimit { resets_at: None }, "later"),
        ("sandbox_cannot_start", Other, "sandbox cannot start: bwrap"),
        ("schema_not_validated", BadAnswer, "prose: not json"),
        ("schema_rejected", Other, "Invalid schema"),
        ("success_no_message", BadAnswer, "without a readable message"),
    ] {
        assert_fails(&replay(recording(name)), kind, words);
    }
}

#[test]
fn a_reset_time_is_in_the_runs_zone() {
    let home = Home::new().with(&[("TZ", "JST-9")]);
    let report =
        fixture::replay(Kind::Codex, &home.env, recording("err_usage_limit_tokyo"), Some(1));
    assert_eq!(outcome(&report), Err(UsageLimit { resets_at: Some(1_798_201_980) }));
}

#[test]
fn a_sandbox_error_fails_the_run_only_if_its_command_failed() {
    let broken =
        recording("sandbox_cannot_start").replace(r#""done""#, &json!(APPROVAL).to_string());
    assert_fails(&replay(&broken), Other, "user namespaces");
    let quoted = broken.replace(r#""exit_code":1"#, r#""exit_code":0"#);
    assert_eq!(outcome(&replay(quoted)), Ok(0));
}

#[test]
fn a_failed_run_has_the_tokens_of_its_session_file() {
    let report = replay_with_session("limit", "JST-9", |text| text);
    assert_eq!(outcome(&report), Err(UsageLimit { resets_at: Some(1_798_602_000) }));
    assert_eq!(report.tokens, Some(ONE_RESPONSE));
    assert_eq!(report.window, Some(Window { percent: 97.0, resets_at: 1_798_601_991 }));
    assert!(report.subscription);
}

#[test]
fn the_session_file_classifies_a_reworded_message() {
    let report = replay_with_session("limit", "JST-9", |text| text.replace("You’ve hit", "Out of"));
    assert_eq!(outcome(&report), Err(UsageLimit { resets_at: Some(1_798_602_000) }));
}

#[test]
fn tokens_are_followed_as_the_session_file_grows() {
    // East of UTC, the file is in the next day's folder.
    let mut home = Home::new();
    home.env.insert("CODEX_HOME".into(), home.path().to_str().unwrap().into());
    let mut reader = agent(Kind::Codex).reader(&home.env);
    reader.feed(recording("killed").as_bytes());
    assert_eq!(reader.progress().tokens, None);

    let session = recording("killed.session");
    let mid_record = session.find("thread_token_usage").unwrap();
    let path = home.write(&session_path("killed", 26), &session[..mid_record]);
    assert_eq!(reader.progress().tokens, None);
    fs::write(path, session).unwrap();
    assert_eq!(reader.progress().tokens, Some(ONE_RESPONSE));

    let report = reader.finish(Role::Review, None, "");
    assert_eq!((outcome(&report), report.tokens), (Err(Other), Some(ONE_RESPONSE)));
}

#[test]
fn tokens_are_zero_only_if_the_first_request_was_turned_away() {
    assert_eq!(replay(recording("err_401")).tokens, Some(Tokens::default()));
    assert_eq!(replay(recording("limit")).tokens, None);
    assert_eq!(replay(recording("killed")).tokens, None);
    let uncounted = recording("review").replace(":200,", ":0,").replace(":20,", ":0,");
    assert_eq!(replay(uncounted).tokens, None);
}

#[test]
fn an_unknown_flag_or_key_names_the_version_needed() {
    for stderr in [
        "error: unexpected argument '--ignore-rules' found\n\nUsage: codex exec [OPTIONS]\n",
        "Error: unknown configuration field `agents.enabled` for -c/--config.\n",
    ] {
        let report = agent(Kind::Codex).reader(&Home::new().env).finish(Role::Fix, Some(2), stderr);
        assert_fails(&report, Other, "rlctl needs codex 0.177.3 or later");
    }
}

#[test]
fn the_transcript_is_readable() {
    let stdout = ["success_tools", "sandbox_cannot_start", "err_429"].map(recording).concat();
    insta::assert_snapshot!(readable(Kind::Codex, &stdout));
}
