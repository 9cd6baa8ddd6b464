//! Probes, against the scripts in `tests/fakes`.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::kill;
use nix::unistd::Pid;
use rlctl_agents::Login::{ApiKey, LoggedOut, Provider, Subscription, Unknown};
use rlctl_agents::ProblemKind::{Broken, NotInstalled, NotLoggedIn, Sandbox, TooOld};
use rlctl_agents::{Agent, Kind, Login, Probe, ProblemKind};

use crate::fixture::{Home, agent, env};

const CLAUDE_AI: (&str, &str) = ("FAKE_LOGIN", "claude.ai");
const CHATGPT: (&str, &str) = ("FAKE_LOGIN", "Logged in using ChatGPT");
const OLD_FLAGS: (&str, &str) = ("FAKE_OLD_FLAGS", "1");

/// The environment, and then the expected login, problem, and text of the problem or warning.
type Case<'a> = (&'a [(&'a str, &'a str)], Login, Option<ProblemKind>, &'a str);

fn check(probe: &Probe, (variables, login, problem, words): Case) {
    let found = (probe.login, probe.problem.as_ref().map(|problem| problem.kind));
    assert_eq!(found, (login, problem), "{variables:?}");
    let message = probe.problem.as_ref().map_or(probe.warnings.join("\n"), ToString::to_string);
    assert!(
        message.contains(words) && message.is_empty() == words.is_empty(),
        "{variables:?}: {message}"
    );
}

#[test]
fn claude() {
    let cases: &[Case] = &[
        (&[CLAUDE_AI], Subscription, None, ""),
        (&[("ANTHROPIC_API_KEY", "made-up")], ApiKey, None, ""),
        (&[CLAUDE_AI, ("ANTHROPIC_API_KEY", "made-up")], ApiKey, None, "unset_env"),
        (&[CLAUDE_AI, ("ANTHROPIC_AUTH_TOKEN", "made-up")], ApiKey, None, "ANTHROPIC_AUTH_TOKEN"),
        (&[("FAKE_LOGIN", "third_party"), ("FAKE_PROVIDER", "bedrock")], Provider, None, ""),
        (&[], LoggedOut, Some(NotLoggedIn), "claude auth login"),
        (&[CLAUDE_AI, ("FAKE_VERSION", "2.10.0")], Subscription, None, ""),
        (&[CLAUDE_AI, ("FAKE_VERSION", "2.1.99")], Subscription, None, "older than 2.1.358"),
        (&[("FAKE_VERSION", "2.0.1"), OLD_FLAGS], LoggedOut, Some(TooOld), "2.1.358 or later"),
        (&[("FAKE_CRASH", "1")], LoggedOut, Some(Broken), "node: No such file"),
        (&[("PATH", "/no/such/folder")], Unknown, Some(NotInstalled), "npm install"),
    ];
    for &case in cases {
        check(&agent(Kind::Claude).probe(&Home::new().with(case.0).env), case);
    }
}

#[test]
fn codex() {
    let cases: &[Case] = &[
        (&[CHATGPT], Subscription, None, ""),
        (&[("FAKE_LOGIN", "API key configured")], ApiKey, None, ""),
        (&[("CODEX_API_KEY", "made-up")], ApiKey, None, ""),
        (&[CHATGPT, ("CODEX_API_KEY", "made-up")], ApiKey, None, "unset_env"),
        (&[("OPENAI_API_KEY", "made-up")], LoggedOut, Some(NotLoggedIn), "CODEX_API_KEY"),
        (&[CHATGPT, ("FAKE_NO_SANDBOX", "1")], Subscription, Some(Sandbox), "bwrap: Creating"),
        (&[("FAKE_VERSION", "0.98.0"), OLD_FLAGS], LoggedOut, Some(TooOld), "0.177.3 or later"),
    ];
    for &case in cases {
        check(&agent(Kind::Codex).probe(&Home::new().with(case.0).env), case);
    }
}

#[test]
fn codex_with_a_custom_provider() {
    let cases: &[(&str, Case)] = &[
        ("", (&[], Provider, None, "")),
        ("env_key = 'CORP'", (&[("CORP", "made-up")], Provider, None, "")),
        ("env_key = 'CORP'", (&[CHATGPT], LoggedOut, Some(NotLoggedIn), "export CORP")),
        ("requires_openai_auth = true", (&[], LoggedOut, Some(NotLoggedIn), "codex login")),
        ("broken", (&[], Unknown, Some(Broken), "config.toml: line 3")),
    ];
    for &(provider, case) in cases {
        let home = Home::new().with(case.0);
        let config = format!("model_provider = 'corp'\n[model_providers.corp]\n{provider}");
        home.write(".codex/config.toml", &config);
        check(&agent(Kind::Codex).probe(&home.env), case);
    }
}

#[test]
fn a_key_that_the_user_configured_needs_no_warning() {
    let agent = Agent { env: env(&[("ANTHROPIC_API_KEY", "made-up")]), ..agent(Kind::Claude) };
    check(&agent.probe(&Home::new().with(&[CLAUDE_AI]).env), (&[], ApiKey, None, ""));
}

#[test]
fn a_command_agent_is_only_looked_for() {
    let probe = Agent::new("mine", Kind::Command, "claude").probe(&Home::new().env);
    assert!(probe.program.is_some());
    assert_eq!(Probe { program: None, ..probe }, Probe::default());
}

#[test]
fn a_program_that_hangs_is_ended() {
    let home = Home::new();
    let pid_file = home.write("pid", "");
    let home = home.with(&[("FAKE_HANG", pid_file.to_str().unwrap())]);
    let started = Instant::now();
    let problem =
        agent(Kind::Claude).probe_within(&home.env, Duration::from_secs(2)).problem.unwrap();
    assert!(started.elapsed() < Duration::from_secs(30));
    assert!(problem.kind == Broken && problem.message.contains("no answer within 2s"), "{problem}");
    let pid = fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
    assert!(kill(Pid::from_raw(pid), None).is_err());
}
