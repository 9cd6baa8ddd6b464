//! jsonrpsee's client over a byte stream, one message per line.

use std::io;
use std::time::Duration;

use jsonrpsee::core::client::{
    Client, ClientBuilder, ReceivedMessage, TransportReceiverT, TransportSenderT,
};
use rlctl_protocol::framing::{Framing, MAX_REPLY};
use tokio::io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStdin, ChildStdout};

/// Very long, because a call such as `loop.drop` lasts as long as the project's check. The daemon
/// enforces the real time limit.
const CALL_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn over_socket(socket: UnixStream) -> Client {
    let (reader, writer) = socket.into_split();
    build(Sender(writer), Receiver { stream: BufReader::new(reader), _ssh: None })
}

pub(crate) fn over_ssh(stdout: BufReader<ChildStdout>, stdin: ChildStdin, ssh: Child) -> Client {
    build(Sender(stdin), Receiver { stream: stdout, _ssh: Some(ssh) })
}

fn build(sender: impl TransportSenderT + Send, receiver: impl TransportReceiverT + Send) -> Client {
    ClientBuilder::default().request_timeout(CALL_TIMEOUT).build_with_tokio(sender, receiver)
}

struct Sender<W>(W);

impl<W: AsyncWrite + Unpin + Send + 'static> TransportSenderT for Sender<W> {
    type Error = io::Error;

    async fn send(&mut self, message: String) -> io::Result<()> {
        self.0.write_all(Framing::Lines.encode(&message).as_bytes()).await
    }
}

struct Receiver<R> {
    stream: R,
    /// Killed when the connection is dropped.
    _ssh: Option<Child>,
}

impl<R: AsyncBufRead + Unpin + Send + 'static> TransportReceiverT for Receiver<R> {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<ReceivedMessage> {
        let message = Framing::Lines.read(&mut self.stream, MAX_REPLY).await?;
        Ok(ReceivedMessage::Bytes(message.ok_or(io::ErrorKind::UnexpectedEof)?))
    }
}
