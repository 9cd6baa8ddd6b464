//! Text that git takes for binary, as it does any file with a NUL near its start.

use std::fs;

use super::{NOT_A_DIFF, Omission, Pair, View};
use crate::Result;
use crate::command::text;
use crate::error::At;

/// Enough of a file to tell text from an image. It is even, for the sake of UTF-16.
const SAMPLE_BYTES: usize = 64 << 10;
const LEGEND: &str =
    "[Git calls this file binary. UTF-16 is decoded here, and ␀ stands for a NUL.]\n";

impl View<'_> {
    /// The patch of a file that git would not show, given the `header` that it printed instead.
    pub(super) fn disguised_patch(
        &self,
        pair: &Pair,
        header: &str,
        max_file_bytes: usize,
        room: usize,
    ) -> Result<Result<String, Omission>> {
        let last = if pair.new.is_some() { &pair.new } else { &pair.old };
        if decode(&self.blob(last.as_ref(), SAMPLE_BYTES)?).is_none() {
            return Ok(Err(Omission::Binary));
        }
        let files = ["old", "new"].map(|name| self.dir.path().join(name));
        for (side, file) in [&pair.old, &pair.new].into_iter().zip(&files) {
            let bytes = self.blob(side.as_ref(), max_file_bytes.saturating_add(1))?;
            if bytes.len() > max_file_bytes {
                return Ok(Err(Omission::TooLarge));
            }
            let content = decode(&bytes).unwrap_or_else(|| text(&bytes));
            fs::write(file, content.replace('\0', "␀")).at(file)?;
        }

        let options = ["--no-index", "--no-color", "--no-ext-diff", "--unified=3", "--"];
        let (output, exit) = self.command("diff").args(options).args(&files).spawn()?.collect()?;
        // It exits with 1 when the files differ.
        let output = text(&output);
        let hunks = match output.find("\n@@ ") {
            Some(at) => &output[at + 1..],
            None if output.is_empty() => exit.success().map(|()| "")?,
            None => return Err(NOT_A_DIFF),
        };
        let header = header.split_inclusive('\n').filter(|line| !line.starts_with("Binary files "));
        let patch: String = header.chain([LEGEND, hunks]).collect();
        Ok(if patch.len() <= room { Ok(patch) } else { Err(Omission::TooLarge) })
    }
}

/// `None` for a real binary.
fn decode(bytes: &[u8]) -> Option<String> {
    let odd = |text: &str| {
        let is_odd = |c: &char| (c.is_control() && !c.is_whitespace()) || *c == '\u{fffd}';
        text.chars().filter(is_odd).count()
    };
    let wide = |unit: fn([u8; 2]) -> u16| {
        let (pairs, []) = bytes.as_chunks() else { return None };
        let text = String::from_utf16_lossy(&Vec::from_iter(pairs.iter().copied().map(unit)));
        // Nearly any bytes are valid UTF-16, so it must also bear the mark or be mostly ASCII.
        let ascii = text.chars().filter(char::is_ascii).count();
        let is_meant = text.starts_with('\u{feff}') || ascii * 2 > pairs.len();
        (is_meant && odd(&text) * 100 <= pairs.len()).then_some(text)
    };
    let narrow = || Some(text(bytes)).filter(|text| odd(text) * 5 <= text.chars().count());
    wide(u16::from_le_bytes).or_else(|| wide(u16::from_be_bytes)).or_else(narrow)
}
