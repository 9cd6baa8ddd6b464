//! What differs between agent CLIs. A new one is a module that implements [`Adapter`], and a
//! [`Kind`] that selects it.

use rlctl_engine::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acp::Acp;
use crate::claude::Claude;
use crate::codex::Codex;
use crate::command::Command;
use crate::gemini::Gemini;
use crate::lines::parse_event;
use crate::opencode::Opencode;
use crate::probe::Probe;
use crate::prober::Prober;
use crate::reader::Stream;
use crate::{Agent, Cli, ConventionPlaces, Env, Invocation, Request};

/// The protocol that an agent speaks. If no agent is configured, the first one in this order that
/// is ready makes the fixes.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Claude,
    Codex,
    Opencode,
    Gemini,
    /// Any other program that speaks the Agent Client Protocol.
    Acp,
    /// Any program that speaks rlctl's own protocol.
    Command,
}

impl Kind {
    /// Whether a resumed run is sure to remember the earlier prompts of its session.
    pub fn keeps_conversations(self) -> bool {
        self.cli().is_some()
    }

    /// Whether a run reports its token usage while it is still running.
    pub fn reports_tokens_live(self) -> bool {
        self.cli().is_some()
    }

    /// Whether a run can read the start of its prompt from what another run put in the cache.
    pub fn shares_prompt_cache(self) -> bool {
        self.cli().is_some_and(|cli| cli.shares_prompt_cache)
    }

    /// Whether its runs must be told their model.
    pub fn needs_named_model(self) -> bool {
        self.adapter().needs_named_model()
    }

    /// The vendor's CLI, or `None` for an agent that the user defines.
    pub fn cli(self) -> Option<&'static Cli> {
        self.adapter().cli()
    }

    /// The levels of reasoning effort that the agent accepts.
    pub fn efforts(self) -> &'static [&'static str] {
        self.cli().map_or(crate::cli::USUAL_EFFORTS, |cli| cli.efforts)
    }

    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &Claude,
            Self::Codex => &Codex,
            Self::Opencode => &Opencode,
            Self::Gemini => &Gemini,
            Self::Acp => &Acp,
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
    /// Fills in `run`, whose program and environment are already set.
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure>;

    fn stream(&self, env: &Env) -> Box<dyn Stream>;

    /// An event as readable text, or `None` for noise.
    fn describe(&self, event: &Value) -> Option<String>;

    /// Checks the program's version, login and settings. The caller has already found the program.
    fn probe(&self, prober: &Prober) -> Probe;

    /// `None` for a program that is not a known CLI.
    fn cli(&self) -> Option<&'static Cli> {
        None
    }

    fn convention_places(&self, _agent: &Agent, _env: &Env) -> ConventionPlaces {
        ConventionPlaces::default()
    }

    fn needs_named_model(&self) -> bool {
        false
    }

    /// The model that a run uses if rlctl names none.
    fn default_model(&self, _agent: &Agent, _env: &Env) -> Option<String> {
        None
    }
}
