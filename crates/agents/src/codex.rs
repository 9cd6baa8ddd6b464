//! The Codex CLI. The quirks noted here and in the submodules are those of 0.177.3.

mod config;
mod failure;
mod permissions;
mod session;
mod stream;
mod toolless;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::{Failure, FailureKind, Role};
use rlctl_process::{Signal, StopSignal};
use toml::{Table, Value};

use self::config::Config;
use self::permissions::Sandbox;
use crate::adapter::Adapter;
use crate::agent::path_argument;
use crate::cli::{Cli, ConventionPlaces, USUAL_EFFORTS};
use crate::env::{self, Env};
use crate::prober::{Output, Prober};
use crate::reader::Stream;
use crate::settings::{PathMap, strings};
use crate::text::with_detail;
use crate::{Agent, Invocation, Login, Price, Probe, Problem, ProblemKind, Request, schema};

/// Names its config folder.
const HOME_VARIABLE: &str = "CODEX_HOME";

static CLI: Cli = Cli {
    name: "codex",
    title: "Codex",
    tested: semver::Version::new(0, 177, 3),
    install: "npm install -g @openai/codex@latest",
    login: "codex login",
    resume: "resume",
    usage_errors: &["error: unexpected argument", "unknown configuration field"],
    // Each run has a cache key of its own.
    shares_prompt_cache: false,
    is_first_choice: true,
    efforts: USUAL_EFFORTS,
    prices: PRICES,
    model_aliases: &[],
    probes_sandbox: true,
    project_files: &[".codex/config.toml"],
    config_variables: &[HOME_VARIABLE],
    host_variables: &["CODEX_THREAD_ID"],
    session_id_variables: &["CODEX_SESSION_ID", "CODEX_THREAD_ID"],
    session_variables: &["CODEX_CI", "CODEX_SANDBOX*", "CODEX_TOOL_CALL_ID", "CODEX_VERSION"],
    project_dir_variable: None,
    stop_event_field: Some("turn_id"),
};

/// The flags that `exec --help` must show.
const NEEDED_FLAGS: &[&str] = &["--ignore-rules", "--json", "--output-schema"];

const MAX_PROMPT_CHARS: usize = 1 << 20;

/// Keeps the branch's AGENTS.md and skills out of the runs that review that branch.
const READ_ONLY_OVERRIDES: &[&str] =
    &["project_doc_max_bytes=0", "skills.include_instructions=false"];

/// The name of the permission profile that rlctl defines for a run.
const PROFILE: &str = "rlctl-run";

const SANDBOX_FLAGS: &[&str] = &["-s", "--sandbox", "--dangerously-bypass-approvals-and-sandbox"];

const SANDBOX_HINT: &str = "allow unprivileged user namespaces on this machine, so that \
                            `codex sandbox -- true` succeeds, or use another agent";

/// `exec` uses this before any stored login. It does not use OPENAI_API_KEY.
const API_KEY_VARIABLE: &str = "CODEX_API_KEY";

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
    // This price comes from two secondary sources, not from OpenAI.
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
        let config = Config::load(agent, &run.env)?;

        // No `--ephemeral`: the session file is the only source of tokens for a run that fails.
        run.push(["exec", "--json", "-C", &path_argument(request.worktree)?]);
        mark_untrusted(agent, request.worktree, run)?;
        if config.own["model_reasoning_effort"].is_null() && config.own["model_provider"].is_null()
        {
            // The default model would reason at `low`.
            set(run, "model_reasoning_effort", "high");
        }
        config.apply(run);
        run.push(request.model.into_iter().flat_map(|model| ["-m", model]));
        if let Some(effort) = request.effort {
            set(run, "model_reasoning_effort", effort);
        }
        if !request.role.may_edit() {
            run.push(READ_ONLY_OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
        }
        configure_sandbox(agent, &config, request, run)?;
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
        // `resume` comes after the flags. A resumed thread does not inherit them, so each run
        // passes them.
        if let Some(thread) = request.resume {
            let resume_point = session::ResumePoint::of(home(&run.env), thread);
            request.write_file(
                session::RESUME_POINT_FILE,
                &serde_json::json!(resume_point).to_string(),
            )?;
            run.push([CLI.resume, thread]);
        }
        run.push(["-"]);
        run.stdin = request.prompt.into();
        // SIGKILL to the Node wrapper would leave the binary running.
        run.stop = vec![StopSignal { signal: Signal::Term, grace: Duration::from_secs(2) }];
        Ok(())
    }

    fn stream(&self, env: &Env) -> Box<dyn Stream> {
        Box::new(stream::Events::new(home(env), env.get("TZ").cloned()))
    }

    fn describe(&self, event: &serde_json::Value) -> Option<String> {
        stream::describe(event)
    }

    /// Every run loads the AGENTS.md in codex's own folder by itself.
    fn convention_places(&self, agent: &Agent, env: &Env) -> ConventionPlaces {
        let mut names = vec!["AGENTS.override.md".into(), "AGENTS.md".into()];
        // A config that cannot be read is reported by the probe.
        if let Ok(config) = Config::load(agent, env) {
            names.extend(strings(&config.loaded["project_doc_fallback_filenames"]).map(Into::into));
        }
        ConventionPlaces { in_each_folder: vec![names], ..ConventionPlaces::default() }
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let version = prober.start(&["--version"]);
        let help = prober.start(&["exec", "--help"]);
        let status = prober.start(&["login", "status"]);
        // If the sandbox cannot start, every tool call fails but the run still reports success. The
        // test uses a built-in profile, because it runs in `/`, where codex refuses to expand the
        // globs of the user's profile.
        let profile = r#"default_permissions=":read-only""#;
        let sandbox = prober.start(&["sandbox", "-c", profile, "--", "true"]);

        let mut probe = Probe::default();
        probe.check_version(&CLI, version.wait(), help.wait(), NEEDED_FLAGS);
        match check_config(prober) {
            Ok(config) => {
                check_login(&mut probe, prober, &config.loaded, &status.wait());
                probe.warnings.extend(config.warnings(prober.agent));
                probe.not_applied = config.not_applied();
            }
            Err(problem) => probe.fail(problem),
        }
        check_sandbox(&mut probe, prober.agent, &sandbox.wait());
        probe
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn default_model(&self, agent: &Agent, env: &Env) -> Option<String> {
        let own = Config::load(agent, env).map(|config| config.own).unwrap_or_default();
        Some(own["model"].as_str().unwrap_or(DEFAULT_MODEL).into())
    }
}

fn home(env: &Env) -> Option<PathBuf> {
    env::config_dir(env, HOME_VARIABLE, ".codex")
}

fn set(run: &mut Invocation, key: &str, value: impl Into<Value>) {
    run.push(["-c", &format!("{key}={}", value.into())]);
}

/// Marks the worktree as untrusted. Otherwise it would inherit its repository's trust, and codex
/// would start the branch's MCP servers.
fn mark_untrusted(agent: &Agent, worktree: &Path, run: &mut Invocation) -> Result<(), Failure> {
    // An inline table, because `-c` splits its key at every dot, quoted or not.
    let mut projects = Table::new();
    let spellings = [worktree.to_owned()].into_iter().chain(worktree.canonicalize());
    // A run in place would also load the config of each folder above its own.
    for path in spellings.chain(agent.project.folders.clone()) {
        projects.insert(path_argument(&path)?, toml::toml! { trust_level = "untrusted" }.into());
    }
    set(run, "projects", projects);
    Ok(())
}

/// Chooses the sandbox, and whether the user's rules about commands are loaded.
fn configure_sandbox(
    agent: &Agent,
    config: &Config,
    request: &Request,
    run: &mut Invocation,
) -> Result<(), Problem> {
    // Codex rejects a repeated flag, so rlctl omits its sandbox flag if the user passes one.
    let has_own_sandbox = agent.has_any_flag(SANDBOX_FLAGS);
    // An `allow` rule would run its command outside the sandbox. Only a profile prevents that.
    if has_own_sandbox || config.forbidding_rules.is_none() {
        run.push(["--ignore-rules"]);
    }
    if has_own_sandbox {
        return Ok(());
    }
    let mut paths = PathMap::new(&agent.project, request.worktree);
    paths.originals.extend(request.hidden_copies.iter().flat_map(|folder| folder.canonicalize()));
    match Sandbox::new(&paths, &run.env).profile(config, request.role)? {
        Some(profile) => {
            set(run, "default_permissions", PROFILE);
            set(run, &format!("permissions.{PROFILE}"), profile);
        }
        None if request.role.may_edit() => run.push(["-s", "workspace-write"]),
        None => run.push(["-s", "read-only"]),
    }
    Ok(())
}

/// Loads the config, and finds any fault in its permission profiles before a run would.
fn check_config(prober: &Prober) -> Result<Config, Problem> {
    let config = Config::load(prober.agent, &prober.env)?;
    let paths = PathMap::new(&prober.agent.project, Path::new("/"));
    Sandbox::new(&paths, &prober.env).profile(&config, Role::Fix)?;
    Ok(config)
}

fn check_login(probe: &mut Probe, prober: &Prober, config: &serde_json::Value, status: &Output) {
    let Prober { agent, env, .. } = prober;
    if agent.has_any_flag(&["--oss"]) || agent.args.iter().any(|arg| arg.contains("model_provider"))
    {
        // The arguments may choose a provider that the config does not name.
        return;
    }
    if let Some(name) = config["model_provider"].as_str()
        && name != "openai"
    {
        let provider = &config["model_providers"][name];
        let key = provider["env_key"].as_str();
        if let Some(key) = key.filter(|key| env::var(env, key).is_none()) {
            let message = format!("codex's provider `{name}` needs {key}, which is not set");
            return probe.logged_out(message, format!("export {key}"));
        }
        if key.is_some() || provider["requires_openai_auth"] != true {
            probe.login = Login::Provider;
            return;
        }
    }
    // `login status` prints to stderr, and ignores CODEX_API_KEY.
    let subscribed = status.code == Some(0) && status.stderr.contains("ChatGPT");
    if env::var(env, API_KEY_VARIABLE).is_some() {
        probe.login = Login::ApiKey;
        if subscribed {
            probe.warn_key_overrides_subscription(agent, API_KEY_VARIABLE);
        }
    } else if status.code == Some(0) {
        probe.login = if subscribed { Login::Subscription } else { Login::ApiKey };
    } else if status.stderr.contains("Not logged in") {
        let hint = format!("{}, or export {API_KEY_VARIABLE}", CLI.login_hint());
        probe.logged_out("codex is not logged in".into(), hint);
    } else {
        let warning = "`codex login status` did not tell whether you are logged in";
        probe.warnings.push(with_detail(warning, &status.stderr_summary()));
    }
}

fn check_sandbox(probe: &mut Probe, agent: &Agent, trial: &Output) {
    if agent.has_any_flag(SANDBOX_FLAGS) {
        return probe.warnings.push(format!(
            "`args` under [agents.{}] choose the sandbox of every role, so codex may not keep \
             its reviewers read-only, and ignores your permission profiles and rules",
            agent.name
        ));
    }
    match trial.code {
        Some(0) => {}
        // No answer, or the usage error of a version whose `sandbox` takes other arguments.
        None | Some(2) => {
            probe
                .warnings
                .push(with_detail("cannot test codex's sandbox", &trial.stderr_summary()));
        }
        Some(_) => probe.fail(sandbox_problem(&trial.stderr_summary())),
    }
}

fn sandbox_problem(sandbox_error: &str) -> Problem {
    Problem {
        kind: ProblemKind::Sandbox,
        message: with_detail("codex's sandbox cannot start", sandbox_error),
        hint: SANDBOX_HINT.into(),
    }
}
