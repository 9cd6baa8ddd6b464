//! What a loop costs on the reference job, beside one plain agent run: `cargo bench --bench cost`.
//!
//! It runs the real `claude` and `codex` against a scripted model on loopback, as
//! `cargo test --test real` does, so it uses no account and its dollars are simulated.
//! `RLCTL_BINARY=PATH` measures another build of rlctl in place of this checkout's.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/world/mod.rs"]
mod world;

#[path = "../../tests/real"]
#[allow(dead_code, unused_imports, unused_macros, reason = "only the tests use some parts")]
mod real {
    pub mod mock;
    pub mod planted;
    pub mod reference;
    pub mod rig;
    pub mod tools;
}

mod report;

use std::path::PathBuf;
use std::{env, fs};

// These modules refer to each other as `crate::mock` and so on.
use real::{mock, planted, reference, rig, tools};
use reference::measure::{Agents, measure_loop, measure_plain_run};

const LOOPS: [(&str, Agents); 2] = [
    ("rlctl, claude in every role", Agents::ClaudeOnly),
    ("rlctl, codex reviews and claude does the rest", Agents::CodexAndClaude),
];

fn main() {
    // Cargo adds `--bench`, except where it only tests that this builds.
    if !env::args().any(|arg| arg == "--bench") {
        return;
    }
    let binary = binary_to_measure();

    report::print_table_header();
    let plain = measure_plain_run();
    report::print_table_row("One `claude -p` run", &plain, plain.usd);
    let mut measurements = Vec::new();
    for (name, agents) in LOOPS {
        let measurement = measure_loop(&binary, agents);
        report::print_table_row(name, &measurement.figures, plain.usd);
        measurements.push((name, measurement));
    }
    for (name, measurement) in &measurements {
        report::print_details(name, measurement);
    }
}

fn binary_to_measure() -> PathBuf {
    match env::var_os("RLCTL_BINARY") {
        // The path must be absolute, because the binary runs in another folder.
        Some(path) => fs::canonicalize(path).expect("RLCTL_BINARY must be the path of a file"),
        None => world::RLCTL.into(),
    }
}
