//! A scripted model for the reference branch, which behaves the same under any CLI or prompt.
//!
//! Its habits are assumptions. A review opens 6 files and writes 4,000 tokens, whether it is the
//! first or a later one. A triage or verify run opens 2 and writes 600. A fix opens the file and
//! writes 1,500 to edit it.

use serde_json::{Value, json};

use super::branch::{BUGS, Function};
use crate::mock::{Reply, Request};

const TOOL_CALL_TOKENS: u64 = 80;
const REVIEW_TOKENS: u64 = 4000;
const VERDICT_TOKENS: u64 = 600;
const EDIT_TOKENS: u64 = 1500;

/// The first three hold the bugs.
const REVIEW_FILES: &[&str] = &["m03.py", "m11.py", "m24.py", "m00.py", "m01.py", "m02.py"];
const VERDICT_FILES: &[&str] = &["m03.py", "m11.py"];

/// A finding's title is this and the function's name.
const TITLE_PREFIX: &str = "Defect in ";

/// One reply of the model, and the tokens that it takes to write.
#[derive(Clone, Debug)]
pub struct Step {
    pub reply: Reply,
    pub output_tokens: u64,
}

/// Lists the steps of the current task, and returns the first that has no tool result yet.
///
/// The answer's schema tells the role. With no schema, the model reviews and fixes in one run.
pub fn next_step(request: &Request) -> Step {
    let is_prompt = |text: &str| text.contains(TITLE_PREFIX) || text.contains("diff --git");
    let task = request.current_task(is_prompt);
    let steps = match request.answer_schema() {
        None => review_and_fix(request),
        Some(schema) if has_key(schema, "findings") => review(request, &task.tool_results),
        Some(schema) if has_key(schema, "regression") => triage(request),
        Some(schema) if has_key(schema, "passed") => verify(request),
        Some(schema) if has_key(schema, "status") => fix(request, &task.prompt),
        Some(schema) => panic!("no script for the answer schema {schema}"),
    };
    // If the CLI asks again after the final answer, it gets that answer again.
    let position = task.tool_results.len().min(steps.len() - 1);
    steps[position].clone()
}

fn has_key(schema: &Value, key: &str) -> bool {
    schema["properties"].get(key).is_some()
}

fn review_and_fix(request: &Request) -> Vec<Step> {
    let mut steps = open_files(request, REVIEW_FILES);
    for bug in BUGS {
        steps.extend(open_and_edit(request, bug));
    }
    steps.push(Step { reply: Reply::Say("Fixed.".into()), output_tokens: REVIEW_TOKENS });
    steps
}

/// Reports the bugs that it saw in the files that it opened.
fn review(request: &Request, tool_results: &[String]) -> Vec<Step> {
    let seen = tool_results.join("\n");
    let bugs_seen = BUGS.into_iter().filter(|bug| seen.contains(&bug.buggy_line()));
    let findings: Vec<Value> = bugs_seen.map(finding).collect();
    let answer = json!({
        "reviewed": true,
        "decision": if findings.is_empty() { "approved" } else { "changes_requested" },
        "summary": "Reviewed.",
        "findings": findings,
        "limitations": [],
    });
    let mut steps = open_files(request, REVIEW_FILES);
    steps.push(Step { reply: request.answer(answer), output_tokens: REVIEW_TOKENS });
    steps
}

fn finding(bug: Function) -> Value {
    let name = bug.name();
    json!({
        "title": format!("{TITLE_PREFIX}{name}"),
        "body": format!("{name} subtracts the tax."),
        "file": bug.file(),
        "line": bug.line_number(),
        "severity": "high",
        "category": "correctness",
        "failure_scenario": format!("{name}(10, 2) gives 8"),
        "same_as": null,
    })
}

fn triage(request: &Request) -> Vec<Step> {
    let answer =
        json!({"decision": "fix", "reason": "Confirmed.", "severity": "high", "regression": false});
    give_verdict(request, answer)
}

fn verify(request: &Request) -> Vec<Step> {
    give_verdict(request, json!({"passed": true, "reason": "The tax is added."}))
}

fn give_verdict(request: &Request, answer: Value) -> Vec<Step> {
    let mut steps = open_files(request, VERDICT_FILES);
    steps.push(Step { reply: request.answer(answer), output_tokens: VERDICT_TOKENS });
    steps
}

/// Fixes the last finding that the prompt names.
fn fix(request: &Request, prompt: &str) -> Vec<Step> {
    let title_start = prompt.rfind(TITLE_PREFIX).expect("the fix prompt names no finding");
    let from_name = &prompt[title_start + TITLE_PREFIX.len()..];
    let bug = BUGS.into_iter().find(|bug| from_name.starts_with(&bug.name()));
    let bug = bug.expect("the fix prompt names an unknown function");

    let answer = json!({"status": "done", "summary": format!("Add the tax in {}", bug.name())});
    let mut steps = open_and_edit(request, bug);
    steps.push(Step { reply: request.answer(answer), output_tokens: TOOL_CALL_TOKENS });
    steps
}

fn open_and_edit(request: &Request, bug: Function) -> Vec<Step> {
    let edit = request.edit(&bug.file(), &bug.buggy_line(), &bug.correct_line());
    vec![open_file(request, &bug.file()), Step { reply: edit, output_tokens: EDIT_TOKENS }]
}

fn open_files(request: &Request, files: &[&str]) -> Vec<Step> {
    files.iter().map(|file| open_file(request, file)).collect()
}

fn open_file(request: &Request, file: &str) -> Step {
    Step { reply: request.read(file), output_tokens: TOOL_CALL_TOKENS }
}
