//! The check and `setup` before any spend.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn break_the_check(plan: &mut Plan) {
    plan.edit(|files| crate::repo::put(files, "a.rs", 1, "BROKEN"));
}

#[test]
fn a_clean_branch_takes_one_check_and_one_round() {
    let harness = FixHarness::with(|plan| plan.config.has_setup = true).run().assert_converged();
    let steps: Vec<_> = harness.log.iter().map(|step| StepKind::of(&step.action)).collect();
    let reviews = [StepKind::DiffSizes, StepKind::Review, StepKind::Review, StepKind::Read];
    assert_eq!(
        steps,
        [&[StepKind::Setup, StepKind::Check][..], &reviews, &[StepKind::Release]].concat()
    );
    assert_eq!(harness.history().round(), 1);
    assert_eq!(harness.history().check, CheckStatus::Passed);
    assert_eq!(harness.engine.status().cost, Cost::exact(Usd::from_cents(2)));
}

#[test]
fn a_loop_with_no_check_says_so() {
    let harness =
        FixHarness::with(|plan| plan.config.has_check = false).review_finds([bug(1)]).run();
    let harness = harness.assert_ended(Outcome::Converged, "(unchecked)");
    assert_eq!(harness.count(StepKind::Check), 0);
    assert_eq!(harness.history().check, CheckStatus::Unchecked);
}

#[test]
fn a_failure_on_the_head_alone_is_the_first_finding_and_the_first_fix() {
    let harness = FixHarness::with(break_the_check)
        .review_finds([rated(Severity::Critical, bug(1))])
        .run()
        .assert_converged();
    let finding = harness.finding(F1);
    assert_eq!(finding.rule, Some(Rule::CheckFails));
    assert_eq!(finding.status, FindingStatus::Fixed);
    assert_eq!(finding.claim.body, "its output");
    let fixes: Vec<_> =
        harness.history().fixes.iter().map(|fix| (fix.finding, fix.proven)).collect();
    assert_eq!(fixes, [(F1, true), (F2, false)]);
    assert_eq!(harness.history().check, CheckStatus::Passed);
}

#[test]
fn nothing_else_is_fixed_while_the_check_keeps_failing() {
    let harness = FixHarness::with(break_the_check)
        .review_finds([bug(1)])
        .always(StepKind::Fix, writes(2, "still broken"))
        .run();
    let harness = harness.assert_ended(Outcome::Unresolved, "F1, F2");
    assert_has(&harness.finding(F2).reason, "while the check fails");
    assert_eq!(harness.count(StepKind::Fix), 2);
    assert_eq!(harness.history().fixes.len(), 0);
}

#[test]
fn a_broken_check_can_be_turned_off() {
    let harness = FixHarness::new().always(StepKind::Check, fails(FailureKind::TimedOut)).run();
    harness
        .resume(|change| change.commands = new_check(false))
        .run()
        .assert_ended(Outcome::Converged, "(unchecked)");
}

#[test]
fn a_failure_then_a_pass_is_flaky() {
    let harness = FixHarness::new().on(StepKind::Check, [ran(false)]).run().assert_converged();
    assert_eq!(harness.history().check, CheckStatus::Flaky);
    assert_eq!(harness.statuses(), []);
    assert_has(&harness.notes(), "flaky");
}

#[test]
fn a_failed_setup_pauses() {
    let harness = FixHarness::with(|plan| plan.config.has_setup = true)
        .on(StepKind::Setup, [ran(false)])
        .run();
    let harness =
        harness.assert_paused(Pause::CheckBroken, "setup fails in the worktree:\nits output");
    assert_eq!(harness.log.len(), 1);
    assert_eq!(harness.history().check, CheckStatus::Pending);
}

#[test]
fn a_check_that_cannot_start_says_nothing_of_the_code() {
    let harness = FixHarness::new().on(StepKind::Check, [fails(FailureKind::Other)]).run();
    let harness = harness.assert_ended(Outcome::Failed, "the cause");
    assert_eq!(harness.history().check, CheckStatus::Pending);
    assert_eq!(harness.statuses(), []);
}

#[test]
fn dismissing_its_finding_does_not_let_a_failing_check_converge() {
    let mut harness = FixHarness::with(break_the_check).run_to(StepKind::Review);
    harness.engine.dismiss(F1, "known").unwrap();
    harness.run().assert_ended(Outcome::Unresolved, "the check fails on");
}

#[test]
fn a_later_loop_closes_the_finding_once_the_check_passes() {
    let first =
        FixHarness::with(break_the_check).always(StepKind::Fix, no_edit(EditStatus::Cannot)).run();
    let repair_the_check =
        |plan: &mut Plan| plan.edit(|files| crate::repo::put(files, "a.rs", 1, "repaired"));
    let second = first
        .assert_ended(Outcome::Unresolved, "F1")
        .next_loop(repair_the_check)
        .run()
        .assert_converged();
    assert_eq!(second.finding(F1).reason, "the check passes now");
}

#[test]
fn a_fix_in_progress_that_makes_a_new_check_pass_closes_the_checks_finding() {
    let mut harness = FixHarness::new().review_finds([bug(1)]).run_to(StepKind::Commit);
    harness.engine.pause(Urgency::AfterRuns).unwrap();
    let harness = harness.run().resume(|change| change.commands = new_check(true));
    let harness = harness.on(StepKind::Check, [ran(false), ran(false)]).run().assert_converged();
    assert_eq!(harness.count(StepKind::Fix), 1);
    assert_eq!(harness.finding(F2).reason, "the check passes now");
    assert!(!harness.history().fixes[0].proven, "the check never failed without that fix");
}

#[test]
fn the_checks_own_finding_needs_no_triage_after_a_lost_checkpoint() {
    let harness = FixHarness::with(break_the_check)
        .run_to(StepKind::Fix)
        .lose_checkpoint()
        .run()
        .assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
    assert_eq!(harness.count(StepKind::Triage), 0);
}

#[test]
fn reviews_go_on_beside_a_check_that_is_known_to_work_and_triage_waits_for_it() {
    let mut harness =
        FixHarness::with(|plan| plan.config.reviews_beside_check = true).review_finds([bug(1)]);
    while let [_check, other, ..] = &harness.pending_steps()[..] {
        harness.perform(other);
    }
    let steps: Vec<_> = harness.log.iter().map(|step| StepKind::of(&step.action)).collect();
    assert_eq!(steps, [StepKind::DiffSizes, StepKind::Review, StepKind::Review]);
    assert_eq!(harness.run().assert_converged().statuses(), [FindingStatus::Fixed]);
}

#[test]
fn a_commit_that_cannot_be_signed_pauses_and_its_fix_is_not_made_again() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Commit, [fails(FailureKind::Signing)])
        .run()
        .assert_paused(Pause::Signing, "the cause");
    let harness = harness.resume(|_| {}).run().assert_converged();
    assert_eq!((harness.count(StepKind::Fix), harness.count(StepKind::Commit)), (1, 2));
}
