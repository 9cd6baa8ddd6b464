//! Replies in the form of OpenAI's Responses API.

use serde_json::{Value, json};

use super::http::Response;
use super::{Reply, Request, Usage};

pub(super) fn respond(request: &Request, reply: &Reply, usage: Usage, number: usize) -> Response {
    let mut response = json!({"id": format!("resp_{number}"), "model": request.body["model"]});
    let created = json!({"type": "response.created", "response": response});
    let call = format!("call_{number}");
    let mut item = match reply {
        Reply::Say(text) | Reply::CutOff(text) => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"type": "message", "role": "assistant", "content": content})
        }
        Reply::Call(name, Value::String(input)) => {
            json!({"type": "custom_tool_call", "call_id": call, "name": name, "input": input})
        }
        Reply::Call(name, input) => {
            let input = input.to_string();
            json!({"type": "function_call", "call_id": call, "name": name, "arguments": input})
        }
        Reply::Fail(status) => {
            return Response::json(*status, json!({"error": {"message": "Made up."}}));
        }
        Reply::Invalid(message) => {
            return Response::json(400, json!({"error": {"message": message}}));
        }
        // This error comes in the stream, after a status of 200.
        Reply::TooLong => {
            response["status"] = "failed".into();
            response["error"] = json!({
                "code": "context_length_exceeded",
                "message": "Your input exceeds the context window of this model.",
            });
            let failed = json!({"type": "response.failed", "response": response});
            return Response::events(&[created, failed]);
        }
        Reply::UsageLimit(end) => {
            let error =
                json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": end});
            return Response::json(429, json!({"error": error}));
        }
        Reply::Stall => return Response::events(&[created]),
    };
    item["id"] = format!("item_{number}").into();
    // This API counts cached tokens as part of the input.
    let all_input = usage.input + usage.cache_write + usage.cache_read;
    response["usage"] = json!({
        "input_tokens": all_input,
        "input_tokens_details": {"cached_tokens": usage.cache_read},
        "output_tokens": usage.output,
        "total_tokens": all_input + usage.output,
    });
    let mut last = "response.completed";
    if let Reply::CutOff(_) = reply {
        last = "response.incomplete";
        response["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    Response::events(&[
        created,
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": last, "response": response}),
    ])
}
