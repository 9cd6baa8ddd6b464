//! Tells whether an agent is ready, before any money is spent on finding out.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rlctl_engine::{Failure, FailureKind};
use serde::{Deserialize, Serialize};

use crate::adapter::{Cli, Version};
use crate::text::{last_words, with_cure, with_detail};
use crate::{Agent, Env};

/// Codex's list of models takes a megabyte.
const MAX_OUTPUT: u64 = 16 << 20;
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub program: Option<PathBuf>,
    pub version: Option<String>,
    pub login: Login,
    /// The first reason why a run would fail.
    pub problem: Option<Problem>,
    pub warnings: Vec<String>,
}

/// What a run would authenticate with. Only a model call could tell whether it is still valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Subscription,
    ApiKey,
    /// A cloud or custom provider, with credentials of its own.
    Provider,
    LoggedOut,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", with_cure(.message, .cure))]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    pub cure: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    NotInstalled,
    TooOld,
    NotLoggedIn,
    /// The agent's own sandbox cannot start.
    Sandbox,
    /// The program does not run, or its settings cannot be read.
    Broken,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let kind = match problem.kind {
            ProblemKind::NotLoggedIn => FailureKind::Auth,
            _ => FailureKind::Other,
        };
        Self::new(kind, problem.to_string())
    }
}

pub(crate) fn probe(agent: &Agent, env: &Env, limit: Duration) -> Probe {
    let program = match agent.locate(env) {
        Ok(program) => program,
        Err(problem) => return Probe { problem: Some(problem), ..Probe::default() },
    };
    let env = agent.environment(env);
    let prober = Prober::new(agent, env, &program, limit);
    let probe = agent.kind.adapter().probe(&prober);
    Probe { program: Some(program), ..probe }
}

impl Probe {
    /// Records `problem`, unless an earlier one already explains more.
    pub(crate) fn fail(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
    }

    /// Judges the output of `--version`. An old version is refused only if `help` lacks a flag.
    pub(crate) fn check_version(
        &mut self,
        cli: &Cli,
        version: Output,
        help: Output,
        flags: &[&str],
    ) {
        let name = cli.name;
        if version.code != Some(0) {
            return self.fail(Problem {
                kind: ProblemKind::Broken,
                message: with_detail(&format!("`{name} --version` failed"), &version.complaint()),
                cure: format!("reinstall it with `{}`", cli.install),
            });
        }
        let Some(found) = Version::find(&version.stdout) else {
            let warning = format!("{name} did not tell its version; rlctl needs {}", cli.tested);
            return self.warnings.push(warning);
        };
        self.version = Some(found.to_string());
        if found >= cli.tested {
            return;
        }
        match flags.iter().find(|flag| help.code.is_some() && !help.stdout.contains(*flag)) {
            Some(flag) => self.fail(Problem {
                kind: ProblemKind::TooOld,
                message: format!("{name} {found} has no {flag}"),
                cure: cli.update_cure(),
            }),
            None => self.warnings.push(format!(
                "{name} {found} is older than {}, which rlctl was tested with; \
                 if a run fails, run `{}`",
                cli.tested, cli.install
            )),
        }
    }

    pub(crate) fn logged_out(&mut self, message: String, cure: String) {
        self.login = Login::LoggedOut;
        self.fail(Problem { kind: ProblemKind::NotLoggedIn, message, cure });
    }

    /// Warns that `key` is billed although there is a subscription, unless the user chose that.
    pub(crate) fn warn_of_key(&mut self, agent: &Agent, key: &str) {
        if !agent.env.contains_key(key) {
            self.warnings.push(format!(
                "{key} is set, so runs are billed to that key and not to your subscription; \
                 to use the subscription, add unset_env = [\"{key}\"] under [agents.{}]",
                agent.name
            ));
        }
    }
}

/// Runs an agent's program. Commands run side by side, and all share one time limit.
pub(crate) struct Prober<'a> {
    pub agent: &'a Agent,
    pub env: Env,
    program: &'a Path,
    started: Instant,
    limit: Duration,
}

impl<'a> Prober<'a> {
    pub fn new(agent: &'a Agent, env: Env, program: &'a Path, limit: Duration) -> Self {
        Self { agent, env, program, started: Instant::now(), limit }
    }

    pub fn start(&self, args: &[&str]) -> Started {
        self.start_in(&self.env, args)
    }

    pub fn start_in(&self, env: &Env, args: &[&str]) -> Started {
        Started { process: self.spawn(env, args), started: self.started, limit: self.limit }
    }

    fn spawn(&self, env: &Env, args: &[&str]) -> io::Result<Process> {
        // Files, because a descendant that held a pipe open would block its reader.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let child = Command::new(self.program)
            .args(args)
            .env_clear()
            .envs(env)
            // No project's settings apply here, and nobody else can plant any.
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .process_group(0)
            .spawn()?;
        Ok(Process { child, stdout, stderr })
    }
}

pub(crate) struct Started {
    process: io::Result<Process>,
    started: Instant,
    limit: Duration,
}

pub(crate) struct Output {
    /// `None` if the command did not start or did not finish, and then `stderr` says why.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Started {
    pub fn wait(self) -> Output {
        let finish = || {
            let mut process = self.process?;
            let code = process.wait(self.started, self.limit)?.code();
            Ok(Output { code, stdout: read(&process.stdout)?, stderr: read(&process.stderr)? })
        };
        finish().unwrap_or_else(|error: io::Error| Output {
            code: None,
            stdout: String::new(),
            stderr: error.to_string(),
        })
    }
}

impl Output {
    pub fn complaint(&self) -> String {
        last_words(&self.stderr)
    }
}

struct Process {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Process {
    fn wait(&mut self, started: Instant, limit: Duration) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            if started.elapsed() >= limit {
                return Err(io::Error::other(format!("no answer within {limit:?}")));
            }
            thread::sleep(POLL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The whole group, as npm's wrappers leave the real binary running. Until the child is
        // reaped, the group's id cannot have passed to anyone else.
        if let (Ok(None), Ok(id)) = (self.child.try_wait(), self.child.id().try_into()) {
            let _ = killpg(Pid::from_raw(id), Signal::SIGKILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn read(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
