//! Behaviour, through the real binary, real git and real SQLite.

#![allow(clippy::unwrap_used)]

#[path = "../world/mod.rs"]
mod world;

mod acp;
mod agent_settings;
mod branch;
mod bridge;
mod control;
mod docs;
mod false_pass;
mod fates;
mod faults;
mod fix_loop;
mod forecast;
mod gate;
mod hooks;
mod ledger;
mod lsp;
mod mcp;
mod modes;
mod never_ending;
mod output;
mod prompt_sizes;
mod prompts;
mod pulls;
mod refusals;
mod remote;
mod repos;
mod requests;
mod review;
mod rpc;
mod sarif;
mod service;
mod test_edits;
mod ui;
