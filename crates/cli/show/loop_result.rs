//! Prints a loop's result: what it fixed, what it left and why, and what it cost.

use console::style;
use rlctl_engine::clip;
use rlctl_protocol::{Category, Finding, FindingStatus, Kind, LoopResult, NextCommand};

use super::brief::{figures, headline, next};
use super::words::{decision, place, short, source};
use crate::remote::with_host;
use crate::terminal::{Page, one_line};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// The reviewer's own text only for the findings that still block.
    Brief,
    Full,
}

impl Length {
    fn of(self, text: &str) -> String {
        if self == Self::Full { text.into() } else { clip(text, 600) }
    }
}

/// How many files are listed without `--full`.
const MAX_FILES: usize = 20;

pub fn loop_result(page: &mut Page, result: &LoopResult, length: Length) {
    use FindingStatus::{Duplicate, NeedsYou, Open, Suggestion, Unresolved};

    headline(page, &result.summary);
    if result.summary.kind == Kind::Review {
        return super::review::loop_result(page, result, length);
    }
    super::rounds::loop_result(page, result, length);
    let with = |wanted: fn(&FindingStatus) -> bool| -> Vec<_> {
        result.findings.iter().filter(|finding| wanted(&finding.status)).collect()
    };
    let suggestions = with(|status| *status == Suggestion);
    let sections = [
        ("Fixed".into(), with(FindingStatus::is_fixed)),
        ("Still to fix".into(), with(|status| matches!(status, Open | Unresolved))),
        ("Needs you".into(), with(|status| *status == NeedsYou)),
        ("Duplicates".into(), with(|status| *status == Duplicate)),
        (
            "Left alone".into(),
            with(|status| {
                !status.is_fixed()
                    && !matches!(status, Open | Unresolved | NeedsYou | Duplicate | Suggestion)
            }),
        ),
        (suggestions_heading(&suggestions), suggestions),
    ];
    let id_width = result.findings.iter().map(|finding| finding.id.len()).max().unwrap_or(0);
    for (heading, findings) in sections.iter().filter(|(_, findings)| !findings.is_empty()) {
        page.heading(heading);
        for finding in findings {
            entry(page, result, finding, id_width, length);
        }
    }

    let shown = if length == Length::Full { usize::MAX } else { MAX_FILES };
    if let Some(edited) = &result.edited_tests {
        page.heading("Tests edited");
        files(page, edited.files.iter().map(|path| one_line(path).to_string()).collect(), shown);
        page.hang("  ", rlctl_forge::effect_of_test_edits(edited));
    }
    if !result.left_out.is_empty() {
        page.heading("Not reviewed");
        let left_out = result.left_out.iter();
        let lines = left_out
            .map(|file| format!("{} ({})", one_line(&file.path), file.why.replace('_', " ")));
        files(page, lines.collect(), shown);
    }
    notes(page, result);
    page.gap();
    figures(page, &result.summary);
    let id = result.summary.id;
    let advice = super::next_command(&result.summary);
    match result.findings.iter().find(|finding| matches!(finding.status, Open | Unresolved)) {
        // The daemon suggests `rlctl result`, which the user is already reading.
        Some(Finding { id: finding, .. }) if advice == Some(&NextCommand::Result) => {
            let fix = style(with_host(&format!("rlctl fix {id} {finding}"))).cyan();
            let dismiss =
                style(with_host(&format!("rlctl dismiss {id} {finding} --why TEXT"))).cyan();
            let then = match result.summary.following {
                true => "commit".into(),
                false => style(with_host("rlctl start")).cyan().to_string(),
            };
            page.field(
                "next",
                format!("fix it and {then}, or {dismiss}, or have it tried again with {fix}"),
            );
        }
        None if advice == Some(&NextCommand::Result) => {
            page.field("next", "answer the threads that need you");
        }
        _ => next(page, &result.summary),
    }
}

/// Lists at most `shown` files.
fn files(page: &mut Page, lines: Vec<String>, shown: usize) {
    lines.iter().take(shown).for_each(|line| page.hang("  ", line));
    if let more @ 1.. = lines.len().saturating_sub(shown) {
        page.hang("  ", format!("and {more} more, which `--full` lists"));
    }
}

pub(super) fn notes(page: &mut Page, result: &LoopResult) {
    if !result.notes.is_empty() {
        page.heading("Notes");
        result.notes.iter().for_each(|note| page.hang("  - ", note));
    }
}

/// Rules turn findings into suggestions without triage, so the heading counts possible bugs.
fn suggestions_heading(suggestions: &[&Finding]) -> String {
    let may_be_defect = |finding: &&&Finding| {
        !matches!(finding.category, Category::Style | Category::Docs | Category::Tests)
    };
    match suggestions.iter().filter(may_be_defect).count() {
        0 => "Suggestions".into(),
        n => format!("Suggestions, with {}", rlctl_engine::count(n, "possible defect")),
    }
}

fn entry(page: &mut Page, result: &LoopResult, finding: &Finding, width: usize, length: Length) {
    let blocks = matches!(finding.status, FindingStatus::Open | FindingStatus::Unresolved);
    claim(page, finding, width, (blocks || length == Length::Full).then_some(length));
    let indent = " ".repeat(width + 4);
    for source in finding.sources.iter().filter_map(source) {
        page.hang(&indent, style(source).dim());
    }

    let proves = result.summary.plan.agents.contains_key("reproduce");
    let fixes = result.fixes.iter().filter(|fix| fix.finding == finding.id);
    for fix in fixes.clone() {
        let proof = match (fix.proven, proves) {
            (true, _) => " (proven by a test)",
            (false, true) => " (not proven)",
            (false, false) => "",
        };
        let subject = fix.message.lines().next().unwrap_or_default();
        let review = if fix.unreviewed { " (not reviewed)" } else { "" };
        let commit = style(short(&fix.commit)).yellow();
        page.hang(&indent, format!("{commit} {subject}{proof}{review}"));
    }
    if let Some(remainder) = &finding.remainder {
        let title = one_line(&remainder.title);
        let severity = &remainder.severity;
        page.hang(&indent, format!("{} {title} ({severity})", style("Left undone:").yellow()));
    }
    let verdict = match (&finding.status, &finding.rule) {
        (FindingStatus::Fixed, _) if finding.remainder.is_some() => {
            return page.hang(&indent, length.of(&finding.reason));
        }
        (FindingStatus::Fixed, _) if fixes.count() > 0 => return,
        (FindingStatus::Suggestion, Some(rule)) => {
            let rule = style(format!("(rule {rule})")).dim();
            return page.hang(&indent, format!("{} {rule}", length.of(&finding.reason)));
        }
        (status, _) => decision(status),
    };
    let colon = if finding.reason.is_empty() { "" } else { ": " };
    page.hang(&indent, format!("{verdict}{colon}{}", length.of(&finding.reason)));
}

/// Prints a finding's title, and also its description if `length` is given.
pub(super) fn claim(page: &mut Page, finding: &Finding, width: usize, length: Option<Length>) {
    let id = style(format!("{:<width$}", finding.id)).bold();
    let place = place(finding);
    let title = format!("{} {}", one_line(&finding.title), style(format!("({place})")).dim());
    page.hang(format!("  {id}  "), title);
    let (Some(length), indent) = (length, " ".repeat(width + 4)) else { return };
    page.hang(&indent, length.of(&finding.body));
    if let Some(scenario) = &finding.failure_scenario {
        page.hang(&indent, format!("Scenario: {}", length.of(scenario)));
    }
}
