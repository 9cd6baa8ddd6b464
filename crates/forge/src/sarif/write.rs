//! A loop's findings as SARIF 2.1.0, which code scanning and editors read.

use std::collections::BTreeSet;

use rlctl_protocol::{Finding, FindingStatus, LoopResult, Outcome, Severity, SourceKind};
use serde_json::{Value, json};

use crate::Redactor;
use crate::http::escaped;
use crate::sanitize::break_mentions;

/// Reports the findings that are still in the user's code, and that nobody has decided to leave.
/// Those are omitted and not marked as suppressed, because GitHub ignores the mark.
pub fn sarif(result: &LoopResult, redactor: &Redactor) -> Value {
    let summary = &result.summary;
    let remains = |finding: &&Finding| match finding.status {
        FindingStatus::Rejected | FindingStatus::Duplicate | FindingStatus::FixedByHand => false,
        FindingStatus::Skipped | FindingStatus::Deferred | FindingStatus::Dismissed => false,
        FindingStatus::NeedsYou => false,
        FindingStatus::Fixed | FindingStatus::FixedIndirectly => {
            finding.remainder.is_some() || (!summary.applied && summary.pushed_to.is_none())
        }
        _ => true,
    };
    let findings: Vec<_> = result.findings.iter().filter(remains).collect();
    let categories: BTreeSet<_> =
        findings.iter().map(|finding| finding.category.as_str()).collect();
    let rule = |id| json!({"id": id, "shortDescription": {"text": format!("A finding on {id}")}});

    // SARIF tools treat an empty list of results as a pass, unless the run is marked as failed.
    let has_verdict = matches!(
        summary.outcome,
        Some(
            Outcome::Converged
                | Outcome::Approved
                | Outcome::ChangesRequested
                | Outcome::Unresolved
        )
    );
    let outcome = summary.outcome.as_ref().map_or(summary.state.as_str(), Outcome::as_str);
    let mut invocation = json!({"executionSuccessful": has_verdict});
    if !has_verdict {
        let text = redactor
            .redact(&format!("{outcome}: {}", summary.reason.as_deref().unwrap_or("no verdict")));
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
            "results": findings.iter().map(|finding| entry(finding, redactor)).collect::<Vec<_>>(),
            "properties": {"loop": summary.id, "outcome": outcome, "commit": summary.head},
        }],
    })
}

fn entry(finding: &Finding, redactor: &Redactor) -> Value {
    let scenario = finding.failure_scenario.iter().map(|text| format!("\n\nScenario: {text}"));
    // A job's log may be readable by fewer people than an uploaded file is.
    let quotes_log = finding.sources.iter().any(|source| source.kind == SourceKind::Job);
    let body = if quotes_log { "" } else { &finding.body };
    let mut text = format!("{}\n\n{body}{}", finding.title, scenario.collect::<String>());
    if let Some(remainder) = &finding.remainder {
        text += &format!("\n\nIts fix left this undone: {}\n\n{}", remainder.title, remainder.body);
    }
    let level = match (&finding.status, &finding.severity) {
        (FindingStatus::Suggestion, _) | (_, Severity::Info | Severity::Low) => "note",
        (_, Severity::High | Severity::Critical) => "error",
        _ => "warning",
    };
    // GitHub rejects the whole file if a result has no location, so the default is the root folder.
    let uri = finding.file.as_deref().and_then(|file| uri(&redactor.redact(file)));
    let mut location = json!({"artifactLocation": {"uri": uri.as_deref().unwrap_or(".")}});
    if let (Some(_), Some(line @ 1..)) = (uri, finding.line) {
        location["region"] = json!({"startLine": line});
    }
    json!({
        "ruleId": finding.category,
        "level": level,
        "message": message(&redactor.redact(&text)),
        "locations": [{"physicalLocation": location}],
        "properties": {"id": finding.id, "severity": finding.severity, "status": finding.status},
    })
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
