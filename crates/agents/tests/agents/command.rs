//! The results of `command` agents.

use rlctl_agents::{Env, Kind, Report};
use rlctl_engine::FailureKind::{Auth, BadAnswer, Other, Transient, UsageLimit};
use rlctl_engine::{Role, Usd};

use crate::fixture::{self, APPROVAL, agent, assert_fails, outcome};

/// Replays `stdout`, with each `ANSWER` replaced by a valid answer.
fn replay(stdout: &str, exit_code: Option<i32>) -> Report {
    fixture::replay(Kind::Command, &Env::new(), stdout.replace("ANSWER", APPROVAL), exit_code)
}

#[test]
fn the_last_line_is_the_result() {
    let result = r#"{"output": ANSWER, "error": null, "session_id": "s", "model": "m"}"#;
    let report = replay(&format!("usage limit 429\n{{\"error\": 1}}\n{result}\n \n"), Some(0));
    assert_eq!(outcome(&report), Ok(0));
    assert_eq!((report.session.as_deref(), report.model.as_deref()), (Some("s"), Some("m")));
}

#[test]
fn an_answer_stands_unless_the_agent_itself_exits_non_zero() {
    for (exit_code, expected) in [(Some(0), Ok(0)), (None, Ok(0)), (Some(3), Err(Other))] {
        let report = replay(r#"{"output": ANSWER, "cost_usd": 0.04}"#, exit_code);
        assert_eq!((outcome(&report), report.usd), (expected, Some(Usd::from_cents(4))));
    }
}

#[test]
fn a_failure_has_its_class_and_its_message() {
    let limit = r#"{"error": {"kind": "usage_limit", "message": "full", "resets_at": 99.5}}"#;
    for (stdout, exit_code, kind, words) in [
        (limit, 1, UsageLimit { resets_at: Some(100) }, "full"),
        (r#"{"error": {"kind": "auth", "message": "who?"}}"#, 0, Auth, "who?"),
        (r#"{"error": {"kind": "transient"}, "output": ANSWER}"#, 0, Transient, "transient"),
        (r#"{"error": {"kind": "new", "message": "usage limit"}}"#, 0, Other, "usage limit"),
        (r#"{"error": "boom"}"#, 1, Other, "boom"),
        (r#"{"output": {"reviewed": "yes"}}"#, 0, BadAnswer, "expected a boolean"),
        (r#"{"output": "Looks fine."}"#, 0, BadAnswer, "prose"),
        ("ANSWER", 0, BadAnswer, "neither `output` nor `error`"),
        ("{\"output\": ANSWER}\nbye", 0, BadAnswer, "not JSON: bye"),
        ("", 0, BadAnswer, "nothing was printed"),
        ("working", 2, Other, "mine exited with status 2"),
    ] {
        assert_fails(&replay(stdout, Some(exit_code)), kind, words);
    }
}

#[test]
fn a_missing_or_invalid_cost_is_unknown() {
    for (cost, expected) in [
        ("", None),
        (r#", "cost_usd": null"#, None),
        (r#", "cost_usd": -1"#, None),
        (r#", "cost_usd": "0.04""#, None),
        (r#", "cost_usd": 0"#, Some(Usd::ZERO)),
    ] {
        let report = replay(&format!(r#"{{"output": ANSWER{cost}}}"#), Some(0));
        assert_eq!((outcome(&report), report.usd), (Ok(0), expected), "{cost}");
    }
}

#[test]
fn a_crash_is_reported_with_the_end_of_stderr() {
    let reader = agent(Kind::Command).reader(&Env::new());
    let report = reader.finish(Role::Review, Some(1), "Traceback:\n  ...\nKeyError: 'role'\n");
    assert_fails(&report, Other, "KeyError: 'role'");
}

#[test]
fn it_has_answered_only_while_a_result_is_the_last_line() {
    let mut reader = agent(Kind::Command).reader(&Env::new());
    for (line, answered) in
        [(r#"{"output": "compiling"}"#, false), (r#"{"output": {}}"#, true), ("more", false)]
    {
        reader.feed(format!("{line}\n").as_bytes());
        assert_eq!(reader.progress().answered, answered, "{line}");
    }
}
