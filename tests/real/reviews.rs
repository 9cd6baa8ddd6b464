//! One-shot reviews and questions, with each CLI as the reviewer.

use serde_json::{Value, json};

use crate::mock::{Api, Reply};
use crate::model::diligent;
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, with_claude_and_codex};
use crate::world::rpc::Rpc;
use crate::world::{column, exit};

with_claude_and_codex!(
    a_review_names_its_model_and_a_fresh_session,
    a_document_is_reviewed_with_no_repository,
    inside_one_cli_the_other_reviews,
    a_question_goes_to_a_model_with_no_tools,
);

#[track_caller]
fn review(rig: &Rig, flags: &[&str], code: i32) -> Value {
    let envelope = rig.rlctl(&[&["review", "--json"], flags].concat()).exits(code).json();
    let schema = serde_json::from_str(include_str!("../../docs/review.schema.json")).unwrap();
    jsonschema::validate(&schema, &envelope).unwrap();
    assert_eq!(envelope["review_execution"]["fallback_used"], false, "{envelope:#}");
    envelope
}

fn model(cli: Cli) -> &'static str {
    if cli == Cli::Claude { "claude-sonnet-4-6" } else { "gpt-5.5" }
}

fn a_review_names_its_model_and_a_fresh_session(cli: Cli) {
    let rig = Rig::new(cli, |request| diligent(&SHELL, request));
    let first = review(&rig, &["--model", model(cli)], exit::FINDINGS_REMAIN);
    assert_eq!(column(&first["result"]["blocking_findings"], "file"), [SHELL.source]);
    assert!(first["cost"]["usd"].as_f64() > Some(0.0));
    rig.write(SHELL.source, rig.read(SHELL.source).replace(SHELL.wrong, SHELL.right));
    let second = review(&rig, &["--model", model(cli)], 0);
    assert_eq!(second["ok"], true);

    let [first, second] =
        [&first, &second].map(|envelope| &envelope["review_execution"]["reviewer_identity"]);
    assert_eq!(json!([first["agent"], first["model"]]), json!([cli.to_string(), model(cli)]));
    assert_ne!(first["session_sha256"], second["session_sha256"]);
}

fn a_document_is_reviewed_with_no_repository(cli: Cli) {
    let mut rig = Rig::empty(|request| {
        request.answer(json!({
            "reviewed": request.prompt().contains("Ship on Friday."),
            "decision": "approved",
            "summary": "Read the plan.",
            "findings": [],
            "limitations": [],
        }))
    });
    rig.install(cli).log_in(cli).write("../notes/plan.md", "Ship on Friday.\n");
    let envelope = review(&rig, &["-C", "../notes", "--artifact", "plan.md"], 0);
    assert_eq!(column(&envelope["result"]["reviewed_inputs"], "path"), ["plan.md"]);
    assert_eq!(rig.json(&["status", "1"])["repo"], Value::Null);
}

fn inside_one_cli_the_other_reviews(host: Cli) {
    let (marker, other, api) = match host {
        Cli::Claude => ("CLAUDECODE", Cli::Codex, Api::OpenAi),
        _ => ("CODEX_THREAD_ID", Cli::Claude, Api::Anthropic),
    };
    let mut rig = Rig::new(host, |request| diligent(&SHELL, request));
    rig.install(other).log_in(other).set_env(marker, "1");
    let envelope = review(&rig, &[], exit::FINDINGS_REMAIN);
    assert_eq!(envelope["review_execution"]["effective_route"]["agent"], other.to_string());
    assert!(rig.mock.requests().iter().all(|request| request.api == api));
}

fn a_question_goes_to_a_model_with_no_tools(cli: Cli) {
    let rig = Rig::new(cli, |_| Reply::Say("It pays 490.".into()));
    let mut rpc = Rpc::connect(&rig);
    // Codex chooses its tools by the model.
    for model in [None, Some(model(cli)), Some("acme-large")] {
        let options = json!({"question": "What does 5000 pay?", "review": {"model": model}});
        let start = json!({"cwd": rig.repo, "env": rig.env, "kind": "review", "options": options});
        let result = rig.finish(&rpc.call("loop.start", start)["result"]["id"].to_string());
        assert_eq!(result["answer"], "It pays 490.", "{result:#}");
    }
    let requests = rig.mock.requests();
    assert_eq!(requests.len(), 3);
    for request in requests {
        assert_eq!(request.tools(), [""; 0], "{}", request.body["model"]);
        // A provider's own tools have no name.
        assert!(request.body["tools"].as_array().is_none_or(Vec::is_empty), "{}", request.body);
    }
}

#[test]
fn an_answer_from_another_model_than_the_one_named_is_not_taken() {
    let rig = Rig::new(Cli::Claude, |request| match request.body["model"] == model(Cli::Claude) {
        true => Reply::Fail(404),
        false => diligent(&SHELL, request),
    });
    rig.write(SHELL.source, rig.read(SHELL.source).replace(SHELL.wrong, SHELL.right));
    rig.config("[agents.claude]\nargs = ['--fallback-model', 'claude-haiku-4-5']");
    let envelope = rig.json(&["review", "--model", model(Cli::Claude)]);
    assert_eq!(envelope["review_execution"]["fallback_reason"], "wrong_model", "{envelope:#}");
}
