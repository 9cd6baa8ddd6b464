//! Replies in the form of Anthropic's Messages API.

use serde_json::{Value, json};

use super::http::Response;
use super::{INPUT_TOKENS, OUTPUT_TOKENS, Reply, Request};

pub(super) fn respond(request: &Request, reply: &Reply, number: usize) -> Response {
    // As in the real API, the count of output tokens is a placeholder until the end.
    let start = json!({"type": "message_start", "message": {
        "id": format!("msg_{number}"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
        "usage": usage(1),
    }});
    let (block, delta, stop_reason) = match reply {
        Reply::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Reply::Call(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Reply::Fail(status) => return error(*status),
        Reply::UsageLimit(resets_at) => {
            return error(429)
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
        json!({"type": "message_delta", "delta": end, "usage": usage(OUTPUT_TOKENS)}),
        json!({"type": "message_stop"}),
    ])
}

fn usage(output: u64) -> Value {
    json!({"input_tokens": INPUT_TOKENS, "output_tokens": output})
}

fn error(status: u16) -> Response {
    let kind = match status {
        400 => "invalid_request_error",
        401 => "authentication_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    Response::json(status, json!({"type": "error", "error": {"type": kind, "message": "Made up."}}))
}
