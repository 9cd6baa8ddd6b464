//! Under a service manager, takes the place of a daemon that some client has started.

use std::time::{Duration, Instant};

use rlctl_client::Connector;
use rlctl_daemon::{Attachment, VERSION};
use rlctl_protocol::{Error, ErrorKind, Home, method};

use crate::session::is_older;
use crate::{Exit, Result, failed};

/// Long enough for a daemon that is stopping to end its runs.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn serve(home: &Home) -> Result<Exit> {
    let began = Instant::now();
    while rlctl_daemon::run(home.clone(), Attachment::Foreground)? != rlctl_daemon::Exit::Stopped {
        if began.elapsed() > PATIENCE {
            return Err(
                failed("another daemon does not give way").hint("`rlctl daemon stop` stops it")
            );
        }
        let runtime = crate::commands::runtime()?;
        // One that is starting or leaving holds the lock and does not answer.
        let relieved = async { tokio::time::timeout(PATIENCE, relieve(home)).await };
        runtime.block_on(relieved).unwrap_or(Ok(()))?;
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(Exit::Success)
}

async fn relieve(home: &Home) -> Result<()> {
    let connector = Connector::new(home.clone());
    let Some(client) = connector.connect_if_running().await? else { return Ok(()) };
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
