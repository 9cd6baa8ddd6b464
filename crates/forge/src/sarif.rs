//! A loop's findings as SARIF 2.1.0, which code scanning and editors read.

use std::collections::BTreeSet;

use rlctl_protocol::{Finding, FindingStatus, LoopResult, Outcome, Severity};
use serde_json::{Value, json};

use crate::Redactor;
use crate::http::escaped;
use crate::inert::break_mentions;

/// What is still in the user's code: each defect once, unless it was rejected or its fix is there.
pub fn sarif(result: &LoopResult, redactor: &Redactor) -> Value {
    let it = &result.summary;
    let remains = |finding: &&Finding| match finding.status {
        FindingStatus::Rejected | FindingStatus::Duplicate | FindingStatus::FixedByHand => false,
        FindingStatus::Fixed | FindingStatus::FixedIndirectly => {
            finding.remainder.is_some() || (!it.applied && it.pushed_to.is_none())
        }
        _ => true,
    };
    let findings: Vec<_> = result.findings.iter().filter(remains).collect();
    let categories: BTreeSet<_> = findings.iter().map(|it| it.category.as_str()).collect();
    let rule = |id| json!({"id": id, "shortDescription": {"text": format!("A finding on {id}")}});

    // To a reader, no results means a clean tree, unless it is told that the run failed.
    let has_verdict = matches!(
        it.outcome,
        Some(
            Outcome::Converged
                | Outcome::Approved
                | Outcome::ChangesRequested
                | Outcome::Unresolved
        )
    );
    let standing = it.outcome.as_ref().map_or(it.state.as_str(), Outcome::as_str);
    let mut invocation = json!({"executionSuccessful": has_verdict});
    if !has_verdict {
        let text = redactor
            .redact(&format!("{standing}: {}", it.reason.as_deref().unwrap_or("no verdict")));
        invocation["toolExecutionNotifications"] =
            json!([{"level": "error", "message": message(&text)}]);
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "rlctl",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": categories.into_iter().map(rule).collect::<Vec<_>>(),
            }},
            "invocations": [invocation],
            "results": findings.iter().map(|it| entry(it, redactor)).collect::<Vec<_>>(),
            "properties": {"loop": it.id, "outcome": standing, "commit": it.head},
        }],
    })
}

fn entry(finding: &Finding, redactor: &Redactor) -> Value {
    let scenario = finding.failure_scenario.iter().map(|it| format!("\n\nScenario: {it}"));
    let mut text = format!("{}\n\n{}{}", finding.title, finding.body, scenario.collect::<String>());
    if let Some(remainder) = &finding.remainder {
        text += &format!("\n\nIts fix left this undone: {}\n\n{}", remainder.title, remainder.body);
    }
    let level = match (&finding.status, &finding.severity) {
        (FindingStatus::Suggestion, _) | (_, Severity::Info | Severity::Low) => "note",
        (_, Severity::High | Severity::Critical) => "error",
        _ => "warning",
    };
    // GitHub refuses a whole file over one result with no location, so the root stands in.
    let uri = finding.file.as_deref().and_then(|file| uri(&redactor.redact(file)));
    let mut location = json!({"artifactLocation": {"uri": uri.as_deref().unwrap_or(".")}});
    if let (Some(_), Some(line @ 1..)) = (uri, finding.line) {
        location["region"] = json!({"startLine": line});
    }
    let mut entry = json!({
        "ruleId": finding.category,
        "level": level,
        "message": message(&redactor.redact(&text)),
        "locations": [{"physicalLocation": location}],
        "properties": {"id": finding.id, "severity": finding.severity, "status": finding.status},
    });
    if let FindingStatus::Skipped | FindingStatus::Deferred | FindingStatus::Dismissed =
        finding.status
    {
        let why = break_mentions(&redactor.redact(&finding.reason));
        entry["suppressions"] =
            json!([{"kind": "external", "status": "accepted", "justification": why}]);
    }
    entry
}

/// In SARIF's plain text, `[text](target)` is a link and `{0}` a placeholder. A forge may show
/// a message as a comment on the pull request.
fn message(text: &str) -> Value {
    let text = break_mentions(text);
    json!({"text": text.replace("](", "] (").replace('{', "{{").replace('}', "}}")})
}

/// `None` for a path that leads out of the repository.
fn uri(path: &str) -> Option<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_inside = !path.starts_with(['/', '~']) && !parts.is_empty() && !parts.contains(&"..");
    is_inside.then(|| parts.into_iter().map(escaped).collect::<Vec<_>>().join("/"))
}
