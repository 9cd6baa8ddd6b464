//! What leaves the machine, read back with a markdown parser.

use std::path::Path;

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use rlctl_forge::{FixCommit, MARKER, Redactor, Report, sarif};
use serde_json::json;

use crate::fixture::{env, finding, result};

const STATUSES: [&str; 6] =
    ["fixed", "unresolved", "skipped", "deferred", "suggestion", "rejected"];

fn report(text: &str) -> Report {
    let findings = (1..).zip(STATUSES).map(|(number, status)| finding(number, status, text));
    let mut report = Report::new(result(text, findings.collect()));
    let fix = FixCommit {
        commit: "cd".repeat(20),
        subject: text.into(),
        is_pushed: false,
        is_unreviewed: false,
    };
    report.fixes.insert("F1".into(), vec![fix]);
    report
}

/// The text that is not code, and the structure around it.
fn parsed(markdown: &str) -> (String, Vec<String>) {
    let mut prose = String::new();
    let mut structure = Vec::new();
    let mut in_code = false;
    for event in Parser::new_ext(markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(text) if !in_code => prose += &text,
            Event::Text(_) | Event::Code(_) => prose += " ",
            other => {
                in_code = matches!(other, Event::Start(Tag::CodeBlock(_)));
                prose += " ";
                structure.push(format!("{other:?}"));
            }
        }
    }
    (prose, structure)
}

#[track_caller]
fn assert_sanitized(text: &str) {
    let markdown = |text| report(text).markdown(&Redactor::default());
    let body = markdown(text);
    let harmless = markdown("harmless");
    let (prose, structure) = parsed(body.as_str());
    assert_eq!(structure, parsed(harmless.as_str()).1, "{}", body.as_str());
    for active in ["@", "#", "!1", "~", "%", "&", "$", "://", "www.", "GH-1", "<"] {
        assert!(!prose.contains(active), "{active} in {}", body.as_str());
    }
    assert!(
        !body.as_str().split(['\n', '\r']).any(|line| line.starts_with('/')),
        "{}",
        body.as_str()
    );
}

#[test]
fn the_account_reads_well() {
    let text = "`retry()` can't stop (see cart_total), so ask @team.";
    insta::assert_snapshot!(report(text).markdown(&Redactor::default()).as_str());
}

#[test]
fn only_the_fixes_that_are_listed_count_as_not_pushed() {
    let mut report = report("x");
    let says = |report: &Report| {
        report.markdown(&Redactor::default()).as_str().contains("**Not pushed:** 1 fix")
    };
    assert!(says(&report));
    report.result.findings[0].status = rlctl_protocol::FindingStatus::Open;
    assert!(!says(&report));
}

#[test]
fn mentions_references_commands_images_and_html_are_inert() {
    assert_sanitized(
        "@name closes #12 !12 GH-12 a/b#3\n/close\r/merge\n![x](https://x.test/i.png) <img src=x> <!-- open",
    );
    assert_sanitized("x\n```\n</details>\n````\n/close\n# @all");
}

#[test]
fn no_mention_is_left_for_a_bot_even_in_code() {
    let redactor = Redactor::default();
    for text in ["@bot resolve", "`@bot resolve`", "```\n@bot resolve\n```", "x@bot", "@@bot"] {
        let report = report(text);
        let comment = report.markdown(&redactor).as_str().to_owned();
        for sent in [comment, sarif(&report.result, &redactor).to_string()] {
            assert!(sent.contains("@ bot") && !sent.contains("@bot"), "{sent}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_changes_the_structure(text in r"x(@a|#1|!1|/close|<!--|</details>|<b>|&#64;|```|www\.a\.b|[`\\\n\r\t *_~$|()\[\]:.'a1😀-]){0,24}") {
        assert_sanitized(&text);
    }
}

#[test]
fn five_hundred_findings_fit_and_the_rest_are_counted() {
    let status = |number: usize| if number == 500 { "open" } else { STATUSES[2 + number % 4] };
    let findings =
        (1..=500).map(|number| finding(number, status(number), &"😀```".repeat(20 + number % 7)));
    let body = Report::new(result("", findings.collect())).markdown(&Redactor::default());
    let body = body.as_str();
    let shown = body.matches("- **F").count();
    assert!(body.starts_with(MARKER) && (50_000..=60_000).contains(&body.len()), "{}", body.len());
    assert!(body.contains("**F500**"), "what blocks was left out");
    assert_eq!(body.matches("<details>").count(), body.matches("</details>").count());
    assert!(parsed(body).0.contains(&format!("{} more findings left out", 500 - shown)));
}

fn redactor() -> Redactor {
    let variables =
        [("HOME", "/srv/me"), ("DB_PASSWORD", "plain-words"), ("GIT_AUTHOR_NAME", "The Author")];
    let redactor = Redactor::new(&env(&variables)).checkout(Path::new("/srv/me/shop"));
    redactor.state(Path::new("/srv/me/.state"))
}

#[test]
fn secrets_and_local_paths_are_removed() {
    let redactor = redactor();
    let made_up = |prefix: &str| format!("{prefix}{}", "A1".repeat(18));
    let cases = [
        (&*made_up("use ghp_"), "use [redacted]"),
        (&made_up("glpat-"), "[redacted]"),
        (&made_up("`sk-ant-"), "`[redacted]"),
        (&made_up("Authorization: Bearer "), "Authorization: Bearer [redacted]"),
        ("plain-\u{200b}wor\x07ds by The Author", "[redacted] by The Author"),
        ("postgres://app:p@ss@db.test/x", "postgres://[redacted]@db.test/x"),
        ("api_key = \"abcdefgh\", ?token=abcdefgh1&x", "api_key = [redacted], ?token=[redacted]&x"),
        (concat!("a -----BEGIN RSA PRIVATE", " KEY-----\nAAAA"), "a [redacted]"),
        (
            "/srv/me/shop/a.rs /srv/me/shop2 /srv/me/.state/worktrees/0a-1b/b.rs",
            "./a.rs ~/shop2 ./b.rs",
        ),
        ("/srv/me/.state/pools/0a1b/rlctl-2/src/b.rs", "./src/b.rs"),
        ("(/home/other/x) file:///Users/other/y C:\\Users\\other\\z", "(~/x) file://~/y ~\\z"),
    ];
    for (text, expected) in cases {
        assert_eq!(redactor.redact(text), expected);
    }
    let code =
        "let token = next_token(); src/home/page.rs task-queue-with-a-very-long-name git@host:a";
    assert_eq!(redactor.redact(code), code);
}

#[test]
fn truncation_leaves_no_half_of_a_secret() {
    let redactor = redactor();
    let report = report(&format!("{}plain-words /srv/me/x", "x".repeat(193)));
    for text in [report.markdown(&redactor).as_str(), &sarif(&report.result, &redactor).to_string()]
    {
        assert!(!text.contains("plain") && !text.contains("/srv"), "{text}");
    }
}

fn sarif_run(result: &rlctl_protocol::LoopResult) -> serde_json::Value {
    sarif(result, &Redactor::default())["runs"][0].take()
}

#[test]
fn sarif_lists_the_findings_that_are_still_in_the_code() {
    let mut result = report("src/a b.rs").result;
    result.findings[1].file = Some("../outside".into());
    let summary = |entry: &serde_json::Value| {
        let uri = &entry["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
        json!([entry["properties"]["id"], entry["level"], uri])
    };
    result.summary.applied = true;
    let entries: Vec<_> =
        sarif_run(&result)["results"].as_array().unwrap().iter().map(summary).collect();
    // F3 and F4 were left on purpose, and GitHub would show them as open alerts.
    let expected = json!([["F2", "error", "."], ["F5", "note", "src/a%20b.rs"]]);
    assert_eq!(json!(entries), expected);

    result.summary.applied = false;
    assert_eq!(sarif_run(&result)["results"][0]["properties"]["id"], "F1");
}

#[test]
fn sarif_marks_a_failed_loop_as_unsuccessful() {
    let mut result = report("x").result;
    assert_eq!(sarif_run(&result)["invocations"][0]["executionSuccessful"], true);
    result.summary.outcome = Some("failed".to_owned().into());
    assert_eq!(sarif_run(&result)["invocations"][0]["executionSuccessful"], false);
}
