//! What rlctl itself costs, beside pueue: `cargo bench --bench overhead`.
//!
//! Words after `--` choose measures by name. Linux only, since it reads `/proc`. The run fails if a
//! measure misses its target.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/world/mod.rs"]
mod world;

mod agent;
mod crowd;
mod footprint;
mod gauge;
mod history;
mod latency;
mod pueue;
mod scene;

use std::process::ExitCode;

/// A line of the table.
struct Row {
    measure: &'static str,
    ours: String,
    beside: String,
    target: &'static str,
    met: bool,
}

type Measure = (&'static str, fn() -> Vec<Row>);

const MEASURES: [Measure; 8] = [
    ("status", history::status),
    ("long", history::long_queue),
    ("start", latency::start),
    ("idle", footprint::idle),
    ("cancel", latency::cancel),
    ("crowd", crowd::two_hundred),
    ("flood", footprint::floods),
    ("tenfold", footprint::tenfold),
];

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if args.first().is_some_and(|first| first == agent::ARGUMENT) {
        agent::run();
        return ExitCode::SUCCESS;
    }
    // Cargo adds `--bench`, except where it only tests that this builds.
    if !args.iter().any(|arg| arg == "--bench") {
        return ExitCode::SUCCESS;
    }
    let chosen: Vec<_> = args.iter().filter(|arg| !arg.starts_with('-')).collect();
    let names = MEASURES.map(|(name, _)| name);
    assert!(
        chosen.iter().all(|asked| names.contains(&asked.as_str())),
        "the measures are {names:?}"
    );

    println!("| Measure | rlctl | Beside it | Target | |\n|---|---|---|---|---|");
    let mut all_met = true;
    for (name, measure) in MEASURES {
        if chosen.is_empty() || chosen.iter().any(|asked| *asked == name) {
            for Row { measure, ours, beside, target, met } in measure() {
                let verdict = if met { "met" } else { "**missed**" };
                println!("| {measure} | {ours} | {beside} | {target} | {verdict} |");
                all_met &= met;
            }
        }
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
