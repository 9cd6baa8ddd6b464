//! Shows reviewers the text files that git calls binary.
//!
//! Git prints no diff for a file with a NUL near its start, so one NUL would hide a script's code.
//! A file that is neither UTF-8 nor marked as UTF-16 is reported as left out.

use std::fs;

use encoding_rs::{DecoderResult, UTF_8};

use super::{FilePair, IsolatedRepo, LeftOutReason, NOT_A_DIFF};
use crate::Result;
use crate::command::text;
use crate::error::WithPath;

/// How much of a file is read to tell whether it is text.
const SAMPLE_BYTES: usize = 64 << 10;
const LEGEND: &str =
    "[Git calls this file binary. UTF-16 is decoded here, and ␀ stands for a NUL.]\n";

impl IsolatedRepo<'_> {
    /// The patch of a file that git would not show, given the `header` that it printed instead.
    pub(super) fn text_patch(
        &self,
        pair: &FilePair,
        header: &str,
        max_file_bytes: usize,
        bytes_left: usize,
    ) -> Result<Result<String, LeftOutReason>> {
        let last = if pair.new.is_some() { &pair.new } else { &pair.old };
        if !is_text(&self.blob(last.as_ref(), SAMPLE_BYTES)?) {
            return Ok(Err(LeftOutReason::Binary));
        }
        let files = ["old", "new"].map(|name| self.dir.path().join(name));
        for (side, file) in [&pair.old, &pair.new].into_iter().zip(&files) {
            let bytes = self.blob(side.as_ref(), max_file_bytes.saturating_add(1))?;
            if bytes.len() > max_file_bytes {
                return Ok(Err(LeftOutReason::TooLarge));
            }
            let (content, ..) = UTF_8.decode(&bytes);
            fs::write(file, content.replace('\0', "␀")).at(file)?;
        }

        let options = ["--no-index", "--no-color", "--no-ext-diff", "--unified=3", "--"];
        let (output, exit) = self.command("diff").args(options).args(&files).output()?;
        // It exits with 1 when the files differ.
        let output = text(&output);
        let hunks = match output.find("\n@@ ") {
            Some(at) => &output[at + 1..],
            None if output.is_empty() => exit.success().map(|()| "")?,
            None => return Err(NOT_A_DIFF),
        };
        let header = header.split_inclusive('\n').filter(|line| !line.starts_with("Binary files "));
        let patch: String = header.chain([LEGEND, hunks]).collect();
        Ok(if patch.len() <= bytes_left { Ok(patch) } else { Err(LeftOutReason::TooLarge) })
    }
}

/// Whether the start of a file is valid UTF-8, or valid UTF-16 after a byte-order mark.
fn is_text(start: &[u8]) -> bool {
    // No byte decodes to more than three. The sample may end in the middle of a character.
    let mut decoded = String::with_capacity(3 * SAMPLE_BYTES);
    let (result, _) =
        UTF_8.new_decoder().decode_to_string_without_replacement(start, &mut decoded, false);
    !matches!(result, DecoderResult::Malformed(..))
}
