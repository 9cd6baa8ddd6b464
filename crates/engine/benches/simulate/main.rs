//! Drives the real engine with simulated agents, beside simpler ways of working in the same worlds.
//!
//! The figures compare policies under stated assumptions. They do not measure any real model.

mod baseline;
mod driver;
mod random;
mod summary;
mod world;

use crate::baseline::Baseline;
use crate::summary::{Run, Summary};
use crate::world::{Parameters, World};

/// A parameter's name, the values to try besides its default, and how to set it.
type Range = (&'static str, &'static [f64], fn(&mut Parameters, f64));

const RANGES: [Range; 15] = [
    ("bugs per branch", &[0.0, 8.0], |parameters, value| parameters.bugs = value),
    ("mean recall", &[0.15, 0.65], |parameters, value| parameters.recall = value),
    ("correlation of reviews", &[0.9], |parameters, value| parameters.correlation = value),
    ("false findings per review", &[0.1, 4.0], |parameters, value| {
        parameters.false_findings = value;
    }),
    ("false findings that recur", &[0.05, 0.4], |parameters, value| parameters.recurring = value),
    ("triage rejects a real bug", &[0.02, 0.3], |parameters, value| {
        parameters.triage_rejects_real = value;
    }),
    ("triage accepts a false finding", &[0.06, 0.6], |parameters, value| {
        parameters.triage_accepts_false = value;
    }),
    ("triage repeats itself", &[0.7, 1.0], |parameters, value| parameters.triage_repeats = value),
    ("a repeat is recognised", &[0.6, 1.0], |parameters, value| parameters.recognised = value),
    ("a fix works", &[0.35, 0.9], |parameters, value| parameters.fix_works = value),
    ("a fix adds a bug", &[0.02, 0.3], |parameters, value| parameters.fix_adds_bug = value),
    ("a bad fix is caught", &[0.5], |parameters, value| parameters.bad_fix_is_caught = value),
    ("tests catch it", &[0.2, 0.9], |parameters, value| parameters.tests_catch = value),
    ("every fixer games tests", &[0.01, 0.76], |parameters, value| {
        parameters.cheats_if_may_give_up = value;
        parameters.cheats_otherwise = value;
    }),
    ("severity flips", &[0.05, 0.3], |parameters, value| parameters.severity_flips = value),
];

fn main() {
    if std::env::args().any(|arg| arg == "--sweep") { sweep() } else { compare() }
}

fn compare() {
    for (name, parameters) in [("Sharp", Parameters::SHARP), ("Noisy", Parameters::NOISY)] {
        println!("| {name} | {} |\n{}|", Summary::HEADER, "|---".repeat(9));
        let row = |name: &str, policy: fn(&mut World) -> Run| {
            println!("| {name} | {} |", Summary::of(parameters, policy));
        };
        row("One run", baseline::one_run);
        row("Fix everything until approved", |world| Baseline::UNTIL_APPROVED.run(world));
        row("Triage only", |world| Baseline::TRIAGE_ONLY.run(world));
        row("rlctl", driver::run);
        println!();
    }
}

/// Changes one parameter of the noisy world at a time.
fn sweep() {
    println!("rlctl's loops that hit a cap, then its figures as a share of one run's.\n");
    println!("| | hit a cap | real bugs left | cost | needless edits |\n{}|", "|---".repeat(5));
    print_shares("as it is", Parameters::NOISY);
    for (name, values, set) in RANGES {
        for &value in values {
            let mut parameters = Parameters::NOISY;
            set(&mut parameters, value);
            print_shares(&format!("{name}: {value}"), parameters);
        }
    }
}

fn print_shares(name: &str, parameters: Parameters) {
    let rlctl = Summary::of(parameters, driver::run);
    let one_run = Summary::of(parameters, baseline::one_run);
    let shares = [
        rlctl.capped(),
        rlctl.bugs_left / one_run.bugs_left,
        rlctl.dollars / one_run.dollars,
        rlctl.needless_edits / one_run.needless_edits,
    ];
    let cells = shares.map(|share| format!("{:.0}%", share * 100.0));
    println!("| {name} | {} |", cells.join(" | "));
}
