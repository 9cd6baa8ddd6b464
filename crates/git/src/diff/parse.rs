//! Reads `git diff-tree --raw --patch -z` as a stream.
//!
//! The raw records come first and give the paths exactly. Each is then matched with its patch by
//! position, so the quoted and ambiguous names in patch headers are never parsed.

use std::io::{self, BufRead, Read};
use std::path::Path;

use bstr::{BString, ByteSlice};
use rlctl_engine::{ChangeKind, Hunk, Lines, Sha};

use crate::command::{fields, path, sha, text};
use crate::tree::Mode;

/// Enough of a line to tell what it is.
const LINE_START_BYTES: usize = 256;

/// One raw diff record: a path, with its mode and object before and after the change.
#[derive(Debug)]
pub(crate) struct FilePair {
    pub path: BString,
    pub renamed_from: Option<BString>,
    pub old: Option<(Mode, Sha)>,
    pub new: Option<(Mode, Sha)>,
    /// Git prints a change of type, such as from file to link, as a deletion and an addition.
    retyped: bool,
}

impl FilePair {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.renamed_from.iter().chain([&self.path]).map(|name| path(name))
    }

    /// Whether every side that exists is a submodule. A file that replaces one has text to show.
    pub fn is_submodule(&self) -> bool {
        self.old.iter().chain(&self.new).all(|(mode, _)| *mode == Mode::SUBMODULE)
    }

    pub fn kind(&self) -> ChangeKind {
        match (&self.renamed_from, &self.old, &self.new) {
            (Some(from), ..) => ChangeKind::Renamed { from: text(from) },
            (None, None, _) => ChangeKind::Added,
            (None, _, None) => ChangeKind::Deleted,
            (None, Some(_), Some(_)) => ChangeKind::Modified,
        }
    }
}

/// One file's patch.
#[derive(Debug)]
pub(super) struct Section {
    /// `None` if the patch is larger than the limit.
    pub text: Option<Vec<u8>>,
    pub hunks: Vec<Hunk>,
    pub binary: bool,
}

/// Calls `visit` for each file in turn. Fails unless records and patches match one to one.
pub(super) fn files(
    input: &mut impl BufRead,
    max_text_bytes: usize,
    mut visit: impl FnMut(FilePair, Section),
) -> io::Result<()> {
    let pairs = pairs(input)?;
    let mut lines = LineReader::new(input, max_text_bytes)?;
    for pair in pairs {
        let mut section = Section { text: Some(Vec::new()), hunks: Vec::new(), binary: false };
        lines.read_patch(&mut section)?;
        if pair.retyped {
            lines.read_patch(&mut section)?;
            if let [deletion, addition] = section.hunks[..] {
                section.hunks = vec![Hunk { old: deletion.old, new: addition.new }];
            }
        }
        visit(pair, section);
    }
    if lines.line.is_empty() { Ok(()) } else { Err(malformed()) }
}

/// Reads the raw records, and the empty one that ends them.
pub(super) fn pairs(input: &mut impl BufRead) -> io::Result<Vec<FilePair>> {
    let mut pairs = Vec::new();
    while !input.fill_buf()?.is_empty() {
        let record = field(input)?;
        if record.is_empty() {
            break;
        }
        let record = record.strip_prefix(b":").ok_or_else(malformed)?;
        let [old_mode, new_mode, old, new, status] = fields(record).map_err(|_| malformed())?;
        let renamed_from = if status.starts_with(b"R") { Some(field(input)?) } else { None };
        pairs.push(FilePair {
            path: field(input)?,
            renamed_from,
            old: side(old_mode, old).map_err(|_| malformed())?,
            new: side(new_mode, new).map_err(|_| malformed())?,
            retyped: status == b"T",
        });
    }
    Ok(pairs)
}

fn field(input: &mut impl BufRead) -> io::Result<BString> {
    let mut field = Vec::new();
    input.read_until(0, &mut field)?;
    if field.pop() == Some(0) { Ok(field.into()) } else { Err(malformed()) }
}

fn side(mode: &[u8], object: &[u8]) -> crate::Result<Option<(Mode, Sha)>> {
    match Mode::parse(mode)? {
        Mode::ABSENT => Ok(None),
        mode => Ok(Some((mode, sha(object)?))),
    }
}

struct LineReader<'a, R> {
    input: &'a mut R,
    max_text_bytes: usize,
    /// The next line, cut off somewhere past the limit. Empty at the end of the input.
    line: Vec<u8>,
}

impl<'a, R: BufRead> LineReader<'a, R> {
    fn new(input: &'a mut R, max_text_bytes: usize) -> io::Result<Self> {
        let mut reader = Self { input, max_text_bytes, line: Vec::new() };
        reader.advance()?;
        Ok(reader)
    }

    fn read_patch(&mut self, section: &mut Section) -> io::Result<()> {
        if !self.at_header() {
            return Err(malformed());
        }
        loop {
            // Lines of file content start with a space, `+` or `-`, so they cannot match these.
            if self.line.starts_with(b"@@ ") {
                section.hunks.push(hunk(&self.line).ok_or_else(malformed)?);
            } else if self.line.starts_with(b"Binary files ") {
                section.binary = true;
            }
            section.text.take_if(|text| text.len() + self.line.len() > self.max_text_bytes);
            if let Some(text) = &mut section.text {
                text.extend_from_slice(&self.line);
            }
            self.advance()?;
            if self.line.is_empty() || self.at_header() {
                return Ok(());
            }
        }
    }

    fn at_header(&self) -> bool {
        self.line.starts_with(b"diff --git ")
    }

    fn advance(&mut self) -> io::Result<()> {
        self.line.clear();
        let limit = self.max_text_bytes.saturating_add(LINE_START_BYTES);
        self.input.by_ref().take(limit as u64).read_until(b'\n', &mut self.line)?;
        if !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n')?;
        }
        Ok(())
    }
}

/// Parses `@@ -start[,count] +start[,count] @@`.
fn hunk(header: &[u8]) -> Option<Hunk> {
    let lines = |field: &[u8], sign: char| {
        let range = field.to_str().ok()?.strip_prefix(sign)?;
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        Some(Lines { start: start.parse().ok()?, count: count.parse().ok()? })
    };
    let [_, old, new, _] = fields(header).ok()?;
    Some(Hunk { old: lines(old, '-')?, new: lines(new, '+')? })
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const HEADER: &[u8] = b"diff --git a/f b/f\n";

    fn record(status: &str) -> Vec<u8> {
        format!(":100644 100644 {0} {0} {status}\0f\0", "a".repeat(40)).into_bytes()
    }

    fn parse(mut input: &[u8], limit: usize) -> io::Result<Vec<Section>> {
        let mut sections = Vec::new();
        files(&mut input, limit, |_, section| sections.push(section)).map(|()| sections)
    }

    /// Random bytes alone would never get past the first record, so valid pieces are mixed in.
    fn piece() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![
            vec(any::<u8>(), 0..400),
            "M|T|R9".prop_map(|status| record(&status)),
            Just(HEADER.to_vec()),
            "@@ -[0-9,]{0,12} \\+[0-9,]{0,12} @@\n".prop_map(String::into_bytes),
            "\0|\n|Binary files ".prop_map(String::into_bytes),
        ]
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::with_cases(1000)
        })]

        #[test]
        fn any_bytes_are_parsed_within_the_limit_or_refused(
            has_valid_start: bool,
            pieces in vec(piece(), 0..8),
            limit in 0..600_usize,
        ) {
            let start = if has_valid_start { [&record("M"), &b"\0"[..], HEADER].concat() } else { vec![] };
            for section in parse(&[start, pieces.concat()].concat(), limit).unwrap_or_default() {
                prop_assert!(section.text.is_none_or(|text| text.len() <= limit));
            }
        }

        #[test]
        fn no_content_passes_for_structure(content in vec(piece(), 0..8), limit in 0..3000_usize) {
            let mut patch = [HEADER, b"@@ -0,0 +1,2 @@\n"].concat();
            for line in content.concat().split_str("\n") {
                patch.extend([b"+", line, b"\n"].concat());
            }
            let sections = parse(&[&record("M"), &b"\0"[..], &patch].concat(), limit).unwrap();
            prop_assert_eq!(sections.len(), 1);
            prop_assert_eq!((sections[0].hunks.len(), sections[0].binary), (1, false));
            prop_assert_eq!(&sections[0].text, &(patch.len() <= limit).then_some(patch));
        }
    }

    #[test]
    fn a_record_without_its_patch_is_refused() {
        let input = [&record("M"), &record("M"), &b"\0"[..], HEADER].concat();
        assert!(parse(&input, 100).is_err());
    }
}
