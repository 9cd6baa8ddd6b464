//! Finds the daemon, and starts one when there is none.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use jsonrpsee::core::client as rpc;
use rlctl_protocol::{Error, ErrorKind, Home, Ulimits, current_env};
use tokio::net::UnixStream;

use crate::ssh::{Host, REFUSED};
use crate::{Client, transport};

/// Long enough for a predecessor to end its runs, or for a locked database to come free.
const START_TIMEOUT: Duration = Duration::from_secs(45);

/// All that a daemon inherits. It outlives this shell, so it gets none of its secrets.
const INHERITED: [&str; 6] = ["HOME", "PATH", "RLCTL_HOME", "RLCTL_LOG", "TMPDIR", "TZ"];

const NOT_RUNNING: &str = "the daemon is not running";

/// When to start a daemon that is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    Always,
    /// For a connection that was lost. A daemon that the user stopped stays stopped.
    AfterCrash,
    Never,
}

#[derive(Clone, Debug)]
pub struct Connector {
    home: Home,
    program: PathBuf,
    pub(crate) host: Option<Host>,
    may_prompt: bool,
    pub(crate) ulimits: Option<Ulimits>,
}

impl Connector {
    /// For the state folder that this process's environment names.
    pub fn from_env() -> Result<Self, Error> {
        Home::from_env(&current_env()).map(Self::new)
    }

    pub fn new(home: Home) -> Self {
        Self { home, program: "rlctl".into(), host: None, may_prompt: true, ulimits: None }
    }

    /// The binary that runs the daemon. The default is `rlctl` on `PATH`.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Adds these resource limits to each call that takes `ulimits` and has none. A daemon without
    /// the capability `ulimits.v1` refuses such a call.
    pub fn ulimits(self, ulimits: Ulimits) -> Self {
        Self { ulimits: Some(ulimits), ..self }
    }

    /// For the daemon on another machine, through `ssh HOST rlctl rpc`.
    ///
    /// A call's `env` is not sent: the login's environment over there takes its place. A relative
    /// `cwd` starts at that user's home.
    pub fn remote(self, host: &str) -> Result<Self, Error> {
        Ok(Self { host: Some(Host::parse(host)?), ..self })
    }

    /// Has ssh fail where it would ask for a password or a confirmation.
    pub fn without_prompts(self) -> Self {
        Self { may_prompt: false, ..self }
    }

    /// Whether the host turned the login down, which no retry mends.
    pub fn is_refusal(&self, error: &Error) -> bool {
        self.host.is_some() && error.message.starts_with(REFUSED)
    }

    /// `None` for this machine.
    pub fn host(&self) -> Option<&str> {
        self.host.as_ref().map(Host::name)
    }

    /// This machine's, also for a remote host.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Connects, and starts the daemon first if need be.
    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(Client::new(self.clone(), self.open(Launch::Always).await?))
    }

    /// Connects only if a daemon is running.
    pub async fn connect_if_running(&self) -> Result<Option<Client>, Error> {
        match self.open(Launch::Never).await {
            // From a remote host, the words are all that arrives.
            Err(error) if error.message.ends_with(NOT_RUNNING) => Ok(None),
            opened => Ok(Some(Client::new(self.clone(), opened?))),
        }
    }

    /// A bare connection to this machine's daemon, for a caller that speaks JSON-RPC itself.
    pub async fn socket(&self, launch: Launch) -> Result<UnixStream, Error> {
        match launch {
            Launch::Always => self.dial_or_start().await,
            Launch::AfterCrash => self.redial().await,
            Launch::Never => self.dial().await?.ok_or_else(|| {
                Error::new(ErrorKind::NoDaemon, NOT_RUNNING).hint("run `rlctl daemon start`")
            }),
        }
    }

    pub(crate) async fn open(&self, launch: Launch) -> Result<rpc::Client, Error> {
        match &self.host {
            Some(host) => host.connect(launch, self.may_prompt).await,
            None => self.socket(launch).await.map(transport::over),
        }
    }

    /// After a lost connection. A daemon that crashed left its socket behind, and is replaced. One
    /// that the user stopped did not, and stays stopped unless another takes over.
    async fn redial(&self) -> Result<UnixStream, Error> {
        for _ in 0..30 {
            if self.home.socket().exists() {
                return self.dial_or_start().await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let error = Error::new(ErrorKind::NoDaemon, "the daemon was stopped");
        Err(error.hint("run `rlctl daemon start`, and its loops go on"))
    }

    async fn dial(&self) -> Result<Option<UnixStream>, Error> {
        use io::ErrorKind::{ConnectionRefused, NotFound, WouldBlock};

        let path = self.home.socket();
        let cause = match UnixStream::connect(&path).await {
            Ok(socket) if Home::trusts(&socket) => return Ok(Some(socket)),
            Ok(_) => "another user is listening there".into(),
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | WouldBlock) => {
                return Ok(None);
            }
            Err(error) => error.to_string(),
        };
        let message = format!("cannot connect to {}: {cause}", path.display());
        Err(Error::new(ErrorKind::NoDaemon, message).hint("set RLCTL_HOME to a folder of your own"))
    }

    async fn dial_or_start(&self) -> Result<UnixStream, Error> {
        let began = Instant::now();
        let mut pause = Duration::from_millis(1);
        let mut daemon = Reaped(None);
        while began.elapsed() < START_TIMEOUT {
            if let Some(socket) = self.dial().await? {
                return Ok(socket);
            }
            match &mut daemon.0 {
                None => daemon.0 = Some(self.spawn()?),
                Some(child) => match child.try_wait().map_err(|error| self.failed(&error))? {
                    // Another daemon holds the lock. It is about to listen, or about to leave.
                    Some(status) if status.success() => daemon.0 = None,
                    Some(_) => return Err(self.failed(&last_words(child))),
                    None => {}
                },
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(100));
        }
        Err(self.failed(&"it did not answer in time"))
    }

    fn spawn(&self) -> Result<Child, Error> {
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        Command::new(&self.program)
            .args(["daemon", "run", "--detached", "--state"])
            .arg(self.home.state())
            .arg("--config")
            .arg(self.home.config())
            .env_clear()
            .envs(inherited)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| self.failed(&format!("{}: {error}", self.program.display())))
    }

    fn failed(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::NoDaemon, format!("the daemon could not start: {cause}"))
            .hint("`rlctl daemon run` starts it in the foreground")
    }
}

fn last_words(child: &mut Child) -> String {
    let mut words = String::new();
    if let Some(stderr) = child.stderr.take() {
        stderr.take(4096).read_to_string(&mut words).ok();
    }
    words.trim().trim_start_matches("error: ").into()
}

/// Waits for the child on a thread, so that a long-lived client collects no zombie.
struct Reaped(Option<Child>);

impl Drop for Reaped {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            std::thread::Builder::new().spawn(move || child.wait()).ok();
        }
    }
}
