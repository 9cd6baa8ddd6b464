//! Reaches another machine's daemon through `ssh HOST rlctl rpc`.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use jsonrpsee::core::client::Client;
use rlctl_protocol::{Error, ErrorKind};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Launch, transport};

const OPTIONS: [&str; 6] = [
    "ConnectTimeout=15",
    // Give up on an unresponsive connection after about 20 seconds.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // Turn off settings for interactive logins, which would interfere with the RPC stream.
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
];

/// Long enough to type a password, and for a daemon to start.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(180);
/// A master connection that ssh leaves in the background can hold its stderr open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BANNER: u64 = 1 << 20;
const MAX_STDERR_BYTES: usize = 2048;

const HELLO: &[u8] = b"{\"jsonrpc\":\"2.0\",\"id\":\"rlctl-hello\",\"method\":\"daemon.hello\"}\n";

/// Parts of ssh's error messages for failures that a retry cannot fix.
const REFUSALS: [&str; 6] = [
    "Permission denied",
    "Host key verification failed",
    "Too many authentication failures",
    "Unable to negotiate",
    "configuration option",
    "Bad owner or permissions",
];

/// The exit code of `rlctl rpc --no-start` when it finds no daemon to connect to.
const EXIT_NO_DAEMON: i32 = 5;

/// An ssh destination, such as `user@host`.
#[derive(Clone, Debug)]
pub(crate) struct Host(String);

impl Host {
    pub fn parse(name: &str) -> Result<Self, Error> {
        // ssh passes the user and the host to a `ProxyCommand`, so neither may look like an option.
        let mut parts = name.strip_prefix("ssh://").unwrap_or(name).split('@');
        let is_plain = |c: char| c.is_alphanumeric() || "._-:%[]+".contains(c);
        if parts
            .all(|part| !part.is_empty() && !part.starts_with('-') && part.chars().all(is_plain))
        {
            return Ok(Self(name.into()));
        }
        Err(Error::new(ErrorKind::InvalidInput, format!("{name:?} is no host")).hint(
            "give USER@HOST, ssh://USER@HOST:PORT or a name from ~/.ssh/config, where options go too",
        ))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns once the daemon has answered. `None` if there is none and `launch` is `Never`.
    pub async fn connect(&self, launch: Launch, may_prompt: bool) -> Result<Option<Client>, Error> {
        let mut ssh = self.command(launch, may_prompt).spawn().map_err(cannot_run)?;
        let pipes = (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(cannot_run(io::ErrorKind::BrokenPipe.into()));
        };
        let mut stdout = BufReader::new(stdout);
        let stderr_tail = capture_stderr(stderr);
        // If ssh has already exited, its exit code and stderr explain why.
        stdin.write_all(HELLO).await.ok();
        match timeout(HANDSHAKE_TIMEOUT, read_greeting(&mut stdout)).await {
            Ok(true) => Ok(Some(transport::over_ssh(stdout, stdin, ssh))),
            Ok(false) => {
                drop((stdin, stdout));
                match wait_for_exit(ssh, stderr_tail).await {
                    (Some(EXIT_NO_DAEMON), _) if launch == Launch::Never => Ok(None),
                    (code, stderr) => Err(self.error_from_exit(code, stderr.trim())),
                }
            }
            Err(_) => Err(self.unreachable("it did not answer in time")),
        }
    }

    pub fn connection_lost_error(&self) -> Error {
        Error::new(ErrorKind::Unverifiable, format!("lost contact with {}", self.0))
    }

    pub fn upgrade_hint(&self) -> String {
        format!("install a newer rlctl on that host, then run `ssh {} rlctl daemon start`", self.0)
    }

    fn command(&self, launch: Launch, may_prompt: bool) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-T").args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        // A reconnect happens in the background, where the user expects no password prompt.
        if launch == Launch::AfterCrash || !may_prompt {
            ssh.args(["-o", "BatchMode=yes"]);
        }
        ssh.args(["--", &self.0, "rlctl", "rpc"]).args(match launch {
            Launch::Always => None,
            Launch::AfterCrash => Some("--again"),
            Launch::Never => Some("--no-start"),
        });
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        ssh
    }

    fn error_from_exit(&self, code: Option<i32>, stderr: &str) -> Error {
        let host = &self.0;
        let line = |label| stderr.lines().rev().find_map(|line| line.strip_prefix(label));
        match (code, line("error: ")) {
            (Some(255), _) if REFUSALS.iter().any(|refusal| stderr.contains(refusal)) => {
                let message = format!("ssh cannot log in to {host}: {stderr}");
                let mut error = Error::new(ErrorKind::NoDaemon, message);
                error.login_refused = true;
                error.hint(format!("make `ssh {host} true` work, with a key or an agent"))
            }
            (Some(255) | None, _) => self.unreachable(stderr),
            (Some(126 | 127), _) => {
                Error::new(ErrorKind::NoDaemon, format!("{host} cannot run rlctl: {stderr}")).hint(
                    format!("install it there, in a folder that `ssh {host} printenv PATH` lists"),
                )
            }
            (Some(2), Some(usage)) if usage.starts_with("unrecognized subcommand") => {
                let message = format!("the rlctl on {host} is too old to have `rpc`");
                Error::new(ErrorKind::IncompatibleRuntime, message).hint(self.upgrade_hint())
            }
            (_, Some(cause)) => {
                let mut error = Error::new(ErrorKind::NoDaemon, format!("on {host}, {cause}"));
                error.hint = line("hint: ").map(Into::into);
                error
            }
            (Some(code), None) => {
                let message =
                    format!("on {host}, rlctl gave no answer and exited with {code}. {stderr}");
                Error::new(ErrorKind::NoDaemon, message.trim_end())
                    .hint(format!("`ssh {host} rlctl --version` must work"))
            }
        }
    }

    fn unreachable(&self, stderr: &str) -> Error {
        let host = &self.0;
        let cause = if stderr.is_empty() { "the connection broke" } else { stderr };
        let message = format!("cannot reach {host}, so its loops are unverifiable: {cause}");
        Error::new(ErrorKind::Unverifiable, message)
            .hint(format!("they go on without you; try again once `ssh {host} true` works"))
    }
}

/// Returns ssh's exit code and the end of its stderr.
async fn wait_for_exit(
    mut ssh: Child,
    mut stderr_tail: watch::Receiver<Vec<u8>>,
) -> (Option<i32>, String) {
    let status = timeout(HANDSHAKE_TIMEOUT, ssh.wait()).await;
    timeout(STDERR_TIMEOUT, stderr_tail.wait_for(|_| false)).await.ok();
    let stderr = String::from_utf8_lossy(&stderr_tail.borrow()).replace('\r', "");
    (status.ok().and_then(|status| status.ok()?.code()), stderr)
}

/// Reads up to the reply to [`HELLO`], past whatever the remote shell's start-up files print.
async fn read_greeting(stdout: &mut BufReader<ChildStdout>) -> bool {
    let mut lines = stdout.take(MAX_BANNER).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if String::from_utf8_lossy(&line).contains("\"rlctl-hello\"") {
            return true;
        }
    }
    false
}

/// Keeps the end of ssh's stderr. It reads all of it, so that ssh never blocks on a full pipe.
fn capture_stderr(mut stderr: ChildStderr) -> watch::Receiver<Vec<u8>> {
    let (sender, tail) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut chunk = [0; 1024];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            sender.send_modify(|tail| {
                tail.extend(&chunk[..length]);
                tail.drain(..tail.len().saturating_sub(MAX_STDERR_BYTES));
            });
        }
    });
    tail
}

fn cannot_run(error: io::Error) -> Error {
    Error::new(ErrorKind::NoDaemon, format!("cannot run ssh: {error}"))
        .hint("install OpenSSH's client, on your PATH")
}
