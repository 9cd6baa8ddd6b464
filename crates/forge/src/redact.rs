//! Takes secrets and local paths out of text. A forge keeps every revision of a comment, so what
//! has been posted cannot be taken back.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rlctl_protocol::Env;

const GONE: &str = "[redacted]";
/// A shorter value, such as `true`, is a setting and would be found everywhere.
const MIN_SECRET_BYTES: usize = 8;
const SECRET_NAMES: [&str; 7] = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "COOKIE"];
/// These only look like [`SECRET_NAMES`].
const PLAIN_NAMES: [&str; 5] = ["AUTHOR", "ASKPASS", "_SOCK", "KEYBOARD", "KEYMAP"];

/// Each pattern, and what replaces it.
static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rules = [
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|\z)", GONE),
        (
            r"(?x) (?-u:\b) (
                gh[pousr]_ | github_pat_ | gl[a-z]{2,5}- | sk- | [sr]k_(live|test)_ | xox[a-z]- | npm_
                | pypi- | hf_ | AIza
            ) [A-Za-z0-9_-]{20,} (\.[A-Za-z0-9_-]+)*",
            GONE,
        ),
        (r"(AKIA|ASIA)[A-Z0-9]{16}", GONE),
        (r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*", GONE),
        (r"(://)([^\s/@:]*:[^\s/]*|[^\s/@]{16,})@", "$1[redacted]@"),
        (r"((?i-u:bearer|authorization: (basic|token)) +)[A-Za-z0-9._~+/=-]{16,}", "$1[redacted]"),
        (
            r#"(?x) ( (?i-u: password | passwd | secret | token | (api|access|private)[_-]?key )
                ["']? ) ( (\ *[:=]\ *) ("[^"\s]{8,}" | '[^'\s]{8,}') | (=) [A-Za-z0-9+/_-]{8,}=* )"#,
            "$1$4$6[redacted]",
        ),
        (r#"(^|[^[:word:]./-]|file://)(/(home|Users)/[\w.-]+|/root(?-u:\b))"#, "$1~"),
        (r"[A-Za-z]:\\+Users\\+[\w.-]+", "~"),
    ];
    rules.map(|(pattern, with)| (Regex::new(pattern).expect("a valid pattern"), with)).into()
});

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
    /// Each folder's pattern, its length and what replaces it.
    folders: Vec<(Regex, usize, &'static str)>,
}

impl Redactor {
    /// Knows the secrets in `env`, and its home folder.
    pub fn new(env: &Env) -> Self {
        let this = Self::default().variables(env);
        env.get("HOME").into_iter().fold(this, |this, home| this.folder(home, "", "~$1"))
    }

    /// Adds the values of those variables whose names suggest a secret.
    #[must_use]
    pub fn variables<'a>(self, all: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let is_secret = |(name, value): &(&String, &String)| {
            let has = |parts: &[&str]| parts.iter().any(|part| name.to_uppercase().contains(part));
            has(&SECRET_NAMES) && !has(&PLAIN_NAMES) && !Path::new(value).exists()
        };
        self.secrets(all.into_iter().filter(is_secret).map(|(_, value)| value.clone()))
    }

    #[must_use]
    pub fn secrets(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().map(|secret| visible(secret.trim()));
        self.secrets.extend(secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES));
        // One secret may hold another.
        self.secrets.sort_by_key(|secret| Reverse(secret.len()));
        self
    }

    /// Makes the paths inside a copy of the repository relative to it.
    #[must_use]
    pub fn checkout(self, root: &Path) -> Self {
        self.folder(&root.to_string_lossy(), "", ".$1")
    }

    /// The same for each of the worktrees in rlctl's `state` folder, which is hidden too.
    #[must_use]
    pub fn state(self, state: &Path) -> Self {
        let state = state.to_string_lossy();
        self.folder(&state, r"/(?:worktrees|pools/[[:word:]]+)/[[:word:]-]+", ".$1").folder(
            &state,
            "",
            "[rlctl]$1",
        )
    }

    pub fn redact(&self, text: &str) -> String {
        // First, or a secret with a control character in it would be put together afterwards.
        let mut text = visible(text);
        for secret in &self.secrets {
            text = text.replace(secret, GONE);
        }
        let folders = self.folders.iter().map(|(pattern, _, with)| (pattern, *with));
        for (pattern, with) in folders.chain(RULES.iter().map(|(pattern, with)| (pattern, *with))) {
            text = pattern.replace_all(&text, with).into_owned();
        }
        text
    }

    fn folder(mut self, path: &str, below: &str, with: &'static str) -> Self {
        let path = path.trim_end_matches('/');
        // `\B` keeps the checkout `/app` from matching inside `src/app`. ASCII classes, since
        // Unicode's are slow to compile.
        let pattern = format!(r"(?-u:\B){}{below}($|[^[:word:]-])", regex::escape(path));
        if let (true, Ok(pattern)) = (path.starts_with('/'), Regex::new(&pattern)) {
            self.folders.push((pattern, path.len() + below.len(), with));
            self.folders.sort_by_key(|(_, length, _)| Reverse(*length));
        }
        self
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// Without control characters and those that reorder or hide text. Every line ends in `\n`.
fn visible(text: &str) -> String {
    let shown = |c: char| match c {
        '\r' | '\u{85}' | '\u{2028}' | '\u{2029}' | '\n' => Some('\n'),
        '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' => None,
        _ => (c == '\t' || !c.is_control()).then_some(c),
    };
    text.replace("\r\n", "\n").chars().filter_map(shown).collect()
}
