//! Decodes text files, and detects characters that were pasted in by mistake.

use crate::{Error, Origin, Problem};

/// Decodes a file as UTF-8, or as UTF-16 if it starts with that byte-order mark.
///
/// The result has no byte-order mark, and only `\n` as line ends. Any other encoding is an error.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Error> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (bad_character, cause) = if is_malformed {
        (char::REPLACEMENT_CHARACTER, format!("the text is not {}", encoding.name()))
    } else if text.contains('\0') {
        ('\0', "there is a NUL byte, so this is binary or in another encoding".into())
    } else {
        return Ok(text);
    };
    let line = LineIndex::new(&text).line(text.find(bad_character).unwrap_or_default());
    Err(Problem::new(cause).hint("save the file as UTF-8").at(Origin::file(name, line)))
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

/// Finds a smart quote or an unusual space in `line`. Text pasted from a word processor or a web
/// page often has them, and they cause syntax errors.
pub(crate) fn find_pasted_character(line: &str) -> Option<Problem> {
    line.chars().find_map(|character| match character {
        '“' | '”' | '„' | '‘' | '’' | '«' | '»' => Some(
            Problem::new(format!("{character} is a smart quote"))
                .hint(r#"replace each with a straight quote: ""#),
        ),
        '\u{A0}' | '\u{2000}'..='\u{200D}' | '\u{202F}' | '\u{3000}' | '\u{FEFF}' => Some(
            Problem::new(format!(
                "there is a no-break or invisible space, U+{:04X}",
                character as u32
            ))
            .hint("retype the line with plain spaces"),
        ),
        _ => None,
    })
}
