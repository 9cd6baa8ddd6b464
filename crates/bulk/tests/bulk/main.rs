//! Tables of small changes, and the summary that each gets.

#![allow(clippy::unwrap_used, reason = "helpers fail the way that tests do")]

mod lockfile;
mod minified;
mod notebook;
mod paths;
mod samples;

use rlctl_bulk::{Change, File, Summary, summarize};

const HEADERS: &str = "diff --git a/f b/f\n--- a/f\n+++ b/f\n";

fn file<'a>(path: &'a str, content: &'a str) -> File<'a> {
    File { path, mark: None, content: content.as_bytes() }
}

/// A patch that is larger than any summary here. Lockfiles and notebooks are summarised from their
/// contents, so its lines do not matter.
fn large_patch() -> String {
    format!("{HEADERS}@@ -0,0 +1,20000 @@\n{}", "+line\n".repeat(20_000))
}

/// An empty `old` or `new` stands for an absent file.
fn summarize_edit(path: &str, old: &str, new: &str) -> Option<Summary> {
    let side = |content| Some(file(path, content)).filter(|file| !file.content.is_empty());
    summarize(&Change { old: side(old), new: side(new), patch: &large_patch() })
}

/// What follows the headers and the notice.
fn details(summary: &Summary) -> &str {
    let rest = summary.text.strip_prefix(HEADERS).unwrap();
    assert!(rest.starts_with('['), "{rest}");
    rest.split_once("]\n").unwrap().1
}

/// Replaces text that must be there.
#[track_caller]
fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from:?} is not in {text}");
    text.replace(from, to)
}
