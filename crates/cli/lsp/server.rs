//! What the server knows, and what it does with each message of the editor and update of the loop.

use std::io::Write;
use std::path::PathBuf;

use gen_lsp_types::{
    Code, CodeActionParams, DidChangeTextDocumentParams, DidCloseTextDocumentParams,
    DidOpenTextDocumentParams, DidSaveTextDocumentParams, ExecuteCommandParams, MessageType,
    PublishDiagnosticsParams, TextDocumentContentChangeEvent,
};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use rlctl_protocol::{Error, Loop, Outcome};
use serde_json::{Value, from_value, json};
use tempfile::NamedTempFile;

use super::actions;
use super::branch::{Shown, Update};
use super::commands::{Command, Done, FixView, Name};
use super::diagnostics::{self, Diagnostics};
use super::documents::Documents;
use super::editor::Editor;
use crate::follow::is_stopped;
use crate::terminal::{self, one_line};
use crate::{Result, failed, invalid, show};

pub struct Server {
    editor: Editor,
    /// The top of the checkout.
    root: PathBuf,
    documents: Documents,
    shown: Option<Box<Shown>>,
    has_daemon: bool,
    published: Diagnostics,
    /// The last `rlctl/status`.
    status: Value,
    /// The patches that the user has been shown. They are deleted when the server ends.
    patches: Vec<NamedTempFile>,
}

pub enum Next {
    Continue,
    /// Run the command, and give its result to [`Server::finish_command`].
    Run(RequestId, Command),
    Exit,
}

impl Server {
    pub fn new(editor: Editor, root: PathBuf) -> Self {
        Self {
            editor,
            root,
            documents: Documents::default(),
            shown: None,
            has_daemon: false,
            published: Diagnostics::new(),
            status: Value::Null,
            patches: Vec::new(),
        }
    }

    pub fn take_message(&mut self, message: Message) -> Next {
        match message {
            Message::Request(request) => {
                let id = request.id.clone();
                return self.take_request(request).unwrap_or_else(|error| {
                    let code = ErrorCode::InvalidParams as i32;
                    self.editor.respond(Response::new_err(id, code, error.to_string()));
                    Next::Continue
                });
            }
            Message::Notification(notification) if notification.method == "exit" => {
                return Next::Exit;
            }
            Message::Notification(notification) => match self.take_notification(notification) {
                Ok(()) => self.publish(),
                Err(error) => terminal::warn(&format!("a malformed notification: {error}")),
            },
            Message::Response(response) => self.editor.take_response(&response),
        }
        Next::Continue
    }

    pub fn take_update(&mut self, update: Update) {
        self.has_daemon = !matches!(update, Update::NoDaemon);
        match update {
            Update::Loop { shown, has_new_events } => {
                let stage = |summary: &Loop| (summary.id, summary.state.clone(), summary.ended_at);
                let summary = &shown.result.summary;
                if has_new_events
                    && !self.editor.options.quiet
                    && self.summary().map(stage) != Some(stage(summary))
                {
                    self.announce_if_stopped(summary);
                }
                self.shown = Some(shown);
            }
            Update::NoLoop => self.shown = None,
            Update::NoDaemon => {}
        }
        self.publish();
    }

    /// A failure is shown as a message, since some editors only log an error response.
    pub fn finish_command(&mut self, id: RequestId, done: Result<Done>) {
        let mut result = Value::Null;
        match done {
            Ok(Done::Message(message)) => self.editor.tell(MessageType::Info, message),
            Ok(Done::Fix(fix)) if self.editor.options.return_fixes => result = json!(fix),
            Ok(Done::Fix(fix)) => {
                if let Err(error) = self.show_patch(&fix) {
                    self.tell_error(&failed(format!("cannot save the patch: {error}")));
                }
            }
            Err(error) => self.tell_error(&error),
        }
        self.editor.respond(Response::new_ok(id, result));
    }

    fn take_request(&mut self, request: Request) -> serde_json::Result<Next> {
        let Request { id, method, params } = request;
        let response = match method.as_str() {
            "shutdown" => Response::new_ok(id, ()),
            "textDocument/codeAction" => {
                let CodeActionParams { text_document, range, .. } = from_value(params)?;
                let here = self.shown.as_ref().zip(self.published.get(&text_document.uri));
                let actions =
                    here.map(|(shown, found)| actions::offered(&shown.result, found, range));
                Response::new_ok(id, actions.unwrap_or_default())
            }
            "workspace/executeCommand" => return self.begin_command(id, from_value(params)?),
            _ => Response::new_err(
                id,
                ErrorCode::MethodNotFound as i32,
                format!("no method {method}"),
            ),
        };
        self.editor.respond(response);
        Ok(Next::Continue)
    }

    fn begin_command(
        &mut self,
        id: RequestId,
        params: ExecuteCommandParams,
    ) -> serde_json::Result<Next> {
        let name = params.command.parse().map_err(serde::de::Error::custom)?;
        let argument = params.arguments.into_iter().flatten().next();
        let argument = argument.map(from_value).transpose()?.unwrap_or_default();
        let unsaved = self.documents.unsaved(&self.root).join(", ");
        match name {
            _ if unsaved.is_empty() => {}
            // Saving afterwards would overwrite what the command has written.
            Name::Apply | Name::Undo => {
                let error = invalid(format!("there are unsaved changes in {unsaved}"));
                self.finish_command(id, Err(error.hint("save or discard them first")));
                return Ok(Next::Continue);
            }
            Name::Start | Name::Review | Name::Fix => {
                let warning = format!("The agents do not see the unsaved changes in {unsaved}.");
                self.editor.tell(MessageType::Warning, warning);
            }
            Name::Cancel | Name::Dismiss | Name::ShowFix => {}
        }
        Ok(Next::Run(id, Command { name, argument }))
    }

    fn take_notification(&mut self, notification: Notification) -> serde_json::Result<()> {
        let Notification { method, params } = notification;
        match method.as_str() {
            "textDocument/didOpen" => {
                let DidOpenTextDocumentParams { text_document } = from_value(params)?;
                self.documents.open(text_document.uri, text_document.text);
            }
            "textDocument/didChange" => {
                use TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument as Whole;

                let DidChangeTextDocumentParams { text_document, mut content_changes } =
                    from_value(params)?;
                if let Some(Whole(whole)) = content_changes.pop() {
                    self.documents.change(&text_document.text_document_identifier.uri, whole.text);
                }
            }
            "textDocument/didSave" => {
                let DidSaveTextDocumentParams { text_document, .. } = from_value(params)?;
                self.documents.save(&text_document.uri);
            }
            "textDocument/didClose" => {
                let DidCloseTextDocumentParams { text_document } = from_value(params)?;
                self.documents.close(&text_document.uri);
            }
            _ => {}
        }
        Ok(())
    }

    /// Sends the diagnostics of each file for which they have changed, and the status if that has.
    fn publish(&mut self) {
        let now = self.shown.as_ref().map(|shown| diagnostics::of(shown, &self.documents));
        let now = now.unwrap_or_default();
        let cleared = self.published.keys().filter(|uri| !now.contains_key(*uri));
        let changed = now.keys().filter(|uri| self.published.get(*uri) != now.get(*uri));
        for uri in cleared.chain(changed) {
            let diagnostics = now.get(uri).cloned().unwrap_or_default();
            let params = PublishDiagnosticsParams { uri: uri.clone(), version: None, diagnostics };
            self.editor.notify("textDocument/publishDiagnostics", params);
        }
        self.published = now;
        self.show_status();
    }

    fn show_status(&mut self) {
        let is_running = self.summary().is_some_and(|summary| !is_stopped(&summary.state));
        let text = match self.summary() {
            Some(_) if is_running && !self.has_daemon => Some("no daemon".into()),
            summary => summary.and_then(show::glance),
        };
        let is_running = is_running && self.has_daemon;
        self.editor.show_progress(text.clone().filter(|_| is_running));
        if !self.editor.options.status {
            return;
        }
        let findings = self.shown.iter().flat_map(|shown| &shown.result.findings).map(|finding| {
            let code = Some(Code::String(finding.id.clone()));
            let diagnostic = self.published.values().flatten().find(|found| found.code == code);
            json!({
                "id": finding.id,
                "title": one_line(&finding.title),
                "status": finding.status,
                "hasFix": finding.commit.is_some(),
                "line": diagnostic.map(|found| found.range.start.line.saturating_add(1)),
            })
        });
        let status = json!({
            "loop": self.summary().map(|summary| summary.id),
            "text": text,
            "detail": self.summary().map(describe),
            "isRunning": is_running,
            "findings": findings.collect::<Vec<_>>(),
        });
        if status != self.status {
            self.editor.notify("rlctl/status", &status);
            self.status = status;
        }
    }

    fn announce_if_stopped(&self, summary: &Loop) {
        if is_stopped(&summary.state) && summary.outcome != Some(Outcome::Cancelled) {
            let is_pass = summary.outcome.as_ref().is_some_and(show::is_pass);
            let kind = if is_pass { MessageType::Info } else { MessageType::Warning };
            self.editor.tell(kind, describe(summary));
        }
    }

    fn show_patch(&mut self, fix: &FixView) -> std::io::Result<()> {
        let mut file = tempfile::Builder::new().prefix("rlctl-").suffix(".diff").tempfile()?;
        file.write_all(fix.patch.as_bytes())?;
        self.editor.show_file(file.path());
        self.patches.push(file);
        Ok(())
    }

    fn tell_error(&self, error: &Error) {
        let hint = error.hint.iter().map(|hint| format!("; {hint}")).collect::<String>();
        self.editor.tell(MessageType::Error, terminal::plain(&format!("{}{hint}", error.message)));
    }

    fn summary(&self) -> Option<&Loop> {
        self.shown.as_ref().map(|shown| &shown.result.summary)
    }
}

/// Such as `Loop 4 on feat: ✓ 2 fixes ready.`, and for a loop that has not passed, why.
fn describe(summary: &Loop) -> String {
    let standing = show::glance(summary).unwrap_or_else(|| show::label(summary));
    let is_pass = summary.outcome.as_ref().is_some_and(show::is_pass);
    let why =
        summary.reason.iter().filter(|_| !is_pass).map(|why| format!(" Why: {}.", one_line(why)));
    format!("{}: {standing}.{}", show::name(summary), why.collect::<String>())
}
