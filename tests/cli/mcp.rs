//! `rlctl mcp`, through a bare client that shares no code with the SDK.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::world::rpc::request;
use crate::world::{RLCTL, World, column, is_alive};

struct Mcp {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Mcp {
    fn spawn(world: &World) -> Self {
        let mut command = world.command(RLCTL);
        command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        Self { replies: BufReader::new(server.stdout.take().unwrap()), server }
    }

    fn connect(world: &World) -> Self {
        let mut mcp = Self::spawn(world);
        mcp.initialize();
        mcp
    }

    fn initialize(&mut self) {
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        self.send(request(1, "initialize", hello));
        assert_eq!(self.receive()["result"]["serverInfo"]["name"], "rlctl");
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    }

    fn send(&mut self, message: Value) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:?}"))
    }

    fn begin(&mut self, tool: &str, arguments: Value) {
        self.send(request(2, "tools/call", json!({"name": tool, "arguments": arguments})));
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        let reply = self.receive();
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        reply["result"]["structuredContent"].clone()
    }

    /// The text of a tool's error.
    #[track_caller]
    fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        self.begin(tool, arguments);
        let reply = self.receive();
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        reply["result"]["content"][0]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    fn analyse(&mut self, question: &str) -> Value {
        self.call("analyse", json!({"worktree": ".", "question": question}))["id"].clone()
    }

    /// Calls a tool that can wait until what it follows is done.
    #[track_caller]
    fn finish(&mut self, tool: &str, id: &Value) -> Value {
        let mut replies = (0..3).map(|_| self.call(tool, json!({"id": id, "wait_seconds": 50})));
        replies.find(|reply| reply["state"] == "done").expect("it did not end")
    }

    /// With no signal, by the end of its input.
    #[track_caller]
    fn close(mut self, signal: Option<Signal>) {
        let mut input = self.server.stdin.take();
        match signal {
            Some(signal) => kill(Pid::from_raw(self.server.id() as i32), signal).unwrap(),
            None => drop(input.take()),
        }
        for line in self.replies.lines() {
            assert_eq!(serde_json::from_str::<Value>(&line.unwrap()).unwrap()["jsonrpc"], "2.0");
        }
        assert_eq!(self.server.wait().unwrap().code(), Some(0));
    }
}

/// With a reviewer that does as the question says.
fn world() -> World {
    let world = World::new();
    let script = r#"asked Hold && hold ask; asked Linger && hold late; asked Fail && fail other
                    asked '+BUG alpha' && answer '"Not yet."'"#;
    world.script("ask", script);
    world
}

#[test]
fn the_handshake_survives_a_probe_and_bad_calls_are_the_tools_errors() {
    let world = world();
    Mcp::spawn(&world).close(None);
    let mut mcp = Mcp::spawn(&world);
    mcp.send(json!({"jsonrpc": "2.0", "id": "probe", "method": "server/discover", "params": {}}));
    assert_eq!(mcp.receive()["id"], "probe");
    mcp.initialize();
    mcp.send(request(2, "tools/list", json!({})));
    let tools = column(&mcp.receive()["result"]["tools"], "name");
    assert_eq!(tools, ["analyse", "analysis", "cancel_loop", "follow_loop", "start_loop"]);

    for (tool, arguments, cause) in [
        ("analyse", json!({}), "worktree"),
        ("analyse", json!({"worktree": "gone"}), "cannot work in gone"),
        ("analyse", json!({"worktree": "../home"}), "not_a_repository"),
        ("analyse", json!({"worktree": ".", "base": "HEAD"}), "nothing_to_review"),
        ("analyse", json!({"worktree": ".", "model": "opus"}), "alias"),
        ("analysis", json!({"id": 7}), "no analysis 7"),
        ("start_loop", json!({"worktree": ".", "check": "true"}), "unknown field `check`"),
        ("follow_loop", json!({"id": 7, "wait_seconds": u64::MAX}), "not_found"),
    ] {
        let text = mcp.refusal(tool, arguments);
        assert!(text.contains(cause), "{text}");
    }
    assert_eq!(mcp.call("analysis", json!({}))["analyses"], json!([]));
    mcp.close(None);
}

#[test]
fn an_analysis_answers_later_and_a_failed_one_keeps_its_cost() {
    let world = world();
    let mut mcp = Mcp::connect(&world);
    let id = mcp.analyse("Hold on, is it safe?");
    world.held("ask", 1);
    let early = mcp.call("analysis", json!({"id": id}));
    assert_eq!(json!([early["state"], early["answer"]]), json!(["running", null]));
    world.release("ask");
    let done = mcp.finish("analysis", &id);
    assert_eq!(json!([done["outcome"], done["answer"]]), json!(["completed", "Not yet."]));
    assert!(world.calls("ask")[0]["prompt"].as_str().unwrap().contains("is it safe?"));

    let id = mcp.analyse("Fail");
    let failed = mcp.finish("analysis", &id);
    assert_eq!(json!([failed["outcome"], failed["answer"]]), json!(["unavailable", null]));
    assert!(failed["reason"].as_str().unwrap().contains("made-up other"), "{failed}");
    assert_eq!(json!([failed["cost"]["usd"], failed["total_cost"]["usd"]]), json!([0.01, 0.02]));

    let mut other = Mcp::connect(&world);
    assert_eq!(other.call("analysis", json!({}))["total_cost"]["usd"], 0.0);
    assert!(other.refusal("analysis", json!({"id": id})).contains("not_found"));
    other.close(None);
    mcp.close(None);
}

#[test]
fn an_analysis_that_has_left_the_list_still_counts_and_is_still_cancelled() {
    let world = world();
    let mut mcp = Mcp::connect(&world);
    // Its end is never asked for, so the total has to find its cost by itself.
    let paid = mcp.analyse("Is it safe?");
    world.finish(&paid.to_string());
    let running = mcp.analyse("Hold");
    world.held("ask", 1);
    // An agent that is not installed makes the cheapest analysis.
    let free = json!({"worktree": ".", "reviewer": "codex"});
    let ids: Vec<_> =
        (0..50).map(|_| mcp.call("analyse", free.clone())["id"].to_string()).collect();

    let list = mcp.call("analysis", json!({}));
    assert!(column(&list["analyses"], "id").iter().rev().eq(&ids), "{list}");
    assert_eq!(list["total_cost"]["usd"], 0.01);
    assert_eq!(mcp.call("analysis", json!({"id": paid}))["answer"], "Not yet.");
    mcp.close(None);
    assert_eq!(world.json(&["status", &running.to_string()])["outcome"], "cancelled");
}

#[test]
fn each_way_of_closing_cancels_the_analyses_of_that_connection_alone() {
    let world = world();
    let mut other = Mcp::connect(&world);
    let kept = other.analyse("Hold");
    world.held("ask", 1);
    for (n, signal) in [None, Some(Signal::SIGTERM), Some(Signal::SIGINT)].into_iter().enumerate() {
        let mut mcp = Mcp::connect(&world);
        let id = mcp.analyse("Hold");
        let agent = world.held("ask", n + 2)[n + 1];
        mcp.begin("analysis", json!({"id": id, "wait_seconds": 50}));
        // The connection closes while this one is being started.
        mcp.begin("analyse", json!({"worktree": ".", "question": "Linger"}));
        mcp.close(signal);
        assert!(!is_alive(agent), "{signal:?}");
        assert_eq!(world.json(&["status", &id.to_string()])["outcome"], "cancelled");
    }
    let loops = world.json(&["status"])["loops"].clone();
    assert_eq!(column(&loops, "state").iter().filter(|state| *state != "done").count(), 1);
    assert_eq!(other.call("analysis", json!({"id": kept}))["state"], "running");
    other.close(None);
}

#[test]
fn a_fix_loop_outlives_its_connection_and_another_can_follow_or_cancel_it() {
    let world = World::new();
    world.script("review", "hold review");
    let mut mcp = Mcp::connect(&world);
    let id = mcp.call("start_loop", json!({"worktree": world.repo}))["id"].clone();
    assert_eq!(mcp.call("cancel_loop", json!({"id": id}))["outcome"], "cancelled");
    let started = mcp.call("start_loop", json!({"worktree": world.repo, "max_cost": 2}));
    assert_eq!(started["plan"]["max_cost"], 2.0);
    mcp.close(None);

    world.release("review");
    let mut mcp = Mcp::connect(&world);
    let done = mcp.finish("follow_loop", &started["id"]);
    assert_eq!(done["outcome"], "converged");
    assert_eq!(column(&done["findings"], "status"), ["fixed"]);
    mcp.close(None);
}
