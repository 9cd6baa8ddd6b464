//! Turns what `show` writes into rows of the screen, so that both say the same in the same colours.

use ansi_to_tui::IntoText;
use console::{Alignment, measure_text_width, pad_str};
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};

use crate::terminal::{Page, plain};

pub type Rows = Vec<Line<'static>>;

/// Prose, wrapped between words where it can be.
pub fn page(width: u16, write: impl FnOnce(&mut Page)) -> Rows {
    rows(&Page::within(width.into(), write), width)
}

/// Coloured lines, each broken where it would pass `width`.
pub fn rows(text: &str, width: u16) -> Rows {
    if text.is_empty() {
        return Rows::new();
    }
    let text = steady(text);
    let parsed = text.into_text().unwrap_or_else(|_| Text::raw(plain(&text)));
    let mut rows = Rows::new();
    for line in parsed.lines {
        if line.width() <= width.into() {
            rows.push(line);
            continue;
        }
        let mut row = Line::default();
        let mut used = 0;
        for letter in line.styled_graphemes(Style::new()) {
            let span = Span::styled(letter.symbol.to_owned(), letter.style);
            if used + span.width() > width.into() {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            used += span.width();
            row.push_span(span);
        }
        rows.push(row);
    }
    rows
}

/// One row, cut if need be.
pub fn row(text: &str, width: u16) -> Line<'static> {
    rows(&cell(text, width.into()), u16::MAX).into_iter().next().unwrap_or_default()
}

/// Exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let text = steady(text).replace('\n', " ");
    let tail = (measure_text_width(&text) > width && width > 0).then_some("…");
    let cut = pad_str(&text, width, Alignment::Left, tail);
    // A wide character that did not fit leaves a column over.
    pad_str(&cut, width, Alignment::Left, None).into_owned()
}

/// Without the characters on whose width terminals disagree, which would shift the rest of a row.
fn steady(text: &str) -> String {
    let is_unsteady = |letter: &char| {
        matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}' | '\u{20e3}')
            || matches!(letter, '\u{fe00}'..='\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}')
    };
    text.chars().filter(|letter| !is_unsteady(letter)).collect::<String>().replace('\t', "    ")
}
