//! `rlctl rpc`: the socket on stdin and stdout.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::world::rpc::request;
use crate::world::{RLCTL, Ran, World, exit, until};

/// With `input` written, and stdin still open.
fn bridge(world: &World, input: impl AsRef<[u8]>) -> Child {
    let mut command = world.command(RLCTL);
    command.arg("rpc").env("FROM", "the bridge");
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    child
}

fn pipe(world: &World, input: impl AsRef<[u8]>) -> Ran {
    bridge(world, input).wait_with_output().unwrap().into()
}

fn lines(ran: &Ran) -> Vec<Value> {
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_one_liner_starts_the_daemon_and_a_loop_with_the_bridges_environment() {
    let mut world = World::with_change("fine\n");
    let check = format!("echo \"$FROM\" >> '{}/from'", world.root.display());
    let start = request(1, "loop.start", json!({"cwd": ".", "options": {"check": check}}));
    world.rlctl(&["rpc", "--no-start"]).exits(exit::FAILED).says("not running");
    assert_eq!(pipe(&world, start.to_string()).exits(0).json()["result"]["id"], 1);

    let events = pipe(&world, request(1, "loop.subscribe", json!({"id": 1})).to_string()).exits(0);
    assert_eq!(lines(&events).pop().unwrap()["params"]["result"]["data"]["outcome"], "converged");
    assert_eq!(world.read("../from"), "the bridge\n");

    world.set_env("FROM", "the call");
    let mut start = start;
    start["params"]["env"] = json!(world.env);
    pipe(&world, start.to_string()).exits(0);
    world.finish("2");
    assert_eq!(world.read("../from"), "the bridge\nthe call\n");
}

#[test]
fn headers_batches_and_nonsense_pass() {
    let world = World::new();
    let batch = json!([
        request(1, "daemon.hello", Value::Null),
        request(2, "loop.apply", json!({"id": 9})),
        request(3, "loop.list", Value::Null),
        7,
    ]);
    let body = format!("{batch:#}");
    let ran = pipe(&world, format!("Content-Length: {}\r\n\r\n{body}", body.len())).exits(0);
    let (header, body) = ran.stdout.split_once("\r\n\r\n").unwrap();
    assert_eq!(header, format!("Content-Length: {}", body.len()));
    let replies: Value = serde_json::from_str(body).unwrap();
    assert_eq!(replies[0]["result"]["protocol"], 1);
    assert_eq!(replies[1]["error"]["data"]["kind"], "not_found", "it had an `env`");
    assert_eq!(replies[2]["result"]["loops"], json!([]));
    assert_eq!(replies[3]["error"]["code"], -32600);

    let replies = lines(&pipe(&world, b"\ncat\n\"\xff\"\n").exits(0));
    assert_eq!(replies.iter().filter(|reply| reply["error"]["code"] == -32700).count(), 2);
    pipe(&world, "Content-Length: many\r\n\r\n").exits(exit::BAD_INPUT).says("Content-Length");
}

#[test]
fn it_ends_when_its_reader_leaves_and_fails_when_the_daemon_does() {
    let world = World::new();
    let subscribed = || {
        let mut child = bridge(&world, format!("{}\n", request(1, "loop.subscribe", Value::Null)));
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        child
    };
    let mut left = subscribed();
    drop((left.stdin.take(), left.stdout.take()));
    assert!(until("the bridge's end", || left.try_wait().unwrap()).success());

    let mut open = subscribed();
    let _stdin = open.stdin.take();
    world.kill_daemon();
    Ran::from(open.wait_with_output().unwrap()).exits(exit::FAILED).says("was lost");
}

#[test]
fn a_daemon_that_dies_as_the_bridge_connects_is_replaced() {
    let world = World::new();
    world.rlctl(&["daemon", "start"]).exits(0);
    world.kill_daemon();
    let socket = world.state().join("rlctl.sock");
    std::fs::remove_file(&socket).unwrap();
    let dying = UnixListener::bind(&socket).unwrap();

    let child = bridge(&world, request(1, "daemon.hello", Value::Null).to_string());
    let connection = dying.accept().unwrap();
    drop(dying);
    drop(connection);

    let ran = Ran::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(ran.json()["result"]["protocol"], 1);
}
