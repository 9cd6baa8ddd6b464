//! An agent with no profile, over the Agent Client Protocol.

use serde_json::json;

use crate::world::{World, column};

/// Asks for permission to edit, saves the answer, and ends its turn with the lines of `ENDING`.
const AGENT: &str = r#"
say() { printf '{"jsonrpc": "2.0", %s}\n' "$1"; }
update() { say '"method": "session/update", "params": {"sessionId": "s", "update": '"$1"'}'; }
write() { update '{"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "'"$1"'"}}'; }
stop() { say '"id": 3, "result": {"stopReason": "'"$1"'"}'; }
approve() {
    write '{\"reviewed\": true, \"decision\": \"approved\", \"summary\": \"Fine.\", '
    write '\"findings\": [], \"limitations\": []}'
}
echo 'Starting up'
read -r _ && say '"id": 1, "result": {"protocolVersion": 1}'
read -r _ && say '"id": 2, "result": {"sessionId": "s"}'
read -r _
say '"id": "ask", "method": "session/request_permission", "params": {"sessionId": "s", "toolCall": {"toolCallId": "1", "kind": "edit"}, "options": [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}, {"optionId": "no", "name": "No", "kind": "reject_once"}]}'
read -r answer && echo "$answer" >"$0.permission"
ENDING
"#;

fn world_with_agent(ending: &str) -> World {
    let world = World::new();
    let script = world.root.join("acp.sh");
    world.write(&script, AGENT.replace("ENDING", ending));
    world.config(&format!("review.agent = 'other'\nagents.other.acp = ['sh', {script:?}]"));
    world
}

#[test]
fn it_reviews_without_permission_to_edit_and_is_called_unconfined() {
    let cost = r#"{"sessionUpdate": "usage_update", "cost": {"amount": 0.07, "currency": "USD"}}"#;
    let world = world_with_agent(&format!("approve; update '{cost}'; stop end_turn"));
    let result = world.run(&["--clean-reviews", "1"]);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(result["cost"], json!({"usd": 0.07, "estimated": false}));
    assert!(world.read("../acp.sh.permission").contains(r#""optionId":"no""#));
    assert!(result["plan"]["warnings"].to_string().contains("other is an unconfined ACP agent"));
    world.rlctl(&["doctor"]).says("other is an unconfined ACP agent");
}

#[test]
fn only_an_answer_that_ends_a_whole_turn_counts() {
    let tool_call = r#"update '{"sessionUpdate": "tool_call", "toolCallId": "2", "title": "ls"}'"#;
    let cases = [
        ("approve; stop max_tokens".to_owned(), "bad_answer"),
        (format!("approve; {tool_call}; stop end_turn"), "bad_answer"),
        ("approve".into(), "other"),
        (r#"say '"id": 3, "error": {"code": -32000, "message": "Log in"}'"#.into(), "auth"),
    ];
    for (ending, failure) in cases {
        let result = world_with_agent(&ending).run(&["--clean-reviews", "1", "--no-check"]);
        assert_ne!(result["outcome"], "converged", "{ending}");
        assert_eq!(column(&result["runs"], "failure").last().unwrap(), failure, "{result:#}");
    }
}
