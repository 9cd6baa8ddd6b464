//! OpenCode's models, prices and rules, and its place among the other agents.

use serde_json::json;

use crate::mock::{Api, Reply};
use crate::model::{conversation, diligent, role};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_clis};
use crate::world::{column, exit};

with_clis!(a_fixer_may_run_a_check_with_shell_syntax_and_keeps_to_its_limits, opencode: Opencode, gemini: Gemini);

const ONE_REVIEW: [&str; 3] = ["--no-fix", "--clean-reviews", "1"];

fn rig() -> Rig {
    Rig::new(Cli::Opencode, |request| diligent(&SHELL, request))
}

#[test]
fn a_model_with_no_price_is_free_only_if_the_user_says_so() {
    let rig = rig();
    let cost = &rig.run(&[&ONE_REVIEW[..], &["--model", "mock/unpriced"]].concat())["cost"];
    assert!(cost["usd"].as_f64() > Some(0.0) && cost["estimated"] == true, "{cost}");

    rig.config("check = 'sh test.sh'\n[prices.'mock/']\ninput = 0\noutput = 0");
    let result = rig.converge(&["--clean-reviews", "1", "--model", "mock/unpriced", "--fresh"]);
    assert_eq!(result["cost"]["usd"], 0.0, "{result:#}");
}

#[test]
fn with_no_model_named_it_is_not_used() {
    let rig = rig();
    rig.write("../home/.config/opencode/opencode.json", "{}");
    rig.rlctl(&["start"]).exits(exit::BAD_INPUT).says("opencode has no model");
    rig.rlctl(&["doctor"]).exits(exit::FAILED).says("opencode has no model");
}

#[test]
fn two_reviewers_on_one_cli_have_their_own_models() {
    let rig = rig();
    rig.config(
        "agent = 'opencode'\nreview.agent = ['opencode', 'small']\n\
         [agents.small]\ncli = 'opencode'\nmodel = 'mock/unpriced'",
    );
    let result = rig.run(&["--no-fix", "--no-check"]);
    let reviews = runs(&result, "review");
    let mut seats: Vec<_> =
        column(&reviews, "agent").into_iter().zip(column(&reviews, "model")).collect();
    seats.sort();
    assert_eq!(json!(seats), json!([["opencode", "mock/priced"], ["small", "mock/unpriced"]]));
    assert!(rig.mock.requests().iter().any(|request| request.body["model"] == "unpriced"));
}

#[test]
fn it_takes_over_as_a_backup_and_is_not_chosen_beside_claude() {
    let mut rig = Rig::subscribed(Cli::Claude, |request| match request.api {
        Api::Anthropic if role(request) == "review" => {
            Reply::UsageLimit(jiff::Timestamp::now().as_second() + 3600)
        }
        _ => diligent(&SHELL, request),
    });
    rig.install(Cli::Opencode).log_in(Cli::Opencode);
    rig.config("check = 'sh test.sh'\nreview.backup = 'opencode'\ntriage.backup = 'opencode'");
    let result = rig.run(&ONE_REVIEW);

    assert_eq!(column(&runs(&result, "review"), "agent"), ["claude", "opencode"], "{result:#}");
    assert_eq!(result["findings"][0]["reported_by"], json!(["opencode"]));
    rig.rlctl(&["doctor"]).says("review backup");
    rig.rlctl(&["result"]).says("the backup agent opencode took over the review role");
}

fn a_fixer_may_run_a_check_with_shell_syntax_and_keeps_to_its_limits(cli: Cli) {
    let rig = Rig::new(cli, |request| match (&*role(request), request.tool_results().len()) {
        ("fix", 2) => {
            let prompt = request.prompt();
            request.shell(prompt.lines().rfind(|line| line.starts_with("sh /")).unwrap())
        }
        ("fix", 3) => request.read("private/key"),
        ("fix", 4) => request.create("link/created", "text"),
        _ => diligent(&SHELL, request),
    });
    rig.git(&["checkout", "-q", "main"]);
    std::os::unix::fs::symlink(rig.root.join("tmp"), rig.repo.join("link")).unwrap();
    rig.write("private/key", "the combination").commit("Add a key");
    rig.git(&["rebase", "-q", "main", "feat"]);
    rig.opencode_config(json!({"permission": {"read": {"private/*": "deny"}}}));
    let deny = "[[rule]]\ntoolName = 'read_file'\nargsPattern = 'private/'\ndecision = 'deny'\npriority = 1";
    rig.write("../home/.gemini/policies/own.toml", deny);
    rig.converge(&["--clean-reviews", "1", "--check", "true && sh test.sh | cat"]);

    let results = conversation(&rig.mock.requests(), "fix").tool_results();
    assert!(results[2].contains("all passed"), "{results:#?}");
    assert!(!results[3].contains("the combination"), "{results:#?}");
    assert!(!rig.root.join("tmp/created").exists(), "{results:#?}");
}
