//! Follows a run's stdout, and reports what came of the run.

use std::fmt::Debug;
use std::path::Path;

use rlctl_engine::{Answer, Failure, Role, Tokens, Usd};
use serde_json::Value;

use crate::agent::other;
use crate::lines::{Lines, parse_event};
use crate::text::{excerpt, last_words, with_detail};
use crate::{Agent, Env};

/// Reads one run's stdout, in chunks of any size and in bounded memory.
#[derive(Debug)]
pub struct Reader {
    agent: Agent,
    lines: Lines,
    stream: Box<dyn Stream>,
}

/// What is known of a run so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub tokens: Option<Tokens>,
    pub model: Option<String>,
    /// The terminal event has come, good or bad, and the agent has not gone back to work since.
    pub answered: bool,
}

/// What came of a run. The figures hold whether or not it failed, and `None` means unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub answer: Result<Answer, Failure>,
    /// The last thing that the agent offered as its answer, before any validation.
    pub raw_answer: Option<Value>,
    /// The provider's own figure, for the whole run.
    pub usd: Option<Usd>,
    pub tokens: Option<Tokens>,
    pub model: Option<String>,
    pub session: Option<String>,
    /// The fullest subscription window that was reported.
    pub window: Option<Window>,
    /// The run drew on a subscription, so its dollars are API prices and not a bill.
    pub subscription: bool,
    /// The commands, and other tool calls, that the agent's CLI refused.
    pub denied: Vec<String>,
}

/// How much of a subscription's allowance is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// 100 is full.
    pub percent: f64,
    /// In Unix seconds.
    pub resets_at: i64,
}

impl Reader {
    pub(crate) fn new(agent: &Agent, env: &Env) -> Self {
        let stream = agent.kind.adapter().stream(env);
        Self { agent: agent.clone(), lines: Lines::default(), stream }
    }

    /// For a run that may continue a conversation, whose earlier rounds must not be billed again.
    #[must_use]
    pub fn of_run(mut self, run_dir: &Path) -> Self {
        self.stream.recall(run_dir);
        self
    }

    pub fn feed(&mut self, stdout: &[u8]) {
        self.lines.feed(stdout, |line| match parse_event(line) {
            Some(event) => self.stream.event(event),
            None => self.stream.text(line),
        });
    }

    /// May read a file: codex reports its tokens there while it runs.
    pub fn progress(&mut self) -> Progress {
        self.stream.progress()
    }

    /// `exit_code` is `None` if a signal or rlctl ended the run.
    pub fn finish(mut self, role: Role, exit_code: Option<i32>, stderr_tail: &str) -> Report {
        self.feed(b"\n");
        let exit = Exit { agent: &self.agent, code: exit_code, stderr: stderr_tail };
        self.stream.finish(role, &exit)
    }
}

impl Report {
    /// A report that knows nothing but the answer.
    pub(crate) fn new(answer: Result<Answer, Failure>) -> Self {
        Self {
            answer,
            raw_answer: None,
            usd: None,
            tokens: None,
            model: None,
            session: None,
            window: None,
            subscription: false,
            denied: Vec::new(),
        }
    }
}

impl Window {
    pub(crate) fn fullest(windows: impl IntoIterator<Item = Self>) -> Option<Self> {
        let order = |a: &Self, b: &Self| {
            a.percent.total_cmp(&b.percent).then(a.resets_at.cmp(&b.resets_at))
        };
        windows.into_iter().max_by(order)
    }
}

/// One adapter's view of a run's stdout.
///
/// Events stay untyped, so that one field of an unexpected type cannot cost the whole event.
pub(crate) trait Stream: Debug + Send {
    /// Takes a line that holds a JSON object.
    fn event(&mut self, event: Value);

    /// Takes any other line, which may be a damaged or an overlong event.
    fn text(&mut self, line: &str);

    /// Reads what the adapter left in the run's folder.
    fn recall(&mut self, _run_dir: &Path) {}

    fn progress(&mut self) -> Progress;

    fn finish(self: Box<Self>, role: Role, exit: &Exit) -> Report;
}

/// How a run's process ended.
pub(crate) struct Exit<'a> {
    pub agent: &'a Agent,
    pub code: Option<i32>,
    pub stderr: &'a str,
}

impl Exit<'_> {
    /// The report of a CLI that refused its arguments, and so spent nothing. Ask only if it printed
    /// no event: later on, stderr can quote anything.
    pub fn refused_arguments(&self) -> Option<Report> {
        let cli = self.agent.kind.cli()?;
        self.code.filter(|&code| code != 0)?;
        let refusal = self.stderr.lines().find(|l| cli.refusals.iter().any(|r| l.contains(r)))?;
        let name = &self.agent.name;
        let mut message =
            format!("{name} refused its arguments ({}); {}", excerpt(refusal), cli.update_hint());
        if !self.agent.args.is_empty() {
            message += &format!(", or correct `args` under [agents.{name}]");
        }
        Some(Report { usd: Some(Usd::ZERO), ..Report::new(Err(other(message))) })
    }

    /// The failure of a run that has no terminal event.
    pub fn cut_short(&self) -> Failure {
        self.failure("before it gave a result")
    }

    /// A failure that tells how the process ended, `when`, and its last words.
    pub fn failure(&self, when: &str) -> Failure {
        let name = &self.agent.name;
        let message = match self.code {
            Some(code) => format!("{name} exited with status {code} {when}"),
            None => format!("{name} was stopped {when}"),
        };
        other(with_detail(&message, &last_words(self.stderr)))
    }
}

/// The most refusals that a report lists.
pub(crate) const MAX_DENIED: usize = 20;

/// A non-empty string, cut to a size that is safe to store.
pub(crate) fn label(value: &Value) -> Option<String> {
    value.as_str().map(excerpt).filter(|text| !text.is_empty())
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// No response is free of tokens, so all zeros mean that the provider did not count.
pub(crate) fn counted(tokens: Tokens) -> Option<Tokens> {
    (tokens != Tokens::default()).then_some(tokens)
}
