//! Claude's `stream-json` output.

use rlctl_engine::{Answer, Failure, FailureKind, Role, Tokens, Usd};
use serde_json::Value;

use super::CLI;
use super::denials::Denials;
use crate::answer::validate;
use crate::reader::{Exit, Stream, count, nonzero_tokens, short_text};
use crate::text::{excerpt, tool_output, with_hint};
use crate::{Progress, Report, Window};

#[derive(Debug, Default)]
pub(super) struct Events {
    started: bool,
    session: Option<String>,
    model: Option<String>,
    token_counter: TokenCounter,
    /// The category of the API error, if the last message was one.
    api_error: Option<String>,
    subscription: bool,
    window: Option<Window>,
    /// When the limit that refused the last request resets.
    resets_at: Option<i64>,
    /// The input of the last `StructuredOutput` call, which the CLI may have rejected.
    last_structured_output: Option<Value>,
    /// The `result` event. Cleared if another message follows it.
    result: Option<Value>,
}

impl Stream for Events {
    fn event(&mut self, event: Value) {
        self.started = true;
        if let Some(session) = short_text(&event["session_id"]) {
            self.session = Some(session);
        }
        match event["type"].as_str() {
            Some("system") if event["subtype"] == "init" => {
                self.model = short_text(&event["model"])
            }
            Some("assistant") => {
                self.api_error = short_text(&event["error"]);
                self.message(&event["message"]);
            }
            Some("stream_event") => match event["event"]["type"].as_str() {
                Some("message_start") => self.message(&event["event"]["message"]),
                Some("message_delta") => self.token_counter.update(&event["event"]["usage"]),
                _ => {}
            },
            Some("rate_limit_event") => self.rate_limit(&event["rate_limit_info"]),
            Some("result") => self.result = Some(event),
            _ => {}
        }
    }

    fn text(&mut self, _: &str) {}

    fn progress(&mut self) -> Progress {
        Progress {
            tokens: self.tokens(),
            usd: None,
            model: self.model.clone(),
            answered: self.result.is_some(),
        }
    }

    fn finish(self: Box<Self>, role: Role, exit: &Exit) -> Report {
        if !self.started
            && let Some(report) = exit.usage_error_report()
        {
            return report;
        }
        let result = self.result.as_ref();
        let Denials { denied, denied_edits } = result.map(Denials::of).unwrap_or_default();
        Report {
            answer: result
                .map_or_else(|| Err(exit.missing_result()), |result| self.answer(result, role)),
            raw_answer: self.raw_answer(),
            usd: result.and_then(cost),
            tokens: self.tokens(),
            denied,
            denied_edits,
            model: self.model,
            session: self.session,
            window: self.window,
            subscription: self.subscription,
        }
    }
}

impl Events {
    fn message(&mut self, message: &Value) {
        self.result = None;
        // The CLI reports its own errors as messages from a model with this name.
        if message["model"] != "<synthetic>" {
            self.model = short_text(&message["model"]).or(self.model.take());
            self.token_counter.begin(short_text(&message["id"]));
            self.token_counter.update(&message["usage"]);
            let mut blocks = message["content"].as_array().into_iter().flatten();
            if let Some(call) = blocks.rfind(|block| block["name"] == "StructuredOutput") {
                self.last_structured_output = Some(call["input"].clone());
            }
        }
    }

    /// Only a subscription login gets these events.
    fn rate_limit(&mut self, info: &Value) {
        self.subscription = true;
        self.resets_at = info["resetsAt"].as_i64().filter(|_| info["status"] == "rejected");
        let windows = values(&info["unifiedWindows"]).chain([info]).filter_map(|window| {
            let percent = window["utilization"].as_f64()? * 100.0;
            Some(Window { percent, resets_at: window["resetsAt"].as_i64()? })
        });
        self.window = Window::fullest(windows).or(self.window);
    }

    fn tokens(&self) -> Option<Tokens> {
        // The result's `usage` omits a response that exceeded the budget, but `modelUsage` includes
        // it.
        let mut total = Tokens::default();
        for usage in self.result.iter().flat_map(|result| values(usage(result))) {
            total += Tokens {
                input: count(&usage["inputTokens"]),
                output: count(&usage["outputTokens"]),
                cache_read: count(&usage["cacheReadInputTokens"]),
                cache_write: count(&usage["cacheCreationInputTokens"]),
            };
        }
        nonzero_tokens(total).or_else(|| nonzero_tokens(self.token_counter.total()))
    }

    fn raw_answer(&self) -> Option<Value> {
        let result = self.result.as_ref().filter(|result| succeeded(result));
        self.last_structured_output.clone().or_else(|| Some(result?["result"].clone()))
    }

    fn answer(&self, result: &Value, role: Role) -> Result<Answer, Failure> {
        if !succeeded(result) {
            return Err(self.failure(result));
        }
        // A model that never calls the output tool still "succeeds", with text alone.
        match &result["structured_output"] {
            Value::Null => validate(role, &result["result"].as_str().unwrap_or_default().into()),
            output => validate(role, output),
        }
    }

    fn failure(&self, result: &Value) -> Failure {
        let status = result["api_error_status"].as_u64();
        let is_too_long = result["api_error"] == "prompt_too_long"
            || matches!(
                result["terminal_reason"].as_str(),
                Some("prompt_too_long" | "blocking_limit")
            );
        let kind = match (result["subtype"].as_str(), result["api_error"].as_str()) {
            (Some("error_max_budget_usd"), _) => FailureKind::Budget,
            (Some("error_max_structured_output_retries"), _) => FailureKind::BadAnswer,
            _ if is_too_long => FailureKind::TooLong,
            // A `rejected` rate limit event is not used to detect this, because ordinary 429s and
            // overage send one too.
            (_, Some("usage_limit_reached")) => {
                FailureKind::UsageLimit { resets_at: self.resets_at }
            }
            (_, Some("no_credential")) => FailureKind::Auth,
            (_, Some("connection_failed")) => FailureKind::Transient,
            _ => match (self.api_error.as_deref(), status) {
                (Some("billing_error"), _) | (_, Some(402)) => FailureKind::Credit,
                (Some("authentication_failed"), _) | (_, Some(401)) => FailureKind::Auth,
                (Some("rate_limit" | "server_error"), _) | (_, Some(408 | 429 | 500..)) => {
                    FailureKind::Transient
                }
                _ => FailureKind::Other,
            },
        };
        let message = error_message(result);
        let hint = match kind {
            FailureKind::Auth => format!("{}, or correct the API key", CLI.login_hint()),
            FailureKind::Credit => "add credit to the account that claude uses".into(),
            _ => return Failure::new(kind, message),
        };
        Failure::new(kind, with_hint(&message, &hint))
    }
}

/// Adds up the tokens of a run in progress. Several events repeat each response's running count.
#[derive(Debug, Default)]
struct TokenCounter {
    earlier: Tokens,
    response: Option<String>,
    current: Tokens,
}

impl TokenCounter {
    fn begin(&mut self, response: Option<String>) {
        if response != self.response {
            *self = Self { earlier: self.total(), response, current: Tokens::default() };
        }
    }

    fn update(&mut self, usage: &Value) {
        let Tokens { input, output, cache_read, cache_write } = self.current;
        self.current = Tokens {
            input: input.max(count(&usage["input_tokens"])),
            output: output.max(count(&usage["output_tokens"])),
            cache_read: cache_read.max(count(&usage["cache_read_input_tokens"])),
            cache_write: cache_write.max(count(&usage["cache_creation_input_tokens"])),
        };
    }

    fn total(&self) -> Tokens {
        let mut total = self.earlier;
        total += self.current;
        total
    }
}

pub(super) fn describe(event: &Value) -> Option<String> {
    let blocks = || event["message"]["content"].as_array().into_iter().flatten();
    match (event["type"].as_str()?, event["subtype"].as_str()) {
        // The result repeats an API error.
        ("assistant", _) if event["error"].is_string() => None,
        ("assistant" | "user", _) => {
            Some(blocks().filter_map(describe_block).collect::<Vec<_>>().join("\n"))
        }
        ("system", Some("api_retry")) => {
            Some(format!("warning: {}, retry {}", short_text(&event["error"])?, event["attempt"]))
        }
        ("result", _) if !succeeded(event) => Some(format!("error: {}", error_message(event))),
        _ => None,
    }
}

fn describe_block(block: &Value) -> Option<String> {
    match block["type"].as_str()? {
        "text" => block["text"].as_str().map(str::to_owned),
        "tool_use" if block["name"] == "StructuredOutput" => Some(block["input"].to_string()),
        "tool_use" if block["name"] == "Bash" => {
            Some(format!("$ {}", main_argument(&block["input"])))
        }
        "tool_use" => {
            Some(format!("> {} {}", short_text(&block["name"])?, main_argument(&block["input"])))
        }
        "tool_result" => {
            let content = &block["content"];
            content.as_str().or(content[0]["text"].as_str()).map(tool_output)
        }
        _ => None,
    }
}

/// The main argument of a tool call: its command, file or pattern.
pub(super) fn main_argument(input: &Value) -> String {
    let main = ["command", "file_path", "pattern"].iter().find_map(|key| short_text(&input[key]));
    main.unwrap_or_else(|| excerpt(&input.to_string()))
}

/// `is_error` must be checked too, because an API failure also has the subtype `success`.
fn succeeded(result: &Value) -> bool {
    result["subtype"] == "success" && result["is_error"] == false
}

fn error_message(result: &Value) -> String {
    if result["terminal_reason"].as_str().is_some_and(|reason| reason.starts_with("aborted")) {
        // Its own text for this is a line of internal diagnostics.
        return "claude was interrupted".into();
    }
    let text = short_text(&result["result"]).or_else(|| short_text(&result["errors"][0]));
    text.unwrap_or_else(|| {
        format!("claude failed with the result {}", excerpt(&result["subtype"].to_string()))
    })
}

/// This process's token usage, by model. After `--resume`, `modelUsage` covers the whole
/// conversation, so the first result uses `model_usage_since_last_result`. For a later result that
/// field covers only part of the process, so `modelUsage` is used.
fn usage(result: &Value) -> &Value {
    let is_first = result["result_index"].as_u64().is_none_or(|index| index == 0);
    let own =
        Some(&result["model_usage_since_last_result"]).filter(|own| is_first && own.is_object());
    own.unwrap_or(&result["modelUsage"])
}

fn cost(result: &Value) -> Option<Usd> {
    let total = result["total_cost_usd"].as_f64()?;
    let sum =
        |usage: &Value| values(usage).filter_map(|model| model["costUSD"].as_f64()).sum::<f64>();
    let usd =
        Usd::from_dollars((total - sum(&result["modelUsage"]) + sum(usage(result))).max(0.0))?;
    // The cost is unreliable if claude priced an unknown model like Opus, or if a gateway reported
    // no tokens.
    let guessed = values(&result["modelUsage"]).any(|usage| usage["costBasis"] == "unknown");
    let uncounted = usd == Usd::ZERO && succeeded(result);
    (!guessed && !uncounted).then_some(usd)
}

fn values(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|object| object.values())
}
