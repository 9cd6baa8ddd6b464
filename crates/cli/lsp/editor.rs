//! The messages that go to the editor, in the forms that it has declared.

use std::path::Path;

use gen_lsp_types::{MessageType, ShowMessageParams, Uri};
use lsp_server::{Message, Notification, Request, RequestId, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub struct Editor {
    send: Box<dyn Fn(Message) -> bool>,
    can_show_progress: bool,
    can_show_documents: bool,
    pub options: Options,
    last_request: i32,
    progress: Progress,
}

/// The `initializationOptions`, for a plugin that does some of the showing by itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// Send `rlctl/status`.
    pub status: bool,
    /// Return a fix as the command's result, and open no document.
    pub return_fixes: bool,
    /// Report neither a loop's progress nor its end.
    pub quiet: bool,
}

/// A progress report's token is the id of the request that creates it.
enum Progress {
    Hidden,
    Requested { token: i32, text: String },
    Shown { token: i32, text: String },
}

impl Editor {
    /// `params` are those of its `initialize` request.
    pub fn new(params: &Value, send: impl Fn(Message) -> bool + 'static) -> Self {
        let window = &params["capabilities"]["window"];
        let options = Options::deserialize(&params["initializationOptions"]).unwrap_or_default();
        Self {
            send: Box::new(send),
            can_show_progress: window["workDoneProgress"] == true && !options.quiet,
            can_show_documents: window["showDocument"]["support"] == true,
            options,
            last_request: 0,
            progress: Progress::Hidden,
        }
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        (self.send)(Notification::new(method.into(), params).into());
    }

    pub fn respond(&self, response: Response) {
        (self.send)(response.into());
    }

    pub fn tell(&self, kind: MessageType, message: String) {
        self.notify("window/showMessage", ShowMessageParams { kind, message });
    }

    /// Opens the file, or says where it is if the editor cannot be asked to.
    pub fn show_file(&mut self, path: &Path) {
        match Uri::from_file_path(path) {
            Ok(uri) if self.can_show_documents => {
                self.request("window/showDocument", json!({"uri": uri, "takeFocus": true}));
            }
            _ => self.tell(MessageType::Info, format!("The fix is in {}", path.display())),
        }
    }

    /// Shows what a running loop is doing, or with `None` that nothing is running.
    pub fn show_progress(&mut self, now: Option<String>) {
        self.progress = match (std::mem::replace(&mut self.progress, Progress::Hidden), now) {
            (Progress::Hidden, Some(text)) if self.can_show_progress => {
                let token = self.last_request + 1;
                self.request("window/workDoneProgress/create", json!({"token": token}));
                Progress::Requested { token, text }
            }
            (Progress::Requested { token, .. }, Some(text)) => Progress::Requested { token, text },
            (Progress::Shown { token, text: before }, Some(text)) => {
                if text != before {
                    self.report(token, json!({"kind": "report", "message": text}));
                }
                Progress::Shown { token, text }
            }
            (Progress::Shown { token, .. }, None) => {
                self.report(token, json!({"kind": "end"}));
                Progress::Hidden
            }
            _ => Progress::Hidden,
        };
    }

    pub fn take_response(&mut self, response: &Response) {
        if let Progress::Requested { token, text } = &self.progress
            && response.id == RequestId::from(*token)
            && response.response_result.is_ok()
        {
            self.report(*token, json!({"kind": "begin", "title": "rlctl", "message": text}));
            self.progress = Progress::Shown { token: *token, text: text.clone() };
        }
    }

    fn report(&self, token: i32, value: Value) {
        self.notify("$/progress", json!({"token": token, "value": value}));
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last_request += 1;
        (self.send)(Request::new(self.last_request.into(), method.into(), params).into());
    }
}
