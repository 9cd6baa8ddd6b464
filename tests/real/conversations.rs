//! Continued conversations, the shared prompt prefix, and prompts that are too long.

use serde_json::{Value, json};

use crate::mock::{Reply, Request};
use crate::model::{diligent, role, task};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_claude_and_codex, with_every_cli};
use crate::world::column;

with_every_cli!(a_second_fix_continues_the_first_ones_conversation);
with_claude_and_codex!(a_refused_prompt_is_split);

fn a_second_fix_continues_the_first_ones_conversation(cli: Cli) {
    let finding = |name: &str| {
        json!({
            "title": format!("{name} is missing"), "body": name, "file": name, "line": null,
            "severity": "high", "category": "correctness", "failure_scenario": "Open it.",
            "same_as": null,
        })
    };
    let rig = Rig::new(cli, move |request| {
        let task = task(request);
        let is_first_review = task.prompt.contains("# Your task: review\n");
        match role(request).as_str() {
            "review" => request.answer(json!({
                "reviewed": true, "decision": "approved", "summary": "Read it.", "limitations": [],
                "findings": if is_first_review { vec![finding("one"), finding("two")] } else { vec![] },
            })),
            "fix" if task.tool_results.is_empty() => {
                let name = if task.prompt.contains("two is missing") { "two" } else { "one" };
                request.create(name, "here")
            }
            "fix" => request.answer(json!({"status": "done", "summary": "Add a file"})),
            _ => diligent(&SHELL, request),
        }
    });
    let result = rig.converge(&["--clean-reviews", "1"]);
    assert_eq!(column(&result["fixes"], "finding"), ["F1", "F2"]);

    let requests = rig.mock.requests();
    let last_fix = requests.iter().rfind(|request| role(request) == "fix").unwrap().prompt();
    assert!(last_fix.contains("one is missing") && last_fix.contains("two is missing"));
    assert_eq!(last_fix.matches("You are one step").count(), 1, "{last_fix}");
    // Each made two requests, and the second is not billed for the first.
    let costs = column(&runs(&result, "fix"), "tokens");
    assert_eq!(costs[0], costs[1]);
}

fn a_refused_prompt_is_split(cli: Cli) {
    let rig = Rig::new(cli, |request| match request.prompt().matches("+padding").count() {
        0..1500 => diligent(&SHELL, request),
        _ => Reply::TooLong,
    });
    rig.write("notes.txt", "padding\n".repeat(2000)).commit("Add notes");
    let result = rig.converge(&["--clean-reviews", "1"]);

    assert_eq!(runs(&result, "review")[0]["failure"], "too_long");
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
}

/// Whether a block that ends before the finding is marked for the cache.
fn has_marked_prefix(request: &Request) -> bool {
    let is_marked_prefix = |block: &Value| {
        let text = block["text"].as_str().unwrap_or_default();
        text.contains("# Your task: triage")
            && !text.contains("# The finding")
            && block.get("cache_control").is_some()
    };
    request.body["messages"][0]["content"].as_array().into_iter().flatten().any(is_marked_prefix)
}

#[test]
fn if_the_api_refuses_a_marked_prefix_the_loop_goes_on_without_one() {
    let rig = Rig::new(Cli::Claude, |request| match has_marked_prefix(request) {
        true => Reply::Invalid("A maximum of 4 blocks with cache_control may be provided.".into()),
        false => diligent(&SHELL, request),
    });
    let result = rig.converge(&["--clean-reviews", "1"]);

    assert_eq!(column(&runs(&result, "triage"), "status"), ["failed", "succeeded"]);
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    rig.rlctl(&["result"]).says("later runs went without one");
}
