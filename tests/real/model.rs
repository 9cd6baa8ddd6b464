//! A stand-in for the model's judgement. It knows one bug, and sees the code only through the
//! CLI's tools.

use serde_json::json;

use crate::mock::{Reply, Request, Task};
use crate::planted::Project;

pub const SUBJECT: &str = "Ship free from 5000 up";

/// The role that rlctl's prompt gives the run.
pub fn role(request: &Request) -> String {
    let prompt = request.prompt();
    let role = prompt.lines().find_map(|line| line.strip_prefix("# Your task: "));
    role.and_then(|role| role.split(' ').next()).unwrap_or_default().into()
}

/// What rlctl asked for last. A conversation that was continued has earlier tasks too.
pub fn task(request: &Request) -> Task {
    request.current_task(|text| text.contains("# Your task: "))
}

/// Plays each role as it should be played.
pub fn diligent(project: &Project, request: &Request) -> Reply {
    let results = task(request).tool_results;
    let Some(source) = results.first() else { return request.read(project.source) };
    let is_wrong = source.contains(project.wrong.trim());
    request.answer(match role(request).as_str() {
        "fix" if results.len() == 1 => {
            return request.edit(project.source, project.wrong, project.right);
        }
        "fix" => json!({"status": "done", "summary": SUBJECT}),
        "review" => {
            let finding = json!({
                "title": "An order of exactly 5000 pays for shipping",
                "body": "The comparison leaves out the threshold itself.",
                "file": project.source,
                "line": 3,
                "severity": "high",
                "category": "correctness",
                "failure_scenario": "An order of 5000 is charged 490.",
                "same_as": null,
            });
            json!({
                "reviewed": is_wrong || source.contains(project.right.trim()),
                "decision": if is_wrong { "changes_requested" } else { "approved" },
                "summary": "Read the shipping rule.",
                "findings": Vec::from_iter(is_wrong.then_some(finding)),
                "limitations": [],
            })
        }
        "triage" => json!({
            "decision": if is_wrong { "fix" } else { "reject" },
            "reason": "Traced an order of 5000.",
            "severity": "high",
            "regression": false,
        }),
        "verify" => json!({"passed": !is_wrong, "reason": "Traced an order of 5000 again."}),
        role => panic!("no script for the role {role:?}"),
    })
}

/// The longest conversation in a role, which holds all that its tools gave.
pub fn conversation(requests: &[Request], wanted: &str) -> Request {
    let in_role = requests.iter().filter(|request| role(request) == wanted);
    let longest = in_role.rev().max_by_key(|request| request.tool_results().len());
    longest.unwrap_or_else(|| panic!("no {wanted} run reached the model")).clone()
}
