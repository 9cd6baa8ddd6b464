//! It ends, whatever the reviewer keeps finding.

use serde_json::json;

use crate::world::{World, column, exit};

#[test]
fn a_reviewer_that_always_wants_one_more_thing_ends_at_once_with_no_edit() {
    let cases = [
        ("high tests", "not_a_defect"),
        ("high docs", "not_a_defect"),
        ("low performance", "below_threshold"),
    ];
    for (kind, rule) in cases {
        let world = World::with_change("fine\n");
        world.script("review", &format!("report \"$(finding \"wish$$\" file$$ 1 {kind})\""));
        let result = world.run(&[]);
        assert_eq!((&result["outcome"], &result["round"]), (&json!("converged"), &json!(1)));
        assert_eq!(column(&result["findings"], "rule"), [rule, rule]);
        assert_eq!(result["head"], result["start"]);
        assert!(world.calls("triage").is_empty());
        let account = world.rlctl(&["result"]).exits(0).says(rule);
        assert_eq!(account.stdout.contains("2 possible defects"), rule == "below_threshold");
    }
}

/// Each review faults the line that the last fix wrote, in new words.
fn chasing_its_tail(regression: bool) -> World {
    let world = World::new();
    world.script("review", r#"report "$(finding "flaw$round" app.txt 2 medium)""#);
    world.script("triage", &format!("decide fix medium {regression}"));
    world.script("fix", r#"printf 'start\nversion %s\n' "$round" >app.txt; edited"#);
    world
}

#[test]
fn new_findings_in_the_last_fix_end_the_loop_and_say_why() {
    let result = chasing_its_tail(false).run(&["--clean-reviews", "1"]);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["findings"], "status"), ["fixed", "suggestion"]);
    assert_eq!(result["findings"][1]["rule"], "own_lines");

    let world = chasing_its_tail(true);
    let result = world.run(&["--max-rounds", "20"]);
    assert_eq!((&result["outcome"], &result["round"]), (&json!("stalled"), &json!(3)));
    world.rlctl(&["result"]).exits(exit::FINDINGS_REMAIN).says("app.txt:2");
}

#[test]
fn fixes_that_undo_each_other_stall() {
    let world = chasing_its_tail(true);
    let flip = r#"[ "$round" = 1 ] && line=other || line="BUG alpha""#;
    world.script("fix", &format!("{flip}\nprintf 'start\\n%s\\n' \"$line\" >app.txt; edited"));
    let result = world.run(&["--apply"]);
    assert_eq!((&result["outcome"], &result["round"]), (&json!("stalled"), &json!(2)));
    assert!(result["reason"].as_str().unwrap().contains("app.txt"), "{result:#}");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), result["start"]);
}

#[test]
fn a_branch_has_only_so_many_rounds_a_day() {
    let world = World::new();
    world.config("limits.daily_rounds_per_branch = 2");
    for _ in 0..2 {
        assert_eq!(world.run(&["--no-fix", "--fresh"])["outcome"], "unresolved");
    }
    world
        .rlctl(&["start", "--no-fix", "--fresh"])
        .exits(exit::LIMIT_REACHED)
        .says("daily_rounds_per_branch");
}
