//! The daemon's process: its lock, which allows one per state folder, its start-up and its
//! shutdown.

use std::fs::{self, File, TryLockError};
use std::os::fd::RawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rlctl_process::{RunDir, State, StopReason, end_helpers};
use rlctl_protocol::Home;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_appender::rolling::{RollingFileAppender, Rotation};

use crate::admission::Admission;
use crate::db::Db;
use crate::error::At;
use crate::{Daemon, Result, Shutdown, VERSION, clock, folders, resources, rpc, threads};

/// How long shutdown waits for replies to be sent, including that of `daemon.stop`.
const REPLY_GRACE: Duration = Duration::from_millis(20);
const KEPT_LOGS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessMode {
    Foreground,
    /// Started by a client. The daemon closes the client's terminal and open files.
    Detached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Stopped,
    AlreadyRunning,
}

/// Serves until told to stop. Call it before the process opens any file or starts any thread, and
/// exit when it returns.
pub fn run(home: Home, mode: ProcessMode) -> Result<Exit> {
    if mode == ProcessMode::Detached {
        detach();
    }
    home.create().at(home.state())?;
    let Some(lock) = take_lock(&home)? else { return Ok(Exit::AlreadyRunning) };
    start_log(&home);
    rlctl_process::limit_malloc_to_one_arena();
    threads::mark_child_processes(&home);
    let max_clients = resources::raise_open_file_limit();

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().at(home.state())?;
    let served = runtime.block_on(serve(home, max_clients));
    // Some threads may be waiting for runs that the next daemon will adopt, so they are not joined.
    // The lock is kept until the process exits, which also ends those threads.
    std::mem::forget((runtime, lock));
    served.map(|()| Exit::Stopped).inspect_err(|error| tracing::error!(%error))
}

/// Ends the runs that a killed daemon left going, and returns how many there were. The next daemon
/// bills and repeats them. Does nothing while a daemon is running.
pub fn end_unattended_runs(home: &Home) -> Result<u32> {
    let folders = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
    let root = home.state().join(folders::RUNS);
    let lock = if root.exists() { take_lock(home)? } else { None };
    let Some(_lock) = lock else { return Ok(0) };
    end_child_processes(home)?;

    let runs = folders(&root).flat_map(|owner| folders(&owner.path()));
    let mut running = Vec::new();
    for run in runs.map(|entry| RunDir::new(entry.path())) {
        match run.state() {
            Ok(State::Running) => {
                run.stop(StopReason::Requested)?;
                running.push(run);
            }
            Ok(State::Lost) => run.end_leftovers()?,
            _ => {}
        }
    }
    for run in &running {
        run.wait()?;
        run.end_leftovers()?;
    }
    Ok(running.len().try_into().unwrap_or(u32::MAX))
}

/// Ends the git commands that any daemon of this state folder started, whether or not that daemon
/// is still running.
fn end_child_processes(home: &Home) -> Result<()> {
    end_helpers(&threads::process_marker(home)).at(home.state())
}

/// Returns `None` if another daemon holds the lock.
fn take_lock(home: &Home) -> Result<Option<File>> {
    let path = home.state().join(folders::LOCK);
    let lock = File::options().create(true).append(true).open(&path).at(&path)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => locked.map(|()| Some(lock)).map_err(Into::into).at(&path),
    }
}

async fn serve(home: Home, max_clients: usize) -> Result<()> {
    let db = Db::open(&home.state().join(folders::DATABASE))?;
    let today = clock::start_of_today();
    let (spent, loops_to_wake) = db
        .read(move |store| Ok((store.spent_since(today)?, store.loops_with_pending_work()?)))
        .await?;
    let socket = home.socket();
    let listen = |kind| signal(kind).at(&socket);
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let _ignored = listen(SignalKind::hangup())?;

    // The lock is ours, so a socket that is there is stale.
    fs::remove_file(&socket).ok();
    let listener = UnixListener::bind(&socket).at(&socket)?;
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600)).at(&socket)?;
    tracing::info!(
        version = VERSION,
        pid = std::process::id(),
        adopted = loops_to_wake.len(),
        "listening"
    );

    let (supervisor, sweeper, shutdown) = Default::default();
    let daemon = Arc::new(Daemon {
        home,
        db: db.into(),
        admission: Admission::new(today, spent, loops_to_wake.clone()),
        supervisor,
        sweeper,
        shutdown,
    });
    loops_to_wake.into_iter().for_each(|id| daemon.wake(id));
    daemon.sweep_if_due();

    let mut asked = daemon.shutdown.subscribe();
    let shutdown = tokio::select! {
        result = rpc::serve(&daemon, listener, max_clients) => result.map(|()| Shutdown::KeepRuns)?,
        Ok(asked) = asked.wait_for(Option::is_some) => asked.unwrap_or(Shutdown::KeepRuns),
        _ = interrupt.recv() => Shutdown::EndRuns,
        // A service manager sends SIGTERM on a restart.
        _ = terminate.recv() => Shutdown::KeepRuns,
    };
    fs::remove_file(&socket).ok();
    daemon.shutdown.send_replace(Some(shutdown));
    if shutdown == Shutdown::EndRuns {
        let _stopped = threads::daemon_scope().stop();
        daemon.supervisor.all_retired().await;
        // Any git command still running was started for a client's call, or by an earlier daemon.
        end_child_processes(&daemon.home)?;
    }
    tracing::info!(?shutdown, "stopping");
    tokio::time::sleep(REPLY_GRACE).await;
    Ok(())
}

/// Closes inherited descriptors, which would keep the client's pipeline, lock or test runner
/// waiting.
fn detach() {
    nix::unistd::setsid().ok();
    std::env::set_current_dir("/").ok();
    let open = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        nix::unistd::close(descriptor).ok();
    }
}

/// A daemon that cannot log still serves.
fn start_log(home: &Home) {
    let level = std::env::var("RLCTL_LOG").ok().and_then(|level| level.parse().ok());
    let folder = home.state().join(folders::LOGS);
    fs::create_dir_all(&folder).ok();
    let appender =
        RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(KEPT_LOGS);
    let Ok(appender) = appender.filename_prefix("daemon").filename_suffix("log").build(folder)
    else {
        return;
    };
    // Only rlctl's own records are logged. jsonrpsee's can quote a request, which holds an
    // environment.
    let ours = tracing_subscriber::filter::Targets::new()
        .with_target("rlctl", level.unwrap_or(tracing::Level::INFO));
    let log = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(appender)
        .log_internal_errors(false);
    tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(
        log.finish(),
        ours,
    ))
    .ok();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
}
