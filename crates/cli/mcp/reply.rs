//! What the tools return. It goes into a model's context, so it is less than `rlctl result` has.

use rlctl_protocol::{Cost, Loop, LoopResult, Tokens};
use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::Result;

/// Reports a failed call as a tool error, which the model sees, and not as a protocol error.
pub fn of(result: Result<Value>) -> CallToolResult {
    match result {
        Ok(value) => CallToolResult::structured(value),
        Err(error) => CallToolResult::structured_error(json!({ "error": error })),
    }
}

pub fn started_analysis(summary: &Loop) -> Value {
    json!({"id": summary.id, "state": summary.state, "warnings": summary.plan.warnings})
}

pub fn analysis(result: &LoopResult, total: Cost) -> Value {
    let summary = &result.summary;
    let run = result.runs.last();
    json!({
        "id": summary.id,
        "state": summary.state,
        "outcome": summary.outcome,
        "reason": summary.reason,
        "answer": result.answer,
        "left_out": result.left_out,
        "reviewer": run.map(|run| json!({"agent": run.agent, "model": run.model})),
        "tokens": tokens(result),
        "cost": summary.cost,
        "total_cost": total,
    })
}

/// Null where no run has reported any, which is not the same as none.
fn tokens(result: &LoopResult) -> Option<Value> {
    let counts: Vec<_> = result.runs.iter().filter_map(|run| run.tokens).collect();
    let sum = |kind: fn(&Tokens) -> u64| counts.iter().map(kind).fold(0, u64::saturating_add);
    (!counts.is_empty()).then(|| {
        json!({
            "input": sum(|tokens| tokens.input),
            "output": sum(|tokens| tokens.output),
            "cache_read": sum(|tokens| tokens.cache_read),
            "cache_write": sum(|tokens| tokens.cache_write),
        })
    })
}

pub fn progress(result: LoopResult) -> Value {
    let mut value = json!(result);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|key, _| !["plan", "rounds", "runs"].contains(&key.as_str()));
    }
    value
}
