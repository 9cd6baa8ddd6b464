//! The MCP server: one connection on stdin and stdout, served by calls to the daemon.

mod analyses;
mod params;
mod reply;
mod tools;

use std::pin::pin;
use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{self, AsyncRead};

use self::analyses::Analyses;
use self::tools::Tools;
use crate::{Result, Session, failed, terminal};

const PIPE_BYTES: usize = 64 << 10;

/// Returns once the connection has closed and its analyses are cancelled.
pub async fn serve(session: Session) -> Result<()> {
    let interrupted = terminal::interruption()?;
    let session = Arc::new(session);
    let analyses = Arc::new(Analyses::new(session.clone()));
    // rmcp reports the end of its input only after the calls in flight, which may be waiting for
    // the very analyses that are to be cancelled. So the input passes through here.
    let (mut feed, input) = io::duplex(PIPE_BYTES);
    let input_ended = async move { io::copy(&mut io::stdin(), &mut feed).await.ok() };
    let mut served = pin!(answer(Tools::new(session, analyses.clone()), input));
    tokio::select! {
        served = &mut served => return analyses.close().await.and(served),
        _ = input_ended => {
            let (closed, served) = tokio::join!(analyses.close(), served);
            return closed.and(served);
        }
        () = interrupted => {}
    }
    analyses.close().await
}

async fn answer(tools: Tools, input: impl AsyncRead + Send + Unpin + 'static) -> Result<()> {
    match tools.serve((input, io::stdout())).await {
        Ok(service) => {
            service.waiting().await.map(drop).map_err(|error| failed(format!("MCP: {error}")))
        }
        // A client may only probe, and leave.
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(format!("the MCP handshake failed: {error}"))),
    }
}
