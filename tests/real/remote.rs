//! `--host` over real ssh, and the hooks and the plist that the manual describes.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::mock::http::{Incoming, Response};
use crate::sshd::{Link, Sshd};
use crate::tools;
use crate::world::{RLCTL, Ran, World, exit, until};

#[test]
fn a_loop_runs_over_ssh_and_what_goes_wrong_is_named() {
    let world = World::new();
    let sshd = Sshd::start(&world);
    let run = |args: &[&str]| Ran::of(&mut sshd.rlctl(args));
    let check = format!("env > '{}/seen'", world.root.display());
    run(&["start", "--wait", "--apply", "--check", &check]).exits(0).says("converged");
    assert_eq!(world.read("app.txt"), "start\nok alpha\n");
    let seen = world.read("../seen");
    assert!(seen.contains("SSH_CONNECTION=") && !seen.contains("SECRET"), "{seen}");
    run(&["diff"]).exits(0).says("+ok alpha");

    std::fs::remove_file(world.root.join("bin/rlctl")).unwrap();
    run(&["status"]).exits(exit::FAILED).says("tester@box cannot run rlctl");
    world.write("../authorized_keys", world.read("../local/other_key.pub"));
    run(&["status"]).exits(exit::FAILED).says("cannot log in").says("Permission denied");
    world.write("../local/known_hosts", "");
    run(&["status"]).exits(exit::FAILED).says("cannot log in").says("Host key verification failed");
}

#[test]
fn a_cut_or_silent_link_loses_no_event() {
    for link in [Link::Cut, Link::Silent] {
        let world = World::new();
        world.script("triage", "hold triage");
        let sshd = Sshd::start(&world);
        Ran::of(&mut sshd.rlctl(&["start"])).exits(0);
        let mut watch = sshd.rlctl(&["watch", "--json"]).spawn().unwrap();
        let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
        let mut events = Vec::new();
        for line in BufReader::new(watch.stdout.take().unwrap()).lines() {
            let event = parse(&line.unwrap());
            if event["data"]["state"] == "unverifiable" {
                let status = Ran::of(&mut sshd.rlctl(&["status", "1", "--json"]));
                assert_eq!(status.json()["state"], "unverifiable");
                world.release("triage");
                assert_eq!(world.finish("1")["outcome"], "converged");
                sshd.set(Link::Up);
            } else if event["type"] != "contact" {
                if event["data"]["role"] == "triage" && event["data"]["status"] == "running" {
                    sshd.set(link);
                }
                events.push(event);
            }
        }
        Ran::from(watch.wait_with_output().unwrap()).exits(0).says("back in contact");
        let direct: Vec<_> = world.rlctl(&["watch", "--json"]).stdout.lines().map(parse).collect();
        assert_eq!(events, direct, "{link:?}");
    }
}

/// On a branch whose name would be a command in a shell string.
fn with_documented_hooks(program: &str) -> World {
    let world = World::new();
    let blocks = include_str!("../../docs/remote.md").split("```toml\n").skip(1);
    let mut blocks = blocks.filter_map(|block| block.split("```").next());
    world.config(blocks.find(|block| block.contains(program)).unwrap());
    for tool in ["jq", "curl"] {
        symlink(tools::utility(tool), world.root.join("bin").join(tool)).unwrap();
    }
    world.git(&["switch", "-qc", "$(true)\"'"]);
    world
}

#[test]
fn the_documented_notification_is_shown() {
    let world = with_documented_hooks("notify-send");
    world.write_program("../bin/notify-send", r#"(IFS='|'; echo "$*") >> "$HOME/shown""#);
    world.write("../home/shown", "").script("triage", "first login && fail auth");
    let shown = |count| {
        let lines = || Some(world.read("../home/shown"));
        until("a notification", || lines().filter(|text| text.lines().count() == count))
    };
    world.run(&[]);
    assert_eq!(shown(1), "-u|critical|--|rlctl|Loop 1 needs you: rlctl resume 1\n");
    world.rlctl(&["resume", "--wait"]).exits(0);
    assert_eq!(shown(2).lines().last(), Some("--|rlctl|Loop 1 on $(true)\"': converged"));
}

#[test]
fn the_documented_webhook_is_posted() {
    let (mut world, chat) =
        (with_documented_hooks("curl"), TcpListener::bind("127.0.0.1:0").unwrap());
    world.set_env("CHAT_WEBHOOK", format!("http://{}/room", chat.local_addr().unwrap()));
    world.run(&[]);
    chat.set_nonblocking(true).unwrap();
    let (stream, _) = until("the webhook", || chat.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let post = Incoming::read(&stream).unwrap();
    Response::json(404, json!({})).send(&stream).unwrap();
    assert_eq!((&*post.method, &*post.path), ("POST", "/room"));
    let body: Value = serde_json::from_slice(&post.body).unwrap();
    assert_eq!(body, json!({"text": "Loop 1 on $(true)\"': converged, $0.06"}));

    let told = || Some(world.rlctl(&["result"])).filter(|ran| ran.stdout.contains("hook failed"));
    until("the note", told).exits(0).says("404");
}

#[test]
fn the_plist_parses() {
    let mut world = World::new();
    let state = world.root.join("a <b> & 'c'");
    world.set_env("RLCTL_HOME", state.display());
    let file = world.json(&["daemon", "install", "--manager", "launchd"])["file"].take();
    let read =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let mut python = world.command(tools::python());
    let plist = Ran::of(python.args(["-c", read, file.as_str().unwrap()])).exits(0).json();
    let args = &plist["ProgramArguments"];
    assert_eq!(
        (&args[0], &args[5]),
        (&json!(std::fs::canonicalize(RLCTL).unwrap()), &json!(state))
    );
    assert_eq!(plist["AbandonProcessGroup"], true);
}
