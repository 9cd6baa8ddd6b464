//! The values that are known to be secret, and their removal from text that is otherwise kept.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

pub(crate) const GONE: &str = "[redacted]";
/// A shorter value, such as `true`, is a setting and would be found everywhere.
pub(crate) const MIN_SECRET_BYTES: usize = 8;
const SECRET_NAMES: [&str; 7] = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "COOKIE"];
/// These only look like [`SECRET_NAMES`].
const PLAIN_NAMES: [&str; 5] = ["AUTHOR", "ASKPASS", "_SOCK", "KEYBOARD", "KEYMAP"];
/// A name that ends in one of these says where a secret is or how it is used, as `KEY_FILE` does.
const SETTINGS: [&str; 10] =
    ["PATH", "FILE", "DIR", "ENV", "MODE", "TYPE", "NAME", "BACKEND", "PROVIDER", "ALGORITHM"];
/// What stands in for a secret in development, and is a word of any review.
const PLACEHOLDERS: [&str; 6] =
    ["password", "postgres", "changeme", "development", "production", "localhost"];

/// Longest first, since one may hold another.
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
            let is_setting = name.rsplit('_').next().is_some_and(|last| SETTINGS.contains(&last));
            let is_plain = has(&PLAIN_NAMES) || is_setting || PLACEHOLDERS.contains(&value);
            (has(&SECRET_NAMES) && !is_plain && !Path::new(value).exists()).then(|| value.into())
        };
        self.values(all.into_iter().filter_map(secret))
    }

    /// The same for what a file such as `.env` assigns.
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
        let secrets = secrets.into_iter().map(|secret| visible(secret.trim()));
        self.0.extend(secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES));
        self.0.sort_by_key(|secret| Reverse(secret.len()));
        self
    }

    /// For text that agents go on to work from. A secret that is one plain word is kept where it is
    /// only a part of a path or an identifier.
    pub fn replace_in(&self, text: &str) -> String {
        let without = |text: &str| {
            self.0.iter().fold(text.to_owned(), |text, secret| match is_word(secret) {
                true => replace_word(&text, secret),
                false => text.replace(secret, GONE),
            })
        };
        // Whatever shows the text drops its hidden characters, which may put a secret together.
        let kept = without(text);
        let shown = visible(&kept);
        Some(without(&shown)).filter(|again| *again != shown).unwrap_or(kept)
    }

    /// For text that leaves the machine.
    pub(crate) fn remove(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, GONE))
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
            replaced.extend([&text[copied..at], GONE]);
            copied = at + word.len();
        }
    }
    replaced + &text[copied..]
}

/// Without control characters and those that reorder or hide text. Every line ends in `\n`.
pub(crate) fn visible(text: &str) -> String {
    let shown = |c: char| match c {
        '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' | '\n' => Some('\n'),
        '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' => None,
        _ => (c == '\t' || !c.is_control()).then_some(c),
    };
    text.replace("\r\n", "\n").chars().filter_map(shown).collect()
}
