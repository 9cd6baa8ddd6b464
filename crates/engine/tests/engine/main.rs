//! Drives the engine through its public API, with scripted agents and a repository in memory.

#![allow(clippy::unwrap_used)]

mod play;
mod repo;
mod rig;
mod say;

mod archive;
mod baseline;
mod caps;
mod control;
mod ledger;
mod minor;
mod one_shot;
mod operations;
mod prompt;
mod properties;
mod prove;
mod publishing;
mod repair;
mod repeats;
mod retries;
mod reviews;
mod rules;
mod stall;
mod tamper;
mod test_edits;
mod triage;
mod upgrade;
