//! The rows that frame the screen: the header, the tabs and the footer.

use console::{measure_text_width, style};
use ratatui::text::Line;
use strum::VariantArray;

use super::text::{Rows, cell, page, row};
use super::{Window, list, print_error};
use crate::show::{self, Group};
use crate::ui::dialog::Dialog;
use crate::ui::model::{Model, Tab};

const LONGEST_NOTICE: usize = 5;

pub fn header(model: &Model, width: u16) -> Line<'static> {
    let count = |group| {
        let n = model.loops.iter().filter(|summary| Group::of(summary) == group).count();
        let words = match (group, n) {
            (Group::NeedsYou, 2..) => style(format!("{n} need you")),
            _ => style(format!("{n} {}", list::heading(group).to_lowercase())),
        };
        let words = if group == Group::NeedsYou { words.yellow() } else { words };
        (n > 0).then(|| words.to_string())
    };
    let counts = [Group::NeedsYou, Group::Running, Group::Ready].into_iter().filter_map(count);
    let news = match model.lost {
        true => style("no contact with the daemon").magenta().to_string(),
        false => counts.collect::<Vec<_>>().join(" · "),
    };
    let today = model.today.map(|cost| format!(" today {}", style(show::cost(cost)).bold()));
    let title = model.host.as_ref().map_or("rlctl".into(), |host| format!("rlctl on {host}"));
    ends(&format!("{}  {news}", style(title).bold()), &today.unwrap_or_default(), width)
}

pub fn tabs(model: &Model, window: &Window, width: u16) -> Line<'static> {
    let tab = |tab: &Tab| match *tab == model.tab {
        true => style(format!("[{tab}]")).cyan().bold().to_string(),
        false => format!(" {tab} "),
    };
    let tabs: String = Tab::VARIANTS.iter().map(tab).collect();
    let more = match (window.top, window.last_top - window.top) {
        (0, 0) => String::new(),
        (0, below) => format!(" ↓ {below}"),
        (above, 0) => format!(" ↑ {above}"),
        (above, below) => format!(" ↑ {above} ↓ {below}"),
    };
    let stroke = if model.inside { "━" } else { "─" };
    let rest = usize::from(width).saturating_sub(measure_text_width(&format!("──{tabs}{more}")));
    let [start, end] = [2, rest].map(|length| style(stroke.repeat(length)).dim());
    row(&format!("{start}{tabs}{end}{}", style(more).dim()), width)
}

/// Also returns the column of the cursor, which is on the second-last row.
pub fn footer(model: &Model, width: u16) -> (Rows, Option<u16>) {
    let mut rows = page(width, |page| match &model.notice {
        Some(Ok(words)) => page.line(style(words.trim_end()).green()),
        Some(Err(error)) => print_error(page, error),
        None if model.dialog.is_some() => {}
        None => model.connect_error.iter().for_each(|error| print_error(page, error)),
    });
    // The hint comes last, and matters more than the middle of a long message.
    if let excess @ 1.. = rows.len().saturating_sub(LONGEST_NOTICE) {
        rows.splice(2..=2 + excess, [Line::raw("…")]);
    }
    let ask = |question: &str| page(width, |page| page.line(style(question).yellow().bold()));
    let mut cursor = None;
    let (hints, last) = match &model.dialog {
        None => (model.hints(), vec!["? keys", "q quit"]),
        Some(Dialog::Help(_)) => (vec!["esc back", "↑ ↓ scroll"], Vec::new()),
        Some(Dialog::Confirm { question, .. }) => {
            rows.extend(ask(question));
            (vec!["y yes", "n no"], Vec::new())
        }
        Some(Dialog::Line { question, input, .. }) => {
            let hidden = input.visual_scroll(usize::from(width).saturating_sub(3));
            let mut passed = 0;
            let shown = input.value().chars().skip_while(|letter| {
                let before = passed;
                passed += measure_text_width(letter.encode_utf8(&mut [0; 4]));
                before < hidden
            });
            rows.extend(ask(question));
            rows.push(row(&format!("> {}", shown.collect::<String>()), width));
            cursor = u16::try_from(input.visual_cursor().saturating_sub(hidden) + 2).ok();
            (vec!["enter send", "esc back"], Vec::new())
        }
    };
    if !rows.is_empty() {
        rows.insert(0, row(&style("─".repeat(width.into())).dim().to_string(), width));
    }
    let last = keys(&last);
    let fits = |hints: &String| measure_text_width(&format!("{hints}  {last}")) <= width.into();
    let hints = (0..=hints.len()).rev().map(|count| keys(&hints[..count])).find(fits);
    rows.push(ends(&hints.unwrap_or_default(), &last, width));
    (rows, cursor)
}

/// A hint is its keys and then one word.
fn keys(hints: &[&str]) -> String {
    let hint = |hint: &&str| {
        let (key, meaning) = hint.rsplit_once(' ').unwrap_or((hint, ""));
        format!("{} {}", style(key).cyan(), style(meaning).dim())
    };
    hints.iter().map(hint).collect::<Vec<_>>().join("  ")
}

fn ends(left: &str, right: &str, width: u16) -> Line<'static> {
    let room = usize::from(width).saturating_sub(measure_text_width(right));
    row(&format!("{}{right}", cell(left, room)), width)
}
