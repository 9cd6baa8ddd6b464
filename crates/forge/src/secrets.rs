//! Collects known secret values, and removes them from text.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

pub(crate) const REDACTED: &str = "[redacted]";
/// Shorter values, such as `true`, are probably settings and would match all over the text.
pub(crate) const MIN_SECRET_BYTES: usize = 8;
const SECRET_NAMES: [&str; 7] = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "COOKIE"];
/// Parts of names that contain one of [`SECRET_NAMES`] but do not indicate a secret.
const PLAIN_NAMES: [&str; 5] = ["AUTHOR", "ASKPASS", "_SOCK", "KEYBOARD", "KEYMAP"];
/// A name that ends in one of these says where a secret is or how it is used, as `KEY_FILE` does.
const SETTING_SUFFIXES: [&str; 10] =
    ["PATH", "FILE", "DIR", "ENV", "MODE", "TYPE", "NAME", "BACKEND", "PROVIDER", "ALGORITHM"];
/// Common development values of secrets. They are also ordinary words, so they are not redacted.
const PLACEHOLDERS: [&str; 6] =
    ["password", "postgres", "changeme", "development", "production", "localhost"];

/// Secret values, sorted longest first because one may contain another.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Adds the values of those variables whose names suggest a secret.
    #[must_use]
    pub fn variables<N: AsRef<str>, V: AsRef<str>>(
        self,
        all: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let secret = |(name, value): (N, V)| {
            let name = name.as_ref().to_uppercase();
            let value = value.as_ref();
            let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
            let is_setting =
                name.rsplit('_').next().is_some_and(|last| SETTING_SUFFIXES.contains(&last));
            let is_plain = has(&PLAIN_NAMES) || is_setting || PLACEHOLDERS.contains(&value);
            (has(&SECRET_NAMES) && !is_plain && !Path::new(value).exists()).then(|| value.into())
        };
        self.values(all.into_iter().filter_map(secret))
    }

    /// Like [`Self::variables`], for the assignments in the text of a `.env` file.
    #[must_use]
    pub fn dotenv(self, text: &str) -> Self {
        self.variables(text.lines().filter_map(|line| {
            let (name, value) = line.split_once('=')?;
            let value = value.trim();
            let quoted = ['"', '\''].into_iter().find_map(|quote| {
                value.strip_prefix(quote).map(|rest| rest.split(quote).next().unwrap_or(rest))
            });
            Some((name.trim(), quoted.or(value.split(" #").next())?.trim()))
        }))
    }

    #[must_use]
    pub fn values(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().map(|secret| strip_invisible(secret.trim()));
        self.0.extend(secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES));
        self.0.sort_by_key(|secret| Reverse(secret.len()));
        self
    }

    /// Redacts text that agents will read later. A secret that is one lowercase word is kept where
    /// it is only part of a path or an identifier.
    pub fn replace_in(&self, text: &str) -> String {
        let without = |text: &str| {
            self.0.iter().fold(text.to_owned(), |text, secret| match is_word(secret) {
                true => replace_word(&text, secret),
                false => text.replace(secret, REDACTED),
            })
        };
        // Displaying the text drops invisible characters, which may join the parts of a secret.
        let kept = without(text);
        let shown = strip_invisible(&kept);
        Some(without(&shown)).filter(|again| *again != shown).unwrap_or(kept)
    }

    /// Redacts every occurrence of each secret, for text that leaves the machine.
    pub(crate) fn remove(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, REDACTED))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn is_word(secret: &str) -> bool {
    secret.len() <= 12 && secret.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn replace_word(text: &str, word: &str) -> String {
    let joins = |c: char| c.is_alphanumeric() || "_/".contains(c);
    let mut replaced = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(word) {
        let after = &text[at + word.len()..];
        let after = after.strip_prefix('.').unwrap_or(after);
        if !text[..at].ends_with(joins) && !after.starts_with(joins) {
            replaced.extend([&text[copied..at], REDACTED]);
            copied = at + word.len();
        }
    }
    replaced + &text[copied..]
}

/// Removes control characters and those that reorder or hide text, and turns line breaks into `\n`.
pub(crate) fn strip_invisible(text: &str) -> String {
    let shown = |c: char| match c {
        '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' | '\n' => Some('\n'),
        '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' => None,
        _ => (c == '\t' || !c.is_control()).then_some(c),
    };
    text.replace("\r\n", "\n").chars().filter_map(shown).collect()
}
