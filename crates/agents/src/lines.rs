//! Splits chunks of bytes into lines and parses JSON events, in bounded memory.

use serde_json::Value;

/// Far longer than any real answer. A longer line is truncated, so it fails to parse.
pub(crate) const MAX_LINE: usize = 8 << 20;

#[derive(Debug, Default)]
pub(crate) struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// Calls `each` for every non-blank line that `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = MAX_LINE - self.partial.len();
            self.partial.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&self.partial);
                if !line.trim().is_empty() {
                    each(line.trim());
                }
                self.partial.clear();
            }
        }
    }
}

/// The JSON object on a line, if that is what the line holds.
pub(crate) fn parse_event(line: &str) -> Option<Value> {
    if !line.trim_start().starts_with('{') {
        return None;
    }
    serde_json::from_str(line)
        .or_else(|_| serde_json::from_str(&replace_lone_surrogates(line)))
        .ok()
}

/// Replaces the escapes of unpaired surrogates, which serde_json refuses. JavaScript writes one
/// when it cuts a string within an emoji, and Python for each byte that was not UTF-8.
fn replace_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut replaced = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, None),
            (Some(0xD800..=0xDFFF), _) => (6, Some("\u{fffd}")),
            _ if escape.starts_with(r"\\") => (2, None),
            _ => (1, None),
        };
        replaced.push_str(before);
        replaced.push_str(replacement.unwrap_or(&escape[..length]));
        rest = &escape[length..];
    }
    replaced + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_cut_and_the_next_one_is_whole() {
        let mut lines = Lines::default();
        let mut lengths = Vec::new();
        for _ in 0..3 {
            lines.feed(&vec![b'x'; MAX_LINE / 2 + 1], |line| lengths.push(line.len()));
            assert!(lines.partial.len() <= MAX_LINE);
        }
        lines.feed(b"\n \r\nnext\r\n", |line| lengths.push(line.len()));
        assert_eq!(lengths, [MAX_LINE, 4]);
    }

    #[test]
    fn an_unpaired_surrogate_is_replaced() {
        let event = parse_event(r#"{"a": "\ud83d \ud83d\ude00 \udcff \\ud83d"}"#).unwrap();
        assert_eq!(event["a"], "\u{fffd} 😀 \u{fffd} \\ud83d");
    }
}
