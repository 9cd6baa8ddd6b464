//! The output of `opencode run --format json`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use rlctl_engine::{Answer, Failure, FailureKind, Role, Tokens, Usd};
use rlctl_process::RunDir;
use serde_json::Value;

use super::{CLI, MODEL_FILE};
use crate::agent::other_failure;
use crate::answer::{cut_off, validate_last_message};
use crate::reader::{
    Exit, MAX_DENIED, Stream, count, failure_kind_of_status, nonzero_tokens, short_text,
};
use crate::text::{tool_output, with_hint};
use crate::{Progress, Report};

/// Longer than any wait between its own retries, unless the provider has asked for a longer one.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(45);
/// What it logs when a request fails.
const FAILED_REQUEST: &str = r#"message="stream error""#;
/// The log has the provider's message, and not its status. After any other error, the silence may be
/// that of a slow model.
const LIMIT_WORDS: [&str; 6] =
    ["rate limit", "rate_limit", "usage limit", "quota", "too many requests", "exhausted"];
const LOG_TAIL_BYTES: u64 = 64 << 10;
/// How a tool's error starts if a permission rule has refused the call.
const REFUSAL: &str = "The user has specified a rule";

#[derive(Debug, Default)]
pub(super) struct Events {
    run_dir: Option<RunDir>,
    model: Option<String>,
    session: Option<String>,
    /// A response has begun, so the run cannot have been free.
    responded: bool,
    /// The text of the latest step, which is one response of the model.
    message: String,
    /// Why the latest step ended, once it has.
    finish_reason: Option<String>,
    error: Option<Value>,
    tokens: Tokens,
    dollars: f64,
    denied: Vec<String>,
}

impl Stream for Events {
    fn event(&mut self, event: Value) {
        self.session = self.session.take().or_else(|| short_text(&event["sessionID"]));
        let part = &event["part"];
        match event["type"].as_str() {
            Some("step_start") => {
                self.responded = true;
                self.message.clear();
                self.finish_reason = None;
                // It has recovered, as by compacting a conversation that was too long.
                self.error = None;
            }
            Some("text") => self.message = part["text"].as_str().unwrap_or_default().into(),
            Some("tool_use") => self.tool_use(part),
            Some("step_finish") => self.step_finish(part),
            Some("error") => self.error = Some(event["error"].clone()),
            _ => {}
        }
    }

    fn text(&mut self, line: &str) {
        // A damaged event may have been a later text.
        if line.starts_with('{') {
            self.message.clear();
        }
    }

    fn load_run_files(&mut self, run_dir: &Path) {
        self.model = fs::read_to_string(run_dir.join(MODEL_FILE)).ok();
        self.run_dir = Some(RunDir::new(run_dir.into()));
    }

    fn progress(&mut self) -> Progress {
        let has_ended = self.finish_reason.as_ref().is_some_and(|reason| reason != "tool-calls");
        Progress {
            tokens: nonzero_tokens(self.tokens),
            // It reports zero for a model whose price it does not know.
            usd: Usd::from_dollars(self.dollars).filter(|usd| *usd != Usd::ZERO),
            model: self.model.clone(),
            answered: has_ended || self.waits_on_provider(),
        }
    }

    fn finish(mut self: Box<Self>, role: Role, exit: &Exit) -> Report {
        if self.session.is_none()
            && let Some(report) = exit.usage_error_report()
        {
            return report;
        }
        let Progress { tokens, usd, model, .. } = self.progress();
        let was_refused = !self.responded && (self.error.is_some() || self.waits_on_provider());
        Report {
            raw_answer: Some(self.message.clone().into()),
            usd,
            tokens: tokens.or(was_refused.then(Tokens::default)),
            model,
            session: self.session.clone(),
            denied: self.denied.clone(),
            ..Report::new(self.answer(role, exit))
        }
    }
}

impl Events {
    fn tool_use(&mut self, part: &Value) {
        let state = &part["state"];
        let was_refused = state["error"].as_str().is_some_and(|error| error.starts_with(REFUSAL));
        if was_refused && self.denied.len() < MAX_DENIED {
            self.denied.extend(short_text(&state["input"]["command"]));
        }
    }

    fn step_finish(&mut self, part: &Value) {
        let tokens = &part["tokens"];
        // None of these counts includes another.
        self.tokens += Tokens {
            input: count(&tokens["input"]),
            output: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
            cache_read: count(&tokens["cache"]["read"]),
            cache_write: count(&tokens["cache"]["write"]),
        };
        self.dollars += part["cost"].as_f64().unwrap_or(0.0);
        self.finish_reason = short_text(&part["reason"]);
    }

    fn answer(&self, role: Role, exit: &Exit) -> Result<Answer, Failure> {
        match (&self.error, self.finish_reason.as_deref()) {
            (Some(error), _) => Err(classify(error)),
            (None, Some("stop")) => validate_last_message(role, &self.message),
            _ if self.waits_on_provider() => Err(Failure::new(
                FailureKind::UsageLimit { resets_at: None },
                "opencode's provider has a rate limit, and asks it to wait",
            )),
            (None, None | Some("tool-calls")) => Err(exit.missing_result()),
            (None, Some(reason)) => Err(cut_off(reason)),
        }
    }

    /// If a provider says to retry in an hour, OpenCode waits for that long and prints nothing.
    fn waits_on_provider(&self) -> bool {
        self.run_dir.as_ref().is_some_and(|dir| is_silent_since_failure(dir).unwrap_or(false))
    }
}

fn is_silent_since_failure(dir: &RunDir) -> io::Result<bool> {
    let mut log = File::open(dir.stderr_path())?;
    let logged_at = log.metadata()?.modified()?;
    let printed_at = fs::metadata(dir.stdout_path())?.modified()?;
    if printed_at > logged_at || logged_at.elapsed().unwrap_or_default() < LONGEST_RETRY_WAIT {
        return Ok(false);
    }
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
    let mut tail = Vec::new();
    log.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let last_line = tail.lines().next_back().unwrap_or_default().to_lowercase();
    let (_, error) = last_line.split_once(FAILED_REQUEST).unwrap_or_default();
    Ok(LIMIT_WORDS.iter().any(|words| error.contains(words)))
}

fn classify(error: &Value) -> Failure {
    let data = &error["data"];
    let kind = match (error["name"].as_str(), data["statusCode"].as_i64()) {
        (Some("ProviderAuthError"), _) => FailureKind::Auth,
        (Some("ContextOverflowError"), _) => FailureKind::TooLong,
        (Some("MessageOutputLengthError"), _) => return cut_off("length"),
        (_, Some(status)) => failure_kind_of_status(status),
        _ if data["isRetryable"] == true => FailureKind::Transient,
        _ => FailureKind::Other,
    };
    let message = error_message(error);
    match kind {
        FailureKind::Auth => Failure::new(kind, with_hint(&message, &CLI.login_hint())),
        // Also what it says of a model that it does not know.
        _ if error["name"] == "UnknownError" => other_failure(with_hint(
            &message,
            "check that `opencode models` lists the model, and that its provider has a login",
        )),
        _ => Failure::new(kind, message),
    }
}

fn error_message(error: &Value) -> String {
    let message = short_text(&error["data"]["message"]).or_else(|| short_text(&error["name"]));
    format!("opencode failed: {}", message.unwrap_or_default())
}

pub(super) fn describe(event: &Value) -> Option<String> {
    let part = &event["part"];
    match event["type"].as_str()? {
        "text" => part["text"].as_str().map(String::from),
        "tool_use" => {
            let tool = short_text(&part["tool"])?;
            let state = &part["state"];
            let input = &state["input"];
            let subject = short_text(&input["filePath"]).or_else(|| short_text(&input["pattern"]));
            let (call, output) = match short_text(&input["command"]) {
                Some(command) => (format!("$ {command}"), state["output"].as_str()),
                None => (format!("> {tool} {}", subject.unwrap_or_default()), None),
            };
            let output = tool_output(state["error"].as_str().or(output).unwrap_or_default());
            Some(format!("{call}\n{output}").trim_end().into())
        }
        "error" => Some(format!("error: {}", error_message(&event["error"]))),
        _ => None,
    }
}
