//! An environment reaches its own loop's runs, and nothing else.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::json;

use super::scene::{assert_converged, flawless, walk};
use crate::world::rpc::Rpc;
use crate::world::{World, until};

fn files_that_hold(world: &World, text: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| {
        fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    let files = walk(&world.state()).into_iter().filter(|path| path.is_file());
    files.filter(|path| !path.ends_with("config.toml")).filter(holds).collect()
}

#[test]
fn a_later_loop_never_sees_the_key_of_the_shell_that_started_the_daemon() {
    let mut world = flawless();
    world.script("review", r#"echo "${ANTHROPIC_API_KEY:-none}" >>"$here/keys""#);
    world.set_env("ANTHROPIC_API_KEY", "made-up");
    world.run_short(&[]);
    world.env.remove("ANTHROPIC_API_KEY");
    world.run_short(&["--fresh"]);
    assert_eq!(world.noted("keys"), ["made-up", "none"]);
}

#[test]
fn secrets_are_in_one_private_file_until_the_loop_ends() {
    let mut world = flawless();
    world.set_env("RLCTL_LOG", "trace");
    world.set_env("FROM_SHELL", "hush-shell");
    let agent = world.agent();
    world.config(&format!(
        "agent = 'keyed'\n[agents.keyed]\ncommand = {agent}\nenv.FROM_CONFIG = 'hush-config'"
    ));
    world.script(
        "review",
        r#"echo "$FROM_SHELL $FROM_CONFIG" >"$here/seen"; first try && fail auth; hold review"#,
    );
    let id = world.start_short(&[]);
    world.finish(&id);
    world.rlctl(&["resume"]).exits(0);
    world.held("review", 1);
    let refused = json!({"cwd": 7, "env": world.env});
    assert!(Rpc::connect(&world).call("loop.start", refused)["error"].is_object());

    assert_eq!(world.noted("seen"), ["hush-shell hush-config"]);
    let holders = files_that_hold(&world, "hush-");
    assert_eq!(holders, world.kept("env"));
    assert_eq!(holders[0].metadata().unwrap().mode() & 0o777, 0o600);

    world.release("review");
    assert_converged(&world.finish(&id));
    until("the file to go", || world.kept("env").is_empty().then_some(()));
    assert_eq!(files_that_hold(&world, "hush-"), Vec::<PathBuf>::new());
    assert_eq!(files_that_hold(&world, "listening"), world.kept("logs"));
}
