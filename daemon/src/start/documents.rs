//! Reads the files that the user names with `--artifact` and `--context`.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_agents::Document;
use rlctl_protocol::review::{Input, sha256};
use rlctl_protocol::{ErrorKind, parts};

use crate::{Error, Result};

/// For all of the files together, so that a prompt has room for a part of the diff.
const MAX_DOCUMENTS_BYTES: u64 = 512 << 10;

/// Reads the user's files when the loop starts, so that later edits do not affect it.
pub(super) struct Documents<'a> {
    cwd: &'a Path,
    bytes_left: u64,
    pub inputs: Vec<Input>,
}

impl<'a> Documents<'a> {
    pub fn new(cwd: &'a Path) -> Self {
        Self { cwd, bytes_left: MAX_DOCUMENTS_BYTES, inputs: Vec::new() }
    }

    pub fn read(&mut self, kind: &str, paths: &Option<Vec<PathBuf>>) -> Result<Vec<Document>> {
        paths.iter().flatten().map(|path| self.read_one(kind, path)).collect()
    }

    fn read_one(&mut self, kind: &str, path: &Path) -> Result<Document> {
        let name = path.to_string_lossy().into_owned();
        let path = self.cwd.join(path);
        let refuse = |cause: &dyn std::fmt::Display, hint: &str| {
            Error::invalid(format!("cannot use the {kind} {name}: {cause}")).hint(hint)
        };
        let unreadable = |error| refuse(&error, "give its path from the folder that you are in");
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(refuse(&"it is not a plain file", "name each file by itself"));
        }
        self.bytes_left = self.bytes_left.checked_sub(metadata.len()).ok_or_else(|| {
            let limit =
                format!("together the files exceed the limit of {} KiB", MAX_DOCUMENTS_BYTES >> 10);
            refuse(&limit, "name fewer or shorter files")
        })?;
        let bytes = fs::read(&path).map_err(unreadable)?;
        let text = rlctl_config::decode(&name, &bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        if text.contains('\0') {
            return Err(refuse(&"it is not text", "convert it to text first"));
        }
        if text.trim().is_empty() && kind == "artifact" {
            let message = format!("nothing to review: {name} is empty");
            return Err(Error::new(ErrorKind::NothingToReview, message));
        }
        self.inputs.push(input(kind, name.clone(), bytes));
        Ok(Document { path: name, text })
    }
}

pub(super) fn input(kind: &str, path: String, bytes: impl AsRef<[u8]>) -> Input {
    parts::Input { kind: kind.into(), path, sha256: sha256(bytes) }.into()
}
