//! The examples of docs/rpc.md, run as they stand there.

use std::os::unix::fs::symlink;

use crate::tools;
use crate::world::{RLCTL, Ran, World, exit};

/// The page's one block in this language.
fn block(language: &str) -> &'static str {
    let (page, fence) = (include_str!("../../docs/rpc.md"), format!("```{language}\n"));
    let blocks: Vec<_> = page.split(&fence).skip(1).collect();
    assert_eq!(blocks.len(), 1, "blocks of {language}");
    blocks[0].split("```").next().unwrap()
}

fn with_rlctl(world: World) -> World {
    symlink(RLCTL, world.root.join("bin/rlctl")).unwrap();
    world
}

fn follow(world: &World) -> Ran {
    world.write("../follow.mjs", block("js"));
    symlink(tools::clients::jsonrpc_modules(), world.root.join("node_modules")).unwrap();
    Ran::of(world.command(tools::node()).arg("../follow.mjs"))
}

#[test]
fn the_node_client_is_the_file_that_the_linters_see() {
    assert_eq!(block("js"), include_str!("../../client/examples/node/follow.mjs"));
}

#[test]
fn the_node_client_follows_a_loop_to_its_end() {
    let world = with_rlctl(World::new());
    follow(&world).exits(0).says("F1 fixed \"BUG alpha\"\n").says("loop 1: converged\n");
}

#[test]
fn the_node_client_returns_at_a_pause() {
    let world = with_rlctl(World::new());
    follow(world.script("review", "fail auth")).exits(0).says("loop 1: paused\n");
}

#[test]
fn the_node_client_shows_a_refusal() {
    let world = with_rlctl(World::new());
    world.git(&["switch", "-qc", "empty", "main"]);
    follow(&world).exits(exit::FINDINGS_REMAIN).says("nothing_to_review").says("hint");
}

#[test]
fn the_one_liner_starts_a_loop() {
    let world = with_rlctl(World::new());
    assert_eq!(block("sh").lines().count(), 1);
    let reply = Ran::of(world.command("sh").args(["-c", block("sh")])).exits(0).json();
    assert_eq!(world.finish(&reply["result"]["id"].to_string())["outcome"], "converged");
}
