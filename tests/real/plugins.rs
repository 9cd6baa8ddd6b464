//! The plugin, installed from this repository into each CLI: its skills, its hooks and its tools.

use std::path::Path;

use serde_json::{Value, json};

use crate::mock::{Api, INPUT_TOKENS, OUTPUT_TOKENS, Reply, Request};
use crate::model::{diligent, role};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, with_claude_and_codex};
use crate::world::{RLCTL, Ran, column};

const MARKETPLACE: &str = env!("CARGO_MANIFEST_DIR");
const SKILLS: [&str; 6] = ["setup", "review", "start", "status", "result", "cancel"];
const FINDING: &str = "An order of exactly 5000 pays for shipping";
const QUESTION: &str = "What does an order of 5000 pay?";
const ANSWER: &str = "It pays 490, and should not.";

with_claude_and_codex!(
    the_plugin_installs_and_is_harmless_without_rlctl,
    the_gate_blocks_an_agent_until_it_has_fixed_its_bug,
    an_agent_asks_a_question_over_mcp_and_the_other_cli_answers,
    an_agent_that_exits_leaves_no_analysis_running,
);

fn install_plugin(rig: &Rig, cli: Cli) {
    let plugin =
        |args: &[&str]| Ran::of(rig.command(cli.to_string()).arg("plugin").args(args)).exits(0);
    plugin(&["marketplace", "add", MARKETPLACE]);
    plugin(&[if cli == Cli::Claude { "install" } else { "add" }, "rlctl@rlctl"]);
}

/// One turn of the user's own agent.
#[track_caller]
fn converse(rig: &Rig, cli: Cli, prompt: &str) -> Ran {
    let mut command = rig.command(cli.to_string());
    match cli {
        Cli::Claude => {
            command.args(["-p", prompt, "--output-format", "stream-json", "--verbose"]).args([
                "--permission-mode",
                "acceptEdits",
                "--allowedTools",
                "mcp__plugin_rlctl_rlctl",
            ])
        }
        // The trust is otherwise given by hand, in codex's own terminal interface.
        _ => command
            .args(["exec", "--json", "-s", "workspace-write", "--dangerously-bypass-hook-trust"])
            .args(rig.codex_args())
            .arg(prompt),
    };
    Ran::of(&mut command).exits(0)
}

#[test]
fn claude_validates_the_marketplace_and_the_plugin() {
    let mut rig = Rig::empty(|_| Reply::Fail(400));
    rig.install(Cli::Claude);
    let plugin = Path::new(MARKETPLACE).join("client/plugins/rlctl");
    for path in [Path::new(MARKETPLACE), &plugin] {
        Ran::of(rig.command("claude").args(["plugin", "validate", "--strict"]).arg(path)).exits(0);
    }
    let manifest = std::fs::read(plugin.join(".claude-plugin/plugin.json")).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}

fn the_plugin_installs_and_is_harmless_without_rlctl(cli: Cli) {
    let rig = Rig::new(cli, |_| Reply::Say("Hello.".into()));
    install_plugin(&rig, cli);
    let sigil = if cli == Cli::Claude { '/' } else { '$' };
    let words = "it's $(touch planted) !`touch planted`";
    let ran = converse(&rig, cli, &format!("{sigil}rlctl:review {words}"));

    let [request] = &rig.mock.requests()[..] else { panic!("not one request: {ran}") };
    let (body, prompt) = (request.body.to_string(), request.prompt());
    for skill in SKILLS {
        assert!(body.contains(&format!("rlctl:{skill}")), "{skill} is not offered");
    }
    assert!(prompt.contains("rlctl review --background"), "{prompt}");
    assert!(prompt.contains("it's $(touch planted)"), "{prompt}");
    assert_eq!(rig.git(&["status", "--porcelain"]), "");
    assert!(!ran.stdout.contains("not found"), "{ran}");
}

fn the_gate_blocks_an_agent_until_it_has_fixed_its_bug(cli: Cli) {
    let rig = Rig::new(cli, |request| {
        if !role(request).is_empty() {
            return diligent(&SHELL, request);
        }
        match (request.tool_results().len(), request.body.to_string().contains(FINDING)) {
            (0, _) => request.read(SHELL.source),
            (1, _) => request.edit(SHELL.source, SHELL.right, SHELL.wrong),
            (2, true) => {
                request.edit(SHELL.source, SHELL.wrong, &format!("{} # Free.", SHELL.right))
            }
            _ => Reply::Say("Done.".into()),
        }
    });
    rig.git(&["switch", "-q", "main"]);
    rig.link("rlctl", Path::new(RLCTL)).rlctl(&["gate", "enable"]).exits(0);
    install_plugin(&rig, cli);
    // Only the SessionStart hook can tell the gate that this is not the agent's work.
    rig.write("earlier.txt", "The user's own.\n");
    let ran = converse(&rig, cli, "Tidy the shipping rule.");

    // The first review is superseded, and there is no third.
    assert_eq!(column(&rig.json(&["status"])["loops"], "id"), ["2"], "{ran}");
    let outcomes = ["1", "2"].map(|id| rig.json(&["status", id])["outcome"].clone());
    assert_eq!(outcomes, ["changes_requested", "approved"]);
    assert!(SHELL.works(&rig));
    for review in rig.mock.requests().iter().filter(|request| role(request) == "review") {
        assert!(!review.prompt().contains("The user's own."));
    }
}

fn an_agent_asks_a_question_over_mcp_and_the_other_cli_answers(cli: Cli) {
    let mut rig = Rig::new(cli, |request| {
        let prompt = request.prompt();
        let Some((_, worktree)) = prompt.split_once("Ask about ") else {
            return Reply::Say(ANSWER.into());
        };
        let worktree = worktree.lines().next();
        match request.tool_results().as_slice() {
            [] => call(request, "analyse", json!({"worktree": worktree, "question": QUESTION})),
            [started] => {
                let id = &reply(started)["id"];
                call(request, "analysis", json!({"id": id, "wait_seconds": 50}))
            }
            _ => Reply::Say("Done.".into()),
        }
    });
    let other = if cli == Cli::Claude { Cli::Codex } else { Cli::Claude };
    rig.install(other).log_in(other).link("rlctl", Path::new(RLCTL));
    install_plugin(&rig, cli);
    converse(&rig, cli, &format!("Ask about {}", rig.repo.display()));

    let requests = rig.mock.requests();
    let analysis = reply(&requests.last().unwrap().tool_results()[1]);
    assert_eq!(analysis["answer"], ANSWER, "{analysis:#}");
    let tokens =
        json!({"input": INPUT_TOKENS, "output": OUTPUT_TOKENS, "cache_read": 0, "cache_write": 0});
    assert_eq!(analysis["tokens"], tokens);
    assert!(analysis["cost"]["usd"].as_f64() > Some(0.0));
    assert_eq!(analysis["cost"], analysis["total_cost"]);

    let asked = requests.iter().find(|request| !role(request).is_empty()).unwrap();
    assert_eq!(asked.api, if other == Cli::Claude { Api::Anthropic } else { Api::OpenAi });
    assert!(asked.prompt().contains(QUESTION) && asked.prompt().contains(SHELL.wrong));
}

fn an_agent_that_exits_leaves_no_analysis_running(cli: Cli) {
    let rig = Rig::new(cli, |request| match request.tool_results().len() {
        _ if !role(request).is_empty() => Reply::Stall,
        0 => call(request, "analyse", json!({"worktree": "."})),
        _ => Reply::Say("Done.".into()),
    });
    rig.link("rlctl", Path::new(RLCTL));
    install_plugin(&rig, cli);
    converse(&rig, cli, "Start an analysis.");
    assert_eq!(rig.finish("1")["outcome"], "cancelled");
}

/// Calls one of the plugin's tools, by the name that the CLI gives it.
fn call(request: &Request, tool: &str, input: Value) -> Reply {
    let server = if request.api == Api::Anthropic { "plugin_rlctl_rlctl" } else { "rlctl" };
    request.call(&format!("mcp__{server}__{tool}"), input)
}

/// The JSON in a tool's result. Codex puts a heading before it, and the protocol's wrapper around.
#[track_caller]
fn reply(text: &str) -> Value {
    let json = &text[text.find('{').unwrap_or_else(|| panic!("no JSON in {text}"))..];
    let value: Value =
        serde_json::Deserializer::from_str(json).into_iter().next().unwrap().unwrap();
    value.get("structuredContent").unwrap_or(&value).clone()
}
