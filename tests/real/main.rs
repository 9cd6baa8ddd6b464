//! rlctl with the real agent CLIs, Neovim and build tools: `cargo test --test real`.
//!
//! Only the models are made up. The first run installs the pinned tools, and all else is offline.

#![allow(clippy::unwrap_used)]

#[path = "../world/mod.rs"]
mod world;

#[path = "../../crates/forge/tests/forge/mock/mod.rs"]
mod forge;
mod mock;
mod model;
mod planted;
mod reference;
mod rig;
mod sshd;
mod tools;

mod ci;
mod confinement;
mod conventions;
mod conversations;
mod cost;
mod editors;
mod failures;
mod fix_loop;
mod graphql;
mod limits;
mod linters;
mod logins;
mod neovim;
mod opencode;
mod plugins;
mod projects;
mod prompts;
mod refusals;
mod remote;
mod reviews;
mod rpc_page;
mod settings;
mod worktree_tools;
