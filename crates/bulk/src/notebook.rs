//! Compares two Jupyter notebooks without their outputs, execution counts and attachments' data.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use serde_json::value::RawValue;
use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

use crate::text::{clip, decode, one_line};
use crate::{Change, Description, File};

/// The time for a line diff can grow with the square of the number of lines.
const MAX_LINES: usize = 10_000;
const CONTEXT_LINES: usize = 3;

/// A JSON object whose values are still slices of the file, which gives their line numbers.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// `None` if either side is not a notebook, or if the patch has nothing to leave out.
pub(crate) fn describe(change: &Change<'_>) -> Option<Description> {
    let old = Notebook::read(change.old)?;
    let new = Notebook::read(change.new)?;
    // The patch of a notebook that is saved on one line has all its outputs, changed or not.
    let repeats_outputs = new.is_one_line() && !new.left_out.is_empty();
    if old.left_out == new.left_out && !repeats_outputs {
        return None;
    }

    let mut details = String::new();
    let old_outputs = BTreeSet::from_iter(&old.left_out);
    if new.left_out.iter().any(|output| has_script(output) && !old_outputs.contains(output)) {
        details.push_str("A new or changed output holds JavaScript, which a viewer may run.\n");
    }
    let hunks = group_diff_ops(
        capture_diff_slices(Algorithm::Myers, &old.lines, &new.lines),
        CONTEXT_LINES,
    );
    if hunks.is_empty() {
        details.push_str("Nothing else changed.\n");
    }
    for hunk in hunks {
        details.push_str("@@\n");
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old.lines, &new.lines)) {
            let sign = match line.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let number = line.new_index().map(|index| new.line_numbers[index].to_string());
            let number = number.unwrap_or_default();
            details.push_str(&format!("{sign}{number:>5} {}\n", one_line(&line.value())));
        }
    }
    let notice = "This notebook's outputs, execution counts and attachments' data are not shown. \
                  Below is a diff of everything else. Each number is a line of the new file, and \
                  a cell's source follows a `|`.";
    Some(Description { notice: notice.into(), details })
}

fn has_script(output: &str) -> bool {
    let json = output.to_ascii_lowercase();
    json.contains("<script") || json.contains("/javascript\"")
}

#[derive(Default)]
struct Notebook<'a> {
    file: &'a str,
    /// The offset of each line feed in `file`.
    line_ends: Vec<usize>,
    /// What is shown, as lines to compare.
    lines: Vec<String>,
    /// Where each of `lines` starts in the file.
    line_numbers: Vec<usize>,
    /// The outputs, execution counts and attachments that are not empty, as JSON.
    left_out: Vec<String>,
}

impl<'a> Notebook<'a> {
    /// An absent file is an empty notebook.
    fn read(file: Option<File<'a>>) -> Option<Self> {
        let Some(file) = file else { return Some(Self::default()) };
        let file = decode(file.content)?;
        let line_ends = file.match_indices('\n').map(|(offset, _)| offset).collect();
        let mut notebook = Self { file, line_ends, ..Self::default() };

        let mut fields: Fields = serde_json::from_str(file).ok()?;
        if fields.get("nbformat")?.get() != "4" {
            return None;
        }
        let cells: Vec<Fields> = serde_json::from_str(fields.remove("cells")?.get()).ok()?;
        for cell in cells {
            notebook.add_cell(cell)?;
        }
        for (name, value) in fields {
            notebook.add_field(&format!("notebook {name}"), value)?;
        }
        Some(notebook)
    }

    fn is_one_line(&self) -> bool {
        !self.file.trim_end().contains('\n')
    }

    fn add_cell(&mut self, mut cell: Fields<'a>) -> Option<()> {
        self.add_field("cell", cell.remove("cell_type")?)?;
        let source = cell.remove("source")?;
        for (name, raw) in cell {
            match (name.as_str(), serde_json::from_str(raw.get()).ok()?) {
                ("execution_count", Value::Null) => {}
                ("execution_count", count @ Value::Number(_)) => {
                    self.left_out.push(count.to_string())
                }
                ("outputs", Value::Array(outputs)) => {
                    if !outputs.iter().all(|output| output["output_type"].is_string()) {
                        return None;
                    }
                    if !outputs.is_empty() {
                        self.left_out.push(Value::Array(outputs).to_string());
                    }
                }
                ("attachments", Value::Object(attachments)) => {
                    for file_name in attachments.keys() {
                        self.add_line(format!("cell attachment: {file_name}"), raw)?;
                    }
                    if !attachments.is_empty() {
                        self.left_out.push(Value::Object(attachments).to_string());
                    }
                }
                _ => self.add_field(&format!("cell {name}"), raw)?,
            }
        }
        self.add_source(source)
    }

    /// An object gets a line for each of its keys.
    fn add_field(&mut self, label: &str, raw: &'a RawValue) -> Option<()> {
        let Ok(fields) = serde_json::from_str::<Fields>(raw.get()) else {
            return self.add_value(label, raw);
        };
        for (name, value) in fields {
            self.add_value(&format!("{}.{name}", clip(label)), value)?;
        }
        Some(())
    }

    fn add_value(&mut self, label: &str, raw: &'a RawValue) -> Option<()> {
        let value: Value = serde_json::from_str(raw.get()).ok()?;
        self.add_line(format!("{label}: {value}"), raw)
    }

    /// A source is one string, or a list of strings that are joined with nothing between them.
    fn add_source(&mut self, source: &'a RawValue) -> Option<()> {
        let pieces: Vec<&RawValue> =
            serde_json::from_str(source.get()).unwrap_or_else(|_| vec![source]);
        let mut at_line_start = true;
        for piece in pieces {
            let text: String = serde_json::from_str(piece.get()).ok()?;
            for part in text.split_inclusive('\n') {
                if at_line_start {
                    self.add_line("| ".into(), piece)?;
                }
                at_line_start = part.ends_with('\n');
                self.lines.last_mut()?.extend(part.lines());
            }
        }
        Some(())
    }

    /// `None` past the limit on lines. `origin` is the part of the file that the line comes from.
    fn add_line(&mut self, line: String, origin: &'a RawValue) -> Option<()> {
        let offset = origin.get().as_ptr().addr() - self.file.as_ptr().addr();
        self.line_numbers.push(self.line_ends.partition_point(|&end| end < offset) + 1);
        self.lines.push(line);
        (self.lines.len() <= MAX_LINES).then_some(())
    }
}
