//! Errors in settings, with hints on how to fix them.

use std::io;
use std::path::PathBuf;

use crate::Origin;

/// Displays the cause; [`Error::hint`] gives the hint.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    /// The encoding, the syntax or the structure is wrong.
    #[error("{origin}: {}", problem.cause)]
    Malformed { origin: Origin, problem: Problem },
    #[error("{origin}: unknown key `{key}`; the nearest valid key is `{nearest}`")]
    UnknownKey { origin: Origin, key: String, nearest: String, hint: &'static str },
    /// A valid key, in a source that may not set it.
    #[error("{origin}: `{key}` cannot be set here; it belongs {home}")]
    Misplaced { origin: Origin, key: String, home: &'static str },
    /// `setting` is the key, with its value unless that may be a secret.
    #[error("{}: {}", name(origin, setting), problem.cause)]
    BadValue { origin: Origin, setting: String, problem: Problem },
    #[error("{}", problem.cause)]
    Glob { problem: Problem },
}

impl Error {
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Read { .. } | Self::Write { .. } => None,
            Self::UnknownKey { hint, .. } => Some((*hint).into()),
            Self::Misplaced { .. } => Some(
                "move it there: your config is $RLCTL_HOME/config.toml, else \
                 $XDG_CONFIG_HOME/rlctl/config.toml (by default under ~/.config)"
                    .into(),
            ),
            Self::Malformed { problem, .. }
            | Self::BadValue { problem, .. }
            | Self::Glob { problem } => problem.hint.clone(),
        }
    }
}

/// Names a setting as the user wrote it: by file and key, or by flag. RPC clients pass flags by
/// config key, so a flag is shown with its key.
fn name(origin: &Origin, setting: &str) -> String {
    if *origin != Origin::Flag {
        return format!("{origin}: `{setting}`");
    }
    let flag = match setting.split(' ').next().unwrap_or_default() {
        "review.agent" => "reviewer",
        "fix.model" => "model",
        "fix.effort" => "reasoning-effort",
        "policy.maturity" => "maturity",
        "limits.max_prompt_rounds" => "max-rounds",
        key @ ("agent" | "allow" | "base" | "check" | "copy" | "protect" | "setup") => key,
        key => match key.strip_prefix("limits.") {
            Some(limit) => limit,
            None => return format!("the option `{setting}`"),
        },
    };
    format!("--{} (`{setting}`)", flag.replace('_', "-"))
}

/// An error's cause and hint, without the file and key that it belongs to.
#[derive(Debug)]
pub struct Problem {
    cause: String,
    hint: Option<String>,
}

impl Problem {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: None }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn at(self, origin: Origin) -> Error {
        Error::Malformed { origin, problem: self }
    }

    pub(crate) fn into_sentence(self) -> String {
        match self.hint {
            Some(hint) => format!("{}; {hint}", self.cause),
            None => self.cause,
        }
    }
}
