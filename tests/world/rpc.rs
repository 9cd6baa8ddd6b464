//! A bare connection to the daemon, which shares no code with the real client.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

use super::World;

#[derive(Debug)]
pub struct Rpc(pub BufReader<UnixStream>);

impl Rpc {
    /// Starts the daemon if need be.
    pub fn connect(world: &World) -> Self {
        let status = world.json(&["daemon", "start"]);
        let socket = UnixStream::connect(status["socket"].as_str().unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next line.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:?}"))
    }

    /// The whole reply, with its `result` or `error`.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(format!("{}\n", request(1, method, params)));
        self.receive()
    }
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}
