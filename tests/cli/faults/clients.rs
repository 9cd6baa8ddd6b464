//! Clients that send too much, or read too little.

use std::io::Write;
use std::time::Duration;

use serde_json::json;

use super::scene::assert_converged;
use crate::world::World;
use crate::world::rpc::{Rpc, request};

#[test]
fn a_frame_over_the_limit_is_refused_without_waiting_for_its_end() {
    let world = World::new();
    let mut endless = Rpc::connect(&world);
    endless.send(vec![b'['; (4 << 20) + 1]);
    let message = endless.receive()["error"]["message"].to_string();
    assert!(message.contains("limit of 4194304 bytes"), "{message}");

    let mut announced = Rpc::connect(&world);
    announced.send("Content-Length: 99999999999\r\n\r\n");
    let reply = std::io::read_to_string(announced.0).unwrap();
    assert!(reply.contains("limit of 4194304 bytes"), "{reply}");
}

#[test]
fn deep_nesting_and_long_batches_are_refused_and_the_connection_lives() {
    let world = World::new();
    let mut rpc = Rpc::connect(&world);
    rpc.send(format!("{}{}\n", "[".repeat(100_000), "]".repeat(100_000)));
    assert_eq!(rpc.receive()["error"]["code"], -32700);
    rpc.send(format!("{}\n", json!(vec![request(1, "daemon.hello", json!({})); 101])));
    assert_eq!(rpc.receive()["error"]["code"], -32600);
    assert!(rpc.call("daemon.hello", json!({}))["result"]["version"].is_string());
}

#[test]
fn slow_and_silent_clients_hold_up_nobody_and_miss_nothing() {
    let world = World::new();
    let _silent = Rpc::connect(&world);
    let mut halfway = Rpc::connect(&world);
    halfway.send(r#"{"jsonrpc": "2.0", "id": 1, "#);

    // Subscribes, then asks until the daemon has stopped listening, and reads none of the replies.
    let mut deaf = Rpc::connect(&world);
    deaf.call("loop.subscribe", json!({"after_seq": 0}));
    let socket = deaf.0.get_mut();
    socket.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    let call = format!("{}\n", request(2, "daemon.hello", json!({})));
    assert!((0..1_000_000).any(|_| socket.write_all(call.as_bytes()).is_err()));

    let result = world.run(&[]);
    assert_converged(&result);
    halfway.send("\"method\": \"daemon.hello\"}\n");
    assert!(halfway.receive()["result"].is_object());

    let last = result["seq"].as_u64().unwrap();
    let heard = std::iter::repeat_with(|| deaf.receive()["params"]["result"]["seq"].as_u64());
    assert!(heard.flatten().take(last as usize).eq(1..=last));
}
