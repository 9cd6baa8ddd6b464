//! The rules that hold for every kind of bulk: size, marks and renames.

use rlctl_bulk::{Bulk, Change, File, MIN_PATCH_BYTES, Mark, summarize};

use crate::samples::{GO, NPM};
use crate::{HEADERS, details, file, large_patch};

fn marked<'a>(path: &'a str, content: &'a str, mark: Mark) -> File<'a> {
    File { mark: Some(mark), ..file(path, content) }
}

fn bulk_of(old: Option<File>, new: File) -> Option<Bulk> {
    let patch = format!("{}+{}\n", large_patch(), "x".repeat(5000));
    summarize(&Change { old, new: Some(new), patch: &patch }).map(|summary| summary.bulk)
}

#[test]
fn a_small_patch_is_shown_whole() {
    let new = Some(marked("a", "", Mark::Generated));
    let patch = large_patch();
    let summary = |size| summarize(&Change { old: None, new, patch: &patch[..size] });
    assert_eq!(summary(MIN_PATCH_BYTES - 1), None);
    assert!(summary(MIN_PATCH_BYTES).is_some());
}

#[test]
fn a_summary_that_saves_nothing_is_not_used() {
    let patch = format!("{HEADERS}@@ -0,0 +1 @@\n{}", "+line\n".repeat(400));
    let content: String = (0..50).map(|n| format!("{n:0>100} v1 h1:a\n")).collect();
    let change = Change { old: None, new: Some(file("go.sum", &content)), patch: &patch };
    assert_eq!(summarize(&change), None);
    assert!(summarize(&Change { patch: &large_patch(), ..change }).is_some());
}

#[test]
fn a_marked_file_gets_a_count_of_its_lines() {
    let patch = format!("{} same\n--- a comment\n-old\n", large_patch());
    let side = Some(marked("a", "", Mark::Vendored));
    let summary = summarize(&Change { old: side, new: side, patch: &patch }).unwrap();
    assert_eq!(details(&summary), "Lines added: 20000. Lines removed: 2.\n");
    assert!(summary.text.contains("as vendored. The file can be read in the checkout.]"));
}

#[test]
fn a_mark_does_not_override_the_rules_for_lockfiles_notebooks_and_attributes() {
    let table = [
        ("a.rs", "", Some(Bulk::Generated)),
        ("a.min.js", "", Some(Bulk::Generated)),
        ("go.sum", GO, Some(Bulk::Lockfile)),
        ("go.sum", "run()", None),
        ("a.ipynb", "run()", None),
        ("x/.gitattributes", "", None),
    ];
    for (path, content, expected) in table {
        assert_eq!(bulk_of(None, marked(path, content, Mark::Generated)), expected, "{path}");
    }
}

#[test]
fn a_renamed_file_is_bulk_only_if_it_was_before() {
    let long = "x".repeat(5000);
    let vendored = marked("vendor/a", "", Mark::Vendored);
    let lockfile = file("package-lock.json", NPM);
    let minified = file("a.min.js", &long);
    let table = [
        (file("src/a", ""), vendored, None),
        (marked("out/a", "", Mark::Generated), vendored, Some(Bulk::Vendored)),
        (vendored, file("src/a", ""), None),
        (file("data.json", NPM), lockfile, None),
        (file("npm-shrinkwrap.json", NPM), lockfile, Some(Bulk::Lockfile)),
        (file("a.js", &long), minified, None),
        (file("b.min.js", "run();\n"), minified, None),
        (file("b.min.js", &long), minified, Some(Bulk::Minified)),
    ];
    for (old, new, expected) in table {
        assert_eq!(bulk_of(Some(old), new), expected, "{} to {}", old.path, new.path);
    }
}
