//! Prepares findings for a fix loop that did not report them: those of a review, and the user's own.

use std::path::Path;

use rlctl_engine::{Anchor, Category, Claim, Finding, OutsideFinding, Severity, Sha, clip};
use rlctl_git::Repo;

use crate::diff::MAX_FILE_BYTES;
use crate::{Error, Result};

/// The finding, anchored to its code in `commit`, which is what its reviewer saw.
pub(crate) fn from_review(repo: &Repo, commit: &Sha, finding: Finding) -> OutsideFinding {
    // An id in `same_as` would be one of that review's, and not of the ledger.
    let mut claim = Claim { same_as: None, ..finding.claim };
    claim.file = claim.file.map(|file| file.trim_start_matches("./").to_owned());
    // If git has discarded the commit, the finding keeps the anchor that it has.
    let bytes =
        claim.file.as_ref().and_then(|file| repo.read_file(commit, file, MAX_FILE_BYTES).ok()?);
    let anchor = bytes.map_or(finding.anchor, |bytes| {
        Anchor::capture(commit, Some(&String::from_utf8_lossy(&bytes)), claim.line)
    });
    OutsideFinding { claim, anchor, reported_by: finding.reported_by }
}

/// A finding in the user's words. `place` is an absolute path in the checkout at `root`, with a line
/// if the user gave one.
pub(crate) fn from_user(
    text: &str,
    root: &Path,
    head: &Sha,
    place: Option<(&Path, Option<u32>)>,
) -> Result<OutsideFinding> {
    let text = text.trim();
    let mut claim = Claim {
        title: clip(text.lines().next().unwrap_or_default(), 300),
        body: text.into(),
        file: None,
        line: None,
        severity: Severity::Medium,
        category: Category::Correctness,
        failure_scenario: None,
        same_as: None,
    };
    let mut source = None;
    if let Some((path, line)) = place {
        let (file, text) = read_source(root, path)?;
        let lines = text.lines().count();
        if line.is_some_and(|line| line == 0 || line as usize > lines) {
            return Err(Error::invalid(format!(
                "{file} has {}",
                rlctl_engine::count(lines, "line")
            ))
            .hint("give a line of the file, counted from 1"));
        }
        claim.file = Some(file);
        claim.line = line;
        source = Some(text);
    }
    let anchor = Anchor::capture(head, source.as_deref(), claim.line);
    Ok(OutsideFinding { claim, anchor, reported_by: Vec::new() })
}

/// The file's path from `root`, and its text.
fn read_source(root: &Path, path: &Path) -> Result<(String, String)> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot use {}: {cause}", path.display()))
            .hint("name a file of the repository, as FILE or FILE:LINE")
    };
    let real_path = path.canonicalize().map_err(|error| refuse(&error))?;
    let relative =
        real_path.strip_prefix(root).map_err(|_| refuse(&"it is outside the repository"))?;
    let metadata = real_path.metadata().map_err(|error| refuse(&error))?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64 {
        return Err(refuse(&format!("it is not a file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let bytes = std::fs::read(&real_path).map_err(|error| refuse(&error))?;
    Ok((relative.to_string_lossy().into(), String::from_utf8_lossy(&bytes).into()))
}
