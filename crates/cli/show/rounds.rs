//! The account of a prompt loop, round by round.

use console::{Style, style};
use rlctl_engine::clip;
use rlctl_protocol::{Kind, LoopResult, Round, Turn, Verdict};

use super::account::Length;
use super::words::{cost, count};
use crate::terminal::{Page, one_line};

/// A brief account gives this many of the last rounds in detail.
const DETAILED: usize = 3;

pub(super) fn account(page: &mut Page, result: &LoopResult, length: Length) {
    let earlier = result.rounds.len().saturating_sub(DETAILED);
    page.gap();
    for (position, round) in result.rounds.iter().enumerate() {
        let Some(turn) = &round.turn else { continue };
        page.hang(
            format!("{} ", style(format!("Round {}", round.number)).bold()),
            verdict(round, turn),
        );
        if result.summary.kind == Kind::Queue {
            page.field("prompt", clip(&one_line(&turn.prompt), 200));
        }
        if length == Length::Full || position >= earlier {
            detail(page, result, round, turn, length);
        }
    }
    if !result.queue.is_empty() {
        page.heading("Still in the queue");
        result.queue.iter().for_each(|prompt| page.hang("  - ", clip(&one_line(prompt), 200)));
    }
}

/// The round's verdict, its reason and its usage.
pub(super) fn verdict(round: &Round, turn: &Turn) -> String {
    let Some(verdict) = &turn.verdict else { return "is not over".into() };
    let colour =
        if *verdict == Verdict::Done { Style::new().green() } else { Style::new().yellow() };
    let tokens = round.tokens.map(|it| {
        let total = [it.input, it.output, it.cache_read, it.cache_write]
            .into_iter()
            .fold(0, u64::saturating_add);
        format!(", {total} tokens")
    });
    let usage = style(format!("({}{})", cost(round.cost), tokens.unwrap_or_default())).dim();
    let word = colour.apply_to(verdict.as_str().replace('_', " "));
    format!("{word}: {} {usage}", clip(&one_line(&turn.reason), 300))
}

fn detail(page: &mut Page, result: &LoopResult, round: &Round, turn: &Turn, length: Length) {
    let end = |text: &str, lines: usize| {
        let all: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let shown = if length == Length::Full { all.len() } else { lines.min(all.len()) };
        all[all.len() - shown..].join("\n")
    };
    for steer in result.steering.iter().filter(|steer| steer.round == round.number) {
        page.field("you said", &steer.text);
    }
    if !turn.message.is_empty() {
        page.field("agent", end(&turn.message, 4));
    }
    if !turn.files.is_empty() {
        let diff =
            style(format!("(rlctl diff {} --round {})", result.summary.id, round.number)).dim();
        page.field("changed", format!("{} {diff}", files(&turn.files)));
    }
    if !turn.discarded.is_empty() {
        page.field(
            "not kept",
            format!("{} (ignored, or left by a command)", files(&turn.discarded)),
        );
    }
    if !turn.denied.is_empty() {
        page.field(
            "refused",
            format!("{}\n`rlctl edit --allow CMD` permits a command", turn.denied.join("\n")),
        );
    }
    if let Some(check) = turn.check.as_ref().filter(|it| !it.passed || length == Length::Full) {
        page.field("check", style(end(&check.output, 5)).dim());
    }
    if let Some(evaluation) = turn.evaluation.as_ref().filter(|it| it.passed) {
        page.field("judged", &evaluation.reason);
    }
    if !turn.users_files.is_empty() {
        page.field("you", format!("changed {}", files(&turn.users_files)));
    }
}

fn files(paths: &[String]) -> String {
    match paths.split_at_checked(6) {
        Some((first, more @ [_, ..])) => {
            format!("{}, and {}", first.join(", "), count(more.len() as u32, "more file"))
        }
        _ => paths.join(", "),
    }
}
