//! Agent text, cut to a size that fits a message or a transcript.

const MAX_EXCERPT_CHARS: usize = 400;
const MAX_OUTPUT_LINES: usize = 5;

/// The start of `text`, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    let mut chars =
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut excerpt: String = chars.by_ref().take(MAX_EXCERPT_CHARS).collect();
    if chars.next().is_some() {
        excerpt.push('…');
    }
    excerpt
}

/// The last three lines of stderr that are not warnings, joined into one. They usually say why a
/// program failed.
pub(crate) fn last_error_lines(text: &str) -> String {
    let lines =
        text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("warning:"));
    let mut last: Vec<_> = lines.rev().take(3).map(excerpt).collect();
    last.reverse();
    last.join(" ")
}

/// `message`, followed by `detail` if there is any.
pub(crate) fn with_detail(message: &str, detail: &str) -> String {
    if detail.is_empty() { message.to_owned() } else { format!("{message}: {detail}") }
}

/// `message`, followed by what to do about it.
pub(crate) fn with_hint(message: &str, hint: &str) -> String {
    format!("{}; {hint}", message.trim_end_matches('.'))
}

/// The first lines of a tool's output, indented to go under the call.
pub(crate) fn tool_output(output: &str) -> String {
    let mut lines = output.lines().filter(|line| !line.trim().is_empty());
    let mut shown: Vec<_> =
        lines.by_ref().take(MAX_OUTPUT_LINES).map(|line| format!("  {}", excerpt(line))).collect();
    match lines.count() {
        0 => {}
        more => shown.push(format!("  … {more} more")),
    }
    shown.join("\n")
}
