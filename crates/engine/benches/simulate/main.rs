//! Drives the real engine with simulated agents, beside two simpler loops in the same world.
//!
//! The figures compare policies under stated assumptions. They do not measure any real model.

mod baseline;
mod dice;
mod driver;
mod tally;
mod world;

use crate::baseline::Baseline;
use crate::tally::Tally;
use crate::world::Parameters;

/// A parameter's name, the values to try besides its default, and how to set it.
type Range = (&'static str, &'static [f64], fn(&mut Parameters, f64));

const RANGES: [Range; 14] = [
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
    let parameters = Parameters::default();
    let approved = Tally::of(parameters, |world| Baseline::UNTIL_APPROVED.run(world));
    let (rlctl, triage) = contest(parameters);
    println!("| | {} |\n{}|", Tally::HEADER, "|---".repeat(9));
    for (name, tally) in [("until approved", approved), ("triage only", triage), ("rlctl", rlctl)] {
        println!("| {name} | {tally} |");
    }
    println!();
    print_lead_header();
    print_lead("defaults", &rlctl, &triage);
}

fn sweep() {
    print_lead_header();
    for (name, values, set) in RANGES {
        for &value in values {
            let mut parameters = Parameters::default();
            set(&mut parameters, value);
            let (rlctl, triage) = contest(parameters);
            print_lead(&format!("{name}: {value}"), &rlctl, &triage);
        }
    }
}

fn contest(parameters: Parameters) -> (Tally, Tally) {
    let triage = Tally::of(parameters, |world| Baseline::TRIAGE_ONLY.run(world));
    (Tally::of(parameters, driver::run), triage)
}

fn print_lead_header() {
    println!("rlctl's loops that hit a cap, then its figures as a share of triage only's.");
    println!("A star marks a missed target: 10%, 100%, 75% and 33%.\n");
    println!("| | hit a cap | real bugs left | cost | needless edits |\n{}|", "|---".repeat(5));
}

fn print_lead(name: &str, rlctl: &Tally, triage: &Tally) {
    let figures = [
        (rlctl.capped(), 0.1),
        (rlctl.bugs_left / triage.bugs_left, 1.0),
        (rlctl.dollars / triage.dollars, 0.75),
        (rlctl.needless_edits / triage.needless_edits, 1.0 / 3.0),
    ];
    let cells = figures.map(|(share, target)| {
        format!("{:.1}%{}", share * 100.0, if share > target { "*" } else { "" })
    });
    println!("| {name} | {} |", cells.join(" | "));
}
