//! Claude Code. The quirks noted here and in the submodules are those of 2.1.358.

mod allow;
mod stream;

use std::time::Duration;

use rlctl_engine::{Failure, Role, Usd};
use serde_json::{Map, Value, json};

use crate::adapter::{Adapter, Cli, Version};
use crate::agent::read_settings;
use crate::env::{self, Env};
use crate::prober::{Output, Prober};
use crate::reader::Stream;
use crate::schema::lenient_schema;
use crate::text::with_detail;
use crate::{Agent, Invocation, Login, Price, Probe, Problem, Request, StopSignal};

const CLI: Cli = Cli {
    name: "claude",
    tested: Version(2, 1, 358),
    install: "npm install -g @anthropic-ai/claude-code@latest",
    login: "claude auth login",
    resume: "--resume",
    refusals: &["error: unknown option", "is invalid. Allowed choices"],
    shares_prompt_cache: true,
};

/// The flags that `--help` must show. `--max-turns` works, but is hidden.
const NEEDED_FLAGS: &[&str] = &[
    "--include-partial-messages",
    "--json-schema",
    "--max-budget-usd",
    "--no-session-persistence",
    "--permission-prompts",
    "--restricted",
    "--safe-mode",
    "--strict-mcp-config",
    "--tools",
];

/// A backstop for providers that report no cost. Budget and time end a run long before it.
const MAX_TURNS: &str = "500";

/// The part of the user's settings that says how to reach which model. `--restricted` ignores the
/// whole file, and the rest of it (hooks, permissions) must stay ignored.
const CARRIED_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "effortLevel",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "gcpAuthRefresh",
    "model",
    "modelOverrides",
];

/// Variables that rlctl keeps from agents or sets itself, whatever the user's settings say.
const WITHHELD_PREFIXES: &[&str] = &["GH_", "GITHUB_", "GITLAB_", "GL_", "GIT_", "RLCTL_"];

/// Either of these silently wins over a subscription login.
const KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

/// With an API key. A subscription may get a cheaper one.
const DEFAULT_MODEL: &str = "claude-opus-5-6";

/// What the CLI itself charges.
const PRICES: &[(&str, Price)] = &[
    ("claude-fable-5", Price::list(10.0, 50.0, 1.0)),
    ("claude-fable-5-2", Price::list(8.0, 40.0, 0.2)),
    ("claude-haiku-4-5", Price::list(1.0, 5.0, 0.1)),
    ("claude-haiku-5-5", Price::list(0.1, 0.5, 0.01)),
    ("claude-opus-4-5", Price::list(5.0, 25.0, 0.5)),
    ("claude-opus-4-8", Price::list(5.0, 25.0, 0.5)),
    ("claude-opus-5", Price::list(5.0, 25.0, 0.5)),
    ("claude-opus-5-5", Price::list(4.0, 20.0, 0.2)),
    ("claude-opus-5-6", Price::list(4.0, 20.0, 0.2)),
    ("claude-sonnet-4-6", Price::list(3.0, 15.0, 0.3)),
    ("claude-sonnet-5", Price::list(2.0, 10.0, 0.2)),
    ("claude-sonnet-5-5", Price::list(2.0, 10.0, 0.1)),
    ("claude-sonnet-5-6", Price::list(2.0, 10.0, 0.1)),
];

pub(crate) struct Claude;

impl Adapter for Claude {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        let mut settings = user_settings(&run.env)?;
        carry_env(&settings, &mut run.env);
        set_env(request, &mut run.env);
        settings.retain(|key, _| CARRIED_SETTINGS.contains(&key.as_str()));

        run.push(["-p", "--output-format", "stream-json", "--verbose"]);
        // The only source of token counts for a run that is killed.
        run.push(["--include-partial-messages"]);
        // `--safe-mode` alone would still run the branch's `apiKeyHelper` and apply its `env`.
        run.push(["--restricted", "--safe-mode", "--strict-mcp-config"]);
        run.push(["--permission-prompts", "none", "--max-turns", MAX_TURNS]);
        // Zero is a usage error.
        let budget = request.budget.max(Usd::from_micros(1)).dollars().to_string();
        run.push(["--max-budget-usd", &budget]);
        if !request.role.answers_freely() {
            run.push(["--json-schema", &lenient_schema(request.role).to_string()]);
        }
        run.push(request.model.into_iter().flat_map(|model| ["--model", model]));
        run.push(request.resume.into_iter().flat_map(|session| [CLI.resume, session]));
        run.push(request.effort.into_iter().flat_map(|effort| ["--effort", effort]));

        // A prompt that starts with a slash is run as a command, and "succeeds" with no model.
        let lead = if request.prompt.trim_start().starts_with('/') { "Your task:\n\n" } else { "" };
        let mut prompt = format!("{lead}{}", request.prompt);
        if request.role.may_edit() {
            run.push(["--tools", "Read,Grep,Glob,Edit,Write,Bash"]);
            run.push(["--permission-mode", "acceptEdits"]);
            // Not `--allowedTools`, which splits its value at commas and spaces.
            settings.insert("permissions".into(), json!({"allow": allow::rules(request.allow)}));
            prompt += &allow::instructions(request.allow);
        } else {
            // No Bash: even `git diff` can write, through `--output`.
            let tools = if request.role == Role::Ask { "" } else { "Read,Grep,Glob" };
            run.push(["--tools", tools, "--permission-mode", "dontAsk"]);
            run.push(["--no-session-persistence"]);
        }
        if !settings.is_empty() {
            let path = request.write_file("settings.json", &Value::from(settings).to_string())?;
            run.push(["--settings", &path]);
            run.secrets.push(path.into());
        }
        set_prompt(prompt, request.shared_prefix, run);
        run.args.extend_from_slice(&agent.args);
        // It reports its cost on SIGINT, and not on SIGTERM.
        run.stop = vec![
            (StopSignal::Int, Duration::from_secs(3)),
            (StopSignal::Term, Duration::from_secs(2)),
        ];
        Ok(())
    }

    fn stream(&self, _: &Env) -> Box<dyn Stream> {
        Box::<stream::Events>::default()
    }

    fn describe(&self, event: &Value) -> Option<String> {
        stream::describe(event)
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let version = prober.start(&["--version"]);
        let help = prober.start(&["--help"]);
        let status = prober.start(&["auth", "status"]);
        let settings = user_settings(&prober.env);
        let mut carried = Env::new();
        settings.iter().for_each(|settings| carry_env(settings, &mut carried));
        carried.retain(|name, _| !prober.agent.unset_env.contains(name));
        let key_in = |env: &Env| KEYS.iter().find(|key| env::var(env, key).is_some());
        // A key in the user's settings is their choice, and needs no warning.
        let has_own_key = key_in(&carried).is_some();
        let without_key = key_in(&prober.env).filter(|_| !has_own_key).map(|key| {
            let mut env = prober.env.clone();
            env.retain(|name, _| !KEYS.contains(&name.as_str()));
            (key, prober.start_in(&env, &["auth", "status"]))
        });

        let mut probe = Probe::default();
        probe.check_version(&CLI, version.wait(), help.wait(), NEEDED_FLAGS);
        if let Err(problem) = settings {
            probe.fail(problem);
        }
        let status = status.wait();
        probe.login = match login(&status) {
            // `auth status` takes ANTHROPIC_AUTH_TOKEN for a subscription's token.
            Login::Subscription if has_own_key || without_key.is_some() => Login::ApiKey,
            login => login,
        };
        match probe.login {
            Login::LoggedOut => {
                probe.logged_out("claude is not logged in".into(), CLI.login_cure())
            }
            Login::Unknown => probe.warnings.push(with_detail(
                "`claude auth status` did not tell whether you are logged in",
                &status.complaint(),
            )),
            _ => {}
        }
        if let (Login::ApiKey, Some((key, status))) = (probe.login, without_key)
            && login(&status.wait()) == Login::Subscription
        {
            probe.warn_of_key(prober.agent, key);
        }
        if prober.agent.passes(&["--settings"]) {
            probe.warnings.push(format!(
                "`--settings` in the `args` under [agents.{}] replaces rlctl's own, so that file \
                 must hold your login and allow the check",
                prober.agent.name
            ));
        }
        probe
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn prices(&self) -> &'static [(&'static str, Price)] {
        PRICES
    }

    fn default_model(&self, env: &Env) -> Option<String> {
        let settings = user_settings(env).unwrap_or_default();
        let mut env = env.clone();
        carry_env(&settings, &mut env);
        let configured = settings.get("model").and_then(Value::as_str);
        Some(env::var(&env, "ANTHROPIC_MODEL").or(configured).unwrap_or(DEFAULT_MODEL).into())
    }
}

/// Claude marks only the end of a prompt for the cache, so a shared start needs its own marker.
/// That is the last of the four that the API allows.
fn set_prompt(prompt: String, shared_prefix: Option<&str>, run: &mut Invocation) {
    let split = shared_prefix.and_then(|shared| Some((shared, prompt.strip_prefix(shared)?)));
    let Some((shared, rest)) = split else {
        run.stdin = prompt.into_bytes();
        return;
    };
    let blocks = json!([
        {"type": "text", "text": shared, "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": rest},
    ]);
    let message = json!({"type": "user", "message": {"role": "user", "content": blocks}});
    run.push(["--input-format", "stream-json"]);
    run.stdin = format!("{message}\n").into_bytes();
    // On a subscription its own markers last an hour, and the API allows none of those after ours.
    run.env.insert("CLAUDE_CODE_PROMPT_CACHE_TTL".into(), "5m".into());
}

fn user_settings(env: &Env) -> Result<Map<String, Value>, Problem> {
    let path =
        env::config_dir(env, "CLAUDE_CONFIG_DIR", ".claude").map(|d| d.join("settings.json"));
    read_settings(path, |text| match serde_json::from_str(text) {
        Ok(Value::Object(settings)) => Ok(settings),
        Ok(_) => Err("it is not a JSON object".into()),
        Err(error) => Err(error.to_string()),
    })
}

/// Applies the `env` of the user's settings as claude would, over the inherited variables. Passed
/// in `--settings`, it would also win over rlctl's variables and the agent's `env` and `unset_env`.
fn carry_env(settings: &Map<String, Value>, env: &mut Env) {
    for (name, value) in settings.get("env").and_then(Value::as_object).into_iter().flatten() {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => continue,
        };
        if !WITHHELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            env.insert(name.clone(), value);
        }
    }
}

fn set_env(request: &Request, env: &mut Env) {
    // A JavaScript timer that overflows 31 bits fires at once.
    let timeout = request.timeout.as_millis().min(i32::MAX as u128).to_string();
    let variables = [
        // A background command makes it linger after its result, and then give a second one.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        // An `@path` in a diff would inline that file.
        ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
        // A check that starts with `cd` must work a second time.
        ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
        ("BASH_DEFAULT_TIMEOUT_MS", &timeout),
        ("BASH_MAX_TIMEOUT_MS", &timeout),
    ];
    env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    if request.role != Role::Work {
        // They hold the latest commits, so each commit would void the prompt cache.
        env.insert("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS".into(), "1".into());
    }
    // By default it retries even a bad key for three minutes.
    env.entry("CLAUDE_CODE_MAX_RETRIES".into()).or_insert_with(|| "4".into());
}

fn login(status: &Output) -> Login {
    let status: Value = serde_json::from_str(&status.stdout).unwrap_or_default();
    let third_party = status["apiProvider"].as_str().is_some_and(|name| name != "firstParty");
    match (status["loggedIn"].as_bool(), status["authMethod"].as_str()) {
        (None, _) => Login::Unknown,
        (Some(false), _) => Login::LoggedOut,
        _ if third_party => Login::Provider,
        (_, Some("claude.ai" | "oauth_token")) => Login::Subscription,
        _ => Login::ApiKey,
    }
}
