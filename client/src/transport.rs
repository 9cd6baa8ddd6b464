//! jsonrpsee's client over a Unix socket, one message per line.

use std::io;
use std::time::Duration;

use jsonrpsee::core::client::{
    Client, ClientBuilder, ReceivedMessage, TransportReceiverT, TransportSenderT,
};
use rlctl_protocol::framing::{Framing, MAX_REPLY};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

/// A call such as `loop.drop` lasts as long as the project's check, and the daemon bounds that.
const CALL_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn over(socket: UnixStream) -> Client {
    let (reader, writer) = socket.into_split();
    ClientBuilder::default()
        .request_timeout(CALL_TIMEOUT)
        .build_with_tokio(Sender(writer), Receiver(BufReader::new(reader)))
}

struct Sender(OwnedWriteHalf);

impl TransportSenderT for Sender {
    type Error = io::Error;

    async fn send(&mut self, message: String) -> io::Result<()> {
        self.0.write_all(Framing::Lines.encode(&message).as_bytes()).await
    }
}

struct Receiver(BufReader<OwnedReadHalf>);

impl TransportReceiverT for Receiver {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        let message = Framing::Lines.read(&mut self.0, MAX_REPLY).await?;
        Ok(ReceivedMessage::Bytes(message.ok_or(io::ErrorKind::UnexpectedEof)?))
    }
}
