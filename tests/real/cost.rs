//! Limits on what a loop with default settings spends on the reference job.

use std::path::Path;

use rlctl_protocol::Role;

use crate::reference::measure::{Agents, Figures, measure_loop, measure_plain_run};
use crate::world::RLCTL;

#[test]
fn with_claude_in_every_role_a_loop_costs_at_most_three_plain_runs() {
    let plain = measure_plain_run();
    assert_eq!(plain.bugs_left, 0, "{plain:#?}");
    let figures = measure_loop(Path::new(RLCTL), Agents::ClaudeOnly).figures;

    assert_eq!(figures.outcome, "converged", "{figures:#?}");
    assert_eq!(figures.bugs_left, 0, "{figures:#?}");
    let plain_runs = figures.usd / plain.usd;
    assert!(plain_runs <= 3.0, "it cost {plain_runs:.1} times the plain run: {figures:#?}");
    let Figures { agent_runs, runs_in_a_row, .. } = figures;
    assert!(runs_in_a_row <= 7, "{runs_in_a_row} of its {agent_runs} agent runs were in a row");
    assert!(figures.prompt_diffs <= 4.0, "the prompts were too large: {figures:#?}");
}

#[test]
fn with_codex_reviewing_a_loop_converges_inside_the_default_cap() {
    let measurement = measure_loop(Path::new(RLCTL), Agents::CodexAndClaude);
    let figures = &measurement.figures;
    let result = &measurement.result;

    for run in &measurement.agent_runs {
        let expected_agent = if run.role == Role::Review { "codex" } else { "claude" };
        assert_eq!(run.agent.as_deref(), Some(expected_agent), "{run:#?}");
    }
    assert_eq!(result["plan"]["max_cost"], 5.0);
    assert_eq!(figures.outcome, "converged", "{}\n{figures:#?}", result["reason"]);
    assert_eq!(figures.bugs_left, 0, "{figures:#?}");
    assert!(figures.usd <= 5.0, "it spent more than the cap: {figures:#?}");
}
