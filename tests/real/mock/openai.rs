//! Replies in the form of OpenAI's Responses API.

use serde_json::{Value, json};

use super::http::Response;
use super::{INPUT_TOKENS, OUTPUT_TOKENS, Reply, Request};

pub(super) fn respond(request: &Request, reply: &Reply, number: usize) -> Response {
    let mut response = json!({"id": format!("resp_{number}"), "model": request.body["model"]});
    let created = json!({"type": "response.created", "response": response});
    let call = format!("call_{number}");
    let mut item = match reply {
        Reply::Say(text) => {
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
        Reply::UsageLimit(end) => {
            let error =
                json!({"type": "usage_limit_reached", "plan_type": "plus", "resets_at": end});
            return Response::json(429, json!({"error": error}));
        }
        Reply::Stall => return Response::events(&[created]),
    };
    item["id"] = format!("item_{number}").into();
    response["usage"] = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    Response::events(&[
        created,
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": response}),
    ])
}
