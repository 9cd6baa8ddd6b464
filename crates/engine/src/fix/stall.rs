//! Notices fixes that keep reworking the same lines.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{FileChange, Hunk};

/// The loop ends as stalled once the same lines have been rewritten in this many rounds.
const MAX_REWORKS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ReworkedLines {
    patches: Vec<Patch>,
}

/// Lines of the current head that accepted fixes wrote, and in which rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Patch {
    path: String,
    lines: Range<u32>,
    rounds: Vec<u32>,
}

impl ReworkedLines {
    /// Records an accepted fix. Returns `path:line` if some lines have now been rewritten too
    /// often.
    pub fn record(&mut self, round: u32, changes: &[FileChange]) -> Option<String> {
        for change in changes {
            let (old, others): (Vec<_>, _) =
                self.patches.drain(..).partition(|patch| patch.path == change.old_path());
            self.patches = others;
            for hunk in &change.hunks {
                let reworked = old.iter().filter(|patch| hunk.old.touches(&patch.lines));
                let mut rounds: Vec<_> = reworked.flat_map(|patch| patch.rounds.clone()).collect();
                rounds.push(round);
                rounds.sort_unstable();
                rounds.dedup();
                self.patches.push(Patch {
                    path: change.path.clone(),
                    lines: hunk.new.range(),
                    rounds,
                });
            }
            for patch in old {
                let kept = untouched_lines(patch.lines, &change.hunks).into_iter();
                let path = || change.path.clone();
                self.patches.extend(kept.map(|lines| Patch {
                    path: path(),
                    lines,
                    rounds: patch.rounds.clone(),
                }));
            }
        }
        let reworked = self.patches.iter().find(|patch| patch.rounds.len() >= MAX_REWORKS)?;
        Some(format!("{}:{}", reworked.path, reworked.lines.start))
    }
}

/// The parts of `lines` that `hunks` do not change, with their line numbers after the change.
fn untouched_lines(lines: Range<u32>, hunks: &[Hunk]) -> Vec<Range<u32>> {
    let mut pieces = Vec::new();
    let mut from = lines.start;
    let mut shift = 0_i64;
    let moved = |line: u32, shift: i64| u32::try_from(i64::from(line) + shift).unwrap_or(0);
    let mut touched = false;
    for hunk in hunks {
        let old = hunk.old.range();
        if hunk.old.touches(&lines) {
            touched = true;
            if from < old.start {
                pieces.push(moved(from, shift)..moved(old.start, shift));
            }
            from = from.max(old.end);
        } else if old.start >= lines.end {
            break;
        }
        shift += i64::from(hunk.new.count) - i64::from(hunk.old.count);
    }
    if from < lines.end || !touched {
        pieces.push(moved(from, shift)..moved(lines.end, shift));
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChangeKind, Lines};

    /// A fix as its round and one hunk header: old start and count, new start and count.
    type Edit = (u32, [u32; 4]);

    fn place_after(edits: &[Edit]) -> Option<String> {
        let mut reworked_lines = ReworkedLines::default();
        let mut place = None;
        for &(round, [start, count, new_start, new_count]) in edits {
            assert_eq!(place, None, "stalled early");
            let new = Lines { start: new_start, count: new_count };
            let hunks = vec![Hunk { old: Lines { start, count }, new }];
            let change = FileChange { path: "a".into(), kind: ChangeKind::Modified, hunks };
            place = reworked_lines.record(round, &[change]);
        }
        place
    }

    #[test]
    fn a_third_round_on_the_same_lines_is_a_stall() {
        let same = [5, 1, 5, 1];
        let last = [13, 1, 13, 1];
        let block = (1, [5, 1, 5, 9]);
        let middle = (2, [9, 1, 9, 1]);
        let cases: [(&str, &[Edit], Option<&str>); _] = [
            ("same line", &[(1, same), (2, same), (3, same)], Some("a:5")),
            ("two rounds", &[(1, same), (1, same), (2, same)], None),
            ("neighbours", &[(1, same), (2, [6, 1, 6, 1]), (3, [4, 1, 4, 1])], None),
            ("appended", &[(1, same), (2, [5, 0, 6, 1]), (3, [6, 0, 7, 1])], None),
            (
                "moved",
                &[(1, same), (2, same), (2, [0, 0, 1, 10]), (3, [15, 1, 15, 1])],
                Some("a:15"),
            ),
            ("old number", &[(1, same), (2, same), (2, [0, 0, 1, 10]), (3, same)], None),
            ("out and in", &[(1, [5, 1, 4, 0]), (2, [4, 0, 5, 1]), (3, same)], Some("a:5")),
            ("one block", &[(1, [5, 1, 5, 9]), (2, [6, 1, 6, 1]), (3, [12, 1, 12, 1])], None),
            ("top of a block", &[block, middle, (2, same), (3, same)], Some("a:5")),
            ("end of a block", &[block, middle, (2, last), (3, last)], Some("a:13")),
            (
                "grown above",
                &[(1, same), (2, same), (2, [1, 2, 1, 5]), (3, [8, 1, 8, 1])],
                Some("a:8"),
            ),
            (
                "out, and in later",
                &[(1, [5, 1, 4, 0]), (1, last), (2, [4, 0, 5, 1]), (3, same)],
                Some("a:5"),
            ),
        ];
        for (name, edits, place) in cases {
            assert_eq!(place_after(edits).as_deref(), place, "{name}");
        }
    }
}
