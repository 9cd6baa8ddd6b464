//! Prints a loop's result round by round.

use console::{Style, style};
use rlctl_engine::clip;
use rlctl_protocol::{Kind, LoopResult, Round, RunStatus, Turn, Verdict};

use super::loop_result::Length;
use super::words::{cost, count, job, short};
use crate::remote::with_host;
use crate::terminal::{Page, one_line};

/// Without `--full`, only this many of the last rounds are shown in detail.
const DETAILED: usize = 3;

pub(super) fn loop_result(page: &mut Page, result: &LoopResult, length: Length) {
    let earlier = result.rounds.len().saturating_sub(DETAILED);
    page.gap();
    for (position, round) in result.rounds.iter().enumerate() {
        let Some(turn) = &round.turn else { continue };
        page.hang(label(round), verdict(round, turn));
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

/// Every round of any kind of loop, with its runs.
pub fn history(page: &mut Page, result: &LoopResult) {
    let runs = |page: &mut Page, round: u32| {
        for run in result.runs.iter().filter(|run| run.round == round) {
            if run.status == RunStatus::Running {
                page.hang("  ", style(format!("{} is running", job(run))).cyan());
            }
            super::events::print_run(page, run);
        }
    };
    if result.runs.iter().any(|run| run.round == 0) {
        page.heading("Before round 1");
        runs(page, 0);
    }
    for round in &result.rounds {
        page.gap();
        if let Some(turn) = &round.turn {
            page.hang(label(round), verdict(round, turn));
            page.field("prompt", clip(&one_line(&turn.prompt), 200));
            detail(page, result, round, turn, Length::Full);
        } else {
            let new =
                result.findings.iter().filter(|finding| finding.round == round.number).count();
            let fixes = result.fixes.iter().filter(|fix| fix.round == round.number).count();
            let new = count(new as u32, "new finding");
            let fixes = count(fixes as u32, "fix");
            let commit = short(&round.commit);
            page.hang(label(round), format!("on {commit}: {new}, {fixes}, {}", cost(round.cost)));
            if !round.summary.is_empty() {
                page.hang("  ", &round.summary);
            }
            steering(page, result, round);
        }
        runs(page, round.number);
    }
}

fn label(round: &Round) -> String {
    format!("{} ", style(format!("Round {}", round.number)).bold())
}

fn steering(page: &mut Page, result: &LoopResult, round: &Round) {
    for steer in result.steering.iter().filter(|steer| steer.round == round.number) {
        page.field("you said", &steer.text);
    }
}

/// The round's verdict, its reason and its usage.
pub(super) fn verdict(round: &Round, turn: &Turn) -> String {
    let Some(verdict) = &turn.verdict else { return "is not over".into() };
    let colour =
        if *verdict == Verdict::Done { Style::new().green() } else { Style::new().yellow() };
    let tokens = round.tokens.map(|tokens| {
        let total = [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write]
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
    steering(page, result, round);
    if !turn.message.is_empty() {
        page.field("agent", end(&turn.message, 4));
    }
    if !turn.files.is_empty() {
        let diff = with_host(&format!("rlctl diff {} --round {}", result.summary.id, round.number));
        let diff = style(format!("({diff})")).dim();
        page.field("changed", format!("{} {diff}", files(&turn.files)));
    }
    if !turn.discarded.is_empty() {
        let discarded = files(&turn.discarded);
        page.field("not kept", format!("{discarded} (ignored, or left by a command)"));
    }
    if !turn.denied.is_empty() {
        let denied = turn.denied.join("\n");
        page.field("refused", format!("{denied}\n`rlctl edit --allow CMD` permits a command"));
    }
    if !turn.denied_edits.is_empty() {
        let files = turn.denied_edits.join(", ");
        page.field("refused", format!("edits to {files}, which the agent's CLI protects"));
    }
    if let Some(check) = turn.check.as_ref().filter(|check| !check.passed || length == Length::Full)
        && !check.output.trim().is_empty()
    {
        page.field(
            if check.setup_failed { "setup" } else { "check" },
            style(end(&check.output, 5)).dim(),
        );
    }
    if let Some(evaluation) = turn.evaluation.as_ref().filter(|verdict| verdict.passed) {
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
