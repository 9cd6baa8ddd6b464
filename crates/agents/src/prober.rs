//! Runs short commands such as `--version` on an agent's program, with a time limit and no shim.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rlctl_process::Helper;

use crate::text::last_error_lines;
use crate::{Agent, Env};

/// Large enough for codex's list of models, which is about a megabyte.
const MAX_OUTPUT: u64 = 16 << 20;

/// Runs commands concurrently, all under one time limit.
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
        Started { process: self.spawn(env, args), limit: self.limit }
    }

    fn spawn(&self, env: &Env, args: &[&str]) -> io::Result<Process> {
        // Files, because a descendant that held a pipe open would block its reader.
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        let mut command = Command::new(self.program);
        command
            .args(args)
            .env_clear()
            .envs(env)
            // `/` has no project settings, and other users cannot create any there.
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let name = format!("{} {}", self.agent.name, args.join(" "));
        let time_left = self.limit.saturating_sub(self.started.elapsed());
        let child = Helper::spawn(&mut command, &name, time_left)?;
        Ok(Process { child, stdout, stderr })
    }
}

pub(crate) struct Started {
    process: io::Result<Process>,
    limit: Duration,
}

#[derive(Default)]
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
            let code = process.child.wait()?.code();
            Ok(Output { code, stdout: read(&process.stdout)?, stderr: read(&process.stderr)? })
        };
        finish().unwrap_or_else(|error: io::Error| Output {
            code: None,
            stdout: String::new(),
            stderr: match error.kind() {
                io::ErrorKind::TimedOut => format!("no answer within {:?}", self.limit),
                _ => error.to_string(),
            },
        })
    }
}

impl Output {
    pub fn stderr_summary(&self) -> String {
        last_error_lines(&self.stderr)
    }
}

struct Process {
    child: Helper,
    stdout: File,
    stderr: File,
}

fn read(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
