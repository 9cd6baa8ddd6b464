//! The notes file that an agent keeps between rounds.
//!
//! Agents may write only where they work, so for each run the file is copied there, into a folder
//! that git ignores. Between runs it is stored with the loop's transcripts.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use super::Context;
use crate::Result;
use crate::error::At;

const FOLDER: &str = ".rlctl-notes";
const NAME: &str = "notes.md";
const MAX_BYTES: u64 = 32 << 10;

/// The file's path, relative to where the agent works.
pub(super) fn path() -> String {
    format!("{FOLDER}/{NAME}")
}

/// Puts the notes where the agent works, and returns them.
pub(super) fn copy_to_worktree(context: &Context) -> Result<String> {
    let notes = fs::read(stored_notes_path(context)).unwrap_or_default();
    let folder = context.cwd().join(FOLDER);
    // Removed first, because the branch could have made the folder a link to anywhere.
    fs::remove_dir_all(&folder).or_else(|_| fs::remove_file(&folder)).ok();
    fs::create_dir(&folder)
        .and_then(|()| fs::write(folder.join(".gitignore"), "*\n"))
        .and_then(|()| fs::write(folder.join(NAME), &notes))
        .at(&folder)?;
    Ok(String::from_utf8_lossy(&notes).into())
}

/// Moves the notes back to the loop's folder, if they are where the agent works.
pub(super) fn move_to_state(context: &Context) -> Result<()> {
    let folder = context.cwd().join(FOLDER);
    let stored_notes_path = stored_notes_path(context);
    let file = folder.join(NAME);
    if !folder.is_symlink() && file.symlink_metadata().is_ok_and(|opened| opened.is_file()) {
        let mut notes = Vec::new();
        File::open(&file)
            .and_then(|opened| opened.take(MAX_BYTES).read_to_end(&mut notes))
            .at(&file)?;
        fs::write(&stored_notes_path, notes).at(&stored_notes_path)?;
    }
    fs::remove_dir_all(folder).ok();
    Ok(())
}

fn stored_notes_path(context: &Context) -> PathBuf {
    context.folders.runs().join(NAME)
}
