//! Parses and validates an agent's final answer.

use rlctl_engine::{Answer, Failure, FailureKind, Role};
use serde_json::Value;

use crate::text::excerpt;

/// Bounds the time that is spent on a message with very many objects.
const MAX_OBJECT_STARTS: usize = 1000;

/// Validates an answer. A string is treated as a message from which the answer is extracted.
pub(crate) fn validate(role: Role, output: &Value) -> Result<Answer, Failure> {
    let answer = match output.as_str() {
        Some(text) if role == Role::Ask && text.trim().is_empty() => {
            return Err(Failure::new(FailureKind::BadAnswer, "the answer is empty"));
        }
        Some(text) if role.answers_freely() => Ok(Answer::Text(text.into())),
        Some(message) => extract(message).and_then(|value| Answer::parse(role, &value)),
        None => Answer::parse(role, output),
    };
    answer.map_err(|problem| bad_answer(&problem))
}

/// An addition to the prompt, for a CLI that cannot be given a schema.
pub(crate) fn format_instructions(role: Role) -> String {
    if role.answers_freely() {
        return String::new();
    }
    format!(
        "\n\nEnd your last message with your answer: one JSON object that starts on a new line and \
         fits this schema. Write nothing after it.\n\n```json\n{}\n```\n",
        crate::schema(role)
    )
}

/// Validates the answer of a CLI that was given [`format_instructions`]. Such a CLI may not say that
/// a message was cut off, so an object counts only if it ends the message.
pub(crate) fn validate_last_message(role: Role, message: &str) -> Result<Answer, Failure> {
    if role.answers_freely() {
        return validate(role, &message.into());
    }
    let text = message.trim();
    let text = text.strip_suffix("```").unwrap_or(text);
    let line_starts = std::iter::once(0).chain(text.match_indices("\n{").map(|(at, _)| at));
    let mut endings = line_starts.take(MAX_OBJECT_STARTS).map(|at| &text[at..]);
    match endings.find_map(|ending| serde_json::from_str(ending).ok()) {
        Some(object) => validate(role, &Value::Object(object)),
        None => Err(bad_answer("the message does not end with one, and may have been cut off")),
    }
}

/// The failure of a response that the model did not end by itself.
pub(crate) fn cut_off(reason: &str) -> Failure {
    Failure::new(FailureKind::BadAnswer, format!("the answer was cut off ({reason})"))
}

/// The message is shown to the user, and also sent to the agent when it retries.
pub(crate) fn bad_answer(problem: &str) -> Failure {
    let message = format!("expected one JSON object that fits the schema: {}", excerpt(problem));
    Failure::new(FailureKind::BadAnswer, message)
}

fn extract(message: &str) -> Result<Value, String> {
    let message = message.trim();
    if message.is_empty() {
        return Err("the answer is empty".into());
    }
    let json = last_fenced_object(message)
        .or_else(|| message.starts_with('{').then(|| message.to_owned()))
        .ok_or_else(|| format!("the answer is prose: {}", excerpt(message)))?;
    serde_json::from_str(&json).map_err(|error| format!("the answer is not valid JSON: {error}"))
}

/// The last code block that starts with `{`, even if it is invalid JSON. An earlier block is never
/// used instead, because it could be a draft or an example of a clean review.
fn last_fenced_object(message: &str) -> Option<String> {
    // A JSON string cannot span lines, so no line inside an object starts with a fence.
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let mut lines = message.lines();
    let mut last = None;
    while lines.any(|line| is_fence(&line)) {
        let block =
            lines.by_ref().take_while(|line| !is_fence(line)).collect::<Vec<_>>().join("\n");
        if block.trim_start().starts_with('{') {
            last = Some(block);
        }
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASS: &str = r#"{"passed": true, "reason": "see ```code```"}"#;
    const FAIL: &str = r#"{"passed": false, "reason": "r"}"#;

    fn passed(message: &str) -> Result<bool, String> {
        match validate(Role::Verify, &message.into()) {
            Ok(Answer::Verification(verification)) => Ok(verification.passed),
            Ok(answer) => panic!("{answer:?}"),
            Err(failure) => {
                assert_eq!(failure.kind, FailureKind::BadAnswer);
                Err(failure.message)
            }
        }
    }

    #[test]
    fn the_last_object_is_taken() {
        for (message, expected) in [
            (format!("\n{PASS}\n"), true),
            (format!("Here:\r\n```json\r\n{PASS}\r\n```\r\nDone."), true),
            (format!("```\n{PASS}\n```\nRun:\n```sh\nmake\n```"), true),
            (format!("```json\n{PASS}\n```\nOn reflection:\n```json\n{FAIL}\n```"), false),
        ] {
            assert_eq!(passed(&message), Ok(expected), "{message}");
        }
    }

    #[test]
    fn anything_else_says_what_is_wrong() {
        for (message, problem) in [
            (String::new(), "is empty"),
            ("Looks good to me.".into(), "is prose: Looks good to me."),
            (format!("I would say {PASS}, had I read it."), "is prose"),
            (format!("{PASS}\n{FAIL}"), "not valid JSON"),
            (format!("```\n{PASS}\n```\n```json\n{{\"passed\": fal"), "not valid JSON"),
            (r#"{"passed": "yes", "reason": "r"}"#.into(), "expected a boolean"),
            (r#"{"passed": true}"#.into(), "missing field `reason`"),
        ] {
            let error = passed(&message).unwrap_err();
            assert!(error.contains(problem), "{message}: {error}");
        }
    }

    #[test]
    fn an_object_counts_only_if_it_ends_the_last_message() {
        let object = r#"{"passed": true, "reason": "Traced it."}"#;
        let cases = [
            (object.to_owned(), true),
            (format!("I looked.\n{object}\n"), true),
            (format!("A draft:\n{{\"passed\": 1}}\nNow:\n```json\n{object}\n```"), true),
            (format!("```json\n{object}\n```\nWait, that is wrong, because"), false),
            (format!("{object}\n{{\"passed\": fal"), false),
            (String::new(), false),
        ];
        for (message, is_valid) in cases {
            assert_eq!(
                validate_last_message(Role::Verify, &message).is_ok(),
                is_valid,
                "{message}"
            );
        }
    }
}
