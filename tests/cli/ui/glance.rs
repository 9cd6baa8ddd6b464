//! `status --short` and `logs --follow`.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::json;

use crate::world::rpc::{Rpc, request};
use crate::world::{RLCTL, World, column};

#[test]
fn a_short_status_is_about_this_worktree_or_says_nothing() {
    let world = World::new();
    let short = |dir: &str| {
        let ran = world.rlctl(&["status", "--short", "-C", dir]).exits(0);
        assert_eq!(ran.stderr, "");
        ran.stdout
    };
    assert_eq!(short("."), "");
    assert_eq!(world.daemon(), None);

    world.script("review", "hold review");
    let id = world.start(&["--clean-reviews", "1"]);
    world.held("review", 1);
    assert_eq!(short("."), "● review 1/5 $0.00\n");
    world.git(&["worktree", "add", "-q", "../other", "main"]);
    assert_eq!([short("../other"), short("../home"), short("gone")], ["", "", ""]);

    world.release("review");
    world.finish(&id);
    assert_eq!(short("."), "✓ 1 fix ready\n");
    assert_eq!(world.json(&["status", "--short"])["loop"]["id"], 1);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(short("."), "✓ converged: applied\n");
    world.write("app.txt", "later\n").commit("Move on");
    assert_eq!(short("."), "~ converged: applied (stale)\n");
}

#[test]
fn later_reviews_hide_neither_ready_fixes_nor_a_paused_loop() {
    let world = World::new();
    world.run(&[]);
    let review = |n: u32| {
        world.write("note.txt", n.to_string());
        world.rlctl(&["review"]);
    };
    (0..3).for_each(review);
    assert_eq!(column(&world.json(&["status", "--limit", "2"])["loops"], "id"), ["4", "1"]);
    assert_eq!(world.rlctl(&["status", "--short"]).stdout, "✓ 1 fix ready\n");

    world.commit("Add a note");
    assert_eq!(world.run(&["--setup", "false"])["state"], "paused");
    (3..24).for_each(review);
    assert_eq!(world.rlctl(&["status", "--short"]).stdout, "! paused: check broken\n");
    world.rlctl(&["daemon", "status"]).says("going and 1 paused");
}

#[test]
fn a_transcript_is_followed_as_it_grows() {
    let world = World::with_change("fine\n");
    world.script("review", "echo second; hold one; echo third; hold two");
    world.start(&["--clean-reviews", "1"]);
    world.held("one", 1);
    let mut follow = world.command(RLCTL);
    follow.args(["logs", "--follow", "--role", "review"]).stdout(Stdio::piped());
    let mut follow = follow.spawn().unwrap();
    let mut output = BufReader::new(follow.stdout.take().unwrap());
    assert!((&mut output).lines().any(|line| line.unwrap() == "second"));

    let mut rpc = Rpc::connect(&world);
    let run = &world.json(&["logs", "--list", "--role", "review"])["runs"][0]["id"];
    let tail = rpc.call("loop.logs", json!({"id": 1, "run": run, "tail": 10}))["result"].take();
    assert_eq!((&tail["text"], &tail["running"]), (&json!("second\n"), &json!(true)));
    let wait = json!({"id": 1, "run": run, "offset": tail["offset"], "wait": true});
    rpc.send(format!("{}\n", request(2, "loop.logs", wait)));
    assert_eq!(rpc.call("loop.result", json!({"id": 1}))["id"], 1);
    world.release("one");
    assert_eq!(rpc.receive()["result"]["text"], "third\n");

    world.release("two");
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert!(rest.starts_with("third\n"), "{rest}");
    assert!(follow.wait().unwrap().success());
    assert_eq!(world.json(&["status", "1"])["outcome"], "converged");
}

#[test]
fn a_verdict_without_a_check_is_marked_unchecked() {
    let world = World::new();
    world.run(&["--no-check"]);
    assert_eq!(world.rlctl(&["status", "--short"]).stdout, "✓ 1 fix ready (unchecked)\n");
    world.rlctl(&["status"]).says("converged (unchecked)");
}
