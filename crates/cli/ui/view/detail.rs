//! The tabs of the chosen loop.

use std::ops::Range;

use console::style;
use rlctl_protocol::{Finding, FindingStatus, Kind, Loop, LoopResult, RunStatus, State};

use super::print_error;
use super::text::{Rows, cell, page, row, rows};
use crate::remote::with_host;
use crate::show::{self, Length};
use crate::terminal::{Page, one_line};
use crate::ui::message::Change;
use crate::ui::model::{Detail, Model, Tab};
use crate::ui::update::MAX_LINES;

#[derive(Debug, Default)]
pub struct Pane {
    /// These do not scroll.
    pub head: Rows,
    pub body: Rows,
    /// What is in view until the user scrolls. Its start, if it does not fit.
    pub focus: Range<usize>,
}

pub fn pane(model: &Model, summary: &Loop, width: u16) -> Pane {
    let detail = &model.detail;
    let mut pane = match (&detail.result, model.tab) {
        (None, Tab::Summary) => prose(width, |page| show::brief(page, summary)),
        (None, _) => Pane::default(),
        (Some(result), Tab::Summary) => prose(width, |page| summary_tab(page, result)),
        (Some(result), Tab::Findings) => findings(detail, result, width),
        (Some(result), Tab::Rounds) if result.runs.is_empty() => note(width, "No round yet."),
        (Some(result), Tab::Rounds) => {
            let pane = prose(width, |page| show::history(page, result));
            if summary.state == State::Done { pane } else { pane.at_end() }
        }
        (Some(result), Tab::Diff) => diff(detail, result, width),
        (Some(_), Tab::Log) => log(detail, summary, width),
    };
    if model.is_unverifiable(summary) {
        let caveat = style("Unverifiable. This is how it was last seen:").magenta();
        pane.head.insert(0, row(&caveat.to_string(), width));
    }
    pane
}

impl Pane {
    fn at_end(self) -> Self {
        Self { focus: self.body.len()..self.body.len(), ..self }
    }
}

fn prose(width: u16, write: impl FnOnce(&mut Page)) -> Pane {
    Pane { body: page(width, write), ..Pane::default() }
}

fn note(width: u16, text: &str) -> Pane {
    prose(width, |page| page.line(style(text).dim()))
}

fn summary_tab(page: &mut Page, result: &LoopResult) {
    show::loop_result(page, result, Length::Brief);
    page.heading("Plan");
    show::terms(page, &result.summary);
}

fn findings(detail: &Detail, result: &LoopResult, width: u16) -> Pane {
    if result.findings.is_empty() {
        let summary = &result.summary;
        return match summary.kind {
            Kind::Fix | Kind::Review if summary.state == State::Done => note(width, "No findings."),
            Kind::Fix | Kind::Review => note(width, "No findings yet."),
            _ => note(width, "A prompt loop has no findings. Rounds tells what it did."),
        };
    }
    let widest =
        |of: fn(&Finding) -> &str| result.findings.iter().map(|finding| of(finding).len()).max();
    let ids = widest(|finding| &finding.id).unwrap_or(0);
    let decisions = widest(|finding| finding.status.as_str()).unwrap_or(0);
    let indent = " ".repeat(ids + 3);

    let mut pane = Pane::default();
    for finding in &result.findings {
        let is_chosen = detail.chosen_finding() == Some(finding);
        let marker = style(if is_chosen { '›' } else { ' ' }).cyan().bold();
        let decision = cell(&show::decision(&finding.status).to_string(), decisions);
        let lead = format!("{marker} {:<ids$} {decision} ", style(&finding.id).bold());
        let title = one_line(&finding.title);
        if is_chosen {
            let start = pane.body.len();
            pane.body.extend(page(width, |page| {
                page.hang(lead, style(title).cyan().bold());
                finding_detail(page, &indent, result, finding);
            }));
            pane.focus = start..pane.body.len();
        } else {
            pane.body.push(row(&format!("{lead}{title}"), width));
            let reason = format!("{indent}{}", style(one_line(&finding.reason)).dim());
            pane.body.extend((!finding.reason.is_empty()).then(|| row(&reason, width)));
        }
    }
    pane
}

fn finding_detail(page: &mut Page, indent: &str, result: &LoopResult, finding: &Finding) {
    let mut field = |label: &str, text: &str| {
        if !text.is_empty() {
            page.hang(format!("{indent}{} ", style(format!("{label:<8}")).dim()), text);
        }
    };
    let fixes = result.fixes.iter().filter(|fix| fix.finding == finding.id);
    if fixes.clone().all(|fix| fix.message.trim() != finding.reason.trim()) {
        field("reason", &finding.reason);
    }
    for fix in fixes {
        let subject = fix.message.lines().next().unwrap_or_default();
        field("fix", &format!("{} {subject}", style(show::short(&fix.commit)).yellow()));
    }
    if let Some(remainder) = &finding.remainder {
        field("undone", &remainder.title);
    }
    let mut about = format!("{}, {}", finding.category, show::place(finding));
    let rule = finding.rule.iter().filter(|_| finding.status == FindingStatus::Suggestion);
    about.extend(rule.map(|rule| format!("; rule {rule}")));
    field("about", &about);
    field("claim", &finding.body);
    field("scenario", finding.failure_scenario.as_deref().unwrap_or_default());
}

fn diff(detail: &Detail, result: &LoopResult, width: u16) -> Pane {
    if !result.summary.changed {
        return note(width, "It has changed nothing.");
    }
    let changes = detail.changes();
    let change = detail.chosen_change();
    let title = match &change {
        Change::All if result.fixes.is_empty() => "All its work".into(),
        Change::All => format!("All its work: {}", show::work(&result.summary)),
        Change::Round(round) => format!("Round {round}"),
        Change::Fix(id) => {
            let fix = result.fixes.iter().rfind(|fix| fix.finding == *id);
            format!("{id}: {}", fix.and_then(|fix| fix.message.lines().next()).unwrap_or_default())
        }
    };
    let head =
        caption(changes.iter().position(|other| *other == change), changes.len(), &title, width);
    let body = match detail.patch.as_ref().filter(|(of, _)| *of == change) {
        None => Rows::new(),
        Some((_, Err(error))) => page(width, |page| print_error(page, error)),
        Some((_, Ok(patch))) => {
            let mut text = show::patch(patch.lines().take(MAX_LINES));
            if patch.lines().nth(MAX_LINES).is_some() {
                let diff = with_host(&format!("rlctl diff {}", result.summary.id));
                text += &style(format!("… `{diff}` has the rest.")).dim().to_string();
            }
            rows(&text, width)
        }
    };
    Pane { head, body, ..Pane::default() }
}

fn log(detail: &Detail, summary: &Loop, width: u16) -> Pane {
    let Some(run) = detail.chosen_run() else { return note(width, "Nothing has run yet.") };
    let status = if run.status == RunStatus::Running { "live" } else { run.status.as_str() };
    let title = format!("{}, round {} ({status})", show::job(run), run.round);
    let position = detail.runs().iter().position(|other| other.id == run.id);
    let head = caption(position, detail.runs().len(), &title, width);
    let Some(transcript) = detail.transcript.as_ref().filter(|log| log.run == run.id) else {
        return Pane { head, ..Pane::default() };
    };
    let mut body = page(width, |page| {
        if transcript.is_cut {
            let all = format!("… `rlctl logs {} --run {}` has the start.", summary.id, run.id);
            page.line(style(all).dim());
        }
    });
    let text: String = transcript.lines.iter().flat_map(|line| [line, "\n"]).collect();
    body.extend(rows(&text, width));
    body.extend(page(width, |page| match (&transcript.end, &run.error) {
        (Some(Err(error)), _) => print_error(page, error),
        (_, Some(error)) => page.line(style(format!("[{}: {error}]", run.status)).yellow()),
        (Some(_), _) if transcript.lines.is_empty() => {
            page.line(style("It printed nothing.").dim())
        }
        _ if transcript.lines.is_empty() => page.line(style("Nothing yet.").dim()),
        _ => {}
    }));
    Pane { head, body, ..Pane::default() }.at_end()
}

fn caption(position: Option<usize>, of: usize, title: &str, width: u16) -> Rows {
    let place = style(format!("[{}/{of}]", position.unwrap_or(0) + 1)).dim();
    vec![row(&format!("{place} {}", style(title).bold()), width)]
}
