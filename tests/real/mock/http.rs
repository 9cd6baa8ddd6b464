//! Just enough HTTP/1.1: one request for each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub struct Incoming {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Incoming {
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let first = lines.next().unwrap_or_default();
        let mut words = first.split(' ').map(String::from);
        let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()))
        };
        let headers: BTreeMap<_, String> = lines.map_while(header).collect();
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self { method, path, headers, body })
    }
}

pub struct Response {
    status: u16,
    headers: String,
    body: String,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        let body = body.to_string();
        let length = body.len();
        Self { status, headers: String::new(), body }
            .header("content-type", "application/json")
            .header("content-length", length)
    }

    /// Server-sent events, each named by its `type` if it has one. The body ends when the connection does.
    pub fn events(events: &[Value]) -> Self {
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        Self { status: 200, headers: String::new(), body: events.iter().map(frame).collect() }
            .header("content-type", "text/event-stream")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers += &format!("{name}: {}\r\n", value.to_string());
        self
    }

    pub fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, headers, body } = self;
        let text = format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n{headers}\r\n{body}");
        stream.write_all(text.as_bytes())
    }
}
