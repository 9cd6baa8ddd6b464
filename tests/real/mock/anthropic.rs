//! Replies in the form of Anthropic's Messages API.

use serde_json::{Value, json};

use super::http::Response;
use super::{Reply, Request, Usage};

pub(super) fn respond(request: &Request, reply: &Reply, usage: Usage, number: usize) -> Response {
    // As in the real API, the count of output tokens is a placeholder until the end.
    let start = json!({"type": "message_start", "message": {
        "id": format!("msg_{number}"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
        "usage": usage_json(Usage { output: 1, ..usage }),
    }});
    let (block, delta, stop_reason) = match reply {
        Reply::Say(text) | Reply::CutOff(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            if matches!(reply, Reply::CutOff(_)) { "max_tokens" } else { "end_turn" },
        ),
        Reply::Call(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Reply::Fail(status) => return error(*status, "Made up."),
        Reply::Invalid(message) => return error(400, message),
        Reply::TooLong => {
            return error(400, "prompt is too long: 1200000 tokens > 1000000 maximum");
        }
        Reply::UsageLimit(resets_at) => {
            return error(429, "Made up.")
                .header("anthropic-ratelimit-unified-status", "rejected")
                .header("anthropic-ratelimit-unified-reset", resets_at)
                .header("anthropic-ratelimit-unified-representative-claim", "five_hour");
        }
        Reply::Stall => return Response::events(&[start]),
    };
    let end = json!({"stop_reason": stop_reason, "stop_sequence": null});
    Response::events(&[
        start,
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": end, "usage": usage_json(usage)}),
        json!({"type": "message_stop"}),
    ])
}

fn usage_json(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    })
}

fn error(status: u16, message: &str) -> Response {
    let kind = match status {
        400 => "invalid_request_error",
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    Response::json(status, json!({"type": "error", "error": {"type": kind, "message": message}}))
}
