//! The one way to the user's screen or pipe.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::{Term, measure_text_width, style};
use rlctl_protocol::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Result, failed, remote};

/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 100;

static CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// A reader that has left is no error, so the exit code still tells how the loop went.
pub fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written.map_err(|error| failed(format!("cannot write the output: {error}"))),
    }
}

/// Whether the reader of stdout has left.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut line = String::new();
    // JSON allows DEL, C1 and bidi controls as they are, and a terminal acts on them.
    for c in json!(value).to_string().chars() {
        if is_unsafe(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    print((line + "\n").as_bytes())
}

pub fn report(format: Format, error: &Error) {
    if format == Format::Json {
        print_json(&json!({ "error": error })).ok();
        return;
    }
    complain(style("error:").red(), &error.message);
    if let Some(hint) = &error.hint {
        complain(style("hint:").cyan(), hint);
    }
}

pub fn warn(message: &str) {
    complain(style("warning:").yellow(), message);
}

pub fn note(message: &str) {
    complain(style("note:").cyan(), message);
}

fn complain(label: console::StyledObject<&str>, message: &str) {
    let mut page = Page::on(&Term::stderr());
    page.hang(format!("{} ", label.bold().for_stderr()), plain(message));
    io::stderr().write_all(page.text.as_bytes()).ok();
}

/// `text` without anything that a terminal would act on.
pub fn plain(text: &str) -> String {
    console::strip_ansi_codes(text).chars().filter(|&c| !is_unsafe(c)).collect()
}

fn is_unsafe(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// `value` with every string in it made [`plain`].
pub fn disarmed<T: Serialize + DeserializeOwned>(value: &T) -> Result<T> {
    fn walk(value: &mut Value) {
        match value {
            Value::String(text) => *text = plain(text),
            Value::Array(items) => items.iter_mut().for_each(walk),
            Value::Object(fields) => fields.values_mut().for_each(walk),
            _ => {}
        }
    }
    let mut value = json!(value);
    walk(&mut value);
    serde_json::from_value(value).map_err(|error| failed(format!("malformed reply: {error}")))
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text for people. It is wrapped on a terminal, and left in long lines for a pipe.
#[derive(Debug)]
pub struct Page {
    text: String,
    width: Option<usize>,
}

impl Page {
    /// What `write` makes for stdout.
    pub fn of(write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self::on(&Term::stdout());
        write(&mut page);
        page.text
    }

    /// What `write` makes for a pane of this width.
    pub fn within(width: usize, write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self { text: String::new(), width: Some(width) };
        write(&mut page);
        page.text
    }

    fn on(term: &Term) -> Self {
        let width = term.size_checked().filter(|_| term.is_term());
        Self { text: String::new(), width: width.map(|(_, columns)| usize::from(columns)) }
    }

    pub fn line(&mut self, text: impl Display) {
        self.hang("", text);
    }

    /// `text` after `prefix`, with its further lines indented as far.
    pub fn hang(&mut self, prefix: impl Display, text: impl Display) {
        let (prefix, text) = (prefix.to_string(), remote::addressed_in(&text.to_string()));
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
            widths.iter().filter(|it| **it > 0).map(|it| it + GAP).sum::<usize>() <= room
        };
        // The last column may be a command to type, which is no use in part.
        let last = widths.len().saturating_sub(1);
        if !fits(&widths) {
            let cells =
                rows.iter().filter_map(|row| row.get(last)).map(|it| measure_text_width(it));
            widths[last] = cells.filter(|width| *width <= LONG).max().unwrap_or(0);
        }
        for column in expendable.iter().filter_map(|name| header.iter().position(|it| it == name)) {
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

    fn page(width: usize, write: impl FnOnce(&mut Page)) -> String {
        plain(&Page::within(width, write))
    }

    #[test]
    fn nothing_that_a_terminal_acts_on_is_left() {
        let text = plain("a\x1b[2Jb\x1b]0;title\x07c\rd\u{9b}e\u{202e}f\n\tg");
        assert!(!text.chars().any(is_unsafe), "{text:?}");
        assert!(text.starts_with("ab") && text.ends_with("f\n\tg"), "{text:?}");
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
