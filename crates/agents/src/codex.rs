//! The Codex CLI. The quirks noted here and in the submodules are those of 0.177.3.

mod failure;
mod session;
mod stream;
mod toolless;

use std::path::PathBuf;
use std::time::Duration;

use rlctl_engine::{Failure, FailureKind, Role};
use toml::{Table, Value};

use crate::adapter::{Adapter, Cli, Version};
use crate::agent::{path_argument, read_settings};
use crate::env::{self, Env};
use crate::prober::{Output, Prober};
use crate::reader::Stream;
use crate::text::with_detail;
use crate::{
    Agent, Invocation, Login, Price, Probe, Problem, ProblemKind, Request, StopSignal, schema,
};

const CLI: Cli = Cli {
    name: "codex",
    tested: Version(0, 177, 3),
    install: "npm install -g @openai/codex@latest",
    login: "codex login",
    resume: "resume",
    refusals: &["error: unexpected argument", "unknown configuration field"],
    // Each run has a cache key of its own.
    shares_prompt_cache: false,
};

/// The flags that `exec --help` must show.
const NEEDED_FLAGS: &[&str] =
    &["--ignore-rules", "--ignore-user-config", "--json", "--output-schema"];

const MAX_PROMPT_CHARS: usize = 1 << 20;

/// Overrides for every role.
const OVERRIDES: &[&str] = &[
    r#"approval_policy="never""#,
    // A sub-agent's tokens are left out of the usage.
    "agents.enabled=false",
    r#"web_search="disabled""#,
    "features.hooks=false",
    "features.apps=false",
    "features.plugins=false",
    // Or it waits for the network for ever.
    "features.unbounded_connection_retries=false",
    // Debian's /etc/profile replaces PATH, so a login shell would not find the check's tools.
    "allow_login_shell=false",
    // Keeps `*KEY*` and `*TOKEN*` variables from the commands that it runs.
    "shell_environment_policy.ignore_default_excludes=false",
];

/// The branch's AGENTS.md and skills must not instruct those who judge it.
const READ_ONLY_OVERRIDES: &[&str] =
    &["project_doc_max_bytes=0", "skills.include_instructions=false"];

/// The keys that outlive `--ignore-user-config`. They go in argv, so none may hold a secret.
const CARRIED_KEYS: &[&str] = &[
    "cli_auth_credentials_store",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model",
    "model_reasoning_effort",
];

/// The user's own opt-outs, which outlive `--ignore-user-config` as well.
const CARRIED_SWITCHES: &[&str] = &["analytics", "feedback"];

/// With any of these, the user's config says where requests go.
const PROVIDER_KEYS: &[&str] =
    &["chatgpt_base_url", "model_provider", "model_providers", "openai_base_url"];

const PROFILE_FLAGS: &[&str] = &["-p", "--profile"];
const SANDBOX_FLAGS: &[&str] = &["-s", "--sandbox", "--dangerously-bypass-approvals-and-sandbox"];

const SANDBOX_CURE: &str = "allow unprivileged user namespaces on this machine, so that \
                            `codex sandbox -- true` succeeds, or use another agent";

/// `exec` uses this before any stored login. It does not use OPENAI_API_KEY.
const KEY: &str = "CODEX_API_KEY";

const DEFAULT_MODEL: &str = "gpt-6.3-astra";

/// OpenAI's standard short-context prices, as of November 2026.
const PRICES: &[(&str, Price)] = &[
    ("gpt-5.3-codex", Price::list(1.75, 14.0, 0.175)),
    ("gpt-5.4", Price::list(2.5, 15.0, 0.25)),
    ("gpt-5.5", Price::list(5.0, 30.0, 0.5)),
    ("gpt-5.6-sol", Price::list(4.0, 20.0, 0.4)),
    ("gpt-6-astra", Price::list(10.0, 50.0, 1.0)),
    ("gpt-6-luna", Price::list(0.1, 0.5, 0.01)),
    ("gpt-6.1-sol", Price::list(2.0, 10.0, 0.1)),
    ("gpt-6.1-terra", Price::list(1.0, 5.0, 0.05)),
    ("gpt-6.2-astra", Price::list(8.0, 40.0, 0.4)),
    ("gpt-6.2-sol", Price::list(2.0, 10.0, 0.1)),
    // From two second-hand sources.
    ("gpt-6.3-astra", Price::list(8.0, 40.0, 0.4)),
];

pub(crate) struct Codex;

impl Adapter for Codex {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        let length = request.prompt.chars().count();
        if length > MAX_PROMPT_CHARS {
            return Err(Failure::new(
                FailureKind::TooLong,
                format!(
                    "the prompt has {length} characters and codex takes {MAX_PROMPT_CHARS}; \
                 review a smaller change, or leave files out with `exclude`"
                ),
            ));
        }
        let config = user_config(&run.env)?;

        // An `allow` rule would run its command outside the sandbox. No `--ephemeral`: the session
        // file is the only source of tokens for a run that fails.
        run.push(["exec", "--json", "--ignore-rules", "-C", &path_argument(request.worktree)?]);
        let has_provider = PROVIDER_KEYS.iter().any(|key| config.contains_key(*key));
        if has_provider || agent.passes(PROFILE_FLAGS) {
            confine_config(&config, request, run)?;
        } else {
            replace_config(&config, run);
        }
        run.push(OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
        run.push(request.model.into_iter().flat_map(|model| ["-m", model]));
        if let Some(effort) = request.effort {
            set(run, "model_reasoning_effort", effort);
        }
        if !request.role.may_edit() {
            run.push(READ_ONLY_OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
        }
        // A repeated flag is a usage error, so ours yields to the user's.
        if !agent.passes(SANDBOX_FLAGS) {
            run.push(["-s", if request.role.may_edit() { "workspace-write" } else { "read-only" }]);
        }
        if request.role == Role::Ask {
            toolless::prepare(agent, request, run)?;
        }
        if !request.role.answers_freely() {
            let schema = request.write_file("schema.json", &schema(request.role).to_string())?;
            run.push(["--output-schema", &schema]);
        }
        run.args.extend_from_slice(&agent.args);
        if matches!(request.role, Role::Work | Role::Verify) {
            // A loop that works in place may have no repository.
            run.push(["--skip-git-repo-check"]);
        }
        // After the flags, which a resumed thread does not inherit.
        if let Some(thread) = request.resume {
            let past = session::Past::of(home(&run.env), thread);
            request.write_file(session::PAST, &serde_json::json!(past).to_string())?;
            run.push([CLI.resume, thread]);
        }
        run.push(["-"]);
        run.stdin = request.prompt.into();
        // SIGKILL to the Node wrapper would leave the binary running.
        run.stop = vec![(StopSignal::Term, Duration::from_secs(2))];
        Ok(())
    }

    fn stream(&self, env: &Env) -> Box<dyn Stream> {
        Box::new(stream::Events::new(home(env), env.get("TZ").cloned()))
    }

    fn describe(&self, event: &serde_json::Value) -> Option<String> {
        stream::describe(event)
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let version = prober.start(&["--version"]);
        let help = prober.start(&["exec", "--help"]);
        let status = prober.start(&["login", "status"]);
        // Without its sandbox every tool fails, and yet the run "succeeds".
        let sandbox = prober.start(&["sandbox", "--", "true"]);

        let mut probe = Probe::default();
        probe.check_version(&CLI, version.wait(), help.wait(), NEEDED_FLAGS);
        match user_config(&prober.env) {
            Ok(config) => check_login(&mut probe, prober, &config, &status.wait()),
            Err(problem) => probe.fail(problem),
        }
        check_sandbox(&mut probe, prober.agent, &sandbox.wait());
        probe
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn prices(&self) -> &'static [(&'static str, Price)] {
        PRICES
    }

    fn default_model(&self, env: &Env) -> Option<String> {
        let config = user_config(env).unwrap_or_default();
        Some(config.get("model").and_then(Value::as_str).unwrap_or(DEFAULT_MODEL).into())
    }
}

fn home(env: &Env) -> Option<PathBuf> {
    env::config_dir(env, "CODEX_HOME", ".codex")
}

fn user_config(env: &Env) -> Result<Table, Problem> {
    read_settings(home(env).map(|home| home.join("config.toml")), |text| {
        // The error's own `Display` quotes the line, which may hold a secret.
        text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })
    })
}

fn set(run: &mut Invocation, key: &str, value: impl Into<Value>) {
    run.push(["-c", &format!("{key}={}", value.into())]);
}

/// Ignores the user's config, and with it the trust that would load the branch's.
fn replace_config(config: &Table, run: &mut Invocation) {
    run.push(["--ignore-user-config"]);
    // The default model would reason at `low`. Of two values for one key, the later counts.
    set(run, "model_reasoning_effort", "high");
    for key in CARRIED_KEYS {
        if let Some(value) = config.get(*key) {
            set(run, key, value.clone());
        }
    }
    for key in CARRIED_SWITCHES {
        if let Some(enabled) = config.get(*key).and_then(|table| table.get("enabled")) {
            set(run, &format!("{key}.enabled"), enabled.clone());
        }
    }
}

/// Keeps the user's config, since a provider's URL, headers and tokens cannot go in argv, and
/// turns off the parts of it that act outside the sandbox or widen it.
fn confine_config(config: &Table, request: &Request, run: &mut Invocation) -> Result<(), Failure> {
    // Inline tables, because `-c` splits its key at every dot, quoted or not.
    let entry = |name: String, key: &str, value: Value| {
        (name, Value::from(Table::from_iter([(key.to_owned(), value)])))
    };
    // A worktree would inherit its repository's trust, and run the branch's MCP servers.
    let mut projects = Table::new();
    for path in [request.worktree.to_owned()].into_iter().chain(request.worktree.canonicalize()) {
        projects.extend([entry(path_argument(&path)?, "trust_level", "untrusted".into())]);
    }
    set(run, "projects", projects);
    if let Some(servers) = config.get("mcp_servers").and_then(Value::as_table) {
        let off = servers.keys().map(|name| entry(name.clone(), "enabled", false.into()));
        set(run, "mcp_servers", off.collect::<Table>());
    }
    run.push(["-c", "notify=[]"]);
    run.push(["-c", "sandbox_workspace_write.writable_roots=[]"]);
    run.push(["-c", "sandbox_workspace_write.network_access=false"]);
    Ok(())
}

fn check_login(probe: &mut Probe, prober: &Prober, config: &Table, status: &Output) {
    let Prober { agent, env, .. } = prober;
    if agent.passes(PROFILE_FLAGS)
        || agent.passes(&["--oss"])
        || agent.args.iter().any(|arg| arg.contains("model_provider"))
    {
        // The arguments may choose a provider that the config does not name.
        return;
    }
    if let Some(name) = config.get("model_provider").and_then(Value::as_str)
        && name != "openai"
    {
        let field = |key| config.get("model_providers")?.get(name)?.get(key);
        let key = field("env_key").and_then(Value::as_str);
        if let Some(key) = key.filter(|key| env::var(env, key).is_none()) {
            let message = format!("codex's provider `{name}` needs {key}, which is not set");
            return probe.logged_out(message, format!("export {key}"));
        }
        if key.is_some() || field("requires_openai_auth").and_then(Value::as_bool) != Some(true) {
            probe.login = Login::Provider;
            return;
        }
    }
    // `login status` answers on stderr, and knows nothing of the variable.
    let subscribed = status.code == Some(0) && status.stderr.contains("ChatGPT");
    if env::var(env, KEY).is_some() {
        probe.login = Login::ApiKey;
        if subscribed {
            probe.warn_of_key(agent, KEY);
        }
    } else if status.code == Some(0) {
        probe.login = if subscribed { Login::Subscription } else { Login::ApiKey };
    } else if status.stderr.contains("Not logged in") {
        let cure = format!("{}, or export {KEY}", CLI.login_cure());
        probe.logged_out("codex is not logged in".into(), cure);
    } else {
        let warning = "`codex login status` did not tell whether you are logged in";
        probe.warnings.push(with_detail(warning, &status.complaint()));
    }
}

fn check_sandbox(probe: &mut Probe, agent: &Agent, trial: &Output) {
    if agent.passes(SANDBOX_FLAGS) {
        return probe.warnings.push(format!(
            "`args` under [agents.{}] choose the sandbox of every role, so codex may not keep \
             its reviewers read-only",
            agent.name
        ));
    }
    match trial.code {
        Some(0) => {}
        // No answer, or the usage error of a version whose `sandbox` takes other arguments.
        None | Some(2) => {
            probe.warnings.push(with_detail("cannot test codex's sandbox", &trial.complaint()));
        }
        Some(_) => probe.fail(sandbox_problem(&trial.complaint())),
    }
}

fn sandbox_problem(complaint: &str) -> Problem {
    Problem {
        kind: ProblemKind::Sandbox,
        message: with_detail("codex's sandbox cannot start", complaint),
        cure: SANDBOX_CURE.into(),
    }
}
