//! JSON-RPC on the socket, and the client crate.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use rlctl_client::Connector;
use rlctl_protocol::{FixOptions, Home, Outcome, method};
use serde_json::{Value, json};

use crate::world::rpc::{Rpc, request};
use crate::world::{RLCTL, World, column, exit, until};

#[test]
fn content_length_framing_is_answered_in_kind() {
    let world = World::new();
    let mut rpc = Rpc::connect(&world);
    let body = json!({"jsonrpc": "2.0", "id": "é", "method": "daemon.hello"}).to_string();
    rpc.send(format!("Content-Length: {}\r\nContent-Type: x\r\n\r\n{body}", body.len()).repeat(2));
    for _ in 0..2 {
        let header: Vec<_> = rpc.0.by_ref().lines().take(2).map(Result::unwrap).collect();
        let mut body =
            vec![0; header[0].strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
        rpc.0.read_exact(&mut body).unwrap();
        let reply: Value = serde_json::from_slice(&body).unwrap();
        assert_eq!((&reply["id"], &reply["result"]["protocol"]), (&json!("é"), &json!(1)));
    }
}

#[test]
fn batches_notifications_and_errors_follow_the_specification() {
    let world = World::new();
    let mut rpc = Rpc::connect(&world);
    let notification = json!({"jsonrpc": "2.0", "method": "daemon.hello"});
    let batch = json!([request(1, "daemon.hello", json!({})), notification, 5]);
    rpc.send(format!("{notification}\n[{notification}]\n{batch}\n"));
    assert_eq!(column(&rpc.receive(), "id"), ["1", "null"]);
    rpc.send("{not json\n");
    assert_eq!(rpc.receive()["error"]["code"], -32700);

    let start = |more: Value| {
        let mut params = json!({"cwd": world.repo, "env": world.env});
        params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        params
    };
    let cases = [
        ("loop.teleport", json!({}), "incompatible_runtime", "loop.teleport"),
        ("loop.status", json!({"id": 1, "ib": 1}), "invalid_input", "ib"),
        ("loop.status", json!([1]), "invalid_input", "by name"),
        ("loop.status", json!({"id": 9}), "not_found", "no loop 9"),
        ("loop.subscribe", json!({"id": 9}), "not_found", "no loop 9"),
        ("loop.start", json!({"cwd": world.repo}), "invalid_input", "env"),
        ("loop.start", start(json!({"kind": "dream"})), "incompatible_runtime", "dream"),
        ("loop.start", start(json!({"options": {"max_cost": 1}})), "invalid_input", "max_cost"),
    ];
    for (method, params, kind, cause) in cases {
        let error = &rpc.call(method, params)["error"];
        assert_eq!(error["data"]["kind"], kind, "{error}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(error["data"]["hint"].is_string(), "{error}");
    }
}

#[test]
fn a_subscriber_misses_nothing_and_a_repeated_start_makes_one_loop() {
    let world = World::new();
    let mut rpc = Rpc::connect(&world);
    let options = json!({"no_fix": true, "limits": {"max_time": "10m"}});
    let start = json!({"cwd": world.repo, "env": world.env, "options": options, "request_id": "r"});
    for _ in 0..2 {
        let started = &rpc.call("loop.start", start.clone())["result"];
        assert_eq!((&started["id"], &started["plan"]["max_time"]), (&json!(1), &json!("10m")));
    }

    let mut follow = |after_seq: u64| {
        let subscribed = rpc.call("loop.subscribe", json!({"id": 1, "after_seq": after_seq}));
        let mut events = Vec::<Value>::new();
        while events.last().is_none_or(|event| event["type"] != "ended") {
            let note = rpc.receive();
            assert_eq!(note["method"], "loop.event");
            assert_eq!(note["params"]["subscription"], subscribed["result"]);
            events.push(note["params"]["result"].clone());
        }
        events
    };
    let live = follow(0);
    assert!(live.iter().any(|event| event["data"]["status"] == "unresolved"));
    assert_eq!(follow(3), live[3..]);
}

#[test]
fn loops_are_listed_page_by_page() {
    let world = World::new();
    for _ in 0..3 {
        world.run(&["--check", "false"]);
        world.rlctl(&["cancel"]).exits(0);
    }
    let mut rpc = Rpc::connect(&world);
    let first = &rpc.call("loop.list", json!({"limit": 2}))["result"];
    assert_eq!(column(&first["loops"], "id"), ["3", "2"]);
    let second = &rpc.call("loop.list", json!({"limit": 2, "cursor": first["cursor"]}))["result"];
    assert_eq!(
        (column(&second["loops"], "id"), &second["cursor"]),
        (vec!["1".into()], &Value::Null)
    );
    assert_eq!(rpc.call("loop.list", json!({"branch": "main"}))["result"]["loops"], json!([]));
}

#[tokio::test]
async fn the_client_starts_a_daemon_and_follows_events_through_its_crash() {
    let world = World::new();
    world.script("review", "hold review");
    let client = Connector::new(Home::at(world.state())).program(RLCTL).connect().await.unwrap();
    client.require("loops.v1").await.unwrap();
    assert_eq!(
        client.require("time.travel").await.unwrap_err().kind.as_str(),
        "incompatible_runtime"
    );
    let start = method::Start::new(world.repo.clone(), world.env.clone(), FixOptions::default());
    let id = client.call(&start).await.unwrap().id;

    let mut events = client.events(Some(id), 0);
    let mut seen = vec![events.next().await.unwrap().unwrap().seq];
    world.held("review", 2);
    world.kill_daemon();
    world.release("review");
    while let Some(event) = events.next().await.unwrap() {
        seen.push(event.seq);
    }
    let ended = client.wait(id).await.unwrap();
    assert_eq!(ended.outcome, Some(Outcome::Converged));
    assert_eq!(seen, (1..=ended.seq).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_client_without_restarts_leaves_a_crashed_daemon_dead() {
    let world = World::new();
    let connector = Connector::new(Home::at(world.state())).program(RLCTL).without_restarts();
    let client = connector.connect().await.unwrap();
    world.kill_daemon();
    client.closed().await;

    assert!(client.call(&method::Hello::new()).await.is_err());
    assert_eq!(world.daemon(), None);
}

#[test]
fn daemon_run_waits_for_a_daemon_that_is_still_exiting() {
    let world = World::new();
    world.rlctl(&["daemon", "start"]).exits(0);
    world.rlctl(&["daemon", "stop"]).exits(0);
    let lock = File::open(world.state().join("daemon.lock")).unwrap();
    lock.lock().unwrap();

    let mut command = world.command(RLCTL);
    let mut daemon = command.args(["daemon", "run"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(daemon.stderr.take().unwrap()).lines();
    let first_line = stderr.next().unwrap().unwrap();
    assert!(first_line.contains("waiting for another daemon"), "{first_line}");

    lock.unlock().unwrap();
    let pid = until("the daemon", || world.daemon());
    assert_eq!(pid.to_string(), daemon.id().to_string());
    world.rlctl(&["daemon", "stop"]).exits(0);
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn there_is_one_daemon_for_a_state_folder_and_it_keeps_a_log() {
    let world = World::new();
    assert_eq!(world.json(&["daemon", "status"])["running"], false);
    let started = world.json(&["daemon", "start"]);
    assert_eq!(started["socket"], json!(world.state().join("rlctl.sock")));
    assert_eq!(world.json(&["daemon", "start"]), started);
    world.rlctl(&["daemon", "run"]).exits(exit::BAD_INPUT).says("already running");
    assert_eq!(world.json(&["daemon", "stop"])["running"], false);
    world.rlctl(&["daemon", "stop"]).exits(0).says("not running");

    let log = std::fs::read_dir(world.state().join("logs")).unwrap().next().unwrap().unwrap();
    assert!(world.read(log.path()).contains("listening"));
}
