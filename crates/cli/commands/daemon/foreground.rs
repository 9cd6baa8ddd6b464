//! Runs the daemon in the foreground, and deals with another daemon that holds the lock.

use std::time::{Duration, Instant};

use rlctl_client::{Client, Connector};
use rlctl_daemon::{ProcessMode, VERSION};
use rlctl_protocol::{Error, ErrorKind, Home, method};

use crate::session::is_older;
use crate::{Result, failed};

/// Long enough for a daemon that is stopping to end its runs.
const MAX_WAIT: Duration = Duration::from_secs(60);
const STOP_HINT: &str = "`rlctl daemon stop` stops it";

/// A running daemon is an error, unless this one is to `take_over` its runs, as under a service
/// manager. A daemon that is starting or stopping holds the lock but does not answer, so this waits
/// for it.
pub fn serve(home: &Home, take_over: bool) -> Result<()> {
    let began = Instant::now();
    let mut has_said_so = false;
    while rlctl_daemon::run(home.clone(), ProcessMode::Foreground)? != rlctl_daemon::Exit::Stopped {
        if began.elapsed() > MAX_WAIT {
            return Err(failed("another daemon holds the lock, and does not exit").hint(STOP_HINT));
        }
        let runtime = crate::commands::runtime()?;
        match runtime.block_on(Connector::new(home.clone()).connect_if_running())? {
            Some(client) if take_over => {
                let stopped = async { tokio::time::timeout(MAX_WAIT, ask_to_stop(&client)).await };
                runtime.block_on(stopped).unwrap_or(Ok(()))?;
            }
            Some(_) => {
                let error = Error::new(ErrorKind::InvalidState, "a daemon is already running");
                return Err(error.hint(STOP_HINT));
            }
            None if has_said_so => {}
            None => {
                crate::terminal::warn("waiting for another daemon to start or stop");
                has_said_so = true;
            }
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Has the other daemon exit, and leave its runs for this one.
async fn ask_to_stop(client: &Client) -> Result<()> {
    let Ok(greeting) = client.call(&method::Hello::new()).await else { return Ok(()) };
    if is_older(VERSION, &greeting.version) {
        let message = format!("a newer daemon, version {}, is running", greeting.version);
        return Err(Error::new(ErrorKind::InvalidState, message)
            .hint("run `rlctl daemon install` again, with the newer rlctl"));
    }
    let mut stop = method::Stop::new();
    stop.keep_runs = Some(true);
    if client.call(&stop).await.is_ok() {
        client.closed().await;
    }
    Ok(())
}
