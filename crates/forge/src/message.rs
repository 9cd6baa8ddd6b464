//! An agent's commit message, which reaches a forge by a push.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::Redactor;
use crate::inert::pattern;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^A-Za-z0-9])@([[:word:]])"));
/// The keywords of both forges, before any form of reference to an issue.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?xi-u) \b ( clos(?:e[sd]?|ing) | fix(?:e[sd]|ing)? | resolv(?:e[sd]?|ing) | implement(?:s|ed|ing)? )
        ( [:\s]+ (?:issues?\s+)?
          (?: [\w./-]*\# | G[HL]- | \[issue: | https?://[[:graph:]]+/(?:issues|pull|work_items)/ ) [0-9] )",
    )
});

/// Redacted, and such that it notifies nobody and closes no issue.
///
/// A message is no markdown, so backticks would disarm nothing. `@property` becomes `@ property`,
/// and `Closes #12` becomes `Refs #12`.
pub fn commit_message(text: &str, redactor: &Redactor) -> String {
    let text = redactor.redact(text);
    let text = CLOSING.replace_all(&text, |found: &Captures<'_>| {
        let word = if found[1].starts_with(char::is_uppercase) { "Refs" } else { "refs" };
        format!("{word}{}", &found[2])
    });
    MENTION.replace_all(&text, "$1@ $2").trim().to_owned()
}
