//! Replies in the form of OpenAI's Chat Completions API, which local model servers speak too.

use jiff::Timestamp;
use serde_json::json;

use super::http::Response;
use super::{Reply, Usage};

pub(super) fn respond(reply: &Reply, usage: Usage, number: usize) -> Response {
    let (delta, finish_reason) = match reply {
        Reply::Say(text) => (json!({"content": text}), "stop"),
        Reply::CutOff(text) => (json!({"content": text}), "length"),
        Reply::Call(name, input) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": format!("call_{number}"), "function": function});
            (json!({"tool_calls": [call]}), "tool_calls")
        }
        Reply::Fail(status) => return error(*status, "Made up."),
        Reply::Invalid(message) => return error(400, message),
        Reply::TooLong => return error(400, "This model's maximum context length is 8192 tokens"),
        Reply::UsageLimit(end) => {
            return error(429, "Rate limit reached.")
                .header("retry-after", end - Timestamp::now().as_second());
        }
        Reply::Stall => return Response::events(&[]),
    };
    let usage = json!({
        "prompt_tokens": usage.input + usage.cache_read,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens": usage.output,
        "completion_tokens_details": {"reasoning_tokens": usage.output / 2},
    });
    Response::events(&[
        json!({"choices": [{"index": 0, "delta": delta}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage}),
    ])
}

fn error(status: u16, message: &str) -> Response {
    Response::json(status, json!({"error": {"message": message}}))
}
