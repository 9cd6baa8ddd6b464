//! A model on loopback that speaks the APIs of Anthropic, OpenAI and Google.
//!
//! A closure answers each request. Several runs may call at once, so it should go by the request,
//! which holds the whole conversation, and not by the order of calls:
//!
//! ```ignore
//! let mock = Mock::start(|request| match request.tool_results().as_slice() {
//!     [] => request.shell("git status"),
//!     [.., last] => Reply::Say(format!("It said {last}")),
//! });
//! ```
//!
//! To choose a reply's token counts and delay as well, return a [`BilledReply`].

mod anthropic;
mod chat;
mod gemini;
pub mod http;
mod openai;
mod reply;
mod request;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use http::{Incoming, Response};
pub use reply::{BilledReply, INPUT_TOKENS, OUTPUT_TOKENS, Reply, Usage};
pub use request::{Api, Request, Task};
use serde_json::json;

#[derive(Debug)]
pub struct Mock {
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Debug, Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    panicked: AtomicBool,
    stopping: AtomicBool,
}

type Script = dyn Fn(&Request) -> BilledReply + Send + Sync;

impl Mock {
    pub fn start<R: Into<BilledReply>>(
        script: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = mock.state.clone();
        let script: Arc<Script> = Arc::new(move |request| script(request).into());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.stopping.load(Ordering::SeqCst) {
                    break;
                }
                let (state, script) = (state.clone(), script.clone());
                // An error is a client that was stopped, as many tests intend.
                thread::spawn(move || serve(&stream, &state, &*script).ok());
            }
        });
        mock
    }

    /// Without the `/v1` that codex wants.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests for a model so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.stopping.store(true, Ordering::SeqCst);
        // Wakes the listener.
        TcpStream::connect(self.address).ok();
        let panicked = self.state.panicked.load(Ordering::SeqCst);
        assert!(!panicked || thread::panicking(), "the mock's script panicked");
    }
}

fn serve(stream: &TcpStream, state: &State, script: &Script) -> io::Result<()> {
    let Incoming { method, path, headers, body } = Incoming::read(stream)?;
    let api = match (method.as_str(), path.split('?').next()) {
        ("POST", Some("/v1/messages")) => Api::Anthropic,
        ("POST", Some("/v1/responses")) => Api::OpenAi,
        ("POST", Some("/v1/chat/completions")) => Api::Chat,
        ("POST", Some(path)) if path.ends_with(":streamGenerateContent") => Api::Gemini,
        // Codex tries a WebSocket first, and only on 426 falls back at once.
        _ if headers.contains_key("upgrade") => return Response::json(426, json!({})).send(stream),
        _ => return Response::json(404, json!({})).send(stream),
    };
    let request = Request { api, headers, body: serde_json::from_slice(&body)? };
    let number = {
        let mut requests = state.requests.lock().unwrap();
        requests.push(request.clone());
        requests.len()
    };
    let billed = catch_unwind(AssertUnwindSafe(|| script(&request))).unwrap_or_else(|_| {
        state.panicked.store(true, Ordering::SeqCst);
        Reply::Fail(400).into()
    });
    thread::sleep(billed.delay);
    let response = match api {
        Api::Anthropic => anthropic::respond(&request, &billed.reply, billed.usage, number),
        Api::OpenAi => openai::respond(&request, &billed.reply, billed.usage, number),
        Api::Chat => chat::respond(&billed.reply, billed.usage, number),
        Api::Gemini => gemini::respond(&billed.reply, billed.usage),
    };
    response.send(stream)?;
    if let Reply::Stall = billed.reply {
        io::copy(&mut &*stream, &mut io::sink())?;
    }
    Ok(())
}
