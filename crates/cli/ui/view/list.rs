//! The loops, in their groups.

use console::{measure_text_width, style};
use rlctl_protocol::{Loop, State};

use super::text::{Rows, cell, row};
use crate::show::{self, Group};
use crate::terminal::one_line;
use crate::ui::model::Model;

/// The column that takes what room is left.
const SUBJECT: usize = 2;
const LEAST_SUBJECT: usize = 14;
/// On a narrow screen these columns go, in this order: the gauge, the kind, the round, the phase.
const EXPENDABLE: [usize; 4] = [7, 1, 5, 4];
const GAUGE: usize = 5;

pub fn heading(group: Group) -> &'static str {
    match group {
        Group::NeedsYou => "Needs you",
        Group::Running => "Running",
        Group::Ready => "Ready",
        Group::Done => "Done",
    }
}

/// The list's height: up to half of the screen, or a third for finished loops.
pub fn height(model: &Model, screen: u16) -> u16 {
    let mut active = 0;
    let mut done = 0;
    for loops in model.loops.chunk_by(|a, b| Group::of(a) == Group::of(b)) {
        let is_done = loops.iter().any(|summary| Group::of(summary) == Group::Done);
        *(if is_done { &mut done } else { &mut active }) += 1 + loops.len();
    }
    let screen = usize::from(screen);
    (active + done).min((active + 1).clamp(screen / 3, screen / 2)) as u16
}

/// As many rows as fit, the chosen loop's among them.
pub fn rows(model: &Model, width: u16, height: u16) -> Rows {
    let has_repos = model.loops.windows(2).any(|pair| pair[0].repo != pair[1].repo);
    let table: Vec<_> =
        model.loops.iter().map(|summary| cells(model, summary, has_repos)).collect();
    let widths = widths(&table, usize::from(width).saturating_sub(1));

    let mut lines = Vec::new();
    let mut chosen = 0;
    let mut group = None;
    for (summary, cells) in model.loops.iter().zip(&table) {
        if group.replace(Group::of(summary)) != Some(Group::of(summary)) {
            lines.push((false, style(heading(Group::of(summary))).bold().to_string()));
        }
        let is_chosen = model.chosen == Some(summary.id);
        chosen = if is_chosen { lines.len() } else { chosen };
        let cells = cells.iter().zip(widths).filter(|(_, width)| *width > 0);
        let cells: String = cells.map(|(text, width)| format!(" {}", cell(text, width))).collect();
        let marker = style(if is_chosen { '›' } else { ' ' }).cyan().bold();
        lines.push((true, format!("{marker}{cells}")));
    }

    let height = usize::from(height);
    let top = chosen.saturating_sub(height / 2).min(lines.len().saturating_sub(height));
    let mut below = lines.split_off((top + height).min(lines.len()));
    if !below.is_empty() && height > 2 {
        below.extend(lines.pop());
        lines.push(more('↓', &below));
    }
    if lines[..top].iter().any(|(is_loop, _)| *is_loop) && height > 2 {
        lines[top] = more('↑', &lines[..=top]);
    }
    lines[top..].iter().map(|(_, line)| row(line, width)).collect()
}

/// The line that summarizes the `hidden` loops.
fn more(arrow: char, hidden: &[(bool, String)]) -> (bool, String) {
    let loops = hidden.iter().filter(|(is_loop, _)| *is_loop).count();
    (false, style(format!("  {arrow} {loops} more")).dim().to_string())
}

fn cells(model: &Model, summary: &Loop, has_repos: bool) -> [String; 8] {
    let digits = model.loops.iter().map(|summary| summary.id.to_string().len()).max().unwrap_or(0);
    let mut subject = style(show::subject(summary));
    if model.chosen == Some(summary.id) {
        subject = subject.cyan().bold();
    }
    let repo = match &summary.repo {
        Some(path) if has_repos => format!("{}:", show::folder(path)),
        _ => String::new(),
    };
    let prompt = summary.plan.prompt.as_deref().map(|text| format!(" {}", one_line(text)));
    let budget = style(format!("/{}", show::dollars(summary.plan.max_cost))).dim();
    let (pill, activity) = match model.is_unverifiable(summary) {
        true => (style(" ? unverifiable ".to_owned()).magenta(), String::new()),
        false => {
            let label = show::with_caveats(show::label(summary), summary);
            let pill = format!(" {} {label} ", show::glyph(summary));
            (show::coloured(summary, pill), show::activity(summary))
        }
    };
    let share = summary.cost.usd / summary.plan.max_cost;
    let gauge = style(show::bar(share, GAUGE));
    let gauge = match summary.state {
        State::Done => gauge.dim(),
        _ if share >= 0.8 => gauge.yellow(),
        _ => gauge.cyan(),
    };
    [
        format!("{:>digits$}", summary.id),
        style(&summary.kind).dim().to_string(),
        format!("{}{subject}{}", style(repo).dim(), style(prompt.unwrap_or_default()).dim()),
        pill.reverse().to_string(),
        activity,
        format!("{}/{} ", summary.round, summary.plan.max_rounds),
        format!("{}{budget}", show::cost(summary.cost)),
        cell(&gauge.to_string(), GAUGE),
    ]
}

/// 0 for a column that is left out. Each of the others has a space before it.
fn widths(table: &[[String; 8]], room: usize) -> [usize; 8] {
    let mut widths: [usize; 8] = std::array::from_fn(|column| {
        table.iter().map(|cells| measure_text_width(&cells[column])).max().unwrap_or(0)
    });
    let wanted = std::mem::take(&mut widths[SUBJECT]) + 1;
    let left = |widths: &[usize]| {
        let used: usize = widths.iter().filter(|width| **width > 0).map(|width| width + 1).sum();
        room.saturating_sub(1 + used)
    };
    for column in EXPENDABLE {
        // Drop the gauge rather than shorten a branch's name.
        let needed = if column == EXPENDABLE[0] { 2 * LEAST_SUBJECT } else { LEAST_SUBJECT };
        if left(&widths) < wanted.min(needed) {
            widths[column] = 0;
        }
    }
    widths[SUBJECT] = wanted.min(left(&widths));
    widths
}
