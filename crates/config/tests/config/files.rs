//! Encodings, line endings and syntax errors in config files.

use crate::{SAMPLE, assert_refused, load};

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let text = format!("base = 'café/🦀'\n{SAMPLE}");
    let expected = load(&text).unwrap().settings;
    for text in [text.clone(), text.replace('\n', "\r\n"), text.replace('\n', "\r")] {
        let marked = format!("\u{FEFF}{text}");
        let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [little, big, marked.into_bytes(), text.into_bytes()] {
            assert_eq!(load(bytes).unwrap().settings, expected);
        }
    }
}

#[test]
fn what_cannot_be_read_is_explained() {
    let cases: &[(&[u8], &str)] = &[
        (b"\n# caf\xE9\n", "config.toml:2: the text is not UTF-8"),
        (b"base = 'a'\n\0\n", "config.toml:2: there is a NUL byte"),
        (b"\xFF\xFEa\0b", "the text is not UTF-16LE"),
        (b"\xFF\xFE\0\xD8a\0", "the text is not UTF-16LE"),
        // UTF-16 with no byte-order mark.
        (b"a\0=\x001\0", "config.toml:1: there is a NUL byte"),
        // UTF-32.
        (b"\xFF\xFE\0\0a\0\0\0", "config.toml:1: there is a NUL byte"),
        ("\ncheck = “make test”".as_bytes(), "config.toml:2: “ is a smart quote"),
        ("check =\u{A0}'make'".as_bytes(), "U+00A0"),
        (b"[limits]\nmax_cost = $5 # a day", r#"write max_cost = "$5""#),
        (b"[limits]\nmax_time = 5 min", r#"write max_time = "5 min""#),
        (b"enabled = False", "write enabled = false"),
        (br#"check = "grep \d""#, "single quotes"),
        ("check = 'make\u{A0}test'".as_bytes(), "U+00A0"),
        (b"```toml\nbase = 'a'\n```", "Markdown fence"),
        (b"check: make", "`key = value`"),
        (b"base = 'a'\nbase = 'b'", "config.toml:2: invalid TOML: duplicate key"),
    ];
    for (bytes, expected) in cases {
        assert_refused(load(bytes), expected);
    }
}
