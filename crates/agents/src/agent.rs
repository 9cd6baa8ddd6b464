//! A configured agent, a request to it, and the command that runs the request.

use std::fmt;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::{Failure, FailureKind, Role, Usd};
use rlctl_process::StopSignal;
use serde::{Deserialize, Serialize};

use crate::env::{self, Env};
use crate::{Cli, Kind, Probe, Problem, ProblemKind, ProjectSettings, Reader, SettingsFile, probe};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    /// Its name in the configuration.
    pub name: String,
    pub kind: Kind,
    /// A name to look up on `PATH`, an absolute path, or a path that starts with `~/`.
    pub program: String,
    /// Added to the adapter's own arguments, of which a `command` agent has none.
    pub args: Vec<String>,
    /// These variables override those from every other source.
    pub env: Env,
    pub unset_env: Vec<String>,
    /// Never stored with the agent, since its files may hold secrets.
    #[serde(skip)]
    pub project: ProjectSettings,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub role: Role,
    pub prompt: &'a str,
    /// The start of `prompt`, if other runs start the same way and it is to be cached for them.
    pub shared_prefix: Option<&'a str>,
    /// `None` uses the model in the agent's own settings. The same applies to `effort`.
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub budget: Usd,
    pub loop_id: u64,
    pub round: u32,
    pub finding: Option<&'a serde_json::Value>,
    /// The session of the conversation to continue.
    pub resume: Option<&'a str>,
    pub worktree: &'a Path,
    /// An existing private folder, for the files that the run needs.
    pub run_dir: &'a Path,
    /// The folders outside the worktree that may hold copies of the user's ignored files.
    pub hidden_copies: &'a [PathBuf],
    /// The shell commands that an editing role may run.
    pub allow: &'a [String],
    /// The programs with which it may also run single tests, such as `cargo test`.
    pub test_runners: &'a [String],
    pub timeout: Duration,
}

/// A process to start in the request's worktree.
#[derive(Clone, Default)]
pub struct Invocation {
    /// Always absolute.
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The whole environment. It holds secrets.
    pub env: Env,
    /// The caller writes this to stdin and then closes it.
    pub stdin: Vec<u8>,
    /// How to stop the run: each signal, then the time to allow it. SIGKILL comes after the last.
    pub stop: Vec<StopSignal>,
    /// Files that may hold secrets, for the caller to delete once the run is over.
    pub secrets: Vec<PathBuf>,
    /// Files and folders that the program adds to the worktree for its own use. Once the run is
    /// over the caller deletes, in this order, those that are still empty.
    pub placeholders: Vec<PathBuf>,
}

impl Agent {
    /// An agent with no extra arguments, variables or project settings.
    pub fn new(name: impl Into<String>, kind: Kind, program: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind,
            program: program.into(),
            args: Vec::new(),
            env: Env::new(),
            unset_env: Vec::new(),
            project: ProjectSettings::default(),
        }
    }

    /// Builds the run that answers `request`, and writes the files that it needs.
    pub fn invocation(&self, request: &Request, env: &Env) -> Result<Invocation, Failure> {
        let program = self.locate(env).map_err(Failure::from)?;
        let mut run = Invocation { program, env: self.environment(env), ..Invocation::default() };
        self.kind.adapter().prepare(self, request, &mut run)?;
        self.apply_env_overrides(&mut run.env);
        if !request.role.may_edit() {
            // Otherwise `#!/usr/bin/env node` could run a `node` from the branch, outside any
            // sandbox.
            env::drop_relative_path_entries(&mut run.env);
        }
        Ok(run)
    }

    /// The command that opens an interactive session, or `None` if the agent has no interactive
    /// mode. Also updates `env` for that command.
    pub fn interactive(&self, session: Option<&str>, env: &mut Env) -> Option<Vec<String>> {
        let resume = self.kind.cli()?.resume;
        *env = self.environment(env);
        let resume = session.into_iter().flat_map(|session| [resume, session]).map(String::from);
        Some([self.program.clone()].into_iter().chain(self.args.clone()).chain(resume).collect())
    }

    /// A reader for one run's stdout. `env` is the one given to [`Self::invocation`].
    pub fn reader(&self, env: &Env) -> Reader {
        Reader::new(self, &self.environment(env))
    }

    /// The model that a run uses if rlctl names none, according to the agent's settings.
    pub fn default_model(&self, env: &Env) -> Option<String> {
        self.kind.adapter().default_model(self, &self.environment(env))
    }

    /// Where the agent's CLI looks for instructions, such as CLAUDE.md, when it is run directly.
    pub fn convention_places(&self, env: &Env) -> crate::ConventionPlaces {
        self.kind.adapter().convention_places(self, &self.environment(env))
    }

    /// Tells whether the agent is ready, within a minute and without calling a model.
    pub fn probe(&self, env: &Env) -> Probe {
        self.probe_within(env, Duration::from_secs(60))
    }

    /// [`Self::probe`], with the caller's time limit.
    pub fn probe_within(&self, env: &Env, limit: Duration) -> Probe {
        probe::probe(self, env, limit)
    }

    /// Finds the agent's program without running it.
    pub fn locate(&self, env: &Env) -> Result<PathBuf, Problem> {
        env::find_program(&self.program, &self.environment(env)).ok_or_else(|| {
            let Self { name, program, .. } = self;
            let hint = match self.kind.cli() {
                Some(cli) => format!(
                    "run `{}`, or set `program` under [agents.{name}] to its absolute path",
                    cli.install
                ),
                None => {
                    let key = if self.kind == Kind::Acp { "acp" } else { "command" };
                    format!("start `{key}` under [agents.{name}] with its absolute path")
                }
            };
            let message = if !program.contains('/') {
                format!("`{program}` is not on PATH")
            } else if program.starts_with(['/', '~']) {
                format!("`{program}` is not an executable file")
            } else {
                format!(
                    "`{program}` is a relative path, which the branch under review could supply"
                )
            };
            Problem { kind: ProblemKind::NotInstalled, message, hint }
        })
    }

    /// The caller's environment, as this agent should see it.
    pub(crate) fn environment(&self, inherited: &Env) -> Env {
        let mut env = inherited.clone();
        env.retain(|name, _| !Cli::all().any(|cli| cli.is_session_variable(name)));
        self.apply_env_overrides(&mut env);
        env
    }

    /// The project's settings files that belong to this agent's CLI.
    pub(crate) fn project_files(&self) -> impl Iterator<Item = SettingsFile> {
        let names = self.kind.cli().map(|cli| cli.project_files).unwrap_or_default();
        let files = self.project.files.iter();
        files.filter(|file| names.iter().any(|name| file.path.ends_with(name))).cloned()
    }

    pub(crate) fn apply_env_overrides(&self, env: &mut Env) {
        env.retain(|name, _| !self.unset_env.contains(name));
        env.extend(self.env.clone());
    }

    /// Fails if the user's `env` or `unset_env` would override a variable that confines the agent.
    pub(crate) fn require_own_variables(&self, names: &[&str]) -> Result<(), Problem> {
        let mut overridden = self.env.keys().chain(&self.unset_env);
        match overridden.find(|name| names.contains(&name.as_str())) {
            Some(name) => Err(Problem {
                kind: ProblemKind::Broken,
                message: format!("rlctl confines {} through {name}", self.name),
                hint: format!("remove it from `env` and `unset_env` under [agents.{}]", self.name),
            }),
            None => Ok(()),
        }
    }

    /// Whether the user's `args` hold one of `flags`, as `--flag value` or `--flag=value`.
    pub(crate) fn has_any_flag(&self, flags: &[&str]) -> bool {
        self.args.iter().any(|arg| flags.contains(&arg.split_once('=').map_or(arg, |pair| pair.0)))
    }
}

impl Request<'_> {
    /// Writes a file in the run's folder that only the user can read, and returns its path.
    pub(crate) fn write_file(&self, name: &str, content: &str) -> Result<String, Failure> {
        let path = self.run_dir.join(name);
        let write = || {
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(true).mode(0o600);
            options.open(&path)?.write_all(content.as_bytes())
        };
        let argument = path_argument(&path)?;
        write().map_err(|error| other_failure(format!("cannot write {argument}: {error}")))?;
        Ok(argument)
    }
}

impl Invocation {
    pub(crate) fn push<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.args.extend(args.into_iter().map(str::to_owned));
    }
}

// Written by hand to keep the environment and the prompt out of logs.
impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation")
            .field("program", &self.program)
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}

pub(crate) fn path_argument(path: &Path) -> Result<String, Failure> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        other_failure(format!(
            "{} is not valid UTF-8; set RLCTL_HOME to a path that is",
            path.display()
        ))
    })
}

pub(crate) fn other_failure(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Other, message)
}
