//! Stands between the plugin and the daemon, to record the calls and rewrite what comes back.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use serde_json::{Value, json};

use crate::world::World;

#[derive(Debug)]
pub struct Relay {
    methods: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// Starts the daemon, and puts an `rlctl` on `PATH` that names the relay's socket.
    pub fn start(world: &World, rewrite: fn(Value) -> Vec<Value>) -> Self {
        let daemon = world.json(&["daemon", "start"])["socket"].as_str().unwrap().to_owned();
        let socket = world.root.join("relay.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        world.write_program("../bin/rlctl", &format!("echo '{}'", json!({"socket": socket})));
        let methods = Arc::<Mutex<Vec<_>>>::default();
        let record = methods.clone();
        spawn(move || {
            for mut editor in listener.incoming().map_while(Result::ok) {
                let mut daemon = UnixStream::connect(&daemon).unwrap();
                let (calls, replies, record) =
                    (messages(&editor), messages(&daemon), record.clone());
                spawn(move || {
                    for call in calls {
                        record.lock().unwrap().push(call["method"].as_str().unwrap().into());
                        writeln!(daemon, "{call}").ok();
                    }
                    daemon.shutdown(Shutdown::Both)
                });
                // Unbuffered, so each message arrives in many pieces.
                spawn(move || {
                    replies.flat_map(rewrite).try_for_each(|reply| writeln!(editor, "{reply}"))
                });
            }
        });
        Self { methods }
    }

    pub fn methods(&self) -> Vec<String> {
        self.methods.lock().unwrap().clone()
    }
}

fn messages(socket: &UnixStream) -> impl Iterator<Item = Value> + use<> {
    let lines = BufReader::new(socket.try_clone().unwrap()).lines();
    lines.map_while(|line| serde_json::from_str(&line.ok()?).ok())
}
