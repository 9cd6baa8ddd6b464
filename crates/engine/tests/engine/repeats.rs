//! Findings that come back after their fix, and findings that need no fix of their own.

use rlctl_engine::FindingStatus::{Duplicate, Fixed, FixedIndirectly, Rejected, Unresolved};
use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn original() -> Claim {
    rated(Severity::High, bug(1))
}

/// In other words and far from the original, so that only its `same_as` ties it to F1.
fn remainder(severity: Severity) -> Claim {
    Claim { same_as: Some("F1".into()), ..rated(severity, bug(4)) }
}

fn half_fixed() -> FixHarness {
    FixHarness::new().round_finds([original()]).on(StepKind::Fix, [writes(20, "half")])
}

#[test]
fn an_incomplete_fix_gets_one_more_try_however_the_rest_is_rated() {
    for severity in [Severity::Info, Severity::Low, Severity::High] {
        let triage = triage_answer(TriageDecision::Fix, severity, false);
        let harness = half_fixed().round_finds([remainder(severity)]).run_to(StepKind::Accept);
        let harness = harness.always(StepKind::Triage, triage).run().assert_converged();
        let found = harness.finding(F1);
        assert_eq!(harness.statuses(), [Fixed], "{severity}");
        assert_eq!(harness.history().fixes.len(), 2, "{severity}");
        assert_eq!(found.claim, original());
        assert_eq!(found.remainder, None);
        assert_eq!(found.commit.as_ref(), Some(&harness.history().head.commit));
    }
}

#[test]
fn what_is_left_after_the_second_fix_blocks_only_if_it_is_severe() {
    let cases = [
        ("a minor remainder", Severity::Low, Outcome::Converged, Fixed),
        ("a blocking remainder", Severity::Medium, Outcome::Unresolved, Unresolved),
    ];
    for (case, severity, outcome, status) in cases {
        let harness = half_fixed().always(StepKind::Review, finds([remainder(severity)])).run();
        let harness = harness.assert_ended(outcome, "");
        assert_eq!(harness.statuses(), [status], "{case}");
        assert_eq!(harness.count(StepKind::Fix), 2, "{case}");
        let found = harness.finding(F1);
        assert_eq!(found.claim, original(), "{case}");
        assert_eq!(found.remainder, Some(remainder(severity)), "{case}");
    }
}

#[test]
fn a_minor_remainder_that_cannot_be_fixed_leaves_the_finding_fixed() {
    let harness = half_fixed().round_finds([remainder(Severity::Low)]);
    let harness =
        harness.always(StepKind::Fix, no_edit(EditStatus::Cannot)).run().assert_converged();
    assert_eq!(harness.statuses(), [Fixed]);
    assert_eq!(harness.finding(F1).remainder, Some(remainder(Severity::Low)));
}

#[test]
fn a_fix_stands_if_triage_finds_nothing_left() {
    for decision in [TriageDecision::Reject, TriageDecision::AlreadyFixed] {
        let harness =
            half_fixed().round_finds([remainder(Severity::High)]).run_to(StepKind::Accept);
        let harness = harness.always(StepKind::Triage, decides(decision)).run().assert_converged();
        assert_eq!(harness.statuses(), [Fixed]);
        assert_eq!(harness.count(StepKind::Fix), 1);
        assert_eq!(harness.finding(F1).remainder, None);
    }
}

#[test]
fn a_duplicate_gets_no_fix_run_whichever_triage_names_the_other() {
    let confirms = || decides(TriageDecision::Fix);
    let cases = [
        ("the later one", [confirms(), duplicate_of(F1)]),
        ("the earlier one", [duplicate_of(F2), confirms()]),
        ("both", [duplicate_of(F2), duplicate_of(F1)]),
    ];
    for (case, triages) in cases {
        let harness = FixHarness::new()
            .review_finds([bug(1), bug(2)])
            .on(StepKind::Triage, triages)
            .run()
            .assert_converged();
        assert_eq!(harness.statuses(), [Fixed, Duplicate], "{case}");
        assert_eq!(harness.count(StepKind::Fix), 1, "{case}");
        assert_eq!(harness.finding(F2).claim.same_as.as_deref(), Some("F1"));
    }
}

#[test]
fn the_duplicate_of_a_finding_that_is_not_being_fixed_is_fixed_itself() {
    for other in [F1, F2, FindingId(9)] {
        let triages = [decides(TriageDecision::Skip), duplicate_of(other)];
        let harness = FixHarness::new()
            .review_finds([bug(1), bug(2)])
            .on(StepKind::Triage, triages)
            .run()
            .assert_converged();
        assert_eq!(harness.finding(F2).status, Fixed, "a duplicate of {other}");
    }
}

#[test]
fn a_duplicate_that_outlives_the_other_fix_gets_its_own() {
    let harness = FixHarness::new().round_finds([bug(1), bug(2)]).round_finds([bug(2)]);
    let harness = harness.always(StepKind::Triage, duplicate_of(F1)).run().assert_converged();
    assert_eq!(harness.statuses(), [Fixed, Fixed]);
}

fn one_fix_resolves_both() -> FixHarness {
    let harness = FixHarness::new().review_finds([bug(1), bug(2)]);
    let harness = harness
        .on(StepKind::Fix, [Reply::Succeeds, no_edit(EditStatus::Cannot)])
        .run_to(StepKind::Accept);
    harness.always(StepKind::Triage, decides(TriageDecision::AlreadyFixed)).run().assert_converged()
}

#[test]
fn a_finding_that_another_fix_resolved_is_fixed_indirectly() {
    let harness = one_fix_resolves_both();
    assert_eq!(harness.statuses(), [Fixed, FixedIndirectly]);
    assert_eq!(harness.history().round(), 2);
}

#[test]
fn dropping_a_fix_reopens_what_it_may_have_fixed_indirectly() {
    let mut harness = one_fix_resolves_both();
    harness.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(harness.run().statuses(), [Unresolved, Unresolved]);
}

#[test]
fn a_new_report_of_unchanged_code_cannot_have_been_fixed() {
    let harness = FixHarness::new().review_finds([bug(1)]);
    let harness = harness
        .always(StepKind::Triage, decides(TriageDecision::AlreadyFixed))
        .run()
        .assert_converged();
    assert_eq!(harness.statuses(), [Rejected]);
}
