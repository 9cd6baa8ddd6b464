//! A check that fails on the base too.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn failing_with(cause: Cause) -> Reply {
    Reply::Says(Output::Ran(CommandRun { passed: false, output: "its output".into(), cause }))
}

fn tests(names: &[&str]) -> FailedTests {
    FailedTests {
        names: names.iter().map(|&name| name.into()).collect(),
        passed: 9,
        status: Some(1),
        stopped_early: false,
    }
}

fn failing(names: &[&str]) -> Reply {
    failing_with(Cause::Tests(tests(names)))
}

/// A loop with `--apply` and one bug. `checks` are the check's results before the fix: twice on
/// the branch, then on the base.
fn with_checks(checks: impl IntoIterator<Item = Reply>, with_fix: Reply) -> FixHarness {
    FixHarness::with(|plan| plan.config.apply = true)
        .review_finds([bug(1)])
        .on(StepKind::Check, checks)
        .always(StepKind::Check, with_fix)
        .run()
}

#[test]
fn a_fix_may_leave_the_old_failures_and_is_then_delivered() {
    let old = || failing(&["old"]);
    let harness = with_checks([old(), old(), old()], old()).assert_converged();
    assert_eq!(harness.history().check, CheckStatus::NoNewFailures);
    assert_eq!(harness.history().old_failures(), ["old"]);
    assert!(harness.history().is_applied());
    assert_eq!(harness.count(StepKind::Check), 4, "the base and the fix take one run each");
}

#[test]
fn a_fix_is_rolled_back_for_any_failure_that_the_branch_did_not_have() {
    let fewer_passed = FailedTests { passed: 8, ..tests(&["old"]) };
    let other_status = FailedTests { status: Some(7), ..tests(&["old"]) };
    let cases = [
        (failing(&["old", "new"]), "the new failures are new"),
        (failing(&["old", "mended"]), "the new failures are mended"),
        (failing_with(Cause::Tests(fewer_passed)), "only 8 tests passed, and 9 did before"),
        (failing_with(Cause::Tests(other_status)), "exits with 7, and did with 1"),
        (ran(false), "its output"),
        (fails(FailureKind::TimedOut), "the cause"),
    ];
    for (with_fix, reason) in cases {
        let before = [failing(&["old"]), failing(&["old"]), failing(&["old", "mended"])];
        let harness = with_checks(before, with_fix).assert_ended(Outcome::Unresolved, "F1");
        assert_has(&harness.finding(F1).reason, reason);
        assert_eq!(harness.history().fixes, []);
    }
}

#[test]
fn a_failure_that_the_branch_adds_is_its_first_finding() {
    for on_branch in [failing(&["old", "new"]), ran(false)] {
        let before = [on_branch.clone(), on_branch, failing(&["old"])];
        let harness = with_checks(before, failing(&["old"])).assert_converged();
        assert_eq!(harness.finding(F1).rule, Some(Rule::CheckFails));
        assert_eq!(harness.statuses(), [FindingStatus::Fixed; 2]);
        assert_eq!(harness.history().check, CheckStatus::NoNewFailures);
    }
}

#[test]
fn a_test_that_fails_only_once_on_the_branch_is_not_new() {
    let before = [failing(&["old"]), failing(&["old", "flaky"]), failing(&["old"])];
    let harness = with_checks(before, failing(&["old"])).assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
}

#[test]
fn failures_that_cannot_be_told_apart_leave_the_fixes_unchecked_and_undelivered() {
    let stops =
        || failing_with(Cause::Tests(FailedTests { stopped_early: true, ..tests(&["old"]) }));
    let old = || failing(&["old"]);
    let cases = [
        (vec![ran(false); 4], ran(false), "cannot tell from its output"),
        (
            vec![old(), old(), ran(false), ran(false)],
            old(),
            "on the base it gives no complete list",
        ),
        (vec![stops(); 3], stops(), "--no-fail-fast"),
    ];
    for (before, with_fix, note) in cases {
        let harness = with_checks(before, with_fix).assert_ended(Outcome::Converged, "(unchecked)");
        assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
        assert_eq!(harness.history().check, CheckStatus::Unchecked);
        assert!(!harness.history().is_applied());
        assert_has(&harness.notes(), note);
        assert_has(&harness.notes(), "not applied, because the check cannot tell");
    }
}

#[test]
fn a_fix_that_makes_such_a_check_pass_is_checked() {
    let harness = with_checks(vec![ran(false); 4], ran(true)).assert_converged();
    assert_eq!(harness.history().check, CheckStatus::Passed);
    assert!(harness.history().is_applied());
}

#[test]
fn a_check_that_times_out_or_cannot_start_pauses_before_any_spend() {
    let cases = [
        (fails(FailureKind::TimedOut), 1, "did not finish in time"),
        (failing_with(Cause::NotFound), 3, "cannot be found"),
    ];
    for (failure, runs, reason) in cases {
        let harness = FixHarness::new().on(StepKind::Check, vec![failure; runs]).run();
        let harness = harness.assert_paused(Pause::CheckBroken, reason);
        assert_eq!(harness.log.len(), runs);
        assert_eq!(harness.engine.status().cost, Cost::ZERO);
        let resumed = harness.resume(|_| {}).run().assert_converged();
        assert_eq!(resumed.count(StepKind::Check), runs + 1);
    }
}
