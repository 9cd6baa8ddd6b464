//! Extracts what the loop needs from an agent's final message and from the check's output.

use crate::text::pattern;

pub const DONE_MARKER: &str = "LOOP_DONE";
pub const BLOCKED_MARKER: &str = "LOOP_BLOCKED:";
pub const COMMIT_MARKER: &str = "LOOP_COMMIT:";

// Durations, clock times, dates and whatever else has a fraction.
pattern!(
    TIMING,
    r"(?x) \d+ ([.,]\d+)? \s* ([nuµm]?s|sec(ond)?s?|m(in(ute)?s?)?) \b
         | \d{4}-\d\d-\d\d | \d+ (:\d\d)? :\d\d:\d\d (\.\d+)? | \b\d\d:\d\d\b | \d+\.\d+"
);

/// Whether the message claims that the work is done.
pub(super) fn claims_done(message: &str) -> bool {
    unquoted_lines(message).any(|line| line == DONE_MARKER)
}

/// Why the agent says that it cannot go on.
pub(super) fn blocker(message: &str) -> Option<&str> {
    unquoted_lines(message).find_map(|line| line.strip_prefix(BLOCKED_MARKER)).map(str::trim)
}

/// The subject that the agent's message gives for a commit of its work.
pub fn commit_subject(message: &str) -> Option<&str> {
    let subjects = unquoted_lines(message).filter_map(|line| line.strip_prefix(COMMIT_MARKER));
    subjects.map(str::trim).filter(|subject| !subject.is_empty()).last()
}

/// The lines that the agent says itself, and does not quote in a code block.
fn unquoted_lines(message: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    message.lines().map(str::trim).filter(move |line| {
        quoted ^= line.starts_with("```") || line.starts_with("~~~");
        !quoted
    })
}

/// The check's output without timings, so that two runs with the same result compare equal.
pub(super) fn normalized_output(output: &str) -> String {
    TIMING.replace_all(output, "").into()
}

/// The last `most` characters.
pub(super) fn last_chars(text: &str, most: usize) -> String {
    let text = text.trim();
    match text.char_indices().nth_back(most) {
        Some((at, c)) => format!("…{}", &text[at + c.len_utf8()..]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_counts_only_on_a_line_of_its_own() {
        let cases = [
            ("All green.\r\n  LOOP_DONE \n", true),
            ("I will print LOOP_DONE when it passes.", false),
            ("LOOP_DONE is not true yet", false),
            ("The script printed:\n```\nLOOP_DONE\n```", false),
            ("```\nok\n```\nLOOP_DONE", true),
        ];
        for (message, done) in cases {
            assert_eq!(claims_done(message), done, "{message}");
        }
        assert_eq!(blocker("Sorry.\nLOOP_BLOCKED: no key"), Some("no key"));
        assert_eq!(blocker("Not LOOP_BLOCKED: yet"), None);
        assert_eq!(commit_subject("Done.\nLOOP_COMMIT: fix: round\nLOOP_DONE"), Some("fix: round"));
        assert_eq!(commit_subject("LOOP_COMMIT:\n```\nLOOP_COMMIT: quoted\n```"), None);
    }

    #[test]
    fn timings_make_no_difference_and_counts_do() {
        let same = [
            ("1 failed in 0.12s", "1 failed in 3.4s"),
            ("Time: 95 ms\n# duration_ms 40.1", "Time: 2 s\n# duration_ms 7.25"),
            ("[2026-01-01 09:59:58] no", "[2026-01-02 10:00:03] no"),
        ];
        for (a, b) in same {
            assert_eq!(normalized_output(a), normalized_output(b));
        }
        assert_ne!(
            normalized_output("3 failed, 2 skipped"),
            normalized_output("2 failed, 2 skipped")
        );
    }
}
