use rlctl_config::{Error, Guidelines, resolve};
use rlctl_engine::{Category, Policy, Threshold};

use crate::{assert_refused, project};

fn policy(text: &str) -> Result<Policy, Error> {
    let config = project("[policy]\nblock_on = 'high'\ncategory_block_on.docs = 'low'");
    let guidelines = Guidelines::parse("rules.md", text.as_bytes())?;
    Ok(resolve([config, guidelines.layer()])?.settings.policy)
}

fn block(json: &str) -> String {
    format!("```json review-loop\n{json}\n```\n")
}

#[test]
fn the_block_overrides_only_what_it_sets() {
    let policy = policy(&block(r#"{"category_block_on": {"security": "Info"}}"#)).unwrap();
    assert_eq!(policy.block_on, Threshold::High);
    assert_eq!(policy.threshold(Category::Security), Threshold::Info);
    assert_eq!(policy.threshold(Category::Docs), Threshold::Low);
}

#[test]
fn the_block_is_found_wherever_markdown_shows_one() {
    for (text, counts) in [
        ("# Rules\r\n```json review-loop\r\nJSON\r\n```", true),
        ("~~~~ JSON  Review-Loop\nJSON\n~~~~\n", true),
        ("```json review_loop\nJSON\n```\n", true),
        ("```review-loop\nJSON\n```\n", true),
        ("- Policy:\n\n  ```json review-loop\n  JSON\n  ```\n", true),
        ("> ```json review-loop\n> JSON\n> ```\n", true),
        ("```json\nJSON\n```\n", false),
        ("See the `json review-loop` block.\n", false),
        ("````markdown\n```json review-loop\nJSON\n```\n````\n", false),
        ("<!--\n```json review-loop\nJSON\n```\n-->\n", false),
    ] {
        let policy = policy(
            &text
                .replace("JSON\n", "{\"block_on\": \"low\"}\n")
                .replace("JSON\r", "{\"block_on\": \"low\"}\r"),
        );
        assert_eq!(policy.unwrap().block_on == Threshold::Low, counts, "{text}");
    }
}

#[test]
fn a_faulty_block_is_never_a_weaker_policy() {
    for (text, expected) in [
        (block(""), "malformed"),
        (block("[]"), "expected an object"),
        (
            block("{\n\"block_on\": \"low\",\n}"),
            "rules.md:4: the `json review-loop` block is malformed",
        ),
        (block("{“block_on”: “low”}"), "smart quote"),
        (block(r#"{"block_on": null}"#), "expected one of"),
        (block(r#"{"blockon": "low"}"#), "nearest valid key is `block_on`"),
        (block(r#"{"strict_after": 1}"#), "unknown key"),
        (block(r#"{"category_block_on": {"secruity": "low"}}"#), "category_block_on.security`"),
        (block(r#"{"category_block_on": "low"}"#), "must be a table"),
        (block(r#"{"block_on": "low", "block_on": "never"}"#), "set twice"),
        (block("{}").repeat(2), "rules.md:4: the `json review-loop` block is repeated"),
        ("```json review-loop\n{}\n".into(), "never closed"),
        ("````json review-loop\n{}\n```".into(), "never closed"),
        (format!("```sh\nmake\n\n{}", block("{}")), "rules.md:4"),
        (format!("<details>\n{}", block("{}")), "not a code block of its own"),
        ("    ```json review-loop\n    {}\n    ```".into(), "not a code block of its own"),
        ("```json review-loop {}```".into(), "not a code block of its own"),
        ("```json review-loop {\"block_on\": \"low\"}\n```".into(), "malformed"),
    ] {
        assert_refused(policy(&text), expected);
    }
}
