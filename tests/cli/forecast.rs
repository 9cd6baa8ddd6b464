//! What a loop says that it will cost, and what it does when money is short.

use serde_json::{Value, json};

use crate::world::{World, column, until};

fn forecast_of(world: &World, flags: &[&str]) -> Value {
    world.run(&[flags, &["--fresh"]].concat())["plan"]["forecast"].clone()
}

#[test]
fn a_forecast_goes_by_list_prices_and_then_by_earlier_runs() {
    let world = World::with_change("fine\n");
    world.script("review", "cost=0.70");
    world.config("[prices.house]\ninput = 1\noutput = 5");
    let first = forecast_of(&world, &["--model", "house"]);
    assert_eq!((&first["basis"], &first["guessed_prices"]), (&json!("list_price"), &json!([])));
    assert!(first["clean_usd"].as_f64() < Some(0.5), "{first}");

    let second = forecast_of(&world, &["--model", "house"]);
    assert_eq!((&second["basis"], &second["clean_usd"]), (&json!("earlier_runs"), &json!(1.4)));
    world
        .rlctl(&["start", "--fresh", "--model", "house"])
        .exits(0)
        .says("about $1.40 if nothing is found");
    world.finish("3");
    assert_eq!(forecast_of(&world, &["--model", "house-mini"])["basis"], "list_price");
}

#[test]
fn the_plan_says_when_a_price_is_a_guess() {
    let world = World::with_change("fine\n");
    world.claude("approve 0.1").config("agent = 'claude'");
    let started = world.rlctl(&["start", "--model", "claude-opus-9"]).exits(0);
    started.says("the price of claude-opus-9 is a guess");
}

#[test]
fn a_review_that_is_bound_to_pass_the_cap_never_starts_and_the_hint_is_enough() {
    let world = World::with_change("fine\n");
    world.script("review", "cost=2");
    world.run(&[]);
    world.write("app.txt", "BUG alpha\n").commit("Add a bug");

    let result = world.run(&["--max-cost", "1"]);
    assert_eq!((&result["outcome"], &result["cost"]["usd"]), (&json!("cost_cap"), &json!(0.0)));
    let enough = result["plan"]["forecast"]["usd"].as_f64().unwrap().ceil();
    let warning = result["plan"]["warnings"][0].as_str().unwrap();
    assert!(warning.contains(&format!("`--max-cost {enough}`")), "{warning}");
    assert_eq!(result["next"], format!("rlctl resume 2 --max-cost {enough}"));

    world.rlctl(&["resume", "--max-cost", &enough.to_string()]).exits(0);
    assert_eq!(world.finish("2")["outcome"], "converged");
}

#[test]
fn a_dear_reviewer_leaves_room_for_the_fix_and_the_result_says_that_it_is_unreviewed() {
    let world = World::new();
    world.script("review", "cost=2.2");
    let result = world.run(&[]);

    assert_eq!(result["outcome"], "cost_cap");
    assert!(result["cost"]["usd"].as_f64() <= Some(5.0), "{result:#}");
    assert_eq!(column(&result["fixes"], "unreviewed"), ["true"]);
    world.rlctl(&["result"]).says("Mend BUG alpha (not reviewed)");
    world.rlctl(&["result", "--format", "markdown"]).says("(not reviewed): Mend BUG alpha");

    world.rlctl(&["resume", "--max-cost", "10"]).exits(0);
    assert_eq!(column(&world.finish("1")["fixes"], "unreviewed"), ["false"]);
}

#[test]
fn a_reviewer_with_one_price_for_any_prompt_stays_inside_the_cap() {
    let world = World::new();
    world.write("large.dat", "unrelated line\n".repeat(9000)).commit("Add 130 KB");
    world.script("review", "cost=1.4");
    let result = world.run(&[]);

    assert_eq!(column(&result["fixes"], "unreviewed"), ["false"]);
    assert_eq!(result["cost"]["usd"], 4.22);
}

#[test]
fn a_loop_ends_when_a_minor_fix_is_queued_before_a_retry_and_a_triage_is_unaffordable() {
    let world = World::with_change("fine\n");
    for (file, name) in [("a", "one"), ("b", "two"), ("c", "three"), ("d", "four")] {
        world.write(format!("{file}.txt"), format!("BUG {name}\n"));
    }
    world.commit("Add four bugs");
    world.script("triage", r#"[ "$title" != 'BUG four' ] || decide fix low"#);
    // The first fix breaks the check, and the third then conflicts when it is made without it.
    let fix = r#"cost=0.8
        case $title in
        *one) if first one; then echo BROKEN >x.txt; echo 1 >shared.txt; fi ;;
        *three) first three || edited cannot; echo 3 >shared.txt ;;
        esac"#;
    world.script("fix", fix);
    assert_eq!(world.run(&["--max-cost", "5.5"])["outcome"], "cost_cap");
}

#[test]
fn a_huge_diff_gets_one_whole_review_inside_a_small_cap() {
    let world = World::with_change("fine\n");
    for name in ["a.dat", "b.dat", "c.dat"] {
        world.write(name, format!("{name:.<99}\n").repeat(2150));
    }
    world.commit("Add 640 KB");
    world.script("review", "cost=0.92");
    let result = world.run(&["--max-cost", "3"]);

    assert_eq!(column(&result["rounds"], "reviews"), ["1"]);
    assert_eq!(result["cost"]["usd"], 2.76);
}

#[test]
fn loops_reserve_their_forecast_and_not_their_cap() {
    let world = World::with_change("fine\n");
    world.config("[limits]\ndaily_cost = 5").script("review", "hold review");
    for name in ["one", "two", "three"] {
        world.branch(name, "fine too\n");
        world.start_short(&[name]);
    }
    world.held("review", 3);
    // The first run may spend all of the day's money, so the others get twice their forecast.
    let budget = |call: &Value| call["budget_usd"].as_f64().unwrap();
    let total: f64 = world.calls("review").iter().map(budget).sum();
    assert!(total < 7.0, "{total}");
    world.release("review");
    assert_eq!(world.finish("3")["outcome"], "converged");
}

#[test]
fn a_queued_loop_says_what_it_waits_for() {
    let cases = [
        ("[limits]\ndaily_cost = 0.25", "review", "the $0.25 daily_cost"),
        ("[limits]\nconcurrent_runs = 1", "review", "concurrent_runs is 1"),
        ("", "check", "another loop's check"),
    ];
    for (config, held_in, reason) in cases {
        let world = World::with_change("fine\n");
        world.branch("other", "fine too\n");
        world.config(config).script("review", "hold review");
        let check = if held_in == "check" { world.hold("check") } else { "true".into() };
        world.start(&["--clean-reviews", "1", "--check", &check]);
        world.held(held_in, 1);

        let id = world.start(&["other", "--clean-reviews", "1", "--check", &check]);
        until(reason, || world.rlctl(&["status", &id]).stdout.contains(reason).then_some(()));
        assert_eq!(world.json(&["status", &id])["state"], "queued");
        world.release("check");
        world.release("review");
        assert_eq!(world.finish(&id)["outcome"], "converged");
    }
}
