//! The output of the [bridge](super::bridge).

use std::fmt::Debug;

use agent_client_protocol_schema::v1 as acp;
use jiff::Timestamp;
use rlctl_engine::{Answer, Failure, FailureKind, Role, Tokens, Usd};
use serde::Deserialize;
use serde_json::Value;

use super::bridge::Event;
use crate::answer::{cut_off, validate_last_message};
use crate::reader::{Exit, Stream, failure_kind_of_status, short_text};
use crate::text::{excerpt, tool_output, with_hint};
use crate::{Progress, Report};

/// How to get a particular agent's tokens and error classes, which ACP does not standardize.
pub(crate) trait Profile: Debug + Send {
    /// The tokens of the session's responses since `start`, and the model of the last.
    fn usage(&mut self, _session: &str, _start: Timestamp) -> (Option<Tokens>, Option<String>) {
        (None, None)
    }

    /// The class of an error, where its code alone does not tell.
    fn failure_kind(&self, _code: i64, _message: &str) -> Option<FailureKind> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct Events<P> {
    profile: P,
    session: Option<(String, Timestamp)>,
    /// The model has produced something, so the run cannot have been free.
    responded: bool,
    /// What the agent wrote after its last tool call.
    message: String,
    usd: Option<Usd>,
    /// The response to the prompt, or the error that took its place.
    end: Option<Result<Value, Value>>,
}

impl<P: Profile> Stream for Events<P> {
    fn event(&mut self, event: Value) {
        match Event::deserialize(event) {
            Ok(Event::Session { id, at }) => self.session = Some((excerpt(&id), at)),
            Ok(Event::Writing {}) => self.responded = true,
            Ok(Event::Message { text }) => self.message = text,
            Ok(Event::Update(update)) => self.update(&update),
            Ok(Event::Response(response)) => self.end = Some(Ok(response)),
            Ok(Event::Error(error)) => self.end = Some(Err(error)),
            Err(_) => self.message.clear(),
        }
    }

    /// The line is a damaged event, which may have been a later message.
    fn text(&mut self, _: &str) {
        self.message.clear();
    }

    fn progress(&mut self) -> Progress {
        let usage = self.session.as_ref().map(|(id, start)| self.profile.usage(id, *start));
        let (tokens, model) = usage.unwrap_or_default();
        Progress { tokens, usd: self.usd, model, answered: self.end.is_some() }
    }

    fn finish(mut self: Box<Self>, role: Role, exit: &Exit) -> Report {
        if self.session.is_none()
            && let Some(report) = exit.usage_error_report()
        {
            return report;
        }
        let Progress { tokens, usd, model, .. } = self.progress();
        let was_refused = !self.responded && matches!(self.end, Some(Err(_)));
        Report {
            raw_answer: Some(self.message.clone().into()),
            usd,
            tokens: tokens.or(was_refused.then(Tokens::default)),
            model,
            session: self.session.clone().map(|(id, _)| id),
            ..Report::new(self.answer(role, exit))
        }
    }
}

impl<P: Profile> Events<P> {
    pub fn new(profile: P) -> Self {
        Self {
            profile,
            session: None,
            responded: false,
            message: String::new(),
            usd: None,
            end: None,
        }
    }

    fn update(&mut self, update: &Value) {
        match update["sessionUpdate"].as_str() {
            Some("tool_call" | "tool_call_update") => {
                self.responded = true;
                self.message.clear();
            }
            Some("usage_update") if update["cost"]["currency"] == "USD" => {
                let usd = update["cost"]["amount"].as_f64().and_then(Usd::from_dollars);
                // An agent may report zero for a model whose price it does not know.
                self.usd = usd.filter(|usd| *usd != Usd::ZERO);
            }
            _ => {}
        }
    }

    fn answer(&self, role: Role, exit: &Exit) -> Result<Answer, Failure> {
        match &self.end {
            None => Err(exit.missing_result()),
            Some(Err(error)) => Err(self.failure(error, exit)),
            Some(Ok(response)) => match acp::StopReason::deserialize(&response["stopReason"]) {
                Ok(acp::StopReason::EndTurn) => validate_last_message(role, &self.message),
                _ => Err(cut_off(&short_text(&response["stopReason"]).unwrap_or_default())),
            },
        }
    }

    fn failure(&self, error: &Value, exit: &Exit) -> Failure {
        let code = error["code"].as_i64().unwrap_or_default();
        let text = error["message"].as_str().unwrap_or_default();
        let kind = match self.profile.failure_kind(code, text) {
            Some(kind) => kind,
            None if code == i64::from(i32::from(acp::ErrorCode::AuthRequired)) => FailureKind::Auth,
            // Some agents pass on their provider's HTTP status.
            None => failure_kind_of_status(code),
        };
        let message = format!("{} failed: {}", exit.agent.name, excerpt(text));
        match exit.agent.kind.cli().filter(|_| kind == FailureKind::Auth) {
            Some(cli) => Failure::new(kind, with_hint(&message, &cli.login_hint())),
            None => Failure::new(kind, message),
        }
    }
}

pub(crate) fn describe(event: &Value) -> Option<String> {
    match Event::deserialize(event).ok()? {
        Event::Message { text } => Some(text),
        Event::Error(error) => Some(format!("error: {}", short_text(&error["message"])?)),
        Event::Update(update) if update["sessionUpdate"] == "tool_call" => {
            let kind = short_text(&update["kind"]).unwrap_or("tool".into());
            Some(format!("> {kind} {}", short_text(&update["title"])?))
        }
        Event::Update(update) if update["status"] == "failed" || update["kind"] == "execute" => {
            update["content"][0]["content"]["text"].as_str().map(tool_output)
        }
        _ => None,
    }
}
