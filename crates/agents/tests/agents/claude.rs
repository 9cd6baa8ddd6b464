//! Claude's streams.

use rlctl_agents::{Env, Kind, Report, Window};
use rlctl_engine::FailureKind::{
    Auth, BadAnswer, Budget, Credit, Other, TooLong, Transient, UsageLimit,
};
use rlctl_engine::{Answer, Role, Tokens, Usd};
use serde_json::json;

use crate::fixture::{self, APPROVAL, agent, assert_fails, outcome, readable};

fn recording(name: &str) -> String {
    fixture::recording(&format!("claude/{name}"))
}

fn replay(stdout: impl AsRef<[u8]>) -> Report {
    fixture::replay(Kind::Claude, &Env::new(), stdout, None)
}

#[test]
fn a_review_has_its_answer_and_its_bill() {
    let report = replay(recording("review"));
    assert_eq!(outcome(&report), Ok(1));
    assert_eq!(report.usd, Some(Usd::from_micros(6_000)));
    assert_eq!(report.tokens, Some(Tokens { input: 2000, output: 200, ..Tokens::default() }));
    assert_eq!(report.model.as_deref(), Some("claude-sonnet-5-6"));
    assert!(report.session.is_some() && !report.subscription);
}

#[test]
fn a_fix_lists_what_was_refused() {
    let mut reader = agent(Kind::Claude).reader(&Env::new());
    reader.feed(recording("fix").as_bytes());
    assert!(reader.progress().answered);
    let report = reader.finish(Role::Fix, Some(0), "");
    assert!(matches!(report.answer, Ok(Answer::Edit(_))));
    assert_eq!(report.denied, ["git commit -am x"]);
}

#[test]
fn a_failure_has_its_class_its_message_and_its_cost() {
    let limit = UsageLimit { resets_at: Some(1_798_202_021) };
    for (name, kind, words, micros) in [
        ("bg_bash_short_structured", BadAnswer, "prose: second", Some(24_000)),
        ("cost_model_unknown", BadAnswer, "prose", None),
        ("err_401", Auth, "Invalid API key", Some(0)),
        ("err_401_oauth", Auth, "claude auth login", Some(0)),
        ("err_429_plain", Transient, "rate limited", Some(0)),
        ("err_500", Transient, "500", Some(0)),
        ("err_529", Transient, "Overloaded", Some(0)),
        ("err_budget_on_structured", Budget, "maximum budget", Some(6_000)),
        ("err_connection_refused", Transient, "Connection refused", Some(0)),
        ("err_credit", Credit, "add credit", Some(0)),
        ("err_max_turns", Other, "number of turns", Some(12_000)),
        ("err_model_404", Other, "selected model", Some(0)),
        ("err_not_logged_in", Auth, "Not logged in", Some(0)),
        ("err_prompt_too_long", TooLong, "too long", Some(0)),
        ("err_refusal", Other, "safeguards", Some(12_000)),
        ("limit_oauth_429_no_headers", Transient, "not your usage limit", Some(0)),
        ("limit_oauth_five_hour", limit, "5-hour limit", Some(3_000)),
        ("limit_oauth_overage", BadAnswer, "prose: ok", Some(3_000)),
        ("prompt_slash", BadAnswer, "Context Usage", None),
        ("schema_invalid_retries_2", BadAnswer, "valid structured output", Some(12_000)),
        ("schema_json_as_text", BadAnswer, "missing field", Some(12_000)),
        ("schema_never_called", BadAnswer, "prose: no findings", Some(12_000)),
        ("signal_sigint_in_bash", Other, "interrupted", Some(12_000)),
    ] {
        let report = replay(recording(name));
        assert_fails(&report, kind, words);
        assert_eq!(report.usd.map(Usd::micros), micros, "{name}");
    }
}

#[test]
fn an_error_invalidates_a_valid_answer() {
    let report = replay(recording("review").replace(r#""is_error":false"#, r#""is_error":true"#));
    assert_eq!((outcome(&report), report.usd), (Err(Other), Some(Usd::from_micros(6_000))));
}

#[test]
fn a_fenced_answer_in_the_text_is_taken() {
    let text = json!(format!("Here it is:\n```json\n{APPROVAL}\n```")).to_string();
    let stdout = recording("schema_never_called").replace(r#""no findings""#, &text);
    assert_eq!(outcome(&replay(stdout)), Ok(0));
}

#[test]
fn a_cut_stream_is_a_failure() {
    fixture::assert_no_prefix_passes(Kind::Claude, &recording("review"));
}

#[test]
fn a_message_after_a_result_invalidates_it() {
    let report = replay(recording("review") + &recording("killed"));
    assert_eq!((outcome(&report), report.usd), (Err(Other), None));
    assert_eq!(report.tokens.unwrap().input, 4000);
}

#[test]
fn noise_changes_nothing() {
    let noise = b"usage limit 429 \xff\xfe\n{\"type\":\"new\"}\n{\"type\":7}\n{broken\n[]\n";
    let stdout = recording("review");
    let noisy: Vec<u8> =
        stdout.split_inclusive('\n').flat_map(|line| [line.as_bytes(), noise].concat()).collect();
    assert_eq!(replay(noisy), replay(stdout));
}

#[test]
fn a_killed_run_has_its_tokens_and_no_dollars() {
    let report = replay(recording("killed"));
    assert_fails(&report, Other, "claude was stopped");
    // One whole response, and the start of a second.
    assert_eq!(report.tokens, Some(Tokens { input: 2000, output: 101, ..Tokens::default() }));
    assert_eq!(report.usd, None);
}

#[test]
fn the_fullest_window_is_reported() {
    for (name, percent) in [("limit_oauth_allowed", 20.0), ("limit_oauth_warning", 95.0)] {
        let report = replay(recording(name));
        assert_eq!(report.window, Some(Window { percent, resets_at: 1_798_202_021 }));
        assert!(report.subscription);
    }
}

#[test]
fn an_unknown_flag_names_the_version_needed() {
    let reader = agent(Kind::Claude).reader(&Env::new());
    let report = reader.finish(Role::Review, Some(1), "error: unknown option '--restricted'\n");
    assert_fails(&report, Other, "'--restricted'); rlctl needs claude 2.1.358 or later");
    assert_eq!(report.usd, Some(Usd::ZERO));
}

#[test]
fn the_transcript_is_readable() {
    let stdout = recording("review") + &recording("err_500");
    insta::assert_snapshot!(readable(Kind::Claude, &stdout));
}
