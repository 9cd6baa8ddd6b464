//! Wording shared by the engine's messages.

/// `count(2, "review")` is "2 reviews".
pub fn count(n: usize, noun: &str) -> String {
    match n {
        1 => format!("1 {noun}"),
        _ if noun.ends_with('x') => format!("{n} {noun}es"),
        _ => format!("{n} {noun}s"),
    }
}

/// At most `max` characters of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some(_) => text.chars().take(max.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The last lines of a command's output, which is where the cause of a failure tends to be.
pub(crate) fn last_lines(output: &str) -> String {
    let mut lines: Vec<_> =
        output.lines().rev().filter(|line| !line.trim().is_empty()).take(8).collect();
    lines.reverse();
    lines.into_iter().map(|line| clip(line, 200)).collect::<Vec<_>>().join("\n")
}
