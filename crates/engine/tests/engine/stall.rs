//! A loop stalls when its fixes make no progress.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn on_line(line: u32, n: u32) -> Reply {
    finds([Claim { line: Some(line), ..rated(Severity::High, bug(n)) }])
}

#[test]
fn fixes_that_undo_each_other_stall_and_count_as_unfixed() {
    let harness =
        FixHarness::with(|plan| plan.config.apply = true).always(StepKind::Triage, regression());
    let harness = harness.on(StepKind::Review, [on_line(20, 1), clean(), on_line(20, 2)]);
    let harness = harness.on(StepKind::Fix, [writes(20, "B"), writes(20, "a.rs 20")]).run();
    let mut harness = harness.assert_ended(Outcome::Stalled, "fixes undo each other at a.rs:20");
    assert_eq!(harness.statuses(), [FindingStatus::Unresolved; 2]);
    assert_eq!(harness.count(StepKind::Deliver), 0);
    assert_eq!(
        harness.engine.resume(harness.unchanged_settings(), None),
        Err(Refusal::Ended(Outcome::Stalled))
    );
}

#[test]
fn a_fix_from_before_the_stall_still_counts() {
    let harness = FixHarness::new().review_finds([bug(1), bug(2), bug(3)]);
    let harness =
        harness.on(StepKind::Fix, [Reply::Succeeds, writes(40, "B"), writes(40, "a.rs 40")]).run();
    let statuses = harness.assert_ended(Outcome::Stalled, "a.rs:40").statuses();
    assert_eq!(statuses[0], FindingStatus::Fixed);
    assert_eq!(statuses[1..], [FindingStatus::Unresolved; 2]);
}

/// The first two rounds each fix line 20.
fn run_with_third_finding_on(line: u32) -> FixHarness {
    let reviews = [on_line(20, 1), clean(), on_line(20, 2), clean(), on_line(line, 3)];
    FixHarness::new().on(StepKind::Review, reviews).always(StepKind::Triage, regression()).run()
}

#[test]
fn a_third_round_of_fixes_to_one_line_stalls() {
    let harness = run_with_third_finding_on(20)
        .assert_ended(Outcome::Stalled, "fixes reworked a.rs:20 in three rounds");
    assert_eq!(harness.history().fixes.len(), 3);
}

#[test]
fn a_third_round_of_fixes_to_another_line_does_not_stall() {
    let harness = run_with_third_finding_on(21).assert_converged();
    assert_eq!(harness.history().fixes.len(), 3);
}

#[test]
fn fixes_that_leave_nothing_of_the_change_stall() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::DiffSizes, [Reply::Succeeds, diff_sizes(0, &[])]);
    harness.run().assert_ended(Outcome::Stalled, "no reviewable changes");
}
