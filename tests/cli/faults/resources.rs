//! The limit on open files: the daemon's own, and that of its runs.

use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;

use super::scene::{assert_converged, flawless, walk};
use crate::world::{RLCTL, Ran, World, exit, until};

/// Runs rlctl after a shell's `ulimit` with these arguments.
fn with_ulimit(world: &World, ulimit: &str, args: &[&str]) -> Ran {
    let script = format!("ulimit {ulimit}; exec \"$@\"");
    Ran::of(world.command("sh").args(["-c", &script, "sh", RLCTL]).args(args))
}

fn connect_idle_clients(world: &World, count: usize) -> Vec<UnixStream> {
    let status = world.json(&["daemon", "status"]);
    let socket = status["socket"].as_str().unwrap();
    (0..count).map(|_| UnixStream::connect(socket).unwrap()).collect()
}

#[test]
fn the_daemon_raises_a_low_soft_limit() {
    let world = flawless();
    with_ulimit(&world, "-Sn 256", &["daemon", "start"]).exits(0);
    let _clients = connect_idle_clients(&world, 270);
    assert_converged(&world.run_short(&[]));
}

#[test]
fn too_many_clients_are_refused_and_cost_no_run() {
    let world = flawless();
    with_ulimit(&world, "-n 256", &["daemon", "start"]).exits(0);
    let id = world.script("review", "hold review").start(&[]);
    world.held("review", 2);

    let clients = connect_idle_clients(&world, 270);
    world
        .rlctl(&["status"])
        .exits(exit::FAILED)
        .says("the daemon has 64 clients, which is its limit");
    world.release("review");
    until("the loop's end", || {
        let sql = "SELECT 1 FROM loops WHERE state = 'done'";
        world.database().query_row(sql, [], |_| Ok(())).ok()
    });
    drop(clients);

    until("room for a client", || (world.rlctl(&["status"]).code == 0).then_some(()));
    let result = world.finish(&id);
    assert_converged(&result);
    assert_eq!(result["cost"], json!({"usd": 0.02, "estimated": false}));
}

#[test]
fn a_run_that_ends_while_no_file_can_be_opened_is_kept_and_billed() {
    let world = flawless();
    let id = world.script("review", "hold review").start_short(&[]);
    world.held("review", 1);

    let daemon = Pid::from_raw(world.daemon().unwrap().as_raw());
    let no_files = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(daemon, Resource::Nofile, no_files).unwrap();
    world.release("review");
    until("a failure to read the run's record", || {
        let logs = walk(&world.state().join("logs"));
        logs.iter().any(|log| world.read(log).contains("Too many open files")).then_some(())
    });
    prlimit(daemon, Resource::Nofile, usual).unwrap();

    let result = world.finish(&id);
    assert_converged(&result);
    assert_eq!(result["cost"], json!({"usd": 0.01, "estimated": false}));
    assert_eq!(world.calls("review").len(), 1);
}

#[test]
fn a_run_gets_the_limits_of_its_caller() {
    let world = flawless();
    with_ulimit(&world, "-Sn 300", &["daemon", "start"]).exits(0);
    world.script("review", r#"ulimit -Sn >>"$here/limits""#);
    let start = ["start", "--wait", "--fresh", "--clean-reviews", "1"];
    with_ulimit(&world, "-Sn 200", &start).exits(0);
    with_ulimit(&world, "-Sn 400", &start).exits(0);
    assert_eq!(world.noted("limits"), ["200", "400"]);
}
