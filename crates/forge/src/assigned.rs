//! Redacts secrets that are recognized by the name they are assigned to, as in `password: hunter2`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::sanitize::pattern;
use crate::secrets::{MIN_SECRET_BYTES, REDACTED};

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?<name> (?i-u: password | passwd | secret | token | (api|access|private|secret)[_-]?key ) ["']? )
        (?<sign> \ *[:=]\ * )
        ( (?<quoted> "[^"\s]{8,}" | '[^'\s]{8,}' ) | (?<bare> [^\s"'`&,;=:] [^\s"'`&,;]* ) )"#,
    )
});
/// Matches values that are code, not secrets: a variable, placeholder, call, index, generic type,
/// field access or `file:line`.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ ( [{<\[(*] | \$[A-Z{(] | \$[a-z_]+$ | [A-Za-z_][[:word:].]* ( :: | -> | !?[(\[<] | \?\. )
        | (self|this)\. | [A-Za-z_.]+ [_.] (?i-u: password | secret | token | key ) $
        | [A-Za-z_]+ \. [A-Za-z.]+ _ [A-Za-z_.]+ $ | [[:word:]/.-]+ \.[a-z]+ :[0-9]+ $ )",
    )
});
/// Matches identifiers that contain a digit, such as `sha256_digest` and `Uint8Array`.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([a-z]+[0-9]{0,3}([_.][a-z]+[0-9]{0,3})+|[A-Z][a-z]+(8|16|32|64|256)[A-Z][a-z]+)$")
});

pub(crate) fn remove(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        let name = &found["name"];
        let sign = &found["sign"];
        let Some(bare) = found.name("bare").map(|bare| bare.as_str()) else {
            return format!("{name}{sign}{REDACTED}");
        };
        let value = bare.trim_end_matches(['.', ':', ')', ']', '}']);
        // `name: value` and `name = value` are common in prose and code. Redact them only if the
        // value has a digit and is not an identifier.
        let looks_random =
            || value.contains(|c: char| c.is_ascii_digit()) && !IDENTIFIER.is_match(value);
        if value.len() >= MIN_SECRET_BYTES
            && !CODE.is_match(value)
            && (sign == "=" || looks_random())
        {
            format!("{name}{sign}{REDACTED}{}", &bare[value.len()..])
        } else {
            found[0].to_owned()
        }
    };
    // After a value that is kept, the search resumes inside it, because it may be a call with a
    // secret as its argument.
    let mut result = String::new();
    let mut copied = 0;
    let mut from = 0;
    while let Some(found) = ASSIGNMENT.captures_at(text, from) {
        let (Some(all), Some(sign)) = (found.get(0), found.name("sign")) else { break };
        let replaced = replace(&found);
        from = sign.end();
        if replaced != all.as_str() {
            result.extend([&text[copied..all.start()], &replaced]);
            copied = all.end();
            from = all.end();
        }
    }
    result + &text[copied..]
}
