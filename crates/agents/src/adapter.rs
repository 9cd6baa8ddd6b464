//! What differs between agent CLIs. A new one is a module that implements [`Adapter`], and a
//! [`Kind`] that selects it.

use std::fmt;

use rlctl_engine::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::claude::Claude;
use crate::codex::Codex;
use crate::command::Command;
use crate::lines::parse_event;
use crate::price::Price;
use crate::probe::Probe;
use crate::prober::Prober;
use crate::reader::Stream;
use crate::{Agent, Env, Invocation, Request};

/// The protocol that an agent speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Claude,
    Codex,
    /// Any program that speaks rlctl's own protocol.
    Command,
}

impl Kind {
    /// Whether a resumed run is sure to remember the earlier prompts of its session.
    pub fn keeps_conversations(self) -> bool {
        self.adapter().cli().is_some()
    }

    /// Whether rlctl can tell what a run has spent while it lasts.
    pub fn reports_tokens_live(self) -> bool {
        self.adapter().cli().is_some()
    }

    /// Whether a run can read the start of its prompt from what another run put in the cache.
    pub fn shares_prompt_cache(self) -> bool {
        self.adapter().cli().is_some_and(|cli| cli.shares_prompt_cache)
    }

    /// The settings files that its CLI reads in a project's folder, the weakest first.
    pub fn project_files(self) -> &'static [&'static str] {
        self.adapter().cli().map_or(&[], |cli| cli.project_files)
    }

    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &Claude,
            Self::Codex => &Codex,
            Self::Command => &Command,
        }
    }
}

/// One line of an agent's stdout as readable text, or `None` for noise.
///
/// The text is the agent's own, so it may hold control sequences.
pub fn transcript(kind: Kind, line: &[u8]) -> Option<String> {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_end();
    let text = match parse_event(line) {
        Some(event) => kind.adapter().describe(&event)?,
        None => line.to_owned(),
    };
    (!text.trim().is_empty()).then_some(text)
}

pub(crate) trait Adapter {
    /// Completes `run`, which arrives with its program and environment.
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure>;

    fn stream(&self, env: &Env) -> Box<dyn Stream>;

    /// An event as readable text, or `None` for noise.
    fn describe(&self, event: &Value) -> Option<String>;

    /// Examines a program that is known to exist.
    fn probe(&self, prober: &Prober) -> Probe;

    /// `None` for a program that is not a known CLI.
    fn cli(&self) -> Option<&'static Cli>;

    /// List prices by model, with the versions of each family oldest first.
    fn prices(&self) -> &'static [(&'static str, Price)];

    /// The model that a run uses if rlctl names none.
    fn default_model(&self, agent: &Agent, env: &Env) -> Option<String>;
}

/// A vendor's CLI, as messages speak of it.
#[derive(Debug)]
pub(crate) struct Cli {
    pub name: &'static str,
    /// The version that the adapter was tested with, and the oldest that it vouches for.
    pub tested: Version,
    /// The command that installs or updates it.
    pub install: &'static str,
    /// The command that logs in.
    pub login: &'static str,
    /// The argument before the id of a session to reopen.
    pub resume: &'static str,
    /// How its stderr words the refusal of a flag or a key.
    pub refusals: &'static [&'static str],
    pub shares_prompt_cache: bool,
    /// See [`Kind::project_files`].
    pub project_files: &'static [&'static str],
}

impl Cli {
    pub fn update_cure(&self) -> String {
        format!("rlctl needs {} {} or later: run `{}`", self.name, self.tested, self.install)
    }

    pub fn login_cure(&self) -> String {
        format!("log in with `{}`", self.login)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `1.2.3` in `text`, whatever surrounds it.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut parts = word.split('.').map(|part| part.parse().ok());
            Some(Self(parts.next()??, parts.next()??, parts.next()??))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
