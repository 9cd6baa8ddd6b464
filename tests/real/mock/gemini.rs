//! Replies in the form of the Gemini API.

use jiff::Timestamp;
use serde_json::json;

use super::http::Response;
use super::{Reply, Usage};

pub(super) fn respond(reply: &Reply, usage: Usage) -> Response {
    let (part, finish_reason) = match reply {
        Reply::Say(text) => (json!({"text": text}), "STOP"),
        Reply::CutOff(text) => (json!({"text": text}), "MAX_TOKENS"),
        Reply::Call(name, input) => {
            (json!({"functionCall": {"name": name, "args": input}}), "STOP")
        }
        Reply::Fail(status) => return error(*status, "Made up."),
        Reply::Invalid(message) => return error(400, message),
        Reply::TooLong => {
            return error(400, "The input token count (2000000) exceeds the maximum allowed.");
        }
        Reply::UsageLimit(end) => {
            let seconds = end - Timestamp::now().as_second();
            return error(429, &format!("Quota exceeded. Please retry in {seconds}s."));
        }
        Reply::Stall => return Response::events(&[]),
    };
    let thoughts = usage.output / 2;
    Response::events(&[json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": finish_reason}],
        "usageMetadata": {
            "promptTokenCount": usage.input + usage.cache_read,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - thoughts,
            "thoughtsTokenCount": thoughts,
        },
    })])
}

fn error(status: u16, message: &str) -> Response {
    Response::json(status, json!({"error": {"code": status, "message": message}}))
}
