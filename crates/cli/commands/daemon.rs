mod foreground;
mod install;

use std::path::PathBuf;

use rlctl_client::Client;
use rlctl_daemon::ProcessMode;
use rlctl_protocol::method::{self, DaemonInfo};
use rlctl_protocol::{Home, State, current_env};
use serde_json::{Value, json};

use crate::terminal::Format;
use crate::{Exit, Result, Session, show};

const NOT_RUNNING: &str = "The daemon is not running.";

/// Manage the background process that runs loops
///
/// Other commands start it when they need it.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Run the daemon in the foreground
    ///
    /// Ctrl-C ends its runs, as `daemon stop` does. SIGTERM leaves them for the next daemon.
    Run(RunArgs),
    /// Start the daemon in the background, unless it is running
    Start,
    /// Stop the daemon and end its runs. The loops continue at its next start
    Stop,
    /// Say whether the daemon is running. Never starts it
    Status,
    /// Write a systemd user unit or a launchd agent, so that the daemon starts with your login
    ///
    /// It only writes the file, and prints the commands that enable it. A restart of the service
    /// leaves the runs alive, and a daemon that is already running hands its runs over.
    Install(install::Args),
}

/// How a client or a service manager starts a daemon.
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    #[arg(long, hide = true)]
    detached: bool,
    #[arg(long, hide = true, conflicts_with = "detached")]
    take_over: bool,
    #[arg(long, hide = true, requires = "config")]
    state: Option<PathBuf>,
    #[arg(long, hide = true, requires = "state")]
    config: Option<PathBuf>,
}

pub fn serve(args: RunArgs) -> Result<Exit> {
    let home = match args.state.zip(args.config) {
        Some((state, config)) => Home::new(state, config),
        None => Home::from_env(&current_env())?,
    };
    if args.detached {
        // If another daemon holds the lock, the client that started this one connects to that one.
        rlctl_daemon::run(home, ProcessMode::Detached)?;
    } else {
        foreground::serve(&home, args.take_over)?;
    }
    Ok(Exit::Success)
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    match args.action {
        Action::Install(args) => install::run(session, args),
        Action::Start => show_running(session, session.client().await?).await,
        Action::Stop => stop_and_say(session).await,
        // `Run` never gets here: `commands::run` passes it to `serve`.
        Action::Status | Action::Run(_) => match session.connector.connect_if_running().await? {
            Some(client) => show_running(session, &client).await,
            None => session.print(&status(session, None), |page| page.line(NOT_RUNNING)),
        },
    }
}

async fn show_running(session: &Session, client: &Client) -> Result<()> {
    let paused = if session.format == Format::Text { paused(client).await } else { None };
    let info = client.call(&method::DaemonStatus::new()).await?;
    session.print(&status(session, Some(&info)), |page| {
        let loops = show::count(info.loops, "loop");
        let paused = paused.map(|count| format!(" and {count} paused")).unwrap_or_default();
        page.line(format!("The daemon is running, with {loops} going{paused}."));
        page.field("pid", info.pid);
        page.field("version", &info.version);
        if let Some(host) = session.connector.host() {
            return page.field("host", host);
        }
        page.field("socket", session.home().socket().display());
        page.field("state", session.home().state().display());
    })
}

async fn stop_and_say(session: &Session) -> Result<()> {
    let words = match session.connector.connect_if_running().await? {
        Some(client) => match stop(&client).await?.loops {
            0 => "The daemon has stopped.".into(),
            loops => format!(
                "The daemon has stopped and ended its runs. {} will go on at its next start, which \
                 any other command brings about.",
                show::count(loops, "loop")
            ),
        },
        None if session.connector.host().is_some() => NOT_RUNNING.into(),
        None => match rlctl_daemon::end_unattended_runs(session.home())? {
            0 => NOT_RUNNING.into(),
            runs => {
                let runs = show::count(runs, "run");
                format!("The daemon was not running. Ended {runs} that it had left.")
            }
        },
    };
    session.print(&status(session, None), |page| page.line(words))
}

fn status(session: &Session, running: Option<&DaemonInfo>) -> Value {
    let host = session.connector.host();
    let socket = session.home().socket();
    json!({
        "running": running.is_some(),
        "pid": running.map(|info| info.pid),
        "socket": host.is_none().then(|| socket.to_string_lossy()),
        "host": host,
        "version": running.map(|info| &info.version),
        "loops": running.map(|info| info.loops),
    })
}

/// How many loops are paused, if any are known to be. The daemon's own count leaves them out.
async fn paused(client: &Client) -> Option<usize> {
    let mut list = method::List::new();
    list.done = Some(false);
    list.limit = Some(1000);
    let loops = client.call(&list).await.ok()?.loops;
    let count = loops.iter().filter(|summary| summary.state == State::Paused).count();
    (count > 0).then_some(count)
}

/// Returns once the daemon and its runs are gone.
pub async fn stop(client: &Client) -> Result<DaemonInfo> {
    let info = client.call(&method::Stop::new()).await?;
    client.closed().await;
    Ok(info)
}
