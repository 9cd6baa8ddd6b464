//! The main job, with each CLI and with both.

use serde_json::json;

use crate::mock::{Api, INPUT_TOKENS, OUTPUT_TOKENS};
use crate::model::{SUBJECT, conversation, diligent, role};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_claude_and_codex, with_every_cli};
use crate::world::column;

with_every_cli!(a_planted_bug_is_found_fixed_and_committed);
with_claude_and_codex!(model_and_effort_reach_the_provider);

fn a_planted_bug_is_found_fixed_and_committed(cli: Cli) {
    let rig = Rig::new(cli, |request| match (&*role(request), request.tool_results().len()) {
        ("fix", 2) => request.shell("sh test.sh"),
        _ => diligent(&SHELL, request),
    });
    let start = rig.git(&["rev-parse", "HEAD"]);
    let result = rig.converge(&[]);

    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    assert_eq!((&result["check"], &result["notes"]), (&json!("passed"), &json!([])));
    let requests = rig.mock.requests();
    let check = &conversation(&requests, "fix").tool_results()[2];
    assert!(check.contains("all passed"), "the fixer could not run the check: {check}");

    let all_runs = result["runs"].as_array().unwrap();
    let tokens = |kind| all_runs.iter().filter_map(|run| run["tokens"][kind].as_u64()).sum::<u64>();
    let served = [INPUT_TOKENS, OUTPUT_TOKENS].map(|each| each * requests.len() as u64);
    assert_eq!([tokens("input"), tokens("output")], served);
    assert!(result["cost"]["usd"].as_f64() > Some(0.0));
    assert_eq!(result["cost"]["estimated"], !cli.reports_dollars());
    let edit = match cli {
        Cli::Claude => "> Edit ",
        Cli::Codex => "> update ",
        Cli::Opencode | Cli::Gemini => "> edit ",
    };
    rig.rlctl(&["logs", "--role", "fix"]).exits(0).says(edit).says("all passed");

    assert_eq!(rig.git(&["rev-parse", "HEAD"]), start);
    assert_eq!(rig.git(&["status", "--porcelain", "--ignored"]), "");
    rig.rlctl(&["apply"]).exits(0);
    assert!(SHELL.works(&rig));
    let commits = rig.git(&["log", "--format=%s", "--name-only", &format!("{start}..")]);
    assert_eq!(commits, format!("{SUBJECT}\n\n{}", SHELL.source));
}

fn model_and_effort_reach_the_provider(cli: Cli) {
    let rig = Rig::new(cli, |request| diligent(&SHELL, request));
    let (model, effort, dollars_per_million) = match cli {
        Cli::Claude => ("claude-sonnet-4-6", "output_config", [3, 15]),
        _ => ("gpt-5.5", "reasoning", [5, 30]),
    };
    let result =
        rig.converge(&["--model", model, "--reasoning-effort", "low", "--clean-reviews", "1"]);

    let requests = rig.mock.requests();
    for request in &requests {
        assert_eq!(request.body["model"], model);
        assert_eq!(request.body[effort]["effort"], "low");
    }
    assert_eq!(column(&runs(&result, "fix"), "model"), [model]);
    let each = INPUT_TOKENS * dollars_per_million[0] + OUTPUT_TOKENS * dollars_per_million[1];
    let micros = (result["cost"]["usd"].as_f64().unwrap() * 1e6).round() as u64;
    assert_eq!(micros, each * requests.len() as u64);
}

#[test]
fn with_both_installed_one_reviews_and_the_other_fixes() {
    let mut rig = Rig::new(Cli::Claude, |request| diligent(&SHELL, request));
    rig.install(Cli::Codex).log_in(Cli::Codex);
    let result = rig.converge(&[]);

    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    for request in rig.mock.requests() {
        let role = role(&request);
        assert_eq!(
            request.api,
            if role == "review" { Api::OpenAi } else { Api::Anthropic },
            "{role}"
        );
    }
}
