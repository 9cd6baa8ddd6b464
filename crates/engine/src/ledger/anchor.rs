//! Ties a finding to its code by content, so that the tie survives moved lines and rebases.

use std::hash::Hasher;

use fnv::FnvHasher;
use serde::{Deserialize, Serialize};

use crate::{Lines, Sha};

/// How many lines before and after a finding's line count as its code.
const CONTEXT_LINES: usize = 3;

/// Anchors are stored with the ledger, so this form and [`digest`] must stay as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    /// The digests of the lines around the finding. `centre` is the index of its own line.
    Lines { digests: Vec<u64>, centre: usize },
    /// The finding names a file but no line in it.
    File(u64),
    /// The finding names no file that exists, so its code is the whole tree.
    Tree(Sha),
}

/// Where an anchor's code is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Found {
    pub line: Option<u32>,
    pub unchanged: bool,
}

impl Anchor {
    /// Anchors a finding at `line` of a file with this `text`, in `tree`.
    pub fn capture(tree: &Sha, text: Option<&str>, line: Option<u32>) -> Self {
        let Some(text) = text else { return Self::Tree(tree.clone()) };
        let lines = digests(text);
        match line.and_then(|line| (line as usize).checked_sub(1)).filter(|&at| at < lines.len()) {
            Some(at) => {
                let first = at.saturating_sub(CONTEXT_LINES);
                let last = (at + CONTEXT_LINES).min(lines.len() - 1);
                Self::Lines { digests: lines[first..=last].to_vec(), centre: at - first }
            }
            None => Self::File(digest(text)),
        }
    }

    /// Whether `line` of `text` is the same as the finding's own line, whatever the lines around it.
    pub(crate) fn has_own_line(&self, text: &str, line: u32) -> bool {
        let Self::Lines { digests: window, centre } = self else { return false };
        let found = (line as usize).checked_sub(1).and_then(|index| text.lines().nth(index));
        found.is_some_and(|found| window.get(*centre) == Some(&digest(found.trim_end())))
    }

    /// The lines that an anchor at `line` covers.
    pub(crate) fn lines_around(line: u32) -> Lines {
        let context = CONTEXT_LINES as u32;
        Lines { start: line.saturating_sub(context), count: 2 * context + 1 }
    }

    /// Finds the anchored code in `text`. Of several equally good matches, it takes the one nearest
    /// to the line `old_line`.
    pub(crate) fn find(&self, tree: &Sha, text: Option<&str>, old_line: Option<u32>) -> Found {
        let at_old_line = |unchanged| Found { line: old_line, unchanged };
        match (self, text) {
            (Self::Tree(anchor), _) => at_old_line(anchor == tree),
            (_, None) => at_old_line(false),
            (Self::File(anchor), Some(text)) => at_old_line(*anchor == digest(text)),
            (Self::Lines { digests: window, centre }, Some(text)) => {
                let lines = digests(text);
                let matches = |at: usize| {
                    let pairs = window.iter().enumerate();
                    pairs
                        .filter(|&(i, line)| {
                            (at + i).checked_sub(*centre).and_then(|j| lines.get(j)) == Some(line)
                        })
                        .count()
                };
                let number = |at: usize| u32::try_from(at + 1).unwrap_or(u32::MAX);
                let best = (0..lines.len()).map(|at| (matches(at), number(at))).max_by_key(
                    |&(score, line)| {
                        (score, std::cmp::Reverse(line.abs_diff(old_line.unwrap_or(0))))
                    },
                );
                match best {
                    Some((score, line)) if score * 2 >= window.len() => {
                        Found { line: Some(line), unchanged: score == window.len() }
                    }
                    _ => at_old_line(false),
                }
            }
        }
    }
}

/// Indentation counts, since it is code in some languages. Line endings do not.
fn digests(text: &str) -> Vec<u64> {
    text.lines().map(|line| digest(line.trim_end())).collect()
}

fn digest(text: &str) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchor_follows_its_code_and_notices_edits() {
        let tree = Sha::parse(&"a".repeat(40)).unwrap();
        let text: String = (1..=20).map(|n| format!("line {n}\n")).collect();
        let anchor = Anchor::capture(&tree, Some(&text), Some(10));
        let cases = [
            (text.clone(), 10, true),
            (text.replace('\n', "\r\n"), 10, true),
            (format!("{}{text}", "new\n".repeat(40)), 50, true),
            (text.replace("line 2\n", ""), 9, true),
            (text.replace("line 14\n", "far enough\n"), 10, true),
            (text.replace("line 13\n", "near\n"), 10, false),
            (format!("new\n{}", text.replace("line 10\n", "edited\n")), 11, false),
            ("all gone\n".into(), 10, false),
        ];
        for (now, line, unchanged) in cases {
            let found = anchor.find(&tree, Some(&now), Some(10));
            assert_eq!(found, Found { line: Some(line), unchanged }, "{now}");
        }
        assert!(!anchor.find(&tree, None, Some(10)).unchanged);
    }

    #[test]
    fn a_line_at_the_end_of_a_file_or_beyond_it_is_anchored_too() {
        let tree = Sha::parse(&"a".repeat(40)).unwrap();
        for line in [None, Some(0), Some(1), Some(2), Some(u32::MAX)] {
            let anchor = Anchor::capture(&tree, Some("one\n"), line);
            assert!(anchor.find(&tree, Some("one\n"), line).unchanged);
            assert!(!anchor.find(&tree, Some("two\n"), line).unchanged);
        }
    }

    #[test]
    fn stored_digests_keep_their_meaning() {
        assert_eq!(digest("a"), 0xaf63_dc4c_8601_ec8c);
    }
}
