//! Secrets that are known only by what they are assigned to, as in `password: hunter2hunter2`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::inert::pattern;
use crate::secrets::{GONE, MIN_SECRET_BYTES};

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?<name> (?i-u: password | passwd | secret | token | (api|access|private|secret)[_-]?key ) ["']? )
        (?<sign> \ *[:=]\ * )
        ( (?<quoted> "[^"\s]{8,}" | '[^'\s]{8,}' ) | (?<bare> [^\s"'`&,;=:] [^\s"'`&,;]* ) )"#,
    )
});
/// A variable or a placeholder; a call, an index or a generic type; a field; a place in a file.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ ( [{<\[(*] | \$[A-Z{(] | \$[a-z_]+$ | [A-Za-z_][[:word:].]* ( :: | -> | !?[(\[<] | \?\. )
        | (self|this)\. | [A-Za-z_.]+ [_.] (?i-u: password | secret | token | key ) $
        | [A-Za-z_]+ \. [A-Za-z.]+ _ [A-Za-z_.]+ $ | [[:word:]/.-]+ \.[a-z]+ :[0-9]+ $ )",
    )
});
/// Names with a digit, such as `sha256_digest` and `Uint8Array`.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([a-z]+[0-9]{0,3}([_.][a-z]+[0-9]{0,3})+|[A-Z][a-z]+(8|16|32|64|256)[A-Z][a-z]+)$")
});

pub(crate) fn remove(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        let name = &found["name"];
        let sign = &found["sign"];
        let Some(bare) = found.name("bare").map(|it| it.as_str()) else {
            return format!("{name}{sign}{GONE}");
        };
        let value = bare.trim_end_matches(['.', ':', ')', ']', '}']);
        // With spaces or a colon it is as often prose or code, so the value must not read as either.
        let is_odd = || value.contains(|c: char| c.is_ascii_digit()) && !NAME.is_match(value);
        if value.len() >= MIN_SECRET_BYTES && !CODE.is_match(value) && (sign == "=" || is_odd()) {
            format!("{name}{sign}{GONE}{}", &bare[value.len()..])
        } else {
            found[0].to_owned()
        }
    };
    // Again from inside each value that was kept, which may be a call with a secret as its argument.
    let mut result = String::new();
    let mut copied = 0;
    let mut from = 0;
    while let Some(found) = ASSIGNMENT.captures_at(text, from) {
        let (Some(all), Some(sign)) = (found.get(0), found.name("sign")) else { break };
        let replaced = replace(&found);
        from = sign.end();
        if replaced != all.as_str() {
            result.extend([&text[copied..all.start()], &replaced]);
            (copied, from) = (all.end(), all.end());
        }
    }
    result + &text[copied..]
}
