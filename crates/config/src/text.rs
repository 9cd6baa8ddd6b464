//! Text files as people save them.

use crate::{Error, Origin, Problem};

const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// Reads UTF-8 or UTF-16, and returns text with no byte-order mark and only `\n` as line ends.
///
/// Older encodings are refused, since their bytes do not tell them apart.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Error> {
    let refuse = |before: &str, cause: &str| {
        let line = unify_line_ends(before).matches('\n').count() + 1;
        Problem::new(cause).cure(SAVE_AS_UTF8).at(Origin::file(name, line))
    };
    if bytes.starts_with(b"\xFF\xFE\0\0") || bytes.starts_with(b"\0\0\xFE\xFF") {
        return Err(refuse("", "the file is UTF-32"));
    }
    let mut text = String::new();
    if let Some(unit) = utf16_order(bytes) {
        let (pairs, odd_byte) = bytes.as_chunks();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            text.push(character.map_err(|_| refuse(&text, "this is not valid UTF-16"))?);
        }
        if !odd_byte.is_empty() {
            return Err(refuse(&text, "the UTF-16 text is cut short"));
        }
    } else if let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        if let Some(byte) = chunk.invalid().first() {
            let cause =
                format!("byte {byte:#04X} is not UTF-8; the file may be Latin-1 or Windows-1252");
            return Err(refuse(&text, &cause));
        }
    }
    if let Some((before, _)) = text.split_once('\0') {
        return Err(refuse(
            before,
            "there is a NUL byte, so this is binary or in another encoding",
        ));
    }
    Ok(unify_line_ends(text.trim_start_matches('\u{FEFF}')))
}

/// Finds the line, counted from 1, of a byte offset.
pub(crate) struct LineIndex(Vec<usize>);

impl LineIndex {
    pub fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn line(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

/// Blames a syntax error in `line` on what word processors and web pages put in pasted text.
pub(crate) fn typography(line: &str) -> Option<Problem> {
    line.chars().find_map(|character| match character {
        '“' | '”' | '„' | '‘' | '’' | '«' | '»' => Some(
            Problem::new(format!("{character} is a smart quote"))
                .cure(r#"replace each with a straight quote: ""#),
        ),
        '\u{A0}' | '\u{2000}'..='\u{200D}' | '\u{202F}' | '\u{3000}' | '\u{FEFF}' => Some(
            Problem::new(format!(
                "there is a no-break or invisible space, U+{:04X}",
                character as u32
            ))
            .cure("retype the line with plain spaces"),
        ),
        _ => None,
    })
}

fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    // With no mark, UTF-16 shows by the zero half of each ASCII character.
    let mostly_zero = |half: usize| {
        bytes.iter().skip(half).step_by(2).filter(|&&byte| byte == 0).count() * 4 > bytes.len()
    };
    match bytes {
        [0xFF, 0xFE, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => Some(u16::from_be_bytes),
        _ if mostly_zero(1) => Some(u16::from_le_bytes),
        _ if mostly_zero(0) => Some(u16::from_be_bytes),
        _ => None,
    }
}

fn unify_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
