//! Drives the engine through its public API, with scripted agents and a repository in memory.
//!
//! The first four modules are helpers. Start with `fix_harness`, which explains how to read a test.

#![allow(clippy::unwrap_used)]

mod external;
mod fix_harness;
mod prompt_harness;
mod replies;
mod repo;

mod archive;
mod baseline;
mod caps;
mod catch_up;
mod control;
mod gate;
mod green;
mod ledger;
mod minor;
mod old_failures;
mod one_shot;
mod operations;
mod prompt;
mod properties;
mod prove;
mod publishing;
mod repair;
mod repeats;
mod requests;
mod retries;
mod reviews;
mod rules;
mod stall;
mod tamper;
mod test_edits;
mod triage;
mod upgrade;
