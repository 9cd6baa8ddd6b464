//! Finding, starting and replacing the daemon.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::thread;

use super::scene::{assert_converged, flawless};
use crate::world::{RLCTL, Ran, World, exit, is_alive};

#[test]
fn runs_get_the_callers_path_and_not_the_daemons() {
    let world = flawless();
    Ran::of(world.command(RLCTL).env("PATH", "/nowhere").args(["daemon", "start"])).exits(0);
    let daemon = world.daemon();
    assert_converged(&world.run(&[]));
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_long_state_folder_gets_a_short_private_socket_of_its_own() {
    let sockets = [flawless(), flawless()].map(|mut world| {
        world.set_env("RLCTL_HOME", world.root.join("s".repeat(150)).display());
        assert_converged(&world.config("").run_short(&[]));
        let socket = world.json(&["daemon", "status"])["socket"].as_str().unwrap().to_owned();
        let folder = std::path::Path::new(&socket).parent().unwrap();
        assert!(socket.len() < 104);
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
        socket
    });
    assert_ne!(sockets[0], sockets[1]);
}

#[test]
fn twenty_first_calls_with_a_stale_socket_share_one_daemon() {
    let world = World::new();
    world.rlctl(&["daemon", "start"]).exits(0);
    world.kill_daemon();
    assert!(world.state().join("rlctl.sock").exists());

    let call = |_| {
        let mut command = world.command(RLCTL);
        command.args(["daemon", "start", "--json"]).stdout(Stdio::piped()).spawn().unwrap()
    };
    let calls: Vec<_> = (0..20).map(call).collect();
    let answers = calls.into_iter().map(|call| Ran::from(call.wait_with_output().unwrap()));
    let pids: Vec<_> = answers.map(|ran| ran.exits(0).json()["pid"].clone()).collect();
    assert_eq!(pids, vec![world.daemon().unwrap().as_raw(); 20]);
}

/// Takes the daemon's socket, and relays one connection to it with an older version in the replies.
fn disguise_as_older(world: &World) -> thread::JoinHandle<()> {
    let [socket, moved] = ["rlctl.sock", "moved.sock"].map(|name| world.state().join(name));
    fs::rename(&socket, &moved).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || {
        let (client, daemon) = (listener.accept().unwrap().0, UnixStream::connect(moved).unwrap());
        let version = format!(r#""version":"{}""#, env!("CARGO_PKG_VERSION"));
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &daemon));
            for line in BufReader::new(&daemon).lines().map_while(Result::ok) {
                writeln!(&client, "{}", line.replace(&version, r#""version":"0.0.1""#)).unwrap();
            }
            client.shutdown(Shutdown::Both).ok();
        });
    })
}

#[test]
fn a_newer_client_replaces_an_older_daemon_and_its_run_goes_on() {
    let world = flawless();
    world.script("review", "hold review");
    let id = world.start_short(&[]);
    let (run, old) = (world.held("review", 1)[0], world.daemon().unwrap());
    let relay = disguise_as_older(&world);

    let ran = world.rlctl(&["status", &id, "--json"]).exits(0);
    assert_eq!(ran.json()["state"], "running");
    assert!(ran.stderr.contains("replaced the daemon of version 0.0.1"), "{ran}");
    relay.join().unwrap();
    assert!(!is_alive(old) && is_alive(run));

    world.release("review");
    assert_converged(&world.finish(&id));
    assert_eq!(world.calls("review").len(), 1);
}

#[test]
fn a_newer_database_is_refused_and_left_as_it_is() {
    let world = World::new();
    for action in ["start", "stop"] {
        world.rlctl(&["daemon", action]).exits(0);
    }
    world.database().execute_batch("PRAGMA user_version = 999").unwrap();
    let bytes = || fs::read(world.state().join("rlctl.db")).unwrap();
    let before = bytes();
    world.rlctl(&["start"]).exits(exit::FAILED).says("newer rlctl").says("install that version");
    assert!(bytes() == before);
    assert_eq!(world.daemon(), None);
}
