//! The stated limits on what a change and an agent may throw at rlctl.

use super::scene::{assert_ended, flawless};
use crate::world::column;

#[test]
fn a_file_over_the_diff_limit_is_named_and_the_review_is_no_pass() {
    let world = flawless();
    world.write("huge.csv", "1234567\n".repeat(300_000)).commit("Add data");
    let result = world.run_short(&[]);
    assert_ne!(result["outcome"], "converged", "{result:#}");
    assert_eq!(column(&result["left_out"], "path"), ["huge.csv"]);
    assert_eq!(column(&result["left_out"], "why"), ["too_large"]);
}

#[test]
fn a_run_that_passes_the_output_limit_is_stopped() {
    let world = flawless();
    // A hole, so that the test writes little.
    let grow = "dd if=/dev/null of=/dev/stderr bs=1048576 seek=257";
    world.script("review", &format!("{grow}; (report); sleep 300"));
    assert_ended(&world.run_short(&[]), "failed", "limit of 256 MiB");
}

#[test]
fn a_review_with_too_many_findings_fails() {
    let world = flawless();
    world.script("review", r#"report "$(for n in $(seq 1001); do finding "n$n" app.txt 1; done)""#);
    let result = world.run_short(&[]);
    assert_ended(&result, "failed", "limit of 1000");
    assert!(result["findings"].as_array().unwrap().is_empty());
}

#[test]
fn an_answer_that_is_nested_without_end_is_a_bad_answer() {
    let world = flawless();
    world.script("review", r#"answer "$(yes [ | head -n 100000 | tr -d '\n')""#);
    let result = world.run_short(&[]);
    assert_eq!(result["outcome"], "failed");
    assert_eq!(result["runs"][0]["failure"], "bad_answer");
}
