//! Prints the measurements as markdown.

use rlctl_protocol::{Run, Tokens};

use crate::reference::measure::{Figures, LoopMeasurement};

pub fn print_table_header() {
    println!("The costs are simulated: a scripted model, billed by the size of each request.\n");
    println!(
        "| | Outcome | Bugs left | Cost | Cost / plain run | Agent runs | In a row | Prompts / diff |"
    );
    println!("|---|---|---|---|---|---|---|---|");
}

pub fn print_table_row(name: &str, figures: &Figures, plain_run_usd: f64) {
    let Figures { outcome, bugs_left, usd, agent_runs, runs_in_a_row, prompt_diffs } = figures;
    let plain_runs = usd / plain_run_usd;
    println!(
        "| {name} | {outcome} | {bugs_left} | ${usd:.2} | {plain_runs:.1} | {agent_runs} \
         | {runs_in_a_row} | {prompt_diffs:.1} |"
    );
}

/// Where a loop's money went, why the loop ended, and what it had forecast.
pub fn print_details(name: &str, measurement: &LoopMeasurement) {
    println!("\n## {name}\n");
    println!("| Round | Role | Runs | Cost | Input | Cache write | Cache read | Output |");
    println!("|---|---|---|---|---|---|---|---|");
    for runs in group_by_round_and_role(&measurement.agent_runs) {
        print_group_row(&runs);
    }
    if let Some(reason) = measurement.result["reason"].as_str() {
        println!("\nWhy it ended: {reason}");
    }
    let forecast = &measurement.result["plan"]["forecast"];
    if !forecast.is_null() {
        println!("\nForecast: `{forecast}`");
    }
}

/// The groups are in the order of their first runs.
fn group_by_round_and_role(runs: &[Run]) -> Vec<Vec<&Run>> {
    let mut groups: Vec<Vec<&Run>> = Vec::new();
    for run in runs {
        let belongs = |group: &Vec<&Run>| group[0].round == run.round && group[0].role == run.role;
        match groups.iter().position(belongs) {
            Some(index) => groups[index].push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

fn print_group_row(runs: &[&Run]) {
    let Run { round, role, .. } = runs[0];
    let run_count = runs.len();
    let usd: f64 = runs.iter().filter_map(|run| run.cost).map(|cost| cost.usd).sum();
    let tokens: Vec<Tokens> = runs.iter().filter_map(|run| run.tokens).collect();
    let input: u64 = tokens.iter().map(|counts| counts.input).sum();
    let cache_write: u64 = tokens.iter().map(|counts| counts.cache_write).sum();
    let cache_read: u64 = tokens.iter().map(|counts| counts.cache_read).sum();
    let output: u64 = tokens.iter().map(|counts| counts.output).sum();
    println!(
        "| {round} | {role} | {run_count} | ${usd:.2} | {input} | {cache_write} | {cache_read} \
         | {output} |"
    );
}
