//! The bill is true, and the caps hold.

use serde_json::json;

use super::scene::{assert_converged, assert_ended, flawless, runs};
use crate::world::{World, column, is_alive};

/// A dollar for each million tokens.
const PRICED: &str = "agent = 'claude'\n[prices.house]\ninput = 1\noutput = 1";

#[test]
fn each_run_is_told_its_share_of_what_is_left() {
    let world = World::new();
    world.script("review", "cost=0.25");
    assert_converged(&world.run(&["--max-cost", "2"]));
    let budgets = |role| -> Vec<f64> {
        world.calls(role).iter().map(|call| call["budget_usd"].as_f64().unwrap()).collect()
    };
    assert_eq!(budgets("review")[..2], [1.0, 1.0]);
    assert!((0.01..=1.5).contains(&budgets("triage")[0]));
    assert_eq!(budgets("fix"), [1.49]);
}

#[test]
fn tokens_are_priced_by_the_users_table_then_the_built_in_one_then_dearly() {
    for (model, usd) in [("house-7b", 0.1), ("claude-sonnet-5", 0.2), ("unheard-of", 1.2)] {
        let world = flawless();
        world.config(PRICED).claude(&format!("respond {model} 100000; approve"));
        let result = world.run_short(&[]);
        assert_converged(&result);
        assert_eq!(result["cost"], json!({"usd": usd, "estimated": true}), "{model}");
        world.rlctl(&["result"]).says("estimated").says("(not a bill)");
    }
}

#[test]
fn a_run_that_passes_its_budget_in_tokens_is_stopped_and_counted() {
    let world = flawless();
    world
        .config(PRICED)
        .claude("respond house 600000; hold under; respond house 600000; hold over");
    let id = world.start_short(&["--max-cost", "1"]);
    world.held("under", 1);
    world.release("under");

    let result = world.finish(&id);
    assert_ended(&result, "cost_cap", "$1.20 of $1.00");
    assert_eq!(result["cost"], json!({"usd": 1.2, "estimated": true}));
    assert_eq!(column(&result["runs"], "failure"), ["budget"]);
    assert_eq!(world.noted("budgets"), ["1"]);
    assert!(!world.pids("gate-over.held").into_iter().any(is_alive));

    world.claude("approve 0.5");
    world.rlctl(&["resume", "--max-cost", "10"]).exits(0);
    let result = world.finish(&id);
    assert_converged(&result);
    assert_eq!(result["cost"], json!({"usd": 1.7, "estimated": true}));
}

#[test]
fn a_killed_run_is_charged_its_tokens_or_else_the_stated_amount() {
    for (run, usd) in [("respond house 300000; hold run", 0.3), ("hold run", 0.25)] {
        let world = flawless();
        world.config(&format!("{PRICED}\n[limits]\nunknown_run_cost = 0.25")).claude(run);
        world.start_short(&[]);
        world.held("run", 1);
        assert_eq!(world.json(&["cancel"])["cost"], json!({"usd": usd, "estimated": true}));
    }
}

#[test]
fn runs_of_unknown_cost_use_up_the_cap() {
    let world = World::new();
    world.config("[limits]\nunknown_run_cost = 0.5");
    world.script("review", "cost=null").script("triage", "cost=null");
    let result = world.run(&["--max-cost", "1", "--clean-reviews", "1"]);
    assert_eq!(result["outcome"], "cost_cap");
    assert_eq!(result["cost"], json!({"usd": 1.0, "estimated": true}));
    assert!(world.calls("fix").is_empty());
}

#[test]
fn the_daily_cost_holds_across_loops_and_restarts() {
    let world = flawless();
    world.config("[limits]\ndaily_cost = 1").script("review", "cost=0.5");
    assert_converged(&world.run_short(&[]));
    world.kill_daemon();

    let result = world.run(&["--no-check", "--fresh"]);
    assert_ended(&result, "cost_cap", "daily_cost");
    let budgets = column(&world.calls("review").into(), "budget_usd");
    assert_eq!(budgets, ["1.0", "0.5"]);
    world.kill_daemon();
    world.rlctl(&["start"]).says("`limits.daily_cost` has been reached");

    world.config("[limits]\ndaily_cost = 5");
    world.rlctl(&["resume"]).exits(0);
    assert_converged(&world.finish("2"));
}

#[test]
fn an_adopted_run_keeps_the_budget_that_the_day_left_it() {
    let world = flawless();
    world.config(&format!("{PRICED}\n[limits]\ndaily_cost = 1"));
    world.claude("hold under; respond house 2000000; hold over");
    let id = world.start_short(&["--run-timeout", "30s"]);
    world.held("under", 1);
    world.kill_daemon();
    world.release("under");

    let result = world.finish(&id);
    assert_eq!(column(&runs(&result, "review"), "failure"), ["budget"]);
    assert_eq!(result["outcome"], "cost_cap");
}

#[test]
fn a_new_daemon_counts_the_runs_it_adopts_before_it_starts_any() {
    let world = flawless();
    world.branch("other", "fine too\n");
    let check = world.hold("check");
    world.config("[limits]\ndaily_cost = 0.2").script("review", "hold review; cost=0.2");
    let first = world.start(&["--clean-reviews", "1", "--check", &check]);
    world.held("check", 1);
    let second = world.start_short(&["other"]);
    world.held("review", 1);
    world.kill_daemon();

    // A git command of the dead daemon holds up the adoption of the run that has the day's money.
    let sql = "SELECT uuid FROM loops WHERE id = 2";
    let uuid: String = world.database().query_row(sql, [], |row| row.get(0)).unwrap();
    let orphan = std::fs::File::open(world.state().join(format!("runs/{uuid}/git.lock"))).unwrap();
    orphan.lock().unwrap();
    world.release("check");
    world.release("review");
    world.reaches(&first, "queued");
    drop(orphan);

    assert_converged(&world.finish(&second));
    assert_ended(&world.finish(&first), "cost_cap", "daily_cost");
    assert_eq!(world.calls("review").len(), 1);
}

#[test]
fn a_lower_daily_cost_reaches_the_next_run_of_a_running_loop() {
    let world = flawless();
    world.script("work", "cost=1; hold work");
    world.rlctl(&["queue", "One", "Two", "--json"]).exits(0);
    world.held("work", 1);
    world.config("[limits]\ndaily_cost = 1");
    world.release("work");
    assert_ended(&world.finish("1"), "cost_cap", "of the $1.00 daily_cost");
    assert_eq!(world.calls("work").len(), 1);
}

#[test]
fn a_lower_daily_cost_stops_a_run_that_has_passed_it() {
    let world = flawless();
    world.config(PRICED).claude("respond house 600000; hold review");
    let id = world.start_short(&[]);
    world.held("review", 1);
    world.config(&format!("{PRICED}\n[limits]\ndaily_cost = 0.5"));
    let result = world.finish(&id);
    assert_ended(&result, "cost_cap", "of the $0.50 daily_cost");
    assert_eq!(result["runs"][0]["failure"], "budget");
}
