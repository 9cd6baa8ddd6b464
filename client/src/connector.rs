//! Finds the daemon, and starts one when there is none.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use jsonrpsee::core::client as rpc;
use rlctl_protocol::{Error, ErrorKind, Home, Ulimits, current_env};
use tokio::net::UnixStream;

use crate::ssh::Host;
use crate::{Client, transport};

/// Long enough for the previous daemon to end its runs, or for a database lock to be released.
const START_TIMEOUT: Duration = Duration::from_secs(45);

/// The only variables that the daemon inherits. It outlives this shell, so it must not get the
/// shell's secrets.
const INHERITED_VARIABLES: [&str; 6] = ["HOME", "PATH", "RLCTL_HOME", "RLCTL_LOG", "TMPDIR", "TZ"];

/// When to start a daemon that is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// Start it whenever it is not running.
    Always,
    /// Start it only if it crashed. A daemon that the user stopped stays stopped.
    AfterCrash,
    /// Fail if it is not running.
    Never,
}

/// Says which daemon to connect to, and how.
#[derive(Clone, Debug)]
pub struct Connector {
    home: Home,
    program: PathBuf,
    pub(crate) host: Option<Host>,
    may_prompt: bool,
    /// Whether a client that has lost its connection starts the daemon again.
    pub(crate) relaunch: Launch,
    pub(crate) ulimits: Option<Ulimits>,
}

impl Connector {
    /// A connector for the state folder that this process's environment names.
    pub fn from_env() -> Result<Self, Error> {
        Home::from_env(&current_env()).map(Self::new)
    }

    /// A connector for the daemon that keeps its state in `home`.
    pub fn new(home: Home) -> Self {
        Self {
            home,
            program: "rlctl".into(),
            host: None,
            may_prompt: true,
            relaunch: Launch::AfterCrash,
            ulimits: None,
        }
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

    /// Connects to the daemon on another machine, through `ssh HOST rlctl rpc`. A call's `env` is
    /// not sent: the remote login's environment is used. A relative `cwd` starts at that user's
    /// home.
    pub fn remote(self, host: &str) -> Result<Self, Error> {
        Ok(Self { host: Some(Host::parse(host)?), ..self })
    }

    /// Makes ssh fail instead of asking for a password or a confirmation.
    pub fn without_prompts(self) -> Self {
        Self { may_prompt: false, ..self }
    }

    /// Makes a client's calls fail once the daemon has crashed, instead of starting it again.
    pub fn without_restarts(self) -> Self {
        Self { relaunch: Launch::Never, ..self }
    }

    /// Whether the remote host refused the ssh login, so that retrying will not help.
    pub fn is_refusal(&self, error: &Error) -> bool {
        error.login_refused
    }

    /// The remote host's name, or `None` for this machine.
    pub fn host(&self) -> Option<&str> {
        self.host.as_ref().map(Host::name)
    }

    /// The state and config locations on this machine, even if the daemon is remote.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Connects, and starts the daemon first if need be.
    pub async fn connect(&self) -> Result<Client, Error> {
        self.connect_with(Launch::Always).await
    }

    /// Connects, and starts the daemon first if `launch` allows it.
    pub async fn connect_with(&self, launch: Launch) -> Result<Client, Error> {
        Ok(Client::new(self.clone(), self.open(launch).await?))
    }

    /// Connects only if a daemon is running.
    pub async fn connect_if_running(&self) -> Result<Option<Client>, Error> {
        let rpc = match &self.host {
            Some(host) => host.connect(Launch::Never, self.may_prompt).await?,
            None => self.dial().await?.map(transport::over_socket),
        };
        Ok(rpc.map(|rpc| Client::new(self.clone(), rpc)))
    }

    /// A bare connection to this machine's daemon, for a caller that speaks JSON-RPC itself.
    pub async fn socket(&self, launch: Launch) -> Result<UnixStream, Error> {
        match launch {
            Launch::Always => self.dial_or_start().await,
            Launch::AfterCrash => self.redial().await,
            Launch::Never => self.dial().await?.ok_or_else(not_running),
        }
    }

    pub(crate) async fn open(&self, launch: Launch) -> Result<rpc::Client, Error> {
        match &self.host {
            Some(host) => host.connect(launch, self.may_prompt).await?.ok_or_else(not_running),
            None => self.socket(launch).await.map(transport::over_socket),
        }
    }

    /// Reconnects after a lost connection. A daemon that crashed leaves its socket file behind, and
    /// is restarted. One that the user stopped removes the file, so this fails unless another
    /// daemon creates it within three seconds.
    async fn redial(&self) -> Result<UnixStream, Error> {
        let find_socket = || async { self.home.socket().metadata() };
        let every_100_ms = ConstantBuilder::new().with_delay(Duration::from_millis(100));
        if find_socket.retry(every_100_ms.with_max_times(30)).await.is_ok() {
            return self.dial_or_start().await;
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
        let mut daemon = ReapOnDrop(None);
        while began.elapsed() < START_TIMEOUT {
            if let Some(socket) = self.dial().await? {
                return Ok(socket);
            }
            match &mut daemon.0 {
                None => daemon.0 = Some(self.spawn()?),
                Some(child) => match child.try_wait().map_err(|error| self.start_error(&error))? {
                    // Another daemon holds the lock. It is about to listen, or about to exit.
                    Some(status) if status.success() => daemon.0 = None,
                    Some(_) => return Err(self.start_error(&read_stderr(child))),
                    None => {}
                },
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(100));
        }
        Err(self.start_error(&"it did not answer in time"))
    }

    fn spawn(&self) -> Result<Child, Error> {
        let inherited =
            INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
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
            .map_err(|error| self.start_error(&format!("{}: {error}", self.program.display())))
    }

    fn start_error(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::NoDaemon, format!("the daemon could not start: {cause}"))
            .hint("`rlctl daemon run` starts it in the foreground")
    }
}

fn not_running() -> Error {
    Error::new(ErrorKind::NoDaemon, "the daemon is not running").hint("run `rlctl daemon start`")
}

fn read_stderr(child: &mut Child) -> String {
    let mut message = String::new();
    if let Some(stderr) = child.stderr.take() {
        stderr.take(4096).read_to_string(&mut message).ok();
    }
    message.trim().trim_start_matches("error: ").into()
}

/// Waits for the child on a thread, so that a long-lived client collects no zombie.
struct ReapOnDrop(Option<Child>);

impl Drop for ReapOnDrop {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            std::thread::Builder::new().spawn(move || child.wait()).ok();
        }
    }
}
