//! One client: a reader, a bounded queue of replies, and a writer.

use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::Methods;
use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::types::error::INVALID_REQUEST_CODE;
use rlctl_protocol::framing::{Framing, MAX_REQUEST};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::dispatch::{Dispatcher, refusal};
use crate::Error;

/// Beyond these limits, the daemon stops reading from a client that does not read its replies.
const CALLS_IN_FLIGHT: usize = 32;
const QUEUED_REPLIES: usize = 32;

/// How long a client that is refused has to send its first request.
const REFUSAL_TIME: Duration = Duration::from_millis(250);

/// Answers the first request of a client for which there is no room, and closes the connection.
pub(super) async fn refuse(mut socket: UnixStream, max_clients: usize) {
    let answer = async {
        let mut reader = BufReader::new(&mut socket);
        let framing = Framing::detect(&mut reader).await.ok()??;
        let request = framing.read(&mut reader, MAX_REQUEST).await.ok()??;
        let request: Value = serde_json::from_slice(&request).ok()?;
        let error =
            Error::failed(format!("the daemon has {max_clients} clients, which is its limit"))
                .hint("close some dashboards, editors or `rlctl wait` commands, then retry");
        let reply = json!({"jsonrpc": "2.0", "id": request.get("id"), "error": ErrorObjectOwned::from(error)});
        socket.write_all(framing.encode(&reply.to_string()).as_bytes()).await.ok()
    };
    tokio::time::timeout(REFUSAL_TIME, answer).await.ok();
}

/// `client_permit` counts the client towards the limit, for as long as its socket is open.
pub(super) async fn serve(
    socket: UnixStream,
    id: usize,
    methods: Methods,
    client_permit: OwnedSemaphorePermit,
) {
    let (reader, writer) = socket.into_split();
    let mut reader = BufReader::new(reader);
    let Ok(Some(framing)) = Framing::detect(&mut reader).await else { return };
    let (replies, queue) = mpsc::channel(QUEUED_REPLIES);
    let writer = tokio::spawn(async move {
        write(writer, framing, queue).await;
        drop(client_permit);
    });
    let dispatcher = Arc::new(Dispatcher::new(methods, id, replies.clone()));
    let in_flight = Arc::new(Semaphore::new(CALLS_IN_FLIGHT));

    while let Ok(permit) = in_flight.clone().acquire_owned().await {
        match framing.read(&mut reader, MAX_REQUEST).await {
            Ok(Some(message)) => {
                let dispatcher = dispatcher.clone();
                tokio::spawn(async move {
                    dispatcher.answer(&message).await;
                    drop(permit);
                });
            }
            Ok(None) => break,
            Err(error) => {
                replies
                    .send(refusal(&Value::Null, INVALID_REQUEST_CODE, error.to_string()))
                    .await
                    .ok();
                break;
            }
        }
    }
    // A shell one-liner closes only its sending half, and still wants its replies and events.
    let ready = reader.get_ref().ready(Interest::READABLE | Interest::WRITABLE).await;
    if !ready.is_ok_and(|ready| !ready.is_write_closed()) {
        writer.abort();
    }
}

async fn write(
    mut socket: OwnedWriteHalf,
    framing: Framing,
    mut queue: mpsc::Receiver<Box<RawValue>>,
) {
    while let Some(message) = queue.recv().await {
        if socket.write_all(framing.encode(message.get()).as_bytes()).await.is_err() {
            return;
        }
    }
}
