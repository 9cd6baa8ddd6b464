//! The demo's `command` agent. It is scripted: it knows four lines of the shop, and looks for them.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

use super::CHECKOUT;

/// The hidden argument with which the binary becomes this agent.
pub const ARGUMENT: &str = "__demo-agent";

struct Remark {
    /// The reviewer makes the remark while this text is in the file.
    code: &'static str,
    title: &'static str,
    severity: &'static str,
    category: &'static str,
    scenario: Option<&'static str>,
    /// What triage finds.
    evidence: &'static str,
    /// The replacement for `code`, and the commit message. Without one, triage rejects the remark.
    fix: Option<(&'static str, &'static str)>,
}

const REMARKS: [Remark; 4] = [
    Remark {
        code: "$2 / 10))",
        title: "A discount takes off ten times too much",
        severity: "high",
        category: "correctness",
        scenario: Some("`discounted 1000 10` gives 0, and should give 900."),
        evidence: "the percentage is divided by 10",
        fix: Some(("$2 / 100))", "Divide a discount's percentage by 100")),
    },
    Remark {
        code: "-gt 5000",
        title: "An order of exactly 5000 pays for shipping",
        severity: "medium",
        category: "correctness",
        scenario: Some("`shipping 5000` gives 499, and the comment promises 0."),
        evidence: "the comparison leaves out the threshold itself",
        fix: Some(("-ge 5000", "Ship free from 5000 up")),
    },
    Remark {
        code: "$(subtotal \"$@\")",
        title: "An empty cart breaks the arithmetic",
        severity: "medium",
        category: "correctness",
        scenario: Some("`total 10` passes an empty subtotal, and the shell reports an error."),
        evidence: "subtotal starts at 0, and prints that for an empty cart",
        fix: None,
    },
    Remark {
        code: "p=$1",
        title: "The name `p` says little",
        severity: "low",
        category: "style",
        scenario: None,
        evidence: "a matter of taste",
        fix: None,
    },
];

/// `args` holds the milliseconds to take over the answer.
pub fn run(args: &[OsString]) -> ExitCode {
    let pace = args.first().and_then(|pace| pace.to_str()?.parse().ok()).unwrap_or(0);
    std::thread::sleep(Duration::from_millis(pace));
    let result = match answer() {
        Ok(output) => json!({"output": output, "cost_usd": 0, "model": "scripted"}),
        Err(error) => {
            json!({"error": {"kind": "other", "message": error.to_string()}, "cost_usd": 0})
        }
    };
    match writeln!(io::stdout(), "Reading {CHECKOUT}\n{result}") {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn answer() -> io::Result<Value> {
    let request: Value = serde_json::from_reader(io::stdin().lock())?;
    let code = fs::read_to_string(CHECKOUT)?;
    if request["role"] == "review" {
        return Ok(review(&code));
    }
    let remark = REMARKS.iter().find(|remark| request["finding"]["title"] == remark.title);
    let remark = remark.ok_or_else(|| io::Error::other("the script has no such finding"))?;
    Ok(match (request["role"].as_str(), remark.fix) {
        (Some("triage"), fix) => json!({
            "decision": if fix.is_some() { "fix" } else { "reject" },
            "reason": remark.evidence,
            "severity": remark.severity,
            "regression": false,
        }),
        (Some("fix"), Some((mended, message))) => {
            fs::write(CHECKOUT, code.replace(remark.code, mended))?;
            json!({"status": "done", "summary": message})
        }
        _ => json!({"status": "cannot", "summary": "the script does not cover this"}),
    })
}

fn review(code: &str) -> Value {
    let finding = |remark: &Remark| {
        let line = code.lines().position(|line| line.contains(remark.code))? + 1;
        Some(json!({
            "title": remark.title,
            "body": format!("See `{}`.", remark.code),
            "file": CHECKOUT,
            "line": line,
            "severity": remark.severity,
            "category": remark.category,
            "failure_scenario": remark.scenario,
            "same_as": null,
        }))
    };
    let has_bugs = REMARKS.iter().any(|remark| remark.fix.is_some() && code.contains(remark.code));
    json!({
        "reviewed": true,
        "decision": if has_bugs { "changes_requested" } else { "approved" },
        "summary": "A scripted review of the checkout.",
        "findings": REMARKS.iter().filter_map(finding).collect::<Vec<_>>(),
        "limitations": [],
    })
}
