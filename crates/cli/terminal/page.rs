//! Lays text out in wrapped lines, fields and tables.

use std::fmt::Display;

use console::{Term, measure_text_width, style};

use crate::remote;

/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 100;

/// Text for people. It is wrapped on a terminal, and left in long lines for a pipe.
#[derive(Debug)]
pub struct Page {
    text: String,
    width: Option<usize>,
}

impl Page {
    /// What `write` makes for stdout.
    pub fn of(write: impl FnOnce(&mut Self)) -> String {
        Self::on(&Term::stdout(), write)
    }

    /// What `write` makes for a pane of this width.
    pub fn within(width: usize, write: impl FnOnce(&mut Self)) -> String {
        Self::written(Some(width), write)
    }

    pub(super) fn on(term: &Term, write: impl FnOnce(&mut Self)) -> String {
        let size = term.size_checked().filter(|_| term.is_term());
        Self::written(size.map(|(_, columns)| usize::from(columns)), write)
    }

    fn written(width: Option<usize>, write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self { text: String::new(), width };
        write(&mut page);
        page.text
    }

    pub fn line(&mut self, text: impl Display) {
        self.hang("", text);
    }

    /// `text` after `prefix`, with its further lines indented as far.
    pub fn hang(&mut self, prefix: impl Display, text: impl Display) {
        let prefix = prefix.to_string();
        let text = remote::with_host_in(&text.to_string());
        let indent = " ".repeat(measure_text_width(&prefix));
        let width = self.width.map_or(usize::MAX, |width| width.min(WIDEST));
        // A path or a flag that is broken in two cannot be copied.
        let options = textwrap::Options::new(width.saturating_sub(indent.len()).max(10))
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(text.trim_end(), options).iter().enumerate() {
            self.text +=
                format!("{}{line}", if number == 0 { &prefix } else { &indent }).trim_end();
            self.text += "\n";
        }
    }

    /// One of a column of labelled values.
    pub fn field(&mut self, label: &str, value: impl Display) {
        self.hang(format!("  {} ", style(format!("{label:<8}")).dim()), value);
    }

    pub fn heading(&mut self, text: impl Display) {
        self.gap();
        self.line(style(text).bold());
    }

    /// An empty line, but never two or one at the top.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text += "\n";
        }
    }

    pub fn blank(&mut self) {
        self.text += "\n";
    }

    /// Aligned columns. On a narrow terminal a long last cell gets a line of its own, the
    /// `expendable` columns go, in that order, and then the widest are cut.
    pub fn table(&mut self, header: &[&str], expendable: &[&str], rows: Vec<Vec<String>>) {
        const GAP: usize = 2;
        const LONG: usize = 20;
        let heading = header.iter().map(|name| style(name).dim().to_string()).collect();
        let rows: Vec<Vec<String>> = std::iter::once(heading).chain(rows).collect();
        let widest = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max()
        };
        let mut widths: Vec<_> = (0..).map_while(widest).collect();
        let room = self.width.unwrap_or(usize::MAX).saturating_add(GAP);
        let fits = |widths: &[usize]| {
            let shown = widths.iter().filter(|width| **width > 0);
            shown.map(|width| width + GAP).sum::<usize>() <= room
        };
        // Never truncate the last column, which may be a command to type.
        let last = widths.len().saturating_sub(1);
        if !fits(&widths) {
            let cells =
                rows.iter().filter_map(|row| row.get(last)).map(|cell| measure_text_width(cell));
            widths[last] = cells.filter(|width| *width <= LONG).max().unwrap_or(0);
        }
        let position = |name: &&str| header.iter().position(|title| title == name);
        for column in expendable.iter().filter_map(position) {
            if !fits(&widths) {
                widths[column] = 0;
            }
        }
        while !fits(&widths)
            && let Some(width @ 8..) = widths[..last].iter_mut().max()
        {
            *width -= 1;
        }
        for mut row in rows {
            let below = row.pop_if(|cell| measure_text_width(cell) > widths[last]);
            let cut = |(cell, &width): (&String, &usize)| {
                let tail = (measure_text_width(cell) > width).then_some("…");
                console::pad_str(cell, width, console::Alignment::Left, tail).into_owned()
            };
            let cells: Vec<_> =
                row.iter().zip(&widths).filter(|(_, width)| **width > 0).map(cut).collect();
            self.text += cells.join(&" ".repeat(GAP)).trim_end();
            self.text += "\n";
            self.text.extend(below.map(|cell| format!("{:1$}{cell}\n", "", widths[0] + GAP)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::plain;

    fn page(width: usize, write: impl FnOnce(&mut Page)) -> String {
        plain(&Page::within(width, write))
    }

    #[test]
    fn narrow_terminals_wrap_prose_and_cut_tables() {
        let prose =
            page(20, |page| page.hang("F1 ", "the total in src/a-long-path/cart.rs is off"));
        assert_eq!(prose, "F1 the total in\n   src/a-long-path/cart.rs\n   is off\n");
        let row = vec!["1".into(), "feature/a-long-name".into(), "3m".into(), "done".into()];
        let table =
            page(20, |page| page.table(&["ID", "BRANCH", "AGE", "STATE"], &["AGE"], vec![row]));
        assert_eq!(table, "ID  BRANCH     STATE\n1   feature/…  done\n");
        let row = vec!["1".into(), "$2".into(), "rlctl resume 1 --max-cost 4".into()];
        let table = page(32, |page| page.table(&["ID", "COST", "NEXT"], &["COST"], vec![row]));
        assert_eq!(table, "ID  COST  NEXT\n1   $2\n    rlctl resume 1 --max-cost 4\n");
    }
}
