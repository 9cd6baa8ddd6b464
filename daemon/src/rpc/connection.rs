//! One client: a reader, a bounded queue of replies, and a writer.

use std::sync::Arc;

use jsonrpsee::Methods;
use jsonrpsee::types::error::INVALID_REQUEST_CODE;
use rlctl_protocol::framing::{Framing, MAX_REQUEST};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Semaphore, mpsc};

use super::dispatch::{Dispatcher, refusal};

/// Past these, a client that does not read is no longer read from. Nobody else waits.
const CALLS_IN_FLIGHT: usize = 32;
const QUEUED_REPLIES: usize = 32;

pub(super) async fn serve(socket: UnixStream, id: usize, methods: Methods) {
    let (reader, writer) = socket.into_split();
    let mut reader = BufReader::new(reader);
    let Ok(Some(framing)) = Framing::detect(&mut reader).await else { return };
    let (replies, queue) = mpsc::channel(QUEUED_REPLIES);
    let writer = tokio::spawn(write(writer, framing, queue));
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
