//! Sanitizes an agent's commit message, which a push may publish.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Redactor;
use crate::sanitize::pattern;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@([[:word:]])"));
/// Matches either forge's issue-closing keywords, followed by a reference to an issue.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?xi-u) \b ( clos(?:e[sd]?|ing) | fix(?:e[sd]|ing)? | resolv(?:e[sd]?|ing) | implement(?:s|ed|ing)? )
        ( [:\s]+ (?:issues?\s+)?
          (?: [\w./-]*\# | G[HL]- | \[issue: | https?://[[:graph:]]+/(?:issues|pull|work_items)/ ) [0-9] )",
    )
});

/// Redacts a commit message, and rewrites it so that it notifies nobody and closes no issue.
///
/// Commit messages are not markdown, so backticks would not help. `@property` becomes `@ property`,
/// and `Closes #12` becomes `Refs #12`.
pub fn commit_message(text: &str, redactor: &Redactor) -> String {
    let text = redactor.redact(text);
    let text = CLOSING.replace_all(&text, |found: &Captures<'_>| {
        let word = if found[1].starts_with(char::is_uppercase) { "Refs" } else { "refs" };
        format!("{word}{}", &found[2])
    });
    MENTION.replace_all(&text, "$1@ $2").trim().to_owned()
}
