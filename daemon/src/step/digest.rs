//! Tells whether a file that git does not track has changed.

use std::fs;
use std::path::Path;

use rlctl_protocol::review::sha256;

/// A larger file is compared by its size and modification time.
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// A value that changes when the file does. `None` if there is no such file.
pub(super) fn digest(file: &Path) -> Option<String> {
    let metadata = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
    let bytes = (metadata.len() <= MAX_HASHED_BYTES).then(|| fs::read(file).ok()).flatten();
    Some(bytes.map_or_else(|| format!("{} {:?}", metadata.len(), metadata.modified().ok()), sha256))
}
