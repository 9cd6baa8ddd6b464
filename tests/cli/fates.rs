//! Minor defects, incomplete fixes, duplicates, and bugs that something else removed.

use serde_json::{Value, json};

use crate::world::{World, column, exit};

/// Reports each marker as `low`.
const REPORT_AS_LOW: &str = r#"report "$(markers | sed 's/"high"/"low"/')""#;

fn statuses(result: &Value) -> Vec<String> {
    column(&result["findings"], "status")
}

#[test]
fn a_minor_defect_is_fixed_unless_the_user_has_said_otherwise() {
    let cases: [(&str, &[&str], &str); 6] = [
        ("", &[], "fixed"),
        ("policy.fix_minor = false", &[], "suggestion"),
        ("policy.block_on = 'medium'", &[], "suggestion"),
        ("", &["--block-on", "HIGH"], "suggestion"),
        ("policy.fix_minor = true", &["--block-on", "high"], "fixed"),
        ("policy.fix_minor = false", &["--block-on", "low"], "fixed"),
    ];
    for (config, flags, status) in cases {
        let world = World::new();
        world.config(config).script("review", REPORT_AS_LOW).script("triage", "decide fix low");
        let result = world.run(flags);
        assert_eq!(result["outcome"], "converged", "{config} {flags:?}");
        assert_eq!(statuses(&result), [status], "{config} {flags:?}");
    }
}

#[test]
fn block_on_decides_a_one_shot_review() {
    let world = World::new();
    let finding = r#"$(finding 'BUG alpha' app.txt 2 low)"#;
    let approval =
        r#"{\"reviewed\":true,\"decision\":\"approved\",\"summary\":\"Fine.\",\"limitations\":[]"#;
    world.script("review", &format!(r#"answer "{approval},\"findings\":[{finding}]}}""#));
    world.rlctl(&["review"]).exits(0);
    world.rlctl(&["review", "--block-on", "low"]).exits(exit::FINDINGS_REMAIN);
    world.rlctl(&["review", "--block-on", "severe"]).exits(exit::BAD_INPUT).says("critical");
}

#[test]
fn an_incomplete_fix_gets_one_more_try_and_stays_under_fixed() {
    let world = World::new();
    let remainder =
        r#"finding 'Half of it is left' app.txt 2 low | sed 's/"same_as":null/"same_as":"F1"/'"#;
    world.script("review", &format!(r#"[ "$round" = 1 ] || report "$({remainder})""#));
    world.script("fix", r#"mend; echo "edit of round $round" >>app.txt; edited"#);
    let result = world.run(&[]);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["fixes"], "finding"), ["F1", "F1"]);
    assert_eq!(world.calls("fix")[1]["finding"]["remainder"]["title"], "Half of it is left");
    let finding = &result["findings"][0];
    assert_eq!([&finding["title"], &finding["severity"]], ["BUG alpha", "high"]);
    assert_eq!([&finding["status"], &finding["remainder"]["severity"]], ["fixed", "low"]);
    world.rlctl(&["result"]).says("Fixed\n  F1  BUG alpha (high").says("Half of it is left");
    world.rlctl(&["result", "--format", "markdown"]).says("Fixed (1)").says("Half of it is left");

    world.rlctl(&["apply"]).exits(0);
    world.rlctl(&["result", "--format", "sarif"]).says("Half of it is left");
}

/// Has the reviews of round 2 make these reports about the fix of F1, one each.
fn report_remainders(world: &World, first: &str, second: &str) {
    let about_f1 = r#"sed 's/"same_as":null/"same_as":"F1"/'"#;
    let script = format!(
        r#"if [ "$round" = 2 ]; then
            if first remainder; then set -- {first}; else set -- {second}; fi
            report "$(finding "$@" | {about_f1})"
        fi"#
    );
    world.script("review", &script).script("fix", r#"mend; echo "$title" >>log; edited"#);
}

#[test]
fn two_different_remainders_of_one_fix_are_both_triaged() {
    let world = World::new();
    report_remainders(&world, "'Empty input crashes' a.txt 1", "'Rows get dropped' b.txt 1");
    world.run(&[]);
    let findings = column(&world.calls("triage").into(), "finding").concat();
    assert!(findings.contains("Empty input") && findings.contains("Rows get"), "{findings}");
}

#[test]
fn a_remark_on_a_fixs_style_never_blocks() {
    let world = World::new();
    let remark = "'The name is poor' app.txt 2 high style";
    report_remainders(&world, remark, remark);
    let result = world.run(&["--max-rounds", "2"]);
    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(statuses(&result), ["fixed"]);
}

#[test]
fn a_report_of_code_that_nobody_has_edited_since_is_not_already_fixed() {
    let world = World::new();
    world.script("review", r#"[ "$round" = 1 ] || report "$(finding 'A new one' b.txt 1)""#);
    world.script("triage", r#"[ "$round" = 1 ] || decide already_fixed"#);
    assert_eq!(statuses(&world.run(&[])), ["fixed", "rejected"]);
    assert_eq!(column(&world.calls("triage").into(), "round"), ["1", "2", "2"]);
}

#[test]
fn a_duplicate_gets_its_own_fix_if_its_original_is_left() {
    let world = World::new();
    world.write("b.txt", "BUG cause\n").write("c.txt", "BUG effect\n").commit("Add two");
    let duplicate = r#"{"decision":"fix","reason":"One cause.","severity":"high","regression":false,"duplicate_of":"F2"}"#;
    let triage = format!(
        "case $title in *cause) first cause || decide defer ;; *effect) answer '{duplicate}' ;; esac"
    );
    world
        .script("triage", &triage)
        .script("fix", r#"[ "$title" != 'BUG cause' ] || edited cannot"#);
    world.script("review", r#"[ "$round" = 1 ] || report"#);
    assert_eq!(statuses(&world.run(&[])), ["fixed", "deferred", "fixed"]);
}

#[test]
fn a_duplicate_is_recorded_as_one_and_gets_no_fix_run() {
    let world = World::new();
    world.write("other.txt", "BUG effect\n").commit("Add a caller");
    let duplicate = r#"{"decision":"fix","reason":"One cause.","severity":"high","regression":false,"duplicate_of":"F1"}"#;
    world.script("triage", &format!("[ \"$title\" != 'BUG effect' ] || answer '{duplicate}'"));
    world.script("fix", "echo fine >other.txt");
    let result = world.run(&[]);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(statuses(&result), ["fixed", "duplicate"]);
    assert_eq!(result["findings"][1]["same_as"], "F1");
    assert_eq!(world.calls("fix").len(), 1);
    let comment = world.rlctl(&["result", "--format", "markdown"]).says("Duplicates (1)");
    assert!(!comment.stdout.contains("Rejected"), "{comment}");
    let sarif = world.rlctl(&["result", "--format", "sarif"]).json();
    assert_eq!(sarif["runs"][0]["results"].as_array().unwrap().len(), 1);
}

const TRIAGE_BY_LOOKING: &str = r#"git grep -q -F "$title" || decide already_fixed"#;

#[test]
fn a_bug_that_another_fix_removed_is_fixed_indirectly_until_that_fix_is_left_behind() {
    let world = World::new();
    world.write("other.txt", "BUG effect\n").commit("Add a caller");
    world.script("triage", TRIAGE_BY_LOOKING);
    world.script("fix", r#"[ "$title" = 'BUG alpha' ] || edited cannot; echo fine >other.txt"#);
    let result = world.run(&[]);
    assert_eq!(statuses(&result), ["fixed", "fixed_indirectly"]);
    world.rlctl(&["result", "--format", "markdown"]).says("Fixed (2)").says("fixed indirectly");

    // The fixes were never applied, so both bugs are still there, whatever the reviewer says.
    world.script("review", "report");
    assert_eq!(statuses(&world.run(&["--no-fix"])), ["unresolved", "unresolved"]);
}

#[test]
fn a_bug_that_the_user_removed_is_fixed_by_hand() {
    let world = World::new();
    world.script("triage", TRIAGE_BY_LOOKING);
    assert_eq!(statuses(&world.run(&["--no-fix"])), ["unresolved"]);
    world.write("app.txt", "start\nmended\n").commit("Fix it");

    let result = world.run(&[]);
    assert_eq!((&result["outcome"], &result["fixes"]), (&json!("converged"), &json!([])));
    assert_eq!(statuses(&result), ["fixed_by_hand"]);
    world.rlctl(&["result"]).says("Fixed\n  F1").says("fixed by hand");
}

#[test]
fn a_verify_run_judges_each_fix_only_if_the_user_asks_for_one() {
    for (config, verify_runs) in [("", 0), ("[verify]\nagent = 'scripted'", 1)] {
        let world = World::new();
        world.config(config);
        assert_eq!(world.run(&[])["outcome"], "converged");
        assert_eq!(world.calls("verify").len(), verify_runs, "{config}");
    }
}
