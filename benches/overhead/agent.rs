//! An instant `command` agent: this benchmark's own binary.
//!
//! Each file `bugs/N.txt` that says BUG is a finding, and a fix makes it say otherwise.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::time::SystemTime;
use std::{env, fs, process};

use nix::unistd::Pid;
use serde_json::{Value, json};

pub const ARGUMENT: &str = "__agent";
/// `hang` or `flood`, to make the agent misbehave in that way.
pub const MANNER: &str = "AGENT_MANNER";
/// The socket to which each run announces itself.
pub const BEACON: &str = "AGENT_BEACON";

/// A run's first act.
pub struct Announcement {
    pub at: SystemTime,
    pub pid: Pid,
}

impl Announcement {
    pub fn receive(beacon: &UnixDatagram) -> io::Result<Self> {
        let mut bytes = [0; 256];
        let length = beacon.recv(&mut bytes)?;
        let (at, pid) = serde_json::from_slice(&bytes[..length])?;
        Ok(Self { at, pid: Pid::from_raw(pid) })
    }
}

pub fn run() {
    let announcement = json!([SystemTime::now(), process::id()]).to_string();
    if let Some(beacon) = env::var_os(BEACON) {
        let socket = UnixDatagram::unbound().unwrap();
        socket.set_nonblocking(true).unwrap();
        socket.send_to(announcement.as_bytes(), beacon).ok();
    }
    let manner = env::var(MANNER).unwrap_or_default();
    match manner.as_str() {
        "hang" => return drop(process::Command::new("sleep").arg("600").status()),
        "flood" => return flood(),
        _ => {}
    }
    let request = io::read_to_string(io::stdin()).unwrap();
    // pueue gives a task no input.
    let Ok(request) = serde_json::from_str::<Value>(&request) else { return };
    let output = match request["role"].as_str().unwrap() {
        "review" => review(),
        "triage" => {
            json!({"decision": "fix", "reason": "So it is", "severity": "high", "regression": false})
        }
        "fix" => {
            fs::write(request["finding"]["file"].as_str().unwrap(), "mended\n").unwrap();
            json!({"status": "done", "summary": "Mend it"})
        }
        "work" => {
            fs::write("round.txt", request["round"].to_string()).unwrap();
            json!("A summary of the round's work. ".repeat(30))
        }
        role => panic!("no script for the role {role}"),
    };
    println!("{}", json!({"output": output, "cost_usd": 0.0001}));
}

fn review() -> Value {
    let files = (0..).map(|number| format!("bugs/{number}.txt"));
    let files = files.map_while(|file| Some((fs::read_to_string(&file).ok()?, file)));
    let finding = |(_, file): (String, String)| {
        json!({
            "title": format!("A bug in {file}"), "body": "It says so.", "file": file, "line": 1,
            "severity": "high", "category": "correctness", "same_as": null,
            "failure_scenario": "Whoever reads it gets a bug.",
        })
    };
    let findings: Vec<_> = files.filter(|(text, _)| text.contains("BUG")).map(finding).collect();
    json!({
        "reviewed": true, "summary": "Read it all", "limitations": [],
        "decision": if findings.is_empty() { "approved" } else { "changes_requested" },
        "findings": findings,
    })
}

fn flood() {
    let lines = format!("{}\n", "x".repeat(99)).repeat(10_000);
    for _ in 0..1000 {
        io::stdout().write_all(lines.as_bytes()).unwrap();
    }
}
