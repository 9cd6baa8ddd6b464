//! JSON-RPC on the socket.

mod connection;
mod dispatch;
mod methods;
mod subscribe;

use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::types::error::INVALID_PARAMS_CODE;
use rlctl_protocol::{ErrorKind, Home};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use crate::{Daemon, Error, Result};

/// For every refusal and failure that JSON-RPC has no code of its own for.
const APPLICATION_ERROR: i32 = -32000;

/// How many clients beyond the limit are told so at a time. The others wait to be accepted.
const REFUSALS_AT_ONCE: usize = 16;

pub(crate) async fn serve(
    daemon: &Arc<Daemon>,
    listener: UnixListener,
    max_clients: usize,
) -> Result<()> {
    let methods =
        methods::module(daemon.clone()).map_err(|error| Error::failed(error.to_string()))?;
    let clients = Arc::new(Semaphore::new(max_clients));
    let refusals = Arc::new(Semaphore::new(REFUSALS_AT_ONCE));
    for id in 0.. {
        let refusal = refusals.clone().acquire_owned().await;
        match listener.accept().await {
            Ok((socket, _)) if Home::trusts(&socket) => {
                if let Ok(client_permit) = clients.clone().try_acquire_owned() {
                    tokio::spawn(connection::serve(socket, id, methods.clone(), client_permit));
                } else {
                    tokio::spawn(async move {
                        connection::refuse(socket, max_clients).await;
                        drop(refusal);
                    });
                }
            }
            Ok(_) => tracing::warn!("refused a connection from another user"),
            // Most likely the daemon is out of file descriptors, until some client disconnects.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    Ok(())
}

fn reply_error(code: i32, error: Error) -> ErrorObjectOwned {
    let rlctl_protocol::Error { kind, message, hint, .. } = error.into();
    ErrorObjectOwned::owned(code, message, Some(json!({"kind": kind, "hint": hint})))
}

impl From<Error> for ErrorObjectOwned {
    fn from(error: Error) -> Self {
        reply_error(APPLICATION_ERROR, error)
    }
}

/// Params are by name, and an unknown one is an error.
fn parse<T: DeserializeOwned>(params: Option<&str>) -> Result<T, ErrorObjectOwned> {
    let invalid = |message: String| {
        let error = Error::new(ErrorKind::InvalidInput, message);
        reply_error(INVALID_PARAMS_CODE, error.hint("`rpc.discover` describes each method"))
    };
    let params = match params.and_then(|text| serde_json::from_str(text).ok()) {
        Some(named @ Value::Object(_)) => named,
        Some(Value::Array(values)) if !values.is_empty() => {
            return Err(invalid("params must be given by name".into()));
        }
        _ => json!({}),
    };
    serde_path_to_error::deserialize(params)
        .map_err(|error| invalid(format!("invalid params: {error}")))
}
