//! The syntax of CLAUDE.md and similar files.

use rlctl_config::conventions::{applies_to, imports};

#[test]
fn an_import_is_a_word_that_starts_with_an_at_sign_outside_code() {
    let cases: [(&str, &[&str]); 8] = [
        ("@AGENTS.md", &["AGENTS.md"]),
        (
            "See @docs/money_rules.md, and (@../api.md#errors).",
            &["docs/money_rules.md", "../api.md"],
        ),
        ("- **@~/notes.md**\n- @docs/tax\\ rates.md", &["~/notes.md", "docs/tax rates.md"]),
        ("Ask team@example.com @ noon", &[]),
        ("Use `npm i @scope/é` here", &[]),
        ("```py\n@property\n```\n@after.md", &["after.md"]),
        ("Text\n\n    @indented.md\n", &[]),
        ("<!-- @retired.md -->\n", &[]),
    ];
    for (markdown, expected) in cases {
        assert_eq!(imports(markdown), expected, "{markdown}");
    }
}

#[test]
fn front_matter_limits_a_rule_to_some_paths() {
    let cases = [
        ("paths:\n  - \"src/**/*.ts\"", true),
        ("paths:\n  - \"lib/**\"", false),
        ("paths: [\"*.ts\"]", true),
        ("paths: lib/**, src/**/*.{tsx,ts}", true),
        ("paths: lib/**, src/**/*.{tsx,js}", false),
        ("description: No paths", true),
        ("paths: [unclosed", true),
        ("paths: [\"../bad\"]", true),
    ];
    for (front_matter, expected) in cases {
        let rule = format!("---\n{front_matter}\n---\nUse cents.\n");
        assert_eq!(applies_to(&rule, &["src/api/pay.ts"]), expected, "{front_matter}");
    }
    assert!(applies_to("Use cents.\n", &[]));
}
