//! Prints totals over many loops, as tables with bars.

use std::cmp::Reverse;

use console::style;
use rlctl_protocol::{Figures, Outcome, Report, SourceFigures};

use super::words::{bar, cost, count, folder, is_pass, outcome_style};
use crate::terminal::{Page, one_line};

const BAR: usize = 10;
/// In a longer period, the days on which nothing happened leave no gap in the chart.
const MAX_EMPTY_DAYS: usize = 14;

pub fn stats(page: &mut Page, Report { total, days, repos, agents, sources, .. }: &Report) {
    let period = match days.len() {
        1 => "today".into(),
        n => format!("in the last {n} days"),
    };
    let is_empty = |row: &Figures| row.loops == 0 && row.cost.usd == 0.0;
    if is_empty(total) {
        return page.line(format!("No loops {period}. `--days N` looks further back."));
    }
    let loops = count(total.loops, "loop");
    let rounds = count(total.rounds, "round");
    page.line(style(format!("{loops} {period}: {rounds}, {}", cost(total.cost))).bold());
    let Figures { fixed, rejected, dropped, .. } = total;
    page.line(format!("Findings: {fixed} fixed, {rejected} rejected, {dropped} dropped by you"));
    outcomes(page, total);

    let shown = days.iter().skip_while(|day| is_empty(day));
    let shown = shown.filter(|day| days.len() <= MAX_EMPTY_DAYS || !is_empty(day));
    table(page, "DAY", shown.collect(), str::to_owned);
    let is_shared = |path: &str| {
        let names = repos.iter().filter_map(|repo| repo.name.as_deref());
        names.filter(|other| folder(other) == folder(path)).count() > 1
    };
    table(page, "REPOSITORY", repos.iter().collect(), |path| {
        // Add the parent folder to tell apart repositories with the same name.
        let parent = path.rsplit('/').nth(1).filter(|_| is_shared(path));
        parent.map(|parent| format!("{parent}/")).unwrap_or_default() + folder(path)
    });
    table(page, "AGENT", agents.iter().collect(), str::to_owned);
    by_source(page, sources);
}

fn by_source(page: &mut Page, sources: &[SourceFigures]) {
    let row = |figures: &SourceFigures| {
        vec![
            format!("{:<10}", figures.name.as_deref().map_or("you".into(), one_line)),
            figures.kind.to_string(),
            format!("{:>8}", figures.findings),
            format!("{:>9}", figures.confirmed),
            format!("{:>8}", figures.rejected),
        ]
    };
    if !sources.is_empty() {
        page.gap();
        let header = ["SOURCE", "KIND", "FINDINGS", "CONFIRMED", "REJECTED"];
        page.table(&header, &["KIND"], sources.iter().map(row).collect());
    }
}

fn outcomes(page: &mut Page, total: &Figures) {
    let mut rows: Vec<_> = total.outcomes.iter().map(|(name, n)| (name.as_str(), *n)).collect();
    rows.sort_by_key(|(_, n)| Reverse(*n));
    let going = total.loops.saturating_sub(total.outcomes.values().sum());
    rows.extend((going > 0).then_some(("not ended", going)));
    let row = |(name, n): &(&str, u32)| {
        let chart = bar(f64::from(*n) / f64::from(total.loops), 2 * BAR);
        let chart = outcome_style(&(*name).to_owned().into()).apply_to(chart);
        vec![name.replace('_', " "), format!("{n:>5}"), chart.to_string()]
    };
    page.gap();
    page.table(&["OUTCOME", "LOOPS", ""], &[], rows.iter().map(row).collect());
}

fn table(page: &mut Page, by: &str, rows: Vec<&Figures>, name: impl Fn(&str) -> String) {
    let most = rows.iter().map(|row| row.cost.usd).fold(0.0, f64::max);
    let row = |figures: &&Figures| {
        let passed =
            figures.outcomes.iter().filter(|(word, _)| is_pass(&Outcome::from((*word).clone())));
        vec![
            format!("{:<10}", figures.name.as_deref().map_or("(none)".into(), &name)),
            format!("{:>5}", figures.loops),
            format!("{:>6}", passed.map(|(_, n)| n).sum::<u32>()),
            format!("{:>6}", figures.rounds),
            format!("{:>5}", figures.fixed),
            format!("{:>8}", figures.rejected),
            format!("{:>7}", figures.dropped),
            format!("{:>7}", cost(figures.cost)),
            style(bar(figures.cost.usd / most, BAR)).cyan().to_string(),
        ]
    };
    let header = [by, "LOOPS", "PASSED", "ROUNDS", "FIXED", "REJECTED", "DROPPED", "   COST", ""];
    if !rows.is_empty() {
        page.gap();
        page.table(&header, &["ROUNDS", "DROPPED", "REJECTED"], rows.iter().map(row).collect());
    }
}
