//! Any program that speaks rlctl's own protocol: one JSON request on stdin, and one JSON result as
//! the last non-empty line of stdout.

use std::time::Duration;

use rlctl_engine::{Answer, Failure, FailureKind, Role, Usd};
use rlctl_process::{Signal, StopSignal};
use serde_json::{Value, json};

use crate::adapter::Adapter;
use crate::answer::{bad_answer, validate};
use crate::prober::Prober;
use crate::reader::{Exit, Stream, short_text};
use crate::text::excerpt;
use crate::{Agent, Env, Invocation, Probe, Progress, Report, Request, schema};

const PROTOCOL: u32 = 1;

pub(crate) struct Command;

impl Adapter for Command {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        let mut message = json!({
            "protocol": PROTOCOL,
            "role": request.role,
            "prompt": request.prompt,
            "schema": schema(request.role),
            "loop": request.loop_id,
            "round": request.round,
            "finding": request.finding,
            "model": request.model,
            "effort": request.effort,
            "budget_usd": request.budget.dollars(),
        });
        if matches!(request.role, Role::Work | Role::Fix) {
            message["session_id"] = json!(request.resume);
        }
        run.args.clone_from(&agent.args);
        run.stdin = format!("{message}\n").into_bytes();
        run.stop = vec![StopSignal { signal: Signal::Term, grace: Duration::from_secs(2) }];
        Ok(())
    }

    fn stream(&self, _: &Env) -> Box<dyn Stream> {
        Box::new(LastLine::Nothing)
    }

    fn describe(&self, event: &Value) -> Option<String> {
        Some(event.to_string())
    }

    /// The protocol has no dry run, so a probe only checks that the program exists.
    fn probe(&self, _: &Prober) -> Probe {
        Probe::default()
    }
}

#[derive(Debug)]
enum LastLine {
    Nothing,
    Text(String),
    Object(Value),
}

impl Stream for LastLine {
    fn event(&mut self, event: Value) {
        *self = Self::Object(event);
    }

    fn text(&mut self, line: &str) {
        *self = Self::Text(line.into());
    }

    fn progress(&mut self) -> Progress {
        // Stricter than `finish`, because a run that seems to have answered is soon stopped, and an
        // ordinary log line may also be JSON with an `output` or `error` key.
        let is_result = |line: &Value| {
            line["output"].is_object()
                || (line["output"].is_string() && line["cost_usd"].is_number())
                || line["error"]["kind"].is_string()
        };
        let answered = matches!(self, Self::Object(line) if is_result(line));
        Progress { answered, ..Progress::default() }
    }

    fn finish(self: Box<Self>, role: Role, exit: &Exit) -> Report {
        match *self {
            Self::Nothing => Report::new(Err(no_result("nothing was printed", exit))),
            Self::Text(line) => {
                let problem = format!("the last line is not JSON: {}", excerpt(&line));
                Report {
                    raw_answer: Some(line.into()),
                    ..Report::new(Err(no_result(&problem, exit)))
                }
            }
            Self::Object(result) => Report {
                usd: result["cost_usd"].as_f64().and_then(Usd::from_dollars),
                model: short_text(&result["model"]),
                session: short_text(&result["session_id"]),
                raw_answer: Some(result.get("output").unwrap_or(&result).clone()),
                ..Report::new(answer(&result, role, exit))
            },
        }
    }
}

fn answer(result: &Value, role: Role, exit: &Exit) -> Result<Answer, Failure> {
    match (&result["error"], &result["output"]) {
        (Value::Null, Value::Null) => {
            Err(no_result("the last line has neither `output` nor `error`", exit))
        }
        (Value::Null, _) if exit.code.is_some_and(|code| code != 0) => {
            Err(exit.failure("after its answer, which voids it"))
        }
        (Value::Null, output) => validate(role, output),
        (error, _) => Err(failure(error)),
    }
}

fn no_result(problem: &str, exit: &Exit) -> Failure {
    if exit.code == Some(0) { bad_answer(problem) } else { exit.missing_result() }
}

fn failure(error: &Value) -> Failure {
    let kind = match error["kind"].as_str() {
        Some("usage_limit") => {
            // Python's `time.time()` is a float.
            let resets_at = error["resets_at"].as_f64().map(|seconds| seconds.ceil() as i64);
            FailureKind::UsageLimit { resets_at }
        }
        Some("auth") => FailureKind::Auth,
        Some("prompt_too_long") => FailureKind::TooLong,
        Some("transient") => FailureKind::Transient,
        _ => FailureKind::Other,
    };
    let message = short_text(&error["message"]).or_else(|| short_text(error));
    Failure::new(kind, message.unwrap_or_else(|| excerpt(&error.to_string())))
}
