//! Picks the part of a CI job's log that says why it failed.

use std::sync::LazyLock;

use regex::Regex;
use rlctl_engine::clip;

use crate::Redactor;
use crate::sanitize::pattern;

/// The size of the lines that end with the failure.
const END_BYTES: usize = 8 << 10;
/// The size of the earlier lines that mention an error, with those that follow them.
const EARLIER_BYTES: usize = 4 << 10;
const LINES_AFTER_ERROR: usize = 3;
const MAX_LINE_CHARS: usize = 400;

/// Colour codes, GitLab's section markers, and both forges' timestamps.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?xm-u) \x1b \[ [0-9;?]* [A-Za-z]
        | section_(start|end) : [0-9]+ : [[:graph:]]+ \r
        | ^ \d{4}-\d\d-\d\dT [0-9:.]+ Z \x20 ([0-9a-f]{2}[OE][\x20+])?",
    )
});
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)\b(error|fail(ed|ure)?|panicked|traceback|not ok)\b"));

/// The lines before the failure, and any earlier ones that mention an error, without secrets.
pub fn log_excerpt(log: &str, redactor: &Redactor) -> String {
    // In this order: a colour code could split a secret, and so could a cut.
    let log = redactor.redact(&NOISE.replace_all(log.trim_start_matches('\u{feff}'), ""));
    let mut lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    // What GitHub prints after its last error is the job's clean-up.
    if let Some(last_error) = lines.iter().rposition(|line| line.starts_with("##[error]")) {
        lines.truncate(last_error + 1);
    }
    let lines: Vec<_> = lines.into_iter().map(|line| clip(line, MAX_LINE_CHARS)).collect();
    let (earlier, end) = lines.split_at(lines.len() - count_fitting(lines.iter().rev(), END_BYTES));

    let is_near_error = |index: usize| {
        earlier[index.saturating_sub(LINES_AFTER_ERROR)..=index]
            .iter()
            .any(|line| ERROR.is_match(line))
    };
    let errors =
        (0..earlier.len()).filter(|index| is_near_error(*index)).map(|index| &earlier[index]);
    let errors = errors.clone().take(count_fitting(errors, EARLIER_BYTES));
    let gap = (!earlier.is_empty()).then_some("[lines are left out above this point]");
    let shown = errors.map(String::as_str).chain(gap).chain(end.iter().map(String::as_str));
    shown.collect::<Vec<_>>().join("\n")
}

/// How many of the first `lines` fit in `max_bytes`.
fn count_fitting<'a>(lines: impl Iterator<Item = &'a String>, max_bytes: usize) -> usize {
    let mut bytes = 0;
    let fits = |line: &&String| {
        bytes += line.len() + 1;
        bytes <= max_bytes
    };
    lines.take_while(fits).count()
}
