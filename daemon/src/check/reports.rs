//! Finds the XML files that a check has written, which may be JUnit reports.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

const MAX_TOTAL_BYTES: u64 = 64 << 20;
/// Large folders that hold no reports.
const SKIPPED_FOLDERS: [&str; 5] = [".git", ".venv", "deps", "incremental", "node_modules"];

/// The path and the text of each XML file at or below `untracked` that was written since `began`.
/// Empty if they are too large, since a part of them could hide a failure.
pub(super) fn xml_reports(
    worktree: &Path,
    untracked: &[PathBuf],
    began: SystemTime,
) -> Vec<(PathBuf, String)> {
    let is_searched =
        |entry: &DirEntry| SKIPPED_FOLDERS.iter().all(|name| entry.file_name() != *name);
    let entries = untracked.iter().flat_map(|path| {
        let walk = WalkDir::new(worktree.join(path)).follow_root_links(false).sort_by_file_name();
        walk.into_iter().filter_entry(is_searched).flatten()
    });
    let is_xml = |entry: &DirEntry| {
        entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "xml")
    };
    let mut reports = Vec::new();
    let mut total_bytes = 0;
    for entry in entries.filter(is_xml) {
        let is_new = |file: &fs::Metadata| file.modified().is_ok_and(|time| time >= began);
        let Some(file) = entry.metadata().ok().filter(is_new) else { continue };
        total_bytes += file.len();
        if total_bytes > MAX_TOTAL_BYTES {
            return Vec::new();
        }
        if let (Ok(path), Ok(bytes)) = (entry.path().strip_prefix(worktree), fs::read(entry.path()))
        {
            reports.push((path.into(), String::from_utf8_lossy(&bytes).into()));
        }
    }
    reports
}
