//! Prints the result of a one-shot review.

use rlctl_protocol::review::{Decision, Envelope};
use rlctl_protocol::{FindingStatus, LoopResult};

use super::brief::figures;
use super::loop_result::{Length, claim, notes};
use crate::terminal::Page;

pub(super) fn loop_result(page: &mut Page, result: &LoopResult, length: Length) {
    if let Some(answer) = &result.answer {
        page.gap();
        page.line(answer);
    }
    if let Some(envelope) = &result.review {
        verdict(page, envelope, length);
    }
    notes(page, result);
    page.gap();
    if let Some(execution) = result.review.as_ref().map(|review| &review.review_execution)
        && let (Some(_), [first, second]) = (&execution.effective_route, &execution.attempts[..])
    {
        let why = first.diagnostic.as_deref().unwrap_or_default();
        let fallback = &second.route.agent;
        page.field(
            "fallback",
            format!("{fallback} took over after {} failed: {why}", first.route.agent),
        );
    }
    figures(page, &result.summary);
}

fn verdict(page: &mut Page, Envelope { result, .. }: &Envelope, length: Length) {
    if result.decision != Decision::Blocked && !result.summary.is_empty() {
        page.gap();
        page.line(&result.summary);
    }
    let sections = [
        ("Blocking", &result.blocking_findings, Length::Full),
        ("Advisory", &result.advisory_findings, length),
    ];
    let ids =
        sections.iter().flat_map(|(_, findings, _)| *findings).map(|finding| finding.id.len());
    let width = ids.max().unwrap_or(0);
    for (heading, findings, length) in sections.iter().filter(|section| !section.1.is_empty()) {
        page.heading(heading);
        for finding in *findings {
            claim(page, finding, width, Some(*length));
            if finding.status == FindingStatus::Dismissed {
                page.hang(" ".repeat(width + 4), format!("dismissed: {}", finding.reason));
            }
        }
    }
    if !result.observations.is_empty() {
        page.heading("Notes from a failed attempt, not part of the decision");
        for seen in &result.observations {
            page.hang("  - ", format!("{}: {}", seen.origin, seen.text));
        }
    }
    if !result.limitations.is_empty() {
        page.heading("Limitations");
        result.limitations.iter().for_each(|text| page.hang("  - ", text));
    }
}
