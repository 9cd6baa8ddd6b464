//! The processes that adapters ask for.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rlctl_agents::{Agent, Invocation, Kind, Request, schema};
use rlctl_engine::{Role, Usd};
use serde_json::{Value, json};

use crate::fixture::{FAKES, Home, agent, env};

pub fn request(home: &Home, role: Role) -> Request<'_> {
    Request {
        role,
        prompt: "Review this.",
        shared_prefix: None,
        model: None,
        effort: None,
        budget: Usd::from_cents(120),
        loop_id: 41,
        round: 2,
        finding: None,
        resume: None,
        worktree: Path::new("/no/such/work.tree"),
        run_dir: home.path(),
        hidden_copies: &[],
        test_runners: &[],
        allow: &[],
        timeout: Duration::from_secs(1800),
    }
}

fn invoke(kind: Kind, home: &Home, role: Role) -> Invocation {
    agent(kind).invocation(&request(home, role), &home.env).unwrap()
}

/// The arguments, one flag to a line.
fn shown(run: &Invocation, home: &Home, role: Role) -> String {
    let args = run.args.join(" ").replace(" -", "\n-");
    args.replace(&schema(role).to_string(), "SCHEMA").replace(home.path().to_str().unwrap(), "RUN")
}

#[test]
fn the_arguments_of_each_role() {
    let mut all = String::new();
    for kind in [Kind::Claude, Kind::Codex] {
        for role in [Role::Review, Role::Fix] {
            let home = Home::new();
            let agent = Agent { args: vec!["--extra".into()], ..agent(kind) };
            let request = Request { model: Some("m"), effort: Some("low"), ..request(&home, role) };
            let run = agent.invocation(&request, &home.env).unwrap();
            assert_eq!(run.stdin, b"Review this.");
            all += &format!("# {} {role}\n{}\n\n", agent.name, shown(&run, &home, role));
        }
    }
    insta::assert_snapshot!(all);
}

#[test]
fn a_program_is_never_relative() {
    // Tests run in the crate's folder, where these paths do lead to a program.
    let home = Home::new().with(&[("PATH", "tests/fakes::.")]);
    for (program, words) in [("claude", "not on PATH"), ("tests/fakes/claude", "relative path")] {
        let agent = Agent::new("claude", Kind::Claude, program);
        let failure = agent.invocation(&request(&home, Role::Review), &home.env).unwrap_err();
        assert!(failure.message.contains(words), "{failure}");
    }
    let home = home.with(&[("PATH", &format!("tests/fakes:{FAKES}"))]);
    let run = invoke(Kind::Claude, &home, Role::Review);
    assert_eq!(run.program, Path::new(FAKES).join("claude"));
    assert_eq!(run.env["PATH"], FAKES);
}

#[test]
fn the_variables_of_the_host_session_are_removed() {
    let host = ["CLAUDECODE", "CLAUDE_CODE_MESSAGING_TOKEN", "CODEX_THREAD_ID"];
    let home = Home::new()
        .with(&host.map(|name| (name, "1")))
        .with(&[("CLAUDE_CODE_OAUTH_TOKEN", "made-up")]);
    for kind in [Kind::Claude, Kind::Codex, Kind::Command] {
        let run = invoke(kind, &home, Role::Fix);
        assert!(host.iter().all(|name| !run.env.contains_key(*name)));
        assert_eq!(run.env["CLAUDE_CODE_OAUTH_TOKEN"], "made-up");
    }
}

#[test]
fn the_agents_own_env_settings_override_other_variables() {
    let home = Home::new().with(&[("UNWANTED", "1"), ("BASH_MAX_TIMEOUT_MS", "1")]);
    for kind in [Kind::Claude, Kind::Codex, Kind::Command] {
        let env = env(&[("BASH_MAX_TIMEOUT_MS", "2")]);
        let agent = Agent { env, unset_env: vec!["UNWANTED".into()], ..agent(kind) };
        let run = agent.invocation(&request(&home, Role::Fix), &home.env).unwrap();
        assert!(!run.env.contains_key("UNWANTED"));
        assert_eq!(run.env["BASH_MAX_TIMEOUT_MS"], "2");
    }
}

#[test]
fn claude_keeps_the_login_of_its_settings_and_nothing_else() {
    let mut home = Home::new();
    let settings = json!({
        "apiKeyHelper": "echo secret",
        "model": "sonnet",
        "env": {"ANTHROPIC_AUTH_TOKEN": "secret", "GH_TOKEN": "t", "BASH_DEFAULT_TIMEOUT_MS": 5},
        "permissions": {"allow": ["Bash"]},
        "hooks": {"Stop": []},
    });
    let path = home.write("elsewhere/settings.json", &settings.to_string());
    home.env.insert("CLAUDE_CONFIG_DIR".into(), path.parent().unwrap().to_str().unwrap().into());
    let request = Request { allow: &["make check".into()], ..request(&home, Role::Fix) };
    let run = agent(Kind::Claude).invocation(&request, &home.env).unwrap();

    assert!(!format!("{run:?}").contains("secret"));
    assert_eq!(run.env["ANTHROPIC_AUTH_TOKEN"], "secret");
    assert_eq!(run.env["BASH_DEFAULT_TIMEOUT_MS"], "1800000");
    assert!(!run.env.contains_key("GH_TOKEN"));
    let [file] = &run.secrets[..] else { panic!("{:?}", run.secrets) };
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap(),
        json!({
            "apiKeyHelper": "echo secret",
            "model": "sonnet",
            "permissions": {"allow": ["Bash(make check:*)"]},
        })
    );
}

#[test]
fn claude_does_not_get_a_prompt_as_a_slash_command() {
    let home = Home::new();
    let request = Request { prompt: " /context", ..request(&home, Role::Review) };
    let run = agent(Kind::Claude).invocation(&request, &home.env).unwrap();
    assert_eq!(run.stdin, b"Your task:\n\n /context");
}

#[test]
fn claude_is_stopped_with_sigint_first() {
    let run = invoke(Kind::Claude, &Home::new(), Role::Review);
    assert_eq!(run.stop[0].signal, rlctl_process::Signal::Int);
}

#[test]
fn codex_keeps_a_config_that_names_a_provider_but_confines_it() {
    let home = Home::new();
    let config = r#"
        model_provider = "corp"
        model_providers.corp = { base_url = "https://secret@llm.example", http_headers.key = "secret" }
        mcp_servers.db = { command = "db", env.PASSWORD = "secret" }
    "#;
    home.write(".codex/config.toml", config);
    let run = invoke(Kind::Codex, &home, Role::Review);
    assert!(!format!("{run:?}").contains("secret"));
    insta::assert_snapshot!(shown(&run, &home, Role::Review));
}

#[test]
fn codex_refuses_a_prompt_by_its_characters() {
    let home = Home::new();
    for (length, fits) in [(1 << 20, true), ((1 << 20) + 1, false)] {
        let request = Request { prompt: &"é".repeat(length), ..request(&home, Role::Review) };
        assert_eq!(agent(Kind::Codex).invocation(&request, &home.env).is_ok(), fits);
    }
}

#[test]
fn broken_settings_are_named_but_not_quoted() {
    for (kind, file) in
        [(Kind::Claude, ".claude/settings.json"), (Kind::Codex, ".codex/config.toml")]
    {
        let home = Home::new();
        home.write(file, "\n\"secret");
        let failure = agent(kind).invocation(&request(&home, Role::Review), &home.env).unwrap_err();
        let message = failure.message;
        assert!(message.contains(file) && message.contains("line 2"), "{message}");
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn a_command_agent_gets_the_request_on_stdin() {
    let home = Home::new();
    let agent = Agent { args: vec!["/opt/agent.sh".into()], ..agent(Kind::Command) };
    let request = Request { finding: Some(&json!({"id": "F1"})), ..request(&home, Role::Triage) };
    let run = agent.invocation(&request, &home.env).unwrap();
    assert_eq!(run.args, agent.args);
    assert_eq!(
        serde_json::from_slice::<Value>(&run.stdin).unwrap(),
        json!({
            "protocol": 1, "role": "triage", "prompt": "Review this.", "schema": schema(Role::Triage),
            "loop": 41, "round": 2, "finding": {"id": "F1"}, "model": null, "effort": null,
            "budget_usd": 1.2,
        })
    );
}
