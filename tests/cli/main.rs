//! Behaviour, through the real binary, real git and real SQLite.

#![allow(clippy::unwrap_used)]

#[path = "../world/mod.rs"]
mod world;

mod control;
mod faults;
mod fix_loop;
mod refusals;
mod repos;
