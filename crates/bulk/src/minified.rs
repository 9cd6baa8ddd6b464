//! Leaves the very long lines out of a minified file's patch, and keeps every other line.

use std::collections::BTreeMap;

use crate::Description;
use crate::text::one_line;

const SUFFIXES: [&str; 7] =
    [".min.js", ".min.mjs", ".min.cjs", ".min.css", ".js.map", ".mjs.map", ".css.map"];
/// Less than this is cheap to show, and could be written by hand.
const MIN_HUNKS_BYTES: usize = 32 << 10;
/// A line with more characters than this is very long.
const MAX_ORDINARY_CHARS: usize = 1000;
/// The largest edit to a very long line that is shown.
const MAX_EDIT_BYTES: usize = 500;
/// How much is shown on each side of such an edit.
const CONTEXT_BYTES: usize = 60;

pub(crate) fn has_minified_name(name: &str) -> bool {
    SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

pub(crate) fn has_long_line(content: &[u8]) -> bool {
    String::from_utf8_lossy(content).lines().any(is_long)
}

/// White space does not count, so padding an ordinary line does not hide it.
fn is_long(line: &str) -> bool {
    line.chars().filter(|character| !character.is_whitespace()).nth(MAX_ORDINARY_CHARS).is_some()
}

/// `None` if the hunks are small, or none of their lines is very long.
pub(crate) fn describe(hunks: &str) -> Option<Description> {
    if hunks.len() < MIN_HUNKS_BYTES {
        return None;
    }
    let lines: Vec<&str> = hunks.split_terminator('\n').collect();
    // The text of each very long line without its sign, by its index in `lines`.
    let mut long_lines = BTreeMap::new();
    for (index, line) in lines.iter().enumerate() {
        if let Some(text) = line.strip_prefix(['-', '+', ' ']).filter(|text| is_long(text)) {
            long_lines.insert(index, text);
        }
    }
    if long_lines.is_empty() {
        return None;
    }

    // The first removed line is compared with the first added one, and so on.
    let mut excerpts = BTreeMap::new();
    let removed = long_lines.iter().filter(|(index, _)| lines[**index].starts_with('-'));
    let added = long_lines.iter().filter(|(index, _)| lines[**index].starts_with('+'));
    for ((old_index, old), (new_index, new)) in removed.zip(added) {
        if let Some([old_excerpt, new_excerpt]) = small_edit(old, new) {
            excerpts.insert(*old_index, old_excerpt);
            excerpts.insert(*new_index, new_excerpt);
        }
    }

    let mut details = String::new();
    for (index, line) in lines.iter().enumerate() {
        if let Some(text) = long_lines.get(&index) {
            let sign = &line[..1];
            let shown = excerpts.get(&index).map_or("not shown]", String::as_str);
            details.push_str(&format!("{sign}[a line of {} bytes, {shown}", text.len()));
        } else {
            details.push_str(line);
        }
        details.push('\n');
    }
    let notice = "This file is minified. Its very long lines are not shown, and every other line \
                  of the patch is. Check what loads this file, and whether that is expected.";
    Some(Description { notice: notice.into(), details })
}

/// An excerpt of each line, if they differ in one small span only.
fn small_edit(old: &str, new: &str) -> Option<[String; 2]> {
    let prefix = common_bytes(old.chars(), new.chars());
    let suffix = common_bytes(old[prefix..].chars().rev(), new[prefix..].chars().rev());
    let edit_bytes = old.len().max(new.len()) - prefix - suffix;
    if edit_bytes == 0 || edit_bytes > MAX_EDIT_BYTES {
        return None;
    }
    Some([old, new].map(|line| {
        let mut start = prefix.saturating_sub(CONTEXT_BYTES);
        let mut end = line.len() - suffix.saturating_sub(CONTEXT_BYTES);
        while !line.is_char_boundary(start) {
            start -= 1;
        }
        while !line.is_char_boundary(end) {
            end += 1;
        }
        format!("edited only in this part, from byte {start}] {}", one_line(&line[start..end]))
    }))
}

/// The length in bytes of the common prefix.
fn common_bytes(old: impl Iterator<Item = char>, new: impl Iterator<Item = char>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).map(|(same, _)| same.len_utf8()).sum()
}
