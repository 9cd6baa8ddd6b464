//! The adapters, through the public API. No test needs an agent's CLI.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod claude;
mod codex;
mod command;
mod fixture;
mod fuzz;
mod invocation;
mod manual;
mod probe;
mod settings;
