//! Drives the real engine with simulated agents, beside simpler ways of working in the same worlds.
//!
//! The figures compare policies under stated assumptions. They do not measure any real model.

mod baseline;
mod dice;
mod driver;
mod tally;
mod world;

use crate::baseline::Baseline;
use crate::tally::{Run, Tally};
use crate::world::{Parameters, World};

/// A parameter's name, the values to try besides its default, and how to set it.
type Range = (&'static str, &'static [f64], fn(&mut Parameters, f64));

const RANGES: [Range; 15] = [
    ("bugs per branch", &[0.0, 8.0], |p, x| p.bugs = x),
    ("mean recall", &[0.15, 0.65], |p, x| p.recall = x),
    ("correlation of reviews", &[0.9], |p, x| p.correlation = x),
    ("false findings per review", &[0.1, 4.0], |p, x| p.false_findings = x),
    ("false findings that recur", &[0.05, 0.4], |p, x| p.recurring = x),
    ("triage rejects a real bug", &[0.02, 0.3], |p, x| p.triage_rejects_real = x),
    ("triage accepts a false finding", &[0.06, 0.6], |p, x| p.triage_accepts_false = x),
    ("triage repeats itself", &[0.7, 1.0], |p, x| p.triage_repeats = x),
    ("a repeat is recognised", &[0.6, 1.0], |p, x| p.recognised = x),
    ("a fix works", &[0.35, 0.9], |p, x| p.fix_works = x),
    ("a fix adds a bug", &[0.02, 0.3], |p, x| p.fix_adds_bug = x),
    ("a bad fix is caught", &[0.5], |p, x| p.bad_fix_is_caught = x),
    ("tests catch it", &[0.2, 0.9], |p, x| p.tests_catch = x),
    ("every fixer games tests", &[0.01, 0.76], |p, x| {
        (p.games_with_exit, p.games_without_exit) = (x, x);
    }),
    ("severity flips", &[0.05, 0.3], |p, x| p.severity_flips = x),
];

fn main() {
    if std::env::args().any(|arg| arg == "--sweep") { sweep() } else { compare() }
}

fn compare() {
    for (name, parameters) in [("Sharp", Parameters::SHARP), ("Noisy", Parameters::NOISY)] {
        println!("| {name} | {} |\n{}|", Tally::HEADER, "|---".repeat(9));
        let row = |name: &str, policy: fn(&mut World) -> Run| {
            println!("| {name} | {} |", Tally::of(parameters, policy));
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
    let rlctl = Tally::of(parameters, driver::run);
    let one_run = Tally::of(parameters, baseline::one_run);
    let shares = [
        rlctl.capped(),
        rlctl.bugs_left / one_run.bugs_left,
        rlctl.dollars / one_run.dollars,
        rlctl.needless_edits / one_run.needless_edits,
    ];
    let cells = shares.map(|share| format!("{:.0}%", share * 100.0));
    println!("| {name} | {} |", cells.join(" | "));
}
