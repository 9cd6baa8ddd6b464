//! Findings that come back after their fix, and findings that need no fix of their own.

use rlctl_engine::FindingStatus::{Duplicate, Fixed, FixedIndirectly, Rejected, Unresolved};
use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn original() -> Claim {
    rated(Severity::High, bug(1))
}

/// In other words and far from the original, so that only its `same_as` ties it to F1.
fn remainder(severity: Severity) -> Claim {
    Claim { same_as: Some("F1".into()), ..rated(severity, bug(4)) }
}

fn half_fixed() -> Rig {
    Rig::new().round_finding([original()]).on(On::Fix, [writes(20, "half")])
}

#[test]
fn an_incomplete_fix_gets_one_more_try_however_the_rest_is_rated() {
    for severity in [Severity::Info, Severity::Low, Severity::High] {
        let triage = ruling(TriageDecision::Fix, severity, false);
        let rig = half_fixed().round_finding([remainder(severity)]).run_to(On::Accept);
        let rig = rig.always(On::Triage, triage).run().converged();
        let found = rig.found(F1);
        assert_eq!((rig.statuses(), rig.history().fixes.len()), (vec![Fixed], 2), "{severity}");
        assert_eq!((&found.claim, &found.remainder), (&original(), &None));
        assert_eq!(found.commit.as_ref(), Some(&rig.history().head.commit));
    }
}

#[test]
fn what_is_left_after_the_second_fix_blocks_only_if_it_is_severe() {
    let cases = [
        (Severity::Low, Outcome::Converged, Fixed),
        (Severity::Medium, Outcome::Unresolved, Unresolved),
    ];
    for (severity, outcome, status) in cases {
        let rig = half_fixed().always(On::Review, finds([remainder(severity)])).run();
        let rig = rig.ended(outcome, "");
        assert_eq!((rig.statuses(), rig.count(On::Fix)), (vec![status], 2));
        let found = rig.found(F1);
        assert_eq!((&found.claim, &found.remainder), (&original(), &Some(remainder(severity))));
    }
}

#[test]
fn a_slight_remainder_that_cannot_be_fixed_leaves_the_fix_standing() {
    let rig = half_fixed().round_finding([remainder(Severity::Low)]);
    let rig = rig.always(On::Fix, no_edit(EditStatus::Cannot)).run().converged();
    assert_eq!(rig.statuses(), [Fixed]);
    assert_eq!(rig.found(F1).remainder, Some(remainder(Severity::Low)));
}

#[test]
fn a_fix_stands_if_triage_finds_nothing_left() {
    for decision in [TriageDecision::Reject, TriageDecision::AlreadyFixed] {
        let rig = half_fixed().round_finding([remainder(Severity::High)]).run_to(On::Accept);
        let rig = rig.always(On::Triage, decides(decision)).run().converged();
        assert_eq!((rig.statuses(), rig.count(On::Fix)), (vec![Fixed], 1));
        assert_eq!(rig.found(F1).remainder, None);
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
        let rig = Rig::new().finding([bug(1), bug(2)]).on(On::Triage, triages).run().converged();
        assert_eq!((rig.statuses(), rig.count(On::Fix)), (vec![Fixed, Duplicate], 1), "{case}");
        assert_eq!(rig.found(F2).claim.same_as.as_deref(), Some("F1"));
    }
}

#[test]
fn the_duplicate_of_a_finding_that_is_not_being_fixed_is_fixed_itself() {
    for other in [F1, F2, FindingId(9)] {
        let triages = [decides(TriageDecision::Skip), duplicate_of(other)];
        let rig = Rig::new().finding([bug(1), bug(2)]).on(On::Triage, triages).run().converged();
        assert_eq!(rig.found(F2).status, Fixed, "a duplicate of {other}");
    }
}

#[test]
fn a_duplicate_that_outlives_the_other_fix_gets_its_own() {
    let rig = Rig::new().round_finding([bug(1), bug(2)]).round_finding([bug(2)]);
    let rig = rig.always(On::Triage, duplicate_of(F1)).run().converged();
    assert_eq!(rig.statuses(), [Fixed, Fixed]);
}

fn cured_by_the_first_fix() -> Rig {
    let rig = Rig::new().finding([bug(1), bug(2)]);
    let rig = rig.on(On::Fix, [Reply::Usual, no_edit(EditStatus::Cannot)]).run_to(On::Accept);
    rig.always(On::Triage, decides(TriageDecision::AlreadyFixed)).run().converged()
}

#[test]
fn a_finding_that_another_fix_cured_is_recorded_as_such() {
    let rig = cured_by_the_first_fix();
    assert_eq!((rig.statuses(), rig.history().round()), (vec![Fixed, FixedIndirectly], 2));
}

#[test]
fn dropping_a_fix_reopens_what_it_may_have_cured() {
    let mut rig = cured_by_the_first_fix();
    rig.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(rig.run().statuses(), [Unresolved, Unresolved]);
}

#[test]
fn a_new_report_of_unchanged_code_cannot_have_been_fixed() {
    let rig = Rig::new().finding([bug(1)]);
    let rig = rig.always(On::Triage, decides(TriageDecision::AlreadyFixed)).run().converged();
    assert_eq!(rig.statuses(), [Rejected]);
}
