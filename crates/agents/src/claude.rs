//! Claude Code. The quirks noted here and in the submodules are those of 2.1.358.

mod allow;
mod denials;
mod deny;
mod headers;
mod sandbox;
mod scrub;
mod settings;
mod stream;

use std::path::PathBuf;
use std::time::Duration;

use rlctl_engine::{Failure, Role, Usd};
use rlctl_process::{Signal, StopSignal};
use serde_json::{Value, json};

use self::settings::Settings;
use crate::adapter::Adapter;
use crate::cli::{Cli, ConventionPlaces, USUAL_EFFORTS};
use crate::env::{self, Env};
use crate::prober::{Output, Prober};
use crate::reader::Stream;
use crate::schema::lenient_schema;
use crate::settings::{PathMap, set};
use crate::text::with_detail;
use crate::{Agent, Invocation, Login, Price, Probe, Request};

/// Names its config folder.
const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

static CLI: Cli = Cli {
    name: "claude",
    title: "Claude Code",
    tested: semver::Version::new(2, 1, 358),
    install: "npm install -g @anthropic-ai/claude-code@latest",
    login: "claude auth login",
    resume: "--resume",
    usage_errors: &["error: unknown option", "is invalid. Allowed choices"],
    shares_prompt_cache: true,
    is_first_choice: true,
    efforts: USUAL_EFFORTS,
    prices: PRICES,
    model_aliases: &["opus", "sonnet", "haiku"],
    probes_sandbox: false,
    project_files: &[".claude/settings.json", ".claude/settings.local.json"],
    config_variables: &[HOME_VARIABLE],
    host_variables: &["CLAUDECODE", "CLAUDE_PROJECT_DIR"],
    session_id_variables: &["CLAUDE_CODE_SESSION_ID"],
    // Not `CLAUDE_*`, which would also match the variables of a login or a provider.
    session_variables: &[
        "AI_AGENT",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_*",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_EFFORT",
        "CLAUDE_ENV_FILE",
        "CLAUDE_PID",
        "CLAUDE_PLUGIN_*",
    ],
    project_dir_variable: Some("CLAUDE_PROJECT_DIR"),
    stop_event_field: None,
};

/// Where an administrator keeps the settings for all users.
const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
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

/// A fallback limit for providers that report no cost. Normally the budget or the timeout ends a
/// run long before it.
const MAX_TURNS: &str = "500";

/// Variables that every run has, whatever the user's settings say.
const FIXED_VARIABLES: [(&str, &str); 3] = [
    // A background command keeps claude running after its result, and causes a second result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // An `@path` in a diff would inline that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    // Resets the shell's folder after each command, so a check that starts with `cd` can run twice.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
];

/// These are set to the run's time limit.
const TIMEOUT_VARIABLES: [&str; 2] = ["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"];

/// If either is set, claude uses it instead of a subscription login, without a warning.
const API_KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];

/// The default with an API key. A subscription may default to a cheaper model.
const DEFAULT_MODEL: &str = "claude-opus-5-6";

/// The prices from which the CLI computes its own cost figure.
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
        let user_settings = Settings::load(agent, &run.env)?;
        user_settings.forward_env(&mut run.env);
        set_env(request, &mut run.env);
        agent.apply_env_overrides(&mut run.env);
        if let Some(helper) = user_settings.headers_helper() {
            headers::add(agent, &helper, &mut run.env)?;
        }
        let paths = PathMap::new(&agent.project, request.worktree);
        let home = env::var(&run.env, "HOME").map(PathBuf::from);
        let denied = deny::Rules::new(&user_settings.layers, &paths, home.as_deref());
        let mut settings = user_settings.forwarded();

        run.push(["-p", "--output-format", "stream-json", "--verbose"]);
        // The only source of token counts for a run that is killed.
        run.push(["--include-partial-messages"]);
        if !denied.arguments.is_empty() {
            run.push(["--disallowedTools"]);
            run.args.extend(denied.arguments);
        }
        if !denied.in_file.is_empty() {
            set(&mut settings, "permissions.deny", json!(denied.in_file));
        }
        // `--safe-mode` alone would still run the branch's `apiKeyHelper` and apply its `env`.
        run.push(["--restricted", "--safe-mode", "--strict-mcp-config"]);
        run.push(["--permission-prompts", "none", "--max-turns", MAX_TURNS]);
        // Claude rejects a budget of zero.
        let budget = request.budget.max(Usd::from_micros(1)).dollars().to_string();
        run.push(["--max-budget-usd", &budget]);
        if !request.role.answers_freely() {
            run.push(["--json-schema", &lenient_schema(request.role).to_string()]);
        }
        run.push(request.model.into_iter().flat_map(|model| ["--model", model]));
        run.push(request.resume.into_iter().flat_map(|session| [CLI.resume, session]));
        run.push(request.effort.into_iter().flat_map(|effort| ["--effort", effort]));

        // Claude runs a prompt that starts with `/` as a slash command, without calling the model.
        let prefix =
            if request.prompt.trim_start().starts_with('/') { "Your task:\n\n" } else { "" };
        let mut prompt = format!("{prefix}{}", request.prompt);
        if request.role.may_edit() {
            run.push(["--tools", "Read,Grep,Glob,Edit,Write,Bash"]);
            run.push(["--permission-mode", "acceptEdits"]);
            let mut allowed = allow::rules(&[request.allow, request.test_runners].concat());
            if run.env.get(scrub::VARIABLE).is_some_and(|value| scrub::is_on(value)) {
                allowed.push(scrub::EDIT_RULE.into());
                run.placeholders = scrub::placeholders(request.worktree);
            }
            // Not `--allowedTools`, which splits its value at commas and spaces.
            set(&mut settings, "permissions.allow", allowed);
            if let Some(sandbox) = sandbox::merged(&user_settings.layers, &paths, home.as_deref()) {
                settings["sandbox"] = sandbox;
            }
            prompt += &allow::instructions(request.allow, request.test_runners);
        } else {
            // No Bash: even `git diff` can write, through `--output`.
            let tools = if request.role == Role::Ask { "" } else { "Read,Grep,Glob" };
            run.push(["--tools", tools, "--permission-mode", "dontAsk"]);
            run.push(["--no-session-persistence"]);
        }
        if settings != json!({}) {
            let path = request.write_file("settings.json", &settings.to_string())?;
            run.push(["--settings", &path]);
            run.secrets.push(path.into());
        }
        set_prompt(prompt, request.shared_prefix, run);
        run.args.extend_from_slice(&agent.args);
        // It reports its cost on SIGINT, and not on SIGTERM.
        run.stop = vec![
            StopSignal { signal: Signal::Int, grace: Duration::from_secs(3) },
            StopSignal { signal: Signal::Term, grace: Duration::from_secs(2) },
        ];
        Ok(())
    }

    fn stream(&self, _: &Env) -> Box<dyn Stream> {
        Box::<stream::Events>::default()
    }

    fn describe(&self, event: &Value) -> Option<String> {
        stream::describe(event)
    }

    fn convention_places(&self, _: &Agent, env: &Env) -> ConventionPlaces {
        let in_each_folder = ["CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules", "CLAUDE.local.md"];
        let mut for_all_projects = vec![PathBuf::from(MANAGED_FOLDER).join("CLAUDE.md")];
        if let Some(folder) = env::config_dir(env, HOME_VARIABLE, ".claude") {
            for_all_projects.extend([folder.join("CLAUDE.md"), folder.join("rules")]);
        }
        ConventionPlaces {
            in_each_folder: in_each_folder.map(|path| vec![path.into()]).into(),
            looks_above_repository: true,
            for_all_projects,
        }
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let version = prober.start(&["--version"]);
        let help = prober.start(&["--help"]);
        let settings = Settings::load(prober.agent, &prober.env);
        let mut forwarded = Env::new();
        settings.iter().for_each(|settings| settings.forward_env(&mut forwarded));
        let mut env = prober.env.clone();
        env.extend(forwarded.clone());
        prober.agent.apply_env_overrides(&mut env);
        // `auth status` needs no scrubbing, which would leave empty files in its folder.
        env.insert(scrub::VARIABLE.into(), "0".into());
        let status = prober.start_in(&env, &["auth", "status"]);
        forwarded.retain(|name, _| !prober.agent.unset_env.contains(name));
        let key_in = |env: &Env| API_KEY_VARIABLES.iter().find(|key| env::var(env, key).is_some());
        // A key in the user's settings is their choice, and needs no warning.
        let has_own_key = key_in(&forwarded).is_some();
        let without_key = key_in(&prober.env).filter(|_| !has_own_key).map(|key| {
            env.retain(|name, _| !API_KEY_VARIABLES.contains(&name.as_str()));
            (key, prober.start_in(&env, &["auth", "status"]))
        });

        let mut probe = Probe::default();
        probe.check_version(&CLI, version.wait(), help.wait(), NEEDED_FLAGS);
        let mut has_key_helper = false;
        match settings {
            Ok(settings) => {
                has_key_helper = settings.forwarded()["apiKeyHelper"]
                    .as_str()
                    .is_some_and(|command| !command.is_empty());
                probe.warnings.extend(settings.warnings());
                probe.not_applied = settings.not_applied();
            }
            Err(problem) => probe.fail(problem),
        }
        let status = status.wait();
        probe.login = match login(&status) {
            // `auth status` mistakes ANTHROPIC_AUTH_TOKEN for a subscription's token.
            Login::Subscription if has_own_key || without_key.is_some() => Login::ApiKey,
            // `auth status` does not see a helper in a project's settings.
            Login::Subscription | Login::LoggedOut if has_key_helper => Login::ApiKey,
            login => login,
        };
        match probe.login {
            Login::LoggedOut => {
                probe.logged_out("claude is not logged in".into(), CLI.login_hint())
            }
            Login::Unknown => probe.warnings.push(with_detail(
                "`claude auth status` did not tell whether you are logged in",
                &status.stderr_summary(),
            )),
            _ => {}
        }
        if let (Login::ApiKey, Some((key, status))) = (probe.login, without_key)
            && login(&status.wait()) == Login::Subscription
        {
            probe.warn_key_overrides_subscription(prober.agent, key);
        }
        if prober.agent.has_any_flag(&["--settings"]) {
            probe.warnings.push(format!(
                "`--settings` in the `args` under [agents.{}] replaces rlctl's own, so that file \
                 must hold your login, your sandbox and your deny rules for commands, and allow \
                 the check",
                prober.agent.name
            ));
        }
        probe
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn default_model(&self, agent: &Agent, env: &Env) -> Option<String> {
        let settings = Settings::load(agent, env).ok();
        let mut env = env.clone();
        settings.iter().for_each(|settings| settings.forward_env(&mut env));
        let forwarded = settings.map(|settings| settings.forwarded()).unwrap_or_default();
        let configured = forwarded["model"].as_str();
        Some(env::var(&env, "ANTHROPIC_MODEL").or(configured).unwrap_or(DEFAULT_MODEL).into())
    }
}

/// Claude puts a cache breakpoint only at the end of a prompt, so a shared prefix needs its own.
/// The API allows four breakpoints, and this uses the last free one.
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
    // On a subscription, claude's own breakpoints have a one-hour TTL. The API rejects those after
    // a five-minute one like ours.
    run.env.insert("CLAUDE_CODE_PROMPT_CACHE_TTL".into(), "5m".into());
}

fn set_env(request: &Request, env: &mut Env) {
    // A JavaScript timer that overflows 31 bits fires at once.
    let timeout = request.timeout.as_millis().min(i32::MAX as u128).to_string();
    env.extend(TIMEOUT_VARIABLES.map(|name| (name.to_owned(), timeout.clone())));
    env.extend(FIXED_VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
    if !request.role.may_edit() {
        // A read-only run has no shell, so scrubbing is not needed. The empty files that it creates
        // would count as edits and invalidate the answer.
        env.insert(scrub::VARIABLE.into(), "0".into());
    }
    if request.role != Role::Work {
        // The git instructions list the latest commits, so each commit would invalidate the prompt
        // cache.
        env.insert("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS".into(), "1".into());
    }
    // By default it retries even a bad key for three minutes.
    env.entry("CLAUDE_CODE_MAX_RETRIES".into()).or_insert_with(|| "4".into());
}

fn is_set_for_each_run(variable: &str) -> bool {
    TIMEOUT_VARIABLES.contains(&variable)
        || FIXED_VARIABLES.iter().any(|(name, _)| *name == variable)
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
