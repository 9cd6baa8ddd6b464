//! Prompt loops: `until`, `every` and `queue`.

mod commits;
mod control;
mod guardrails;
mod history;
mod in_place;
mod kinds;
mod trust;

use serde_json::Value;

use crate::world::{World, column, exit};

/// Passes once the work is done.
const CHECK: [&str; 2] = ["--check", "sh done.sh"];

fn world() -> World {
    let world = World::with_change("fine\n");
    world.write("done.sh", "test -e result.txt || { echo no result yet; exit 1; }\n");
    world.write("golden/out", "1\n").commit("Say what done means");
    world
}

#[track_caller]
fn begin(world: &World, args: &[&[&str]]) -> String {
    world.rlctl(&[&args.concat()[..], &["--json"]].concat()).exits(0).json()["id"].to_string()
}

#[track_caller]
fn run(world: &World, args: &[&[&str]]) -> Value {
    world.finish(&begin(world, args))
}

/// One field of each round's turn.
fn turns(result: &Value, field: &str) -> Vec<String> {
    column(
        &result["rounds"].as_array().unwrap().iter().map(|round| round["turn"].clone()).collect(),
        field,
    )
}

fn prompts(world: &World) -> Vec<String> {
    column(&world.calls("work").into(), "prompt")
}

/// The user's own words in each `work` run.
fn tasks(world: &World) -> Vec<String> {
    let task = |prompt: &String| {
        prompt.split("# The task\n\n").nth(1).unwrap().lines().next().unwrap().into()
    };
    prompts(world).iter().map(task).collect()
}

#[test]
fn bad_input_is_refused_before_any_spend() {
    let world = world();
    world.config("check = false");
    world.write("../blank.md", " \n\n");
    let cases: [(&[&str], &str); 10] = [
        (&["until", "Go"], "--evaluate"),
        (&["until", " ", "--check", "true"], "prompt is empty"),
        (&["until", "Go", "--evaluate", ""], "criteria is empty"),
        (&["until", "--file", "none.md", "--check", "true"], "none.md"),
        (&["until", "Go", "--check", "true", "--protect", "a[b"], "a[b"),
        (&["every", "0s", "Go"], "above zero"),
        (&["every", "0.2s", "Go"], "1s"),
        (&["queue", "--file", "../blank.md"], "no prompt"),
        (&["queue", "Go", "-C", "../home"], "--in-place"),
        (&["queue", "Go", "-C", "../home", "--in-place", "--checkpoint"], "no git history"),
    ];
    for (args, cause) in cases {
        world.rlctl(args).exits(exit::BAD_INPUT).says(cause);
    }
    assert!(world.calls("work").is_empty());
}
