//! Finds a line of one version of a file in another version.

use std::time::{Duration, Instant};

use gen_lsp_types::{Position, Range};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// After this long a comparison settles for a rougher result, since one follows each keystroke.
const MAX_DIFF_TIME: Duration = Duration::from_millis(100);

pub struct LineMap<'a> {
    changes: Vec<DiffOp>,
    new_lines: Vec<&'a str>,
}

impl<'a> LineMap<'a> {
    pub fn new(old: &str, new: &'a str) -> Self {
        let new_lines = lines(new);
        let deadline = Some(Instant::now() + MAX_DIFF_TIME);
        let changes =
            capture_diff_slices_deadline(Algorithm::Patience, &lines(old), &new_lines, deadline);
        Self { changes, new_lines }
    }

    /// Where the text of the old version's `line`, counted from 1, is in the new one. A line that was
    /// edited is found at what replaced it, and one that was deleted at what followed it.
    pub fn range(&self, line: u32) -> Range {
        let old_index = line.saturating_sub(1) as usize;
        let last_index = self.new_lines.len().saturating_sub(1);
        let change = self.changes.iter().find(|change| change.old_range().contains(&old_index));
        let index = change.map_or(last_index, |change| {
            let old = change.old_range();
            let new = change.new_range();
            new.start + (old_index - old.start).min(new.len().saturating_sub(1))
        });
        let index = index.min(last_index);
        let text = self.new_lines.get(index).copied().unwrap_or_default().trim_end();
        let indentation = &text[..text.len() - text.trim_start().len()];
        let after = |text: &str| Position {
            line: u32::try_from(index).unwrap_or(u32::MAX),
            character: u32::try_from(text.encode_utf16().count()).unwrap_or(u32::MAX),
        };
        Range { start: after(indentation), end: after(text) }
    }
}

/// Without what an editor hides: a byte order mark, and the kind of line ending.
pub fn lines(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_follows_its_text() {
        let cases = [
            ("a\nb\nc\n", 1),
            ("new\nnew\na\nb\nc\n", 3),
            ("b\nc\n", 0),
            ("new\na\nedited\nc\n", 2),
            ("a\nc\n", 1),
            ("a\n", 0),
            ("", 0),
            ("\u{feff}new\r\na\r\nb\r\nc", 2),
        ];
        for (new, index) in cases {
            assert_eq!(LineMap::new("a\nb\nc\n", new).range(2).start.line, index, "{new:?}");
        }
    }

    #[test]
    fn columns_count_utf16_and_leave_out_the_indentation() {
        let text = "\t é😀 \r\n";
        let Range { start, end } = LineMap::new(text, text).range(u32::MAX);
        assert_eq!((start.line, start.character, end.character), (0, 2, 5));
    }
}
