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
    // A link that died in silence is given up after about 20 seconds.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // What the user's config does for a login would get in a pipe's way.
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
];

/// Long enough to type a password, and for a daemon to start.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(180);
/// A master connection that ssh leaves in the background can hold its stderr open.
const LAST_WORDS_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BANNER: u64 = 1 << 20;
const MAX_LAST_WORDS: usize = 2048;

const HELLO: &[u8] = b"{\"jsonrpc\":\"2.0\",\"id\":\"rlctl-hello\",\"method\":\"daemon.hello\"}\n";

/// What ssh says of a failure that no retry mends.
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

/// A destination as ssh takes it.
#[derive(Clone, Debug)]
pub(crate) struct Host(String);

impl Host {
    pub fn parse(name: &str) -> Result<Self, Error> {
        // ssh hands the user and the host to a `ProxyCommand` as arguments of their own.
        let mut parts = name.strip_prefix("ssh://").unwrap_or(name).split('@');
        let is_plain = |c: char| c.is_alphanumeric() || "._-:%[]+".contains(c);
        if parts.all(|it| !it.is_empty() && !it.starts_with('-') && it.chars().all(is_plain)) {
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
        let said = listen(stderr);
        // If ssh has already gone, its exit tells why.
        stdin.write_all(HELLO).await.ok();
        match timeout(HANDSHAKE_TIMEOUT, greeting(&mut stdout)).await {
            Ok(true) => Ok(Some(transport::over_ssh(stdout, stdin, ssh))),
            Ok(false) => {
                drop((stdin, stdout));
                match wait_for_exit(ssh, said).await {
                    (Some(EXIT_NO_DAEMON), _) if launch == Launch::Never => Ok(None),
                    (code, stderr) => Err(self.explain(code, stderr.trim())),
                }
            }
            Err(_) => Err(self.unreachable("it did not answer in time")),
        }
    }

    pub fn lost(&self) -> Error {
        Error::new(ErrorKind::Unverifiable, format!("lost contact with {}", self.0))
    }

    pub fn upgrade_hint(&self) -> String {
        format!("install a newer rlctl on that host, then run `ssh {} rlctl daemon start`", self.0)
    }

    fn command(&self, launch: Launch, may_prompt: bool) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-T").args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        // Nobody expects a prompt in the middle of a wait.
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

    fn explain(&self, code: Option<i32>, said: &str) -> Error {
        let host = &self.0;
        let line = |label| said.lines().rev().find_map(|line| line.strip_prefix(label));
        match (code, line("error: ")) {
            (Some(255), _) if REFUSALS.iter().any(|refusal| said.contains(refusal)) => {
                let message = format!("ssh cannot log in to {host}: {said}");
                let mut error = Error::new(ErrorKind::NoDaemon, message);
                error.login_refused = true;
                error.hint(format!("make `ssh {host} true` work, with a key or an agent"))
            }
            (Some(255) | None, _) => self.unreachable(said),
            (Some(126 | 127), _) => {
                Error::new(ErrorKind::NoDaemon, format!("{host} cannot run rlctl: {said}")).hint(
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
                    format!("on {host}, rlctl gave no answer and exited with {code}. {said}");
                Error::new(ErrorKind::NoDaemon, message.trim_end())
                    .hint(format!("`ssh {host} rlctl --version` must work"))
            }
        }
    }

    fn unreachable(&self, said: &str) -> Error {
        let host = &self.0;
        let cause = if said.is_empty() { "the connection broke" } else { said };
        let message = format!("cannot reach {host}, so its loops are unverifiable: {cause}");
        Error::new(ErrorKind::Unverifiable, message)
            .hint(format!("they go on without you; try again once `ssh {host} true` works"))
    }
}

/// Returns ssh's exit code and the end of its stderr.
async fn wait_for_exit(
    mut ssh: Child,
    mut said: watch::Receiver<Vec<u8>>,
) -> (Option<i32>, String) {
    let status = timeout(HANDSHAKE_TIMEOUT, ssh.wait()).await;
    timeout(LAST_WORDS_TIMEOUT, said.wait_for(|_| false)).await.ok();
    let stderr = String::from_utf8_lossy(&said.borrow()).replace('\r', "");
    (status.ok().and_then(|status| status.ok()?.code()), stderr)
}

/// Reads up to the reply to [`HELLO`], past whatever the remote shell's start-up files print.
async fn greeting(stdout: &mut BufReader<ChildStdout>) -> bool {
    let mut lines = stdout.take(MAX_BANNER).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if String::from_utf8_lossy(&line).contains("\"rlctl-hello\"") {
            return true;
        }
    }
    false
}

/// Keeps the end of what ssh says, and drains the rest so that ssh never blocks on it.
fn listen(mut stderr: ChildStderr) -> watch::Receiver<Vec<u8>> {
    let (sender, said) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut piece = [0; 1024];
        while let Ok(length @ 1..) = stderr.read(&mut piece).await {
            sender.send_modify(|said| {
                said.extend(&piece[..length]);
                said.drain(..said.len().saturating_sub(MAX_LAST_WORDS));
            });
        }
    });
    said
}

fn cannot_run(error: io::Error) -> Error {
    Error::new(ErrorKind::NoDaemon, format!("cannot run ssh: {error}"))
        .hint("install OpenSSH's client, on your PATH")
}
