//! `rlctl lsp`: a language server that shows the current branch's loop in any editor.
//!
//! It decides nothing about a loop. [`branch`] asks the daemon again after each event, and the
//! other modules turn the answer into the protocol's messages.

mod actions;
mod branch;
mod commands;
mod diagnostics;
mod documents;
mod editor;
mod lines;
mod server;

use std::path::PathBuf;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use gen_lsp_types::Uri;
use lsp_server::{Connection, Message};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::editor::Editor;
use self::server::{Next, Server};
use crate::terminal::Format;
use crate::{Result, Session, failed, invalid};

/// Serves one editor on stdin and stdout, until it leaves.
pub async fn serve(session: &Session) -> Result<()> {
    let (connection, threads) = Connection::stdio();
    let params = connection.initialize(capabilities()).map_err(|error| {
        invalid(format!("no editor has started the conversation: {error}"))
            .hint("`rlctl lsp` is for an editor to run; see docs/editors.md")
    })?;
    let Connection { sender, receiver } = connection;
    let (from_editor, mut messages) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        receiver.iter().try_for_each(|message| from_editor.send(message).ok())
    });
    let editor = Editor::new(&params, move |message: Message| sender.send(message).is_ok());

    let folder = workspace_folder(&params).unwrap_or_else(|| session.cwd.clone());
    let session = Session::new(session.home().clone(), folder, session.env.clone(), Format::Text)?;
    let (to_server, mut updates) = mpsc::unbounded_channel();
    let mut following = std::pin::pin!(branch::follow(&session, to_server));
    let mut running = FuturesUnordered::new();
    let mut server = Server::new(editor, branch::root(&session));
    loop {
        tokio::select! {
            // The daemon is looked for before a first command can start one.
            biased;
            never = &mut following => match never {},
            Some(update) = updates.recv() => server.take_update(update),
            Some((id, done)) = running.next() => server.finish_command(id, done),
            message = messages.recv() => match message.map(|message| server.take_message(message)) {
                Some(Next::Continue) => {}
                Some(Next::Run(id, command)) => {
                    let session = &session;
                    running.push(async move { (id, command.run(session).await) });
                }
                Some(Next::Exit) | None => break,
            },
        }
    }
    // The thread that writes ends once nothing can send to it.
    drop(server);
    threads.join().map_err(|error| failed(format!("the editor's connection failed: {error}")))
}

fn capabilities() -> Value {
    json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": {"openClose": true, "change": 1, "save": true},
        "codeActionProvider": true,
        "executeCommandProvider": {"commands": commands::names()},
    })
}

/// The first, if the editor has several.
fn workspace_folder(params: &Value) -> Option<PathBuf> {
    let uri = params["workspaceFolders"][0]["uri"].as_str().or(params["rootUri"].as_str())?;
    Uri::parse(uri).ok()?.to_file_path().ok()?.canonicalize().ok()
}
