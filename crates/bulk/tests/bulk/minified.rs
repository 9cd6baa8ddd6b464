use rlctl_bulk::{Bulk, Change, Summary, summarize};

use crate::{HEADERS, details, file};

const HUNK: &str = "@@ -1,2 +1,2 @@\n";

fn summarize_lines(path: &str, lines: &str) -> Option<Summary> {
    let side = Some(file(path, ""));
    summarize(&Change { old: side, new: side, patch: &format!("{HEADERS}{HUNK}{lines}") })
}

#[test]
fn a_file_is_minified_only_with_a_minified_name_and_a_very_long_line() {
    let long = format!("+{}\n", "f();".repeat(10_000));
    let small = format!("+{}\n", "f();".repeat(1000));
    let padded = format!("+{}run();\n", " \t\u{a0}".repeat(20_000));
    let ordinary = "+run();\n".repeat(10_000);
    let table = [
        ("a.min.js", &long, true),
        ("a.min.mjs", &long, true),
        ("x/a.min.css", &long, true),
        ("a.js.map", &long, true),
        ("a.css.map", &long, true),
        ("a.js", &long, false),
        ("admin.js", &long, false),
        ("a.min.js/index.js", &long, false),
        ("a.min.js", &small, false),
        ("a.min.js", &ordinary, false),
        ("a.min.js", &padded, false),
    ];
    for (path, lines, is_bulk) in table {
        let bulk = summarize_lines(path, lines).map(|summary| summary.bulk);
        assert_eq!(bulk, is_bulk.then_some(Bulk::Minified), "{path}");
    }
}

#[test]
fn every_ordinary_line_is_still_shown() {
    let [kept, old, new] = ["k", "o", "n"].map(|letter| letter.repeat(30_000));
    let lines = format!(" {kept}\n-{old}\n-before();\n+{new}\n+after();\n");
    let summary = summarize_lines("a.min.js", &lines).unwrap();
    let hidden = "[a line of 30000 bytes, not shown]";
    let expected = format!("{HUNK} {hidden}\n-{hidden}\n-before();\n+{hidden}\n+after();\n");
    assert_eq!(details(&summary), expected);
    assert!(summary.text.contains("Check what loads this file"));
}

#[test]
fn a_small_edit_to_a_long_line_is_shown() {
    let half = format!("{}x", "é".repeat(15_000));
    let summary =
        summarize_lines("a.min.js", &format!("-{half}a();{half}\n+{half}a();send();{half}\n"));
    let summary = summary.unwrap();
    let lines: Vec<_> = details(&summary).lines().collect();
    assert!(lines[1].starts_with('-') && lines[1].contains("éxa();é"), "{}", lines[1]);
    assert!(lines[2].starts_with('+') && lines[2].contains("éxa();send();é"), "{}", lines[2]);
    assert!(summary.text.len() < 1000);
}
