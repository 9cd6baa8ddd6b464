//! Planted bugs against your own agents and their hosted models. This spends money, up to `CAP` for
//! each project:
//!
//! ```sh
//! RLCTL_LIVE=1 cargo test --test live -- --nocapture
//! ```
//!
//! `RLCTL_LIVE_FLAGS="--agent codex"` adds flags to `rlctl start`. The loops get your environment,
//! and a state folder and a repository of their own.

#![allow(clippy::unwrap_used)]

#[path = "../world/mod.rs"]
mod world;

#[allow(dead_code, reason = "the other projects need packages")]
mod planted;

use std::env;

use planted::{CARGO, Project, SHELL};
use world::World;

const CAP: &str = "$5";

#[test]
fn a_shell_script() {
    fix(&SHELL, "sh test.sh");
}

#[test]
fn a_cargo_workspace() {
    fix(&CARGO, "cargo test --workspace");
}

fn fix(project: &Project, check: &str) {
    let agreed = env::var("RLCTL_LIVE").is_ok_and(|live| live == "1");
    assert!(agreed, "this test spends money on your account: set RLCTL_LIVE=1 to agree");
    let mut world = World::empty_in(&env::temp_dir());
    // Your own git config could ask for a signature, and your agents need your home.
    let git_config = world.root.join("home/.gitconfig");
    let is_ours = |name: &str| name.starts_with("RLCTL_") || name.starts_with("GIT_");
    world.env.extend(env::vars().filter(|(name, _)| !is_ours(name)));
    world.set_env("GIT_CONFIG_GLOBAL", git_config.display());
    world.write(world.state().join("config.toml"), "");
    project.write(&world);
    project.plant(&world);

    let flags = env::var("RLCTL_LIVE_FLAGS").unwrap_or_default();
    let mut args = vec!["start", "--wait", "--apply", "--check", check, "--max-cost", CAP];
    args.extend(flags.split_whitespace());
    println!("{}", world.rlctl(&args).exits(0));
    assert!(project.works(&world), "the loop converged, and the bug is still there");
}
