//! The output of `codex exec --json`.

use std::path::{Path, PathBuf};

use rlctl_engine::{Answer, Failure, FailureKind, Role, Tokens};
use serde_json::Value;

use super::session::{self, Session};
use super::{failure, sandbox_problem};
use crate::answer::{bad_answer, validate};
use crate::reader::{Exit, MAX_DENIED, Stream, short_text};
use crate::text::{excerpt, tool_output};
use crate::{Progress, Report};

#[derive(Debug, Default)]
pub(super) struct Events {
    home: Option<PathBuf>,
    tz: Option<String>,
    thread: Option<String>,
    session: Session,
    turn: Turn,
    /// The last agent message. Earlier ones are ignored, even if they match the schema.
    message: Option<Value>,
    /// The model has produced something, so the run cannot have been free.
    responded: bool,
    sandbox: Sandbox,
    denied: Vec<String>,
}

#[derive(Debug, Default)]
enum Turn {
    #[default]
    Open,
    Completed(Option<Tokens>),
    Failed(String),
}

/// A sandbox that cannot start shows only in the output of commands.
#[derive(Debug, Default)]
enum Sandbox {
    #[default]
    Untried,
    StartFailed(String),
    /// A command has succeeded, so any `bwrap:` error is just part of some command's own output.
    Works,
}

impl Stream for Events {
    fn event(&mut self, event: Value) {
        // An `error` event is not terminal: codex retries after most of them.
        match event["type"].as_str() {
            Some("thread.started") => self.thread = short_text(&event["thread_id"]),
            Some("turn.started") => self.reset_turn(),
            Some("turn.completed") => self.turn = Turn::Completed(session::tokens(&event["usage"])),
            Some("turn.failed") => {
                let message = event["error"]["message"].as_str().unwrap_or("codex's turn failed");
                self.turn = Turn::Failed(message.to_owned());
            }
            // An `error` item is a warning.
            Some("item.started" | "item.completed") if event["item"]["type"] == "error" => {}
            Some("item.started") => self.responded = true,
            Some("item.completed") => self.item(&event["item"]),
            _ => {}
        }
    }

    fn text(&mut self, line: &str) {
        // A truncated or malformed agent message still replaces the previous one.
        if line.starts_with('{') && line.contains(r#""agent_message""#) {
            self.reset_turn();
        }
    }

    fn load_run_files(&mut self, run_dir: &Path) {
        let resume_point =
            std::fs::read(run_dir.join(session::RESUME_POINT_FILE)).unwrap_or_default();
        self.session.resume_point = serde_json::from_slice(&resume_point).unwrap_or_default();
    }

    fn progress(&mut self) -> Progress {
        if let (Some(home), Some(thread)) = (&self.home, &self.thread) {
            self.session.read_new_records(home, thread);
        }
        let info = &self.session.info;
        let tokens = match self.turn {
            Turn::Completed(tokens) => tokens.or(info.tokens),
            Turn::Open | Turn::Failed(_) => info.tokens,
        };
        let tokens = tokens.map(|total| self.session.resume_point.subtracted_from(total));
        let answered = !matches!(self.turn, Turn::Open);
        Progress { tokens, usd: None, model: info.model.clone(), answered }
    }

    fn finish(mut self: Box<Self>, role: Role, exit: &Exit) -> Report {
        if self.thread.is_none()
            && !self.responded
            && let Some(report) = exit.usage_error_report()
        {
            return report;
        }
        let Progress { tokens, model, .. } = self.progress();
        let answer = self.answer(role, exit);
        let kind = answer.as_ref().err().map(|failure| failure.kind);
        let limited = matches!(kind, Some(FailureKind::UsageLimit { .. }));
        // If the first request was rejected, the run is known to have cost nothing.
        let was_rejected = limited || matches!(kind, Some(FailureKind::Auth | FailureKind::Credit));
        let window = self.session.info.window;
        Report {
            answer,
            raw_answer: self.message,
            usd: None,
            tokens: tokens.or((was_rejected && !self.responded).then(Tokens::default)),
            model,
            session: self.thread,
            window,
            subscription: limited || window.is_some(),
            denied: self.denied,
            denied_edits: Vec::new(),
        }
    }
}

impl Events {
    pub fn new(home: Option<PathBuf>, tz: Option<String>) -> Self {
        Self { home, tz, ..Self::default() }
    }

    fn reset_turn(&mut self) {
        self.turn = Turn::Open;
        self.message = None;
    }

    fn item(&mut self, item: &Value) {
        self.responded = true;
        match item["type"].as_str() {
            Some("agent_message") => {
                self.turn = Turn::Open;
                self.message = item["text"].as_str().map(Value::from);
            }
            Some("command_execution") => self.command(item),
            _ => {}
        }
    }

    fn command(&mut self, item: &Value) {
        let output = item["aggregated_output"].as_str().unwrap_or_default();
        if item["status"] == "declined" {
            if self.denied.len() < MAX_DENIED {
                self.denied.extend(short_text(&item["command"]));
            }
        } else if item["exit_code"] == 0 {
            self.sandbox = Sandbox::Works;
        } else if let Sandbox::Untried = self.sandbox
            && let Some(sandbox_error) = output.lines().find(|line| line.starts_with("bwrap: "))
        {
            self.sandbox = Sandbox::StartFailed(excerpt(sandbox_error));
        }
    }

    fn answer(&self, role: Role, exit: &Exit) -> Result<Answer, Failure> {
        match (&self.turn, &self.sandbox, &self.message) {
            (Turn::Open, ..) => Err(exit.missing_result()),
            (Turn::Failed(message), ..) => {
                let started = self.thread.as_deref().and_then(session::started_at);
                Err(failure::classify(message, &self.session.info, started, self.tz.as_deref()))
            }
            (_, Sandbox::StartFailed(sandbox_error), _) => {
                Err(sandbox_problem(sandbox_error).into())
            }
            // Codex checks neither the schema nor the answer.
            (.., Some(message)) => validate(role, message),
            (.., None) => Err(bad_answer("the turn ended without a readable message")),
        }
    }
}

pub(super) fn describe(event: &Value) -> Option<String> {
    let item = &event["item"];
    match (event["type"].as_str()?, item["type"].as_str()) {
        ("item.started", Some("command_execution")) => {
            Some(format!("$ {}", short_text(&item["command"])?))
        }
        ("item.completed", Some("command_execution")) => {
            let output = tool_output(item["aggregated_output"].as_str().unwrap_or_default());
            Some(match item["exit_code"].as_i64() {
                Some(0) | None => output,
                Some(code) if output.is_empty() => format!("  (exit {code})"),
                Some(code) => format!("{output}\n  (exit {code})"),
            })
        }
        ("item.completed", Some("agent_message")) => item["text"].as_str().map(str::to_owned),
        ("item.completed", Some("file_change")) => {
            let failed = if item["status"] == "failed" { " (failed)" } else { "" };
            let changes = item["changes"].as_array()?.iter().filter_map(|change| {
                Some(format!(
                    "> {} {}{failed}",
                    short_text(&change["kind"])?,
                    short_text(&change["path"])?
                ))
            });
            Some(changes.collect::<Vec<_>>().join("\n"))
        }
        ("item.completed", Some("error")) => {
            Some(format!("warning: {}", short_text(&item["message"])?))
        }
        ("error", _) => Some(format!("warning: {}", failure::readable(event["message"].as_str()?))),
        ("turn.failed", _) => {
            Some(format!("error: {}", failure::readable(event["error"]["message"].as_str()?)))
        }
        _ => None,
    }
}
