//! The Gemini CLI, over ACP. The quirks noted here and in the submodules are those of 0.72.0.
//!
//! Its headless mode would rewrite each `@` in a diff, and needs the branch to be trusted.

mod chats;
mod policy;

use std::path::PathBuf;

use jiff::Timestamp;
use rlctl_engine::{Failure, FailureKind, Tokens};
use serde_json::Value;

use self::chats::Chats;
use crate::acp::bridge::Grant;
use crate::acp::run_through_bridge;
use crate::acp::stream::{self, Profile};
use crate::adapter::Adapter;
use crate::allowed_commands::AllowedCommands;
use crate::cli::{Cli, ConventionPlaces, USUAL_EFFORTS};
use crate::env::{self, Env};
use crate::prober::Prober;
use crate::reader::Stream;
use crate::{Agent, Invocation, Login, Price, Probe, Request};

static CLI: Cli = Cli {
    name: "gemini",
    title: "Gemini CLI",
    tested: semver::Version::new(0, 72, 0),
    install: "npm install -g @google/gemini-cli@latest",
    login: "gemini",
    resume: "--resume",
    usage_errors: &["Unknown argument"],
    shares_prompt_cache: false,
    is_first_choice: false,
    // It has no flag for the effort, so each of these is ignored.
    efforts: USUAL_EFFORTS,
    prices: PRICES,
    model_aliases: &[],
    probes_sandbox: false,
    project_files: &[".gemini/settings.json"],
    config_variables: &[HOME_VARIABLE],
    host_variables: &["GEMINI_CLI"],
    session_id_variables: &[],
    session_variables: &["GEMINI_CLI_IDE_*"],
    project_dir_variable: None,
    stop_event_field: None,
};

/// Names the folder that holds `.gemini`.
const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
/// If it is `false`, none of the branch's settings, hooks or instructions are loaded.
const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

const DEFAULT_MODEL: &str = "gemini-2.5-pro";

/// Google's prices for prompts of up to 200,000 tokens.
const PRICES: &[(&str, Price)] = &[
    ("gemini-2.5-flash-lite", Price::list(0.1, 0.4, 0.01)),
    ("gemini-2.5-flash", Price::list(0.3, 2.5, 0.03)),
    ("gemini-2.5-pro", Price::list(1.25, 10.0, 0.125)),
    ("gemini-3-flash-preview", Price::list(0.5, 3.0, 0.05)),
    ("gemini-3-pro-preview", Price::list(2.0, 12.0, 0.2)),
];

pub(crate) struct Gemini;

impl Adapter for Gemini {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        agent.require_own_variables(&[TRUST_VARIABLE])?;
        run.env.insert(TRUST_VARIABLE.into(), "false".into());
        // Otherwise it starts itself a second time, which takes seconds.
        run.env.insert("GEMINI_CLI_NO_RELAUNCH".into(), "true".into());
        let commands = AllowedCommands::of(request)?;
        let policy = policy::of_run(request.role, &commands, home(&run.env).as_deref())?;
        let policy = request.write_file("policy.toml", &policy.to_string())?;
        let model = request.model.map_or_else(|| default_model(&run.env), String::from);

        run.push(["--acp", "--model", &model, "--policy", &policy]);
        run.push(["--extensions", "none", "--allowed-mcp-server-names", "none"]);
        run.args.extend_from_slice(&agent.args);
        // The policy allows all that the role may do.
        run_through_bridge(request, &commands.instructions, Grant::Nothing, run)
    }

    fn stream(&self, env: &Env) -> Box<dyn Stream> {
        Box::new(stream::Events::new(GeminiProfile { chats: home(env).map(Chats::new) }))
    }

    fn describe(&self, event: &Value) -> Option<String> {
        stream::describe(event)
    }

    /// Every run loads the GEMINI.md in its own folder by itself.
    fn convention_places(&self, _: &Agent, _: &Env) -> ConventionPlaces {
        let in_each_folder = vec![vec!["GEMINI.md".into()]];
        ConventionPlaces { in_each_folder, ..ConventionPlaces::default() }
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let Prober { agent, env, .. } = prober;
        let mut probe = Probe::default();
        probe.check_version_alone(&CLI, prober.start(&["--version"]).wait());
        probe.warn_of_unread_project_files(agent);
        if let Err(problem) = agent.require_own_variables(&[TRUST_VARIABLE]) {
            probe.fail(problem);
        }
        let settings = settings(env).inspect_err(|error| {
            probe.warnings.push(format!(
                "rlctl cannot read gemini's settings.json, as with comments in it ({error}), so it \
                 does not use the model there; set `model` under [agents.{}]",
                agent.name
            ));
        });
        let may_have_login = home(env).is_some_and(|home| home.join(".env").exists())
            || settings.map_or(true, |own| own["security"]["auth"]["selectedType"].is_string());
        if ["GEMINI_API_KEY", "GOOGLE_API_KEY"].iter().any(|key| env::var(env, key).is_some()) {
            probe.login = Login::ApiKey;
        } else if !may_have_login {
            let hint = format!("{}, or export GEMINI_API_KEY", CLI.login_hint());
            probe.logged_out(format!("{} is not logged in", agent.name), hint);
        }
        probe
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }

    fn default_model(&self, _: &Agent, env: &Env) -> Option<String> {
        Some(default_model(env))
    }
}

/// The `.gemini` folder.
fn home(env: &Env) -> Option<PathBuf> {
    let above = env::var(env, HOME_VARIABLE).or(env::var(env, "HOME"))?;
    Some(PathBuf::from(above).join(".gemini"))
}

/// Null if the user has none.
fn settings(env: &Env) -> serde_json::Result<Value> {
    let text = home(env).and_then(|home| std::fs::read(home.join("settings.json")).ok());
    text.map_or(Ok(Value::Null), |text| serde_json::from_slice(&text))
}

/// The user's model, unless that is `auto`, which makes calls whose tokens it does not report.
fn default_model(env: &Env) -> String {
    let settings = settings(env).unwrap_or_default();
    let own = env::var(env, "GEMINI_MODEL").or(settings["model"]["name"].as_str());
    own.filter(|model| !model.starts_with("auto")).unwrap_or(DEFAULT_MODEL).into()
}

#[derive(Debug)]
struct GeminiProfile {
    chats: Option<Chats>,
}

impl Profile for GeminiProfile {
    fn usage(&mut self, session: &str, start: Timestamp) -> (Option<Tokens>, Option<String>) {
        self.chats.as_mut().map(|chats| chats.usage(session, start)).unwrap_or_default()
    }

    fn failure_kind(&self, code: i64, message: &str) -> Option<FailureKind> {
        match code {
            400 if message.contains("API key not valid") => Some(FailureKind::Auth),
            400 if message.contains("input token count") => Some(FailureKind::TooLong),
            // It has retried for minutes by then, unless it knew that this would not help.
            429 => Some(FailureKind::UsageLimit { resets_at: time_to_retry(message) }),
            _ => None,
        }
    }
}

/// From a message such as "Please retry in 3600s."
fn time_to_retry(message: &str) -> Option<i64> {
    let (_, rest) = message.split_once("retry in ")?;
    let wait: jiff::SignedDuration =
        rest.split_whitespace().next()?.trim_end_matches(|c| c != 's').parse().ok()?;
    Some(Timestamp::now().checked_add(wait).ok()?.as_second())
}
