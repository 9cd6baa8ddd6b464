//! OpenCode. The quirks noted here and in the submodules are those of 1.19.5.
//!
//! OpenCode runs the plugins of the folder that it starts in, whatever its flags say. So it starts in
//! an empty folder of rlctl's, and is given access to the worktree as an outside folder.

mod permissions;
mod stream;

use std::path::PathBuf;
use std::time::Duration;

use rlctl_engine::Failure;
use rlctl_process::{Signal, StopSignal};
use serde_json::{Value, json};

use crate::adapter::Adapter;
use crate::agent::{other_failure, path_argument};
use crate::allowed_commands::AllowedCommands;
use crate::answer::format_instructions;
use crate::cli::Cli;
use crate::env::{self, Env};
use crate::prober::{Output, Prober};
use crate::reader::Stream;
use crate::text::with_detail;
use crate::{Agent, Invocation, Login, Probe, Problem, ProblemKind, Request};

static CLI: Cli = Cli {
    name: "opencode",
    title: "OpenCode",
    tested: semver::Version::new(1, 19, 5),
    install: "npm install -g opencode-ai@latest",
    login: "opencode auth login",
    resume: "--session",
    usage_errors: &["run opencode with a message"],
    shares_prompt_cache: false,
    is_first_choice: false,
    efforts: &["none", "minimal", "low", "medium", "high", "xhigh", "max"],
    // It prices its own runs.
    prices: &[],
    model_aliases: &[],
    probes_sandbox: false,
    project_files: &["opencode.json", "opencode.jsonc"],
    config_variables: &["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", CONFIG_CONTENT],
    host_variables: &["OPENCODE"],
    session_id_variables: &[],
    session_variables: &["OPENCODE_PID"],
    project_dir_variable: None,
    stop_event_field: None,
};

/// The name of the OpenCode agent that rlctl defines. The user's settings for a built-in one would
/// override rlctl's permissions.
const AGENT: &str = "rlctl";

/// Holds a config that overrides the user's files.
const CONFIG_CONTENT: &str = "OPENCODE_CONFIG_CONTENT";

/// Each of these is set to 1.
const SWITCHES: [&str; 5] = [
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
];

/// Prints the user's config, with its files merged and its secrets masked.
const SHOW_CONFIG: [&str; 3] = ["debug", "config", "--pure"];
const SHOW_CONFIG_TIME: Duration = Duration::from_secs(60);

/// In the run's folder. The output does not name the model.
const MODEL_FILE: &str = "model";

pub(crate) struct Opencode;

impl Adapter for Opencode {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        agent.require_own_variables(&[CONFIG_CONTENT])?;
        // With no model named, it would send the code to a free hosted model of its own choice.
        let model = request.model.ok_or_else(|| no_model(agent))?;
        run.env.extend(SWITCHES.map(|name| (name.into(), "1".into())));
        let prober = Prober::new(agent, run.env.clone(), &run.program, SHOW_CONFIG_TIME);
        let users_config = parse_config(&prober.start(&SHOW_CONFIG).wait())?;

        let folder = empty_folder(request)?;
        let commands = AllowedCommands::of(request)?;
        let permission = permissions::of_run(request, &folder, &commands, &users_config)?;
        let config = run_config(&run.env, &users_config, permission)?;
        run.env.insert(CONFIG_CONTENT.into(), config.to_string());
        request.write_file(MODEL_FILE, model)?;

        run.push(["run", "--format", "json", "--pure", "--agent", AGENT, "--model", model]);
        // Without a title, it has a model write one.
        run.push(["--title", "rlctl", "--dir", &path_argument(&folder)?]);
        // Only its log shows that it is waiting to try a request again.
        run.push(["--print-logs", "--log-level", "ERROR"]);
        run.push(request.effort.into_iter().flat_map(|effort| ["--variant", effort]));
        run.push(request.resume.into_iter().flat_map(|session| [CLI.resume, session]));
        run.args.extend_from_slice(&agent.args);

        let place = format!(
            "\n\nThe checkout is at {}, and not in your working directory. Give that path in full \
             to every tool, and to the shell as its `workdir`.\n",
            path_argument(&permissions::real_path(request.worktree)?)?
        );
        let format = format_instructions(request.role);
        run.stdin = [request.prompt, &place, &commands.instructions, &format].concat().into();
        run.stop = vec![StopSignal { signal: Signal::Term, grace: Duration::from_secs(2) }];
        Ok(())
    }

    fn stream(&self, _: &Env) -> Box<dyn Stream> {
        Box::<stream::Events>::default()
    }

    fn describe(&self, event: &Value) -> Option<String> {
        stream::describe(event)
    }

    /// The commands run one by one, since a first start sets up its database.
    fn probe(&self, prober: &Prober) -> Probe {
        let mut env = prober.env.clone();
        env.extend(SWITCHES.map(|name| (name.into(), "1".into())));
        let mut probe = Probe { login: Login::Provider, ..Probe::default() };
        probe.check_version_alone(&CLI, prober.start_in(&env, &["--version"]).wait());
        probe.warn_of_unread_project_files(prober.agent);
        if let Err(problem) = prober.agent.require_own_variables(&[CONFIG_CONTENT]) {
            probe.fail(problem);
        }
        match parse_config(&prober.start_in(&env, &SHOW_CONFIG).wait()) {
            Ok(config) => probe.model = config["model"].as_str().map(String::from),
            Err(problem) => probe.fail(problem),
        }
        if probe.model.is_none() {
            probe.fail(no_model(prober.agent));
        }
        probe
    }

    fn needs_named_model(&self) -> bool {
        true
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(&CLI)
    }
}

fn no_model(agent: &Agent) -> Problem {
    Problem {
        kind: ProblemKind::NoModel,
        message: format!("{} has no model", agent.name),
        hint: format!(
            "set `model` in ~/.config/opencode/opencode.json, or under [agents.{}]; \
             `opencode models` lists them",
            agent.name
        ),
    }
}

fn parse_config(shown: &Output) -> Result<Value, Problem> {
    let config = serde_json::from_str(&shown.stdout).ok().filter(|_| shown.code == Some(0));
    config.ok_or_else(|| Problem {
        kind: ProblemKind::Broken,
        message: with_detail("opencode cannot read its config", &shown.stderr_summary()),
        hint: "`opencode debug config` shows the fault".into(),
    })
}

/// All of a loop's runs use the same folder, because a session belongs to its folder.
fn empty_folder(request: &Request) -> Result<PathBuf, Failure> {
    let folder = request.run_dir.with_file_name("opencode");
    std::fs::create_dir_all(&folder)
        .map_err(|error| other_failure(format!("cannot create {}: {error}", folder.display())))?;
    permissions::real_path(&folder)
}

/// What the user has in [`CONFIG_CONTENT`], with rlctl's settings on top.
fn run_config(env: &Env, users_config: &Value, permission: Value) -> Result<Value, Failure> {
    let own = env::var(env, CONFIG_CONTENT).unwrap_or("{}");
    let mut config = serde_json::from_str(own).map(Value::Object).map_err(|error| {
        other_failure(format!("{CONFIG_CONTENT} is not a plain JSON object: {error}"))
    })?;
    config["share"] = json!("disabled");
    // A language server or a formatter could run the branch's code.
    for feature in ["lsp", "formatter", "snapshot"] {
        config[feature] = json!(false);
    }
    let servers = users_config["mcp"].as_object().into_iter().flat_map(|servers| servers.keys());
    config["mcp"] = servers.map(|name| (name.clone(), json!({"enabled": false}))).collect();
    config["agent"] = json!({AGENT: {"mode": "primary", "permission": permission}});
    Ok(config)
}
