//! `rlctl lsp`, with a scripted editor.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use lsp_server::Message;
use serde_json::{Value, json};

use crate::world::{RLCTL, World, column, exit};

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

struct Editor {
    server: Child,
    incoming: Receiver<Value>,
    folder_uri: String,
    /// The latest of each file, by its name.
    diagnostics: BTreeMap<String, Vec<Value>>,
    /// Every message so far.
    heard: Vec<Value>,
}

impl Editor {
    fn open(world: &World) -> Self {
        let mut command = world.command(RLCTL);
        command.arg("lsp").current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.stderr(Stdio::null()).spawn().unwrap();
        let mut stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, incoming) = channel();
        std::thread::spawn(move || {
            while let Ok(Some(message)) = Message::read(&mut stdout) {
                sender.send(json!(message)).ok();
            }
        });
        let folder_uri = format!("file://{}", world.repo.display());
        let window = json!({"workDoneProgress": true, "showDocument": {"support": true}});
        let params = json!({"rootUri": folder_uri, "capabilities": {"window": window}});
        let mut editor =
            Self { server, incoming, folder_uri, diagnostics: BTreeMap::new(), heard: Vec::new() };
        editor.request("initialize", params);
        editor.notify("initialized", json!({}));
        editor
    }

    fn send(&mut self, message: Value) {
        let message: Message = serde_json::from_value(message).unwrap();
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = json!(format!("request {}", self.heard.len()));
        self.send(json!({"id": id, "method": method, "params": params}));
        self.until(|editor| editor.heard.last().is_some_and(|last| last["id"] == id));
        self.heard.last().unwrap().clone()
    }

    #[track_caller]
    fn until(&mut self, is_reached: impl Fn(&Self) -> bool) {
        while !is_reached(self) {
            let Ok(message) = self.incoming.recv_timeout(PATIENCE) else {
                panic!("gave up after {:#}", json!(self.heard));
            };
            if message["method"] == "textDocument/publishDiagnostics" {
                let params = &message["params"];
                let (_, name) = params["uri"].as_str().unwrap().rsplit_once('/').unwrap();
                let diagnostics = params["diagnostics"].as_array().unwrap().clone();
                self.diagnostics.insert(name.into(), diagnostics);
            } else if message["method"].is_string() && !message["id"].is_null() {
                self.send(json!({"id": message["id"], "result": null}));
            }
            self.heard.push(message);
        }
    }

    /// Waits until the diagnostics of `app.txt` are these, each as its code and its line from 0.
    #[track_caller]
    fn shows(&mut self, expected: Value) {
        self.until(|editor| {
            let all = editor.diagnostics.get("app.txt").into_iter().flatten();
            let places = all.map(|found| json!([found["code"], found["range"]["start"]["line"]]));
            places.collect::<Value>() == expected
        });
    }

    #[track_caller]
    fn hears(&mut self, text: &str) {
        self.until(|editor| editor.heard.iter().any(|message| message.to_string().contains(text)));
    }

    fn document(&self) -> Value {
        json!({"uri": format!("{}/app.txt", self.folder_uri), "version": 1})
    }

    /// Opens `app.txt`, and replaces its text without saving.
    fn types(&mut self, text: &str) {
        let mut opened = self.document();
        opened["languageId"] = "text".into();
        opened["text"] = "".into();
        self.notify("textDocument/didOpen", json!({"textDocument": opened}));
        let change = json!({"textDocument": self.document(), "contentChanges": [{"text": text}]});
        self.notify("textDocument/didChange", change);
    }

    fn actions(&mut self, line: u32) -> Value {
        let at = json!({"line": line, "character": 0});
        let params = json!({
            "textDocument": self.document(),
            "range": {"start": at, "end": at},
            "context": {"diagnostics": []},
        });
        self.request("textDocument/codeAction", params)["result"].take()
    }

    fn run(&mut self, command: &Value) -> Value {
        self.request("workspace/executeCommand", command.clone())
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}

#[test]
fn a_fix_is_followed_shown_and_applied() {
    let world = World::new();
    world.script("fix", "hold fixer; { echo a; echo b; cat app.txt; } >new && mv new app.txt");
    let mut editor = Editor::open(&world);
    assert_eq!(editor.actions(1), json!([]));
    assert!(world.daemon().is_none(), "opening an editor has started a daemon");

    editor.run(&json!({"command": "rlctl.start"}));
    editor.hears(r#""kind":"begin""#);
    world.held("fixer", 1);
    world.script("review", "hold reviewer");
    world.release("fixer");
    world.held("reviewer", 1);
    editor.hears("fix not applied");
    editor.shows(json!([["F1", 1]]));
    world.release("reviewer");
    editor.hears("Loop 1 on feat: ✓ 1 fix ready.");
    editor.hears(r#""kind":"end""#);
    // In the loop's commit it is two lines further down.
    editor.shows(json!([["F1", 1]]));

    let actions = editor.actions(1);
    assert_eq!(column(&actions, "title"), ["rlctl: Show the fix of F1", "rlctl: Apply 1 fix"]);
    editor.run(&actions[0]["command"]);
    let shown = editor.heard.iter().find(|message| message["method"] == "window/showDocument");
    let patch = shown.unwrap()["params"]["uri"].as_str().unwrap().replace("file://", "");
    assert!(world.read(&patch).contains("+ok alpha"));

    editor.types("unsaved\n");
    editor.run(&actions[1]["command"]);
    editor.hears("there are unsaved changes in app.txt");
    assert_eq!(world.read("app.txt"), "start\nBUG alpha\n");
    editor.notify("textDocument/didClose", json!({"textDocument": editor.document()}));
    editor.run(&actions[1]["command"]);
    editor.shows(json!([]));
    assert!(world.read("app.txt").contains("ok alpha"));

    editor.request("shutdown", Value::Null);
    editor.notify("exit", Value::Null);
    assert!(editor.server.wait().unwrap().success());
    assert!(!std::path::Path::new(&patch).exists());
}

#[test]
fn findings_follow_the_buffer_and_are_fixed_or_dismissed() {
    let world = World::with_change("BUG alpha\nbetween\nBUG beta\n");
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.shows(json!([["F1", 1], ["F2", 3]]));
    editor.types("new\nstart\n  BUG alpha 😀\nbetween\nnew\nBUG beta\n");
    editor.shows(json!([["F1", 2], ["F2", 5]]));
    let range = &editor.diagnostics["app.txt"][0]["range"];
    assert_eq!([&range["start"]["character"], &range["end"]["character"]], [2, 14]);
    assert!(!json!(editor.heard).to_string().contains("showMessage"), "an old end is no news");

    let (first, second) = (editor.actions(2), editor.actions(5));
    assert_eq!(column(&first, "title"), ["rlctl: Fix F1", "rlctl: Dismiss F1"]);
    editor.run(&first[1]["command"]);
    editor.shows(json!([["F2", 5]]));
    editor.run(&second[0]["command"]);
    editor.hears("Loop 2 on feat: ✓ 1 fix ready");
}

#[test]
fn it_outlives_a_switch_of_branch_and_a_restart_of_the_daemon() {
    let world = World::new();
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.shows(json!([["F1", 1]]));
    world.git(&["switch", "-q", "main"]);
    editor.shows(json!([]));
    world.git(&["switch", "-q", "feat"]);
    editor.shows(json!([["F1", 1]]));

    world.kill_daemon();
    world.rlctl(&["dismiss", "F1", "--why", "on purpose"]).exits(0);
    editor.shows(json!([]));
}

#[test]
fn a_finding_outside_the_checkout_gets_no_diagnostic() {
    let world = World::new();
    world.write("../outside.txt", "one\n");
    world.script("review", r#"report "$(finding Far ../outside.txt 1; finding Near app.txt 99)""#);
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.shows(json!([["F2", 1]]));
    editor.actions(0);
    assert_eq!(Vec::from_iter(editor.diagnostics.keys()), ["app.txt"]);
}

#[test]
fn bad_requests_get_errors_and_the_server_goes_on() {
    let world = World::new();
    let mut editor = Editor::open(&world);
    editor.notify("textDocument/didOpen", json!({"textDocument": 1}));
    assert_eq!(editor.request("textDocument/hover", json!({}))["error"]["code"], -32601);
    assert_eq!(editor.run(&json!({"command": "rlctl.other"}))["error"]["code"], -32602);
    editor.run(&json!({"command": "rlctl.apply"}));
    editor.hears("this branch has no loop");
    world.rlctl(&["lsp"]).exits(exit::BAD_INPUT).says("is for an editor to run");
}

#[test]
fn the_end_of_a_loop_that_started_the_daemon_is_announced_however_short_it_was() {
    let world = World::with_change("fine\n");
    let mut editor = Editor::open(&world);
    editor.actions(0);
    editor.run(&json!({"command": "rlctl.review"}));
    editor.hears("Review 1 on feat: ✓ approved");
}
