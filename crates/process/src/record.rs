//! Versioned JSON files in a run's folder.
//!
//! A shim can outlive an upgrade, so both older and newer releases may read a record. Readers
//! ignore unknown fields, and a new field needs a default. Any other change to a stored type, or to
//! the folder's layout, needs a new [`VERSION`].

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, IoContext, Result};

const VERSION: u32 = 1;
const RESERVED_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).context("read", path)?;
    let malformed = |source| Error::Malformed { path: path.to_owned(), source };
    let Versioned { version, body: () } = serde_json::from_slice(&bytes).map_err(malformed)?;
    if version > VERSION {
        return Err(Error::NewerFormat { path: path.to_owned(), version });
    }
    serde_json::from_slice(&bytes).map_err(malformed)
}

/// Like [`read`], but returns `None` for a record that is absent or was truncated by a power cut.
pub(crate) fn find<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match read(path) {
        Ok(body) => Ok(Some(body)),
        Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(None),
        Err(Error::Malformed { source, .. }) if !source.is_data() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Sets disk space aside, so that [`publish`] works even if the disk fills up meanwhile.
/// Copy-on-write file systems do not honour this.
pub(crate) fn reserve(path: &Path) -> Result<()> {
    let draft = draft_path(path);
    fs::write(&draft, [b' '; RESERVED_BYTES]).context("write", &draft)
}

/// Writes the record atomically.
pub(crate) fn publish<T: Serialize>(path: &Path, body: &T) -> Result<()> {
    let bytes = serde_json::to_vec(&Versioned { version: VERSION, body }).context("write", path)?;
    let draft = draft_path(path);
    // Truncating first would give the reserved space away.
    let file = File::options().write(true).create(true).truncate(false).open(&draft);
    let mut file = file.context("create", &draft)?;
    file.write_all(&bytes).context("write", &draft)?;
    file.set_len(bytes.len() as u64).context("write", &draft)?;
    fs::rename(&draft, path).context("write", path)
}

fn draft_path(path: &Path) -> PathBuf {
    path.with_extension("draft")
}
