//! The user asks for a fix, or gives a loop up.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn outside(harness: &FixHarness, claim: Claim) -> OutsideFinding {
    let start = &harness.plan.config.start;
    let text = harness.plan.repo.files(&start.commit)["a.rs"].join("\n");
    let anchor = Anchor::capture(&start.tree, Some(&text), claim.line);
    OutsideFinding { claim, anchor, reported_by: Vec::new() }
}

/// The loop that `rlctl fix` starts after `earlier` has ended. The branch needs no more reviews.
fn requesting(earlier: &FixHarness, request: FixRequest) -> FixHarness {
    let mut harness = earlier.next_loop(|plan| plan.config.only_requested = true);
    let FixConfig { base, start, .. } = harness.plan.config.clone();
    let catch_up = CatchUp {
        reviewed: vec![ReviewedCommit { commit: start.commit.clone(), reviews: 2 }],
        base,
        start,
        fixes: Vec::new(),
        left_out: Vec::new(),
        changes: Vec::new(),
        returns_to_older_code: false,
    };
    harness.engine.take_over(catch_up).unwrap();
    harness.engine.request_fixes(vec![request], false).unwrap();
    harness
}

fn with_rejected_finding() -> FixHarness {
    FixHarness::new()
        .round_finds([bug(1)])
        .always(StepKind::Triage, decides(TriageDecision::Reject))
        .run()
}

#[test]
fn a_finding_is_fixed_on_request_whatever_was_decided() {
    let suggestion = Claim { category: Category::Style, ..bug(1) };
    let mut dismissed = with_rejected_finding();
    dismissed.engine.dismiss(F1, "It is meant.").unwrap();
    let cases = [
        ("rejected by triage", with_rejected_finding()),
        ("a suggestion", FixHarness::new().round_finds([suggestion]).run()),
        ("dismissed", dismissed),
    ];
    for (name, earlier) in cases {
        let harness = requesting(&earlier, FixRequest::Known(F1)).run();
        assert_eq!(harness.statuses(), [FindingStatus::Fixed], "{name}");
        assert_eq!(harness.count(StepKind::Triage), 0, "{name}");
        assert_eq!(harness.engine.status().outcome, Some(Outcome::Completed), "{name}");
    }
}

#[test]
fn a_requested_fix_is_checked_and_then_reviewed() {
    let harness = requesting(&with_rejected_finding(), FixRequest::Known(F1)).run();
    let order = harness.trace(&[StepKind::Fix, StepKind::Check, StepKind::Review]);
    let expected = [StepKind::Fix, StepKind::Check, StepKind::Review, StepKind::Review];
    assert!(order.ends_with(&expected), "{order:?}");
}

#[test]
fn a_requested_fix_that_breaks_the_check_is_not_kept() {
    let harness = requesting(&with_rejected_finding(), FixRequest::Known(F1))
        .always(StepKind::Fix, writes(20, "BROKEN"))
        .run();
    assert_eq!(harness.statuses(), [FindingStatus::Unresolved]);
    assert_eq!(harness.history().fixes, []);
}

#[test]
fn only_the_requested_finding_is_fixed() {
    let earlier = FixHarness::with(|plan| plan.config.mode = Mode::NoFix);
    let mut earlier = earlier.round_finds([bug(1), bug(2)]).run();
    earlier.plan.config.mode = Mode::Fix;
    let harness = requesting(&earlier, FixRequest::Known(F2)).run();
    assert_eq!(harness.statuses(), [FindingStatus::Unresolved, FindingStatus::Fixed]);
    assert_eq!(harness.finding(F1).rule, Some(Rule::NotRequested));
}

#[test]
fn a_running_loop_fixes_the_users_own_finding() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    let own = FixRequest::Own(outside(&harness, bug(3)));
    harness.engine.request_fixes(vec![own], false).unwrap();
    let harness = harness.run().assert_converged();
    assert_eq!(harness.line(60), "fixed F1");
}

#[test]
fn a_request_that_cannot_be_met_is_refused() {
    let running = || FixHarness::new().run_to(StepKind::Review);
    let cases = [
        (running(), Refusal::NoSuchFinding(F1)),
        (running().run(), Refusal::Ended(Outcome::Converged)),
        (FixHarness::with(|plan| plan.config.mode = Mode::NoFix), Refusal::FixingIsOff),
        (
            FixHarness::new()
                .round_finds([bug(1)])
                .run_to(StepKind::Accept)
                .run_to(StepKind::Review),
            Refusal::AlreadyFixed(F1),
        ),
    ];
    for (mut harness, refusal) in cases {
        assert_eq!(harness.engine.request_fixes(vec![FixRequest::Known(F1)], false), Err(refusal));
    }
}

#[test]
fn a_discarded_loop_cannot_be_applied() {
    let mut harness = FixHarness::new().round_finds([bug(1)]).run();
    harness.engine.discard().unwrap();
    assert_eq!(harness.engine.request(Operation::Apply), Err(Refusal::Discarded));
}
