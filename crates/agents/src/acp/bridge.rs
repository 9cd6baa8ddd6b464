//! The hidden subcommand that runs one turn of a conversation with an ACP agent.
//!
//! It reads a `Task` from stdin, and prints an `Event` on each line of stdout. It judges nothing:
//! the daemon does that from the events, so that a later daemon can do it too.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitCode, Stdio};

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lines::{MAX_LINE, parse_event};

/// The first argument, which is followed by the agent's program and its arguments.
pub const ARGUMENT: &str = "__acp";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub prompt: String,
    /// The session to continue.
    pub session: Option<String>,
    pub grant: Grant,
}

/// Which of the agent's requests for permission are granted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Grant {
    Nothing,
    /// What the agent itself calls reading or searching.
    Reading,
    Everything,
}

/// These stay in run folders, so do not rename one.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// The prompt is about to be sent.
    Session { id: String, at: Timestamp },
    /// A piece of a message has arrived, so the agent is not idle.
    Writing {},
    /// What the agent has written since its last tool call.
    Message { text: String },
    /// Any other update of the session, as the agent sent it.
    Update(Value),
    /// The turn has ended.
    Response(Value),
    /// The agent has answered a request with this error.
    Error(Value),
}

pub fn run(program: &OsString, args: &[OsString]) -> ExitCode {
    match run_agent(program, args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run_agent(program: &OsString, args: &[OsString]) -> io::Result<()> {
    let task = serde_json::from_reader(io::stdin().lock())?;
    let mut agent =
        Command::new(program).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let pipes = agent.stdin.take().zip(agent.stdout.take());
    let (to_agent, from_agent) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let from_agent = BufReader::new(from_agent);
    let result = Conversation { task, to_agent, from_agent, last_id: 0, message: None }.run_turn();
    // The shim ends whatever the agent has started.
    agent.kill()?;
    agent.wait()?;
    match result {
        Ok(()) => Ok(()),
        Err(Stop::Refused(error)) => print(&Event::Error(error)),
        Err(Stop::Broken(error)) => Err(error),
    }
}

struct Conversation<W, R> {
    task: Task,
    to_agent: W,
    from_agent: R,
    last_id: u64,
    /// The text since the last tool call. `None` until the prompt is sent, since a session that is
    /// loaded first repeats its old messages.
    message: Option<String>,
}

enum Stop {
    /// With the agent's JSON-RPC error.
    Refused(Value),
    Broken(io::Error),
}

impl<E: Into<io::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

impl<W: Write, R: BufRead> Conversation<W, R> {
    fn run_turn(mut self) -> Result<(), Stop> {
        let methods = acp::AGENT_METHOD_NAMES;
        let hello: acp::InitializeResponse =
            self.call(methods.initialize, acp::InitializeRequest::new(ProtocolVersion::V1))?;
        if hello.protocol_version != ProtocolVersion::V1 {
            return Err(io::Error::other("the agent does not speak version 1 of ACP").into());
        }
        let folder = std::env::current_dir()?;
        let session = match self.task.session.take() {
            Some(id) => {
                let load = acp::LoadSessionRequest::new(id.clone(), folder);
                self.call::<Value>(methods.session_load, load)?;
                id
            }
            None => {
                let new: acp::NewSessionResponse =
                    self.call(methods.session_new, acp::NewSessionRequest::new(folder))?;
                new.session_id.to_string()
            }
        };
        print(&Event::Session { id: session.clone(), at: Timestamp::now() })?;

        self.message = Some(String::new());
        let text = acp::TextContent::new(std::mem::take(&mut self.task.prompt));
        let prompt = acp::PromptRequest::new(session, vec![acp::ContentBlock::Text(text)]);
        let response = self.call(methods.session_prompt, prompt);
        self.print_message()?;
        Ok(print(&Event::Response(response?))?)
    }

    /// Sends a request, and serves the agent until it answers.
    fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, Stop> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}))?;
        loop {
            let mut message = self.receive()?;
            let id = message["id"].take();
            let params = message["params"].take();
            match message["method"].as_str() {
                Some(method) if !id.is_null() => self.answer(id, method, params)?,
                Some(method) if method == acp::CLIENT_METHOD_NAMES.session_update => {
                    self.update(&params["update"])?;
                }
                None if id == self.last_id && message["error"].is_null() => {
                    return Ok(serde_json::from_value(message["result"].take())?);
                }
                None if id == self.last_id => return Err(Stop::Refused(message["error"].take())),
                _ => {}
            }
        }
    }

    fn answer(&mut self, id: Value, method: &str, params: Value) -> io::Result<()> {
        if method != acp::CLIENT_METHOD_NAMES.session_request_permission {
            return self.send(json!({"id": id, "error": acp::Error::method_not_found()}));
        }
        let request: acp::RequestPermissionRequest = serde_json::from_value(params)?;
        let tool = request.tool_call.fields.kind;
        let is_reading = matches!(tool, Some(acp::ToolKind::Read | acp::ToolKind::Search));
        let wanted = match self.task.grant {
            Grant::Everything => acp::PermissionOptionKind::AllowOnce,
            Grant::Reading if is_reading => acp::PermissionOptionKind::AllowOnce,
            Grant::Reading | Grant::Nothing => acp::PermissionOptionKind::RejectOnce,
        };
        let outcome = match request.options.into_iter().find(|option| option.kind == wanted) {
            Some(option) => acp::RequestPermissionOutcome::Selected(
                acp::SelectedPermissionOutcome::new(option.option_id),
            ),
            None => acp::RequestPermissionOutcome::Cancelled,
        };
        self.send(json!({"id": id, "result": acp::RequestPermissionResponse::new(outcome)}))
    }

    fn update(&mut self, update: &Value) -> io::Result<()> {
        let Some(message) = &mut self.message else { return Ok(()) };
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if message.len() > MAX_LINE => {
                return Err(io::Error::other("the agent's message is too long"));
            }
            Some("agent_message_chunk") => {
                *message += update["content"]["text"].as_str().unwrap_or_default();
                return print(&Event::Writing {});
            }
            Some("tool_call" | "tool_call_update") => self.print_message()?,
            _ => {}
        }
        print(&Event::Update(update.clone()))
    }

    fn print_message(&mut self) -> io::Result<()> {
        match self.message.as_mut().map(std::mem::take) {
            Some(text) if !text.is_empty() => print(&Event::Message { text }),
            _ => Ok(()),
        }
    }

    fn send(&mut self, mut message: Value) -> io::Result<()> {
        message["jsonrpc"] = "2.0".into();
        self.to_agent.write_all(format!("{message}\n").as_bytes())
    }

    /// The agent's next message. Other lines of its output are passed over.
    fn receive(&mut self) -> io::Result<Value> {
        loop {
            let mut line = Vec::new();
            if self.from_agent.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)? == 0 {
                return Err(io::Error::other("the ACP agent ended before it answered"));
            }
            if let Some(message) = parse_event(&String::from_utf8_lossy(&line)) {
                return Ok(message);
            }
        }
    }
}

fn print(event: &Event) -> io::Result<()> {
    writeln!(io::stdout(), "{}", json!(event))
}
