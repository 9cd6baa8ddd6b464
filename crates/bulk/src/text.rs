//! Reads a file as text, and makes pieces of it safe to put in a summary.

/// The most characters that a summary takes from one name, version, URL or value.
const MAX_CLIPPED_CHARS: usize = 200;
/// The most items that are named on one line.
const MAX_JOINED: usize = 6;

/// The content without its byte-order mark, or `None` if it is not UTF-8.
pub(crate) fn decode(content: &[u8]) -> Option<&str> {
    let text = str::from_utf8(content).ok()?;
    Some(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Escapes line breaks and other characters that do not print.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' | '\t' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

/// Like [`one_line`], and cut short if it is long.
pub(crate) fn clip(text: &str) -> String {
    match text.char_indices().nth(MAX_CLIPPED_CHARS) {
        Some((end, _)) => format!("{}…", one_line(&text[..end])),
        None => one_line(text),
    }
}

/// Joins the first few items, and counts the rest.
pub(crate) fn join_truncated(mut items: Vec<String>, separator: &str) -> String {
    if items.len() > MAX_JOINED {
        let rest = items.split_off(MAX_JOINED);
        items.push(format!("and {} more", rest.len()));
    }
    items.join(separator)
}
