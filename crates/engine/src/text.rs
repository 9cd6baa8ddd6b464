//! Macros for string enums and regular expressions, and helpers for wording messages.

/// Declares an enum whose variants are written in snake case in JSON, SQLite and messages.
macro_rules! string_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        $(#[$meta])*
        pub enum $name { $($body)* }
    };
}
pub(crate) use string_enum;

/// Declares a regular expression that is compiled on first use.
macro_rules! pattern {
    ($visibility:vis $name:ident, $pattern:expr) => {
        $visibility static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($pattern).expect("the tests compile every pattern")
        });
    };
}
pub(crate) use pattern;

/// `count(2, "review")` is "2 reviews".
pub fn count(n: usize, noun: &str) -> String {
    match n {
        1 => format!("1 {noun}"),
        _ if noun.ends_with('x') || noun.ends_with("sh") => format!("{n} {noun}es"),
        _ => format!("{n} {noun}s"),
    }
}

/// The items, with commas between them.
pub(crate) fn join(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// At most `max` characters of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        Some(_) => text.chars().take(max.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The last lines of a command's output, which is where the cause of a failure tends to be.
pub(crate) fn last_lines(output: &str) -> String {
    let mut lines: Vec<_> =
        output.lines().rev().filter(|line| !line.trim().is_empty()).take(8).collect();
    lines.reverse();
    lines.into_iter().map(|line| clip(line, 200)).collect::<Vec<_>>().join("\n")
}

/// The first of `names` with commas between them, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 20;

    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| clip(name, 200)).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => join(&shown),
        more => format!("{} and {more} more", join(&shown)),
    }
}
