//! Minor defects are fixed with what is spare, and never hold a loop up.

use rlctl_engine::FindingStatus::{Dismissed, Fixed, Suggestion};
use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn minor(n: u32) -> Claim {
    rated(Severity::Low, bug(n))
}

#[test]
fn they_are_triaged_and_fixed_after_what_blocks_and_share_its_reviews() {
    use On::{Accept, Fix, Review, Triage};
    let rig = Rig::new().finding([minor(1), bug(2)]).run().converged();
    assert_eq!(
        rig.trace(&[Review, Triage, Fix, Accept]),
        [Review, Review, Triage, Fix, Accept, Triage, Fix, Accept, Review, Review]
    );
    let fixed: Vec<_> = rig.history().fixes.iter().map(|fix| fix.finding).collect();
    assert_eq!(fixed, [F2, F1]);
}

#[test]
fn a_finding_that_triage_rates_low_is_fixed_as_a_minor_defect() {
    let low = ruling(TriageDecision::Fix, Severity::Low, false);
    let rig = Rig::new().finding([bug(1)]).on(On::Triage, [low]).run().converged();
    assert_eq!((rig.found(F1).status, rig.found(F1).rule), (Fixed, Some(Rule::MinorDefect)));
    assert_eq!(rig.count(On::Triage), 1);
}

#[test]
fn whatever_goes_wrong_with_one_the_loop_converges() {
    let cases = [
        ("triage fails", On::Triage, fails(FailureKind::TimedOut)),
        ("the fixer cannot", On::Fix, no_edit(EditStatus::Cannot)),
        ("the fixer fails", On::Fix, fails(FailureKind::TimedOut)),
        ("the fix breaks the check", On::Fix, writes(1, "BROKEN")),
        ("a hook refuses", On::Commit, hook_refuses()),
    ];
    for (case, kind, reply) in cases {
        let rig = Rig::new().finding([minor(1)]).always(kind, reply).run().converged();
        assert_eq!((rig.statuses(), rig.history().round()), (vec![Suggestion], 1), "{case}");
    }
}

#[test]
fn one_is_left_without_a_triage_where_it_could_not_be_fixed() {
    type Change = fn(&mut Plan);
    let cases: [(&str, Change); _] = [
        ("the setting is off", |plan| plan.brief.policy.fix_minor = false),
        ("the loop does not fix", |plan| plan.brief.mode = Mode::NoFix),
        ("no round is left", |plan| plan.limits.max_rounds = 1),
    ];
    for (case, adjust) in cases {
        let rig = Rig::with(adjust).finding([minor(1)]).run().converged();
        assert_eq!((rig.statuses(), rig.count(On::Triage)), (vec![Suggestion], 0), "{case}");
    }
}

#[test]
fn a_reviewer_that_always_wants_one_more_thing_gets_one_round_of_them() {
    let on_the_fix = Claim { line: Some(20), ..minor(3) };
    let rig = Rig::new().round_finding([minor(1)]).round_finding([minor(2), on_the_fix]);
    let rig = rig.run().converged();
    assert_eq!(rig.statuses(), [Fixed, Suggestion, Suggestion]);
    assert_eq!((rig.history().round(), rig.count(On::Triage)), (2, 1));
}

#[test]
fn one_in_a_fix_is_fixed_if_another_round_is_due_anyway() {
    let on_the_fix = Claim { line: Some(20), ..minor(3) };
    let rig = Rig::new().round_finding([bug(1)]).round_finding([bug(2), on_the_fix, minor(4)]);
    assert_eq!(rig.run().converged().statuses(), [Fixed, Fixed, Fixed, Suggestion]);
}

#[test]
fn one_can_be_dismissed_before_its_fix() {
    for kind in [On::Triage, On::Fix] {
        let mut rig = Rig::new().finding([minor(1)]).run_to(kind);
        rig.engine.dismiss(F1, "by design").unwrap();
        let rig = rig.run().converged();
        assert_eq!((rig.statuses(), rig.history().fixes.len()), (vec![Dismissed], 0));
    }
}
