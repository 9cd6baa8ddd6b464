//! Takes secrets and local paths out of text. A forge keeps every revision of a comment, so what
//! has been posted cannot be taken back.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rlctl_protocol::Env;

use crate::assigned;
use crate::sanitize::pattern;
use crate::secrets::{REDACTED, Secrets, strip_invisible};

/// Each pattern, and what replaces it.
static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rules = [
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*-----|\z)", REDACTED),
        (
            r"(?x) (?-u:\b) (
                gh[pousr]_ | github_pat_ | gl[a-z]{2,5}- | sk- | [sr]k_(live|test)_ | xox[a-z]- | npm_
                | pypi- | hf_ | AIza
            ) [A-Za-z0-9_-]{20,} (\.[A-Za-z0-9_-]+)*",
            REDACTED,
        ),
        (r"(AKIA|ASIA)[A-Z0-9]{16}", REDACTED),
        (r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*", REDACTED),
        // A password may hold a slash, unless what comes before that reads as a port.
        (r#"(://)[^\s/@:\[]*:(/|[0-9]*[^\s/0-9])[^\s"'`]*@"#, "$1[redacted]@"),
        (r"(://)([^\s/@:]*:[^\s/]*|[^\s/@]{16,})@", "$1[redacted]@"),
        (r"((?i-u:bearer|authorization: (basic|token)) +)[A-Za-z0-9._~+/=-]{16,}", "$1[redacted]"),
        (r#"(^|[^[:word:]./-]|file://)(/(home|Users)/[\w.-]+|/root(?-u:\b))"#, "$1~"),
        (r"[A-Za-z]:\\+Users\\+[\w.-]+", "~"),
    ];
    rules.map(|(text, with)| (pattern(text), with)).into()
});

#[derive(Clone, Debug, Default)]
pub struct Redactor {
    secrets: Secrets,
    /// For each folder: its pattern, a length by which the longest path goes first, and its
    /// replacement.
    folders: Vec<(Regex, usize, &'static str)>,
}

impl Redactor {
    /// Redacts the secrets in `env`, and the path of its home folder.
    pub fn new(env: &Env) -> Self {
        Self::knowing(Secrets::default().variables(env), env)
    }

    /// Redacts `secrets`, and the path of the home folder in `env`.
    pub fn knowing(secrets: Secrets, env: &Env) -> Self {
        let this = Self { secrets, folders: Vec::new() };
        env.get("HOME").into_iter().fold(this, |this, home| this.folder(home, "", "~$1"))
    }

    /// Makes the paths inside a copy of the repository relative to it.
    #[must_use]
    pub fn checkout(self, root: &Path) -> Self {
        self.folder(&root.to_string_lossy(), "", ".$1")
    }

    /// Makes paths inside rlctl's worktrees relative, and hides the path of its `state` folder.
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
        // Strip invisible characters first. Otherwise a secret that contains one would not match.
        let mut text = self.secrets.remove(strip_invisible(text));
        let folders = self.folders.iter().map(|(pattern, _, with)| (pattern, *with));
        for (pattern, with) in folders.chain(RULES.iter().map(|(pattern, with)| (pattern, *with))) {
            text = pattern.replace_all(&text, with).into_owned();
        }
        assigned::remove(&text)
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
