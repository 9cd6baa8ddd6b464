//! Minor defects are fixed if rounds and money are left, and never keep a loop from converging.

use rlctl_engine::FindingStatus::{Dismissed, Fixed, Suggestion};
use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn minor(n: u32) -> Claim {
    rated(Severity::Low, bug(n))
}

#[test]
fn minor_defects_are_fixed_after_blocking_findings_and_reviewed_with_them() {
    use StepKind::{Accept, Fix, Review, Triage};
    let harness = FixHarness::new().review_finds([minor(1), bug(2)]).run().assert_converged();
    assert_eq!(
        harness.trace(&[Review, Triage, Fix, Accept]),
        [Review, Review, Triage, Fix, Accept, Triage, Fix, Accept, Review, Review]
    );
    let fixed: Vec<_> = harness.history().fixes.iter().map(|fix| fix.finding).collect();
    assert_eq!(fixed, [F2, F1]);
}

#[test]
fn a_finding_that_triage_rates_low_is_fixed_as_a_minor_defect() {
    let low = triage_answer(TriageDecision::Fix, Severity::Low, false);
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Triage, [low])
        .run()
        .assert_converged();
    assert_eq!(harness.finding(F1).status, Fixed);
    assert_eq!(harness.finding(F1).rule, Some(Rule::MinorDefect));
    assert_eq!(harness.count(StepKind::Triage), 1);
}

#[test]
fn the_loop_converges_whatever_goes_wrong_with_a_minor_defect() {
    let cases = [
        ("triage fails", StepKind::Triage, fails(FailureKind::TimedOut)),
        ("the fixer cannot", StepKind::Fix, no_edit(EditStatus::Cannot)),
        ("the fixer fails", StepKind::Fix, fails(FailureKind::TimedOut)),
        ("the fix breaks the check", StepKind::Fix, writes(1, "BROKEN")),
        ("a hook refuses", StepKind::Commit, hook_refuses()),
    ];
    for (case, kind, reply) in cases {
        let harness =
            FixHarness::new().review_finds([minor(1)]).always(kind, reply).run().assert_converged();
        assert_eq!(harness.statuses(), [Suggestion], "{case}");
        assert_eq!(harness.history().round(), 1, "{case}");
    }
}

#[test]
fn a_minor_defect_that_could_not_be_fixed_is_not_triaged() {
    type Change = fn(&mut Plan);
    let cases: [(&str, Change); _] = [
        ("the setting is off", |plan| plan.config.policy.fix_minor = false),
        ("the loop does not fix", |plan| plan.config.mode = Mode::NoFix),
        ("no round is left", |plan| plan.limits.max_rounds = 1),
    ];
    for (case, adjust) in cases {
        let harness = FixHarness::with(adjust).review_finds([minor(1)]).run().assert_converged();
        assert_eq!(harness.statuses(), [Suggestion], "{case}");
        assert_eq!(harness.count(StepKind::Triage), 0, "{case}");
    }
}

#[test]
fn minor_defects_alone_cause_only_one_round_of_fixes() {
    let on_the_fix = Claim { line: Some(20), ..minor(3) };
    let harness = FixHarness::new().round_finds([minor(1)]).round_finds([minor(2), on_the_fix]);
    let harness = harness.run().assert_converged();
    assert_eq!(harness.statuses(), [Fixed, Suggestion, Suggestion]);
    assert_eq!(harness.history().round(), 2);
    assert_eq!(harness.count(StepKind::Triage), 1);
}

#[test]
fn a_minor_defect_in_a_fix_is_fixed_if_another_round_is_due_anyway() {
    let on_the_fix = Claim { line: Some(20), ..minor(3) };
    let harness =
        FixHarness::new().round_finds([bug(1)]).round_finds([bug(2), on_the_fix, minor(4)]);
    assert_eq!(harness.run().assert_converged().statuses(), [Fixed, Fixed, Fixed, Suggestion]);
}

#[test]
fn a_minor_defect_can_be_dismissed_before_its_fix() {
    for kind in [StepKind::Triage, StepKind::Fix] {
        let mut harness = FixHarness::new().review_finds([minor(1)]).run_to(kind);
        harness.engine.dismiss(F1, "by design").unwrap();
        let harness = harness.run().assert_converged();
        assert_eq!(harness.statuses(), [Dismissed]);
        assert_eq!(harness.history().fixes.len(), 0);
    }
}
