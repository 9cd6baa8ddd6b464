use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::pin::pin;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rlctl_client::Launch;
use rlctl_protocol::framing::{Framing, MAX_REPLY, MAX_REQUEST};
use rlctl_protocol::{Error, ErrorKind, method};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::terminal::{self, Format};
use crate::{Exit, Result, Session, invalid};

/// Connect stdin and stdout to the daemon's JSON-RPC API
///
/// A call with no `env` gets this process's environment, and a relative `cwd` starts here.
/// After stdin ends, pending replies and events are still printed.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Fail if the daemon is not running
    #[arg(long)]
    no_start: bool,
    /// How a client comes back after a lost connection.
    #[arg(long, hide = true, conflicts_with = "no_start")]
    again: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let launch = match args {
        Args { no_start: true, .. } => Launch::Never,
        Args { again: true, .. } => Launch::AfterCrash,
        _ => Launch::Always,
    };
    let bridge = Bridge {
        session,
        framing: Framing::Lines.into(),
        unanswered: 0.into(),
        sends_ulimits: false.into(),
    };
    let Err(error) = bridge.run(launch).await else { return Ok(Exit::Success) };
    // Always as text: a JSON error would go to stdout, which carries the protocol.
    terminal::report(Format::Text, &error);
    Ok(Exit::of_error(&error))
}

struct Bridge<'a> {
    session: &'a Session,
    /// The framing that the caller uses. The daemon always gets headers, which can frame any bytes.
    framing: Cell<Framing>,
    unanswered: Cell<usize>,
    sends_ulimits: Cell<bool>,
}

impl Bridge<'_> {
    async fn run(&self, launch: Launch) -> Result<()> {
        let connector = &self.session.connector;
        // A daemon from before an upgrade may still be running, and would refuse the param.
        let has_ulimits = connector.connect_with(launch).await?.require("ulimits.v1").await.is_ok();
        self.sends_ulimits.set(has_ulimits);
        // Opened only once a daemon has answered, since one that is dying still accepts connections.
        let (reader, writer) = connector.socket(launch).await?.into_split();
        let mut replies = pin!(self.pass_replies(reader));
        let sent = tokio::select! {
            biased;
            sent = self.pass_calls(writer) => sent,
            passed = &mut replies => return passed.and_then(|()| lost_unless(terminal::is_closed())),
        };
        tokio::select! {
            passed = replies => passed?,
            // A subscription may be silent for days, and must not keep this process that long.
            Ok(true) = tokio::task::spawn_blocking(reader_leaves) => return sent,
        }
        sent.and(lost_unless(self.unanswered.get() == 0 || terminal::is_closed()))
    }

    /// Dropping `daemon` closes only the sending half.
    async fn pass_calls(&self, mut daemon: OwnedWriteHalf) -> Result<()> {
        let unreadable = |error: io::Error| {
            invalid(format!("cannot read a message: {error}"))
                .hint("send one to a line, or each after a Content-Length header")
        };
        let mut stdin = BufReader::new(tokio::io::stdin());
        let Some(framing) = Framing::detect(&mut stdin).await.map_err(unreadable)? else {
            return Ok(());
        };
        self.framing.set(framing);
        while let Some(message) = framing.read(&mut stdin, MAX_REQUEST).await.map_err(unreadable)? {
            let message = self.completed(message);
            let header = format!("Content-Length: {}\r\n\r\n", message.len());
            lost_unless(daemon.write_all(&[header.as_bytes(), &message].concat()).await.is_ok())?;
        }
        Ok(())
    }

    async fn pass_replies(&self, daemon: OwnedReadHalf) -> Result<()> {
        #[derive(Deserialize)]
        struct Notification {
            method: String,
        }

        let mut daemon = BufReader::new(daemon);
        let mut stdout = tokio::io::stdout();
        while let Ok(Some(message)) = Framing::Headers.read(&mut daemon, MAX_REPLY).await {
            let is_event = |message: Notification| message.method == method::EVENT;
            if !serde_json::from_slice(&message).is_ok_and(is_event) {
                self.unanswered.update(|count| count.saturating_sub(1));
            }
            let framed = self.framing.get().encode(&String::from_utf8_lossy(&message));
            // Not `terminal::print`, which would block the calls while the caller is not reading.
            let written =
                async { stdout.write_all(framed.as_bytes()).await.and(stdout.flush().await) };
            terminal::written(written.await)?;
            if terminal::is_closed() {
                break;
            }
        }
        Ok(())
    }

    /// What is malformed passes as it is, for the daemon to refuse.
    fn completed(&self, message: Vec<u8>) -> Vec<u8> {
        let Ok(mut value) = serde_json::from_slice::<Value>(&message) else { return message };
        let calls = match &mut value {
            Value::Array(calls) => calls.as_mut_slice(),
            call => std::slice::from_mut(call),
        };
        if calls.iter().any(|call| call.get("id").is_some()) {
            self.unanswered.update(|count| count + 1);
        }
        calls.iter_mut().for_each(|call| self.complete(call));
        value.to_string().into()
    }

    fn complete(&self, call: &mut Value) {
        let takes = |param| call["method"].as_str().is_some_and(|name| method::takes(name, param));
        let takes_env = takes("env");
        let takes_cwd = takes("cwd");
        let adds_ulimits = takes("ulimits") && self.sends_ulimits.get();
        if takes_env && call["params"].is_null() {
            call["params"] = json!({});
        }
        let Some(params) = call.get_mut("params").and_then(Value::as_object_mut) else { return };
        if takes_env && params.get("env").is_none_or(Value::is_null) {
            params.insert("env".into(), json!(self.session.env));
        }
        if adds_ulimits {
            params.entry("ulimits").or_insert_with(|| json!(rlctl_process::current_ulimits()));
        }
        if takes_cwd && let Some(Value::String(cwd)) = params.get_mut("cwd") {
            let path = match (Path::new(cwd).strip_prefix("~"), self.session.env.get("HOME")) {
                (Ok(rest), Some(home)) => Path::new(home).join(rest),
                _ => self.session.cwd.join(&cwd),
            };
            *cwd = path.canonicalize().unwrap_or(path).to_string_lossy().into();
        }
    }
}

/// Blocks until nobody can read stdout. False if that cannot be told.
fn reader_leaves() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
    let closed = PollFlags::POLLERR | PollFlags::POLLHUP;
    watched[0].revents().is_some_and(|flags| flags.intersects(closed))
}

fn lost_unless(is_well: bool) -> Result<()> {
    is_well.then_some(()).ok_or_else(|| {
        Error::new(ErrorKind::NoDaemon, "the connection to the daemon was lost")
            .hint("connect again, and subscribe with `after_seq` to miss no event")
    })
}
