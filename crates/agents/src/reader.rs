//! Reads a run's stdout, and reports the run's result.

use std::fmt::Debug;
use std::path::Path;

use rlctl_engine::{Answer, Failure, FailureKind, Role, Tokens, Usd};
use serde_json::Value;

use crate::agent::other_failure;
use crate::lines::{Lines, parse_event};
use crate::text::{excerpt, last_error_lines, with_detail};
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
    /// The agent's own figure so far.
    pub usd: Option<Usd>,
    pub model: Option<String>,
    /// The result, success or failure, is known, and the agent has done no more work since.
    pub answered: bool,
}

/// The result of a run. Cost and usage are reported even if it failed, and `None` means unknown.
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
    /// The run used a subscription, so its cost is an equivalent at API prices and is not billed.
    pub subscription: bool,
    /// The commands, and other tool calls, that the agent's CLI refused.
    pub denied: Vec<String>,
    /// The files that the agent's CLI refused to edit, by their paths. No command permits that.
    pub denied_edits: Vec<String>,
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

    /// Loads what the adapter saved in `run_dir`, so that a resumed conversation's earlier tokens
    /// are not counted again.
    #[must_use]
    pub fn of_run(mut self, run_dir: &Path) -> Self {
        self.stream.load_run_files(run_dir);
        self
    }

    pub fn feed(&mut self, stdout: &[u8]) {
        self.lines.feed(stdout, |line| match parse_event(line) {
            Some(event) => self.stream.event(event),
            None => self.stream.text(line),
        });
    }

    /// May read a file, since some CLIs report their tokens there while they run.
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
    /// A report with only the answer set.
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
            denied_edits: Vec::new(),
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
/// Events stay untyped, so that one field of an unexpected type does not discard the whole event.
pub(crate) trait Stream: Debug + Send {
    /// Takes a line that holds a JSON object.
    fn event(&mut self, event: Value);

    /// Takes any other line, which may be a damaged or an overlong event.
    fn text(&mut self, line: &str);

    /// Reads what the adapter left in the run's folder.
    fn load_run_files(&mut self, _run_dir: &Path) {}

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
    /// A zero-cost report, if the CLI rejected its arguments. Call this only if it printed no
    /// event, since after that stderr can contain arbitrary text.
    pub fn usage_error_report(&self) -> Option<Report> {
        let cli = self.agent.kind.cli()?;
        self.code.filter(|&code| code != 0)?;
        let usage_error =
            self.stderr.lines().find(|l| cli.usage_errors.iter().any(|r| l.contains(r)))?;
        let name = &self.agent.name;
        let mut message = format!(
            "{name} refused its arguments ({}); {}",
            excerpt(usage_error),
            cli.update_hint()
        );
        if !self.agent.args.is_empty() {
            message += &format!(", or correct `args` under [agents.{name}]");
        }
        Some(Report { usd: Some(Usd::ZERO), ..Report::new(Err(other_failure(message))) })
    }

    /// The failure of a run that has no terminal event.
    pub fn missing_result(&self) -> Failure {
        self.failure("before it gave a result")
    }

    /// A failure whose message has the exit status, the phrase `when`, and the end of stderr.
    pub fn failure(&self, when: &str) -> Failure {
        let name = &self.agent.name;
        let message = match self.code {
            Some(code) => format!("{name} exited with status {code} {when}"),
            None => format!("{name} was stopped {when}"),
        };
        other_failure(with_detail(&message, &last_error_lines(self.stderr)))
    }
}

/// The class of a provider's error, by its HTTP status.
pub(crate) fn failure_kind_of_status(status: i64) -> FailureKind {
    match status {
        401 | 403 => FailureKind::Auth,
        402 => FailureKind::Credit,
        413 => FailureKind::TooLong,
        408 | 429 | 500..=599 => FailureKind::Transient,
        _ => FailureKind::Other,
    }
}

/// The maximum number of denied tool calls that a report lists.
pub(crate) const MAX_DENIED: usize = 100;

/// A non-empty string, cut to a size that is safe to store.
pub(crate) fn short_text(value: &Value) -> Option<String> {
    value.as_str().map(excerpt).filter(|text| !text.is_empty())
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// `None` if all counts are zero. Every response uses tokens, so the provider did not report them.
pub(crate) fn nonzero_tokens(tokens: Tokens) -> Option<Tokens> {
    (tokens != Tokens::default()).then_some(tokens)
}
