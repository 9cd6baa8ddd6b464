//! What the user does with a loop's findings and fixes: apply, undo, drop and dismiss.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn two_fixes() -> FixHarness {
    FixHarness::new().review_finds([bug(1), bug(2)])
}

/// Runs an operation to its end. The log then holds only the steps of that operation.
fn try_operation(
    mut harness: FixHarness,
    operation: Operation,
) -> (FixHarness, Result<(), Failure>) {
    harness.log.clear();
    harness.engine.request(operation).unwrap();
    assert_eq!(harness.engine.request(operation), Err(Refusal::Busy));
    let mut harness = harness.run();
    let result = harness.engine.take_operation_result().unwrap();
    (harness, result)
}

fn run_operation(harness: FixHarness, request: Operation) -> FixHarness {
    let (harness, result) = try_operation(harness, request);
    assert_eq!(result, Ok(()));
    harness
}

fn applied() -> FixHarness {
    run_operation(two_fixes().run(), Operation::Apply)
}

fn branch_move(from: &Revision, to: &Revision) -> Action {
    Action::Deliver(BranchMove {
        from: from.commit.clone(),
        to: to.commit.clone(),
        replayed: false,
    })
}

#[test]
fn apply_moves_the_branch_to_the_loops_head() {
    let harness = applied();
    let expected = branch_move(&harness.plan.config.start, &harness.history().head);
    assert_eq!(harness.steps(StepKind::Deliver)[0].action, expected);
    assert!(harness.history().is_applied());
}

#[test]
fn a_second_apply_does_nothing() {
    let harness = run_operation(applied(), Operation::Apply);
    assert_eq!(harness.log, []);
    assert!(harness.history().is_applied());
}

#[test]
fn an_applied_fix_cannot_be_dropped() {
    assert_eq!(applied().engine.request(Operation::Drop(F1)), Err(Refusal::Applied));
}

#[test]
fn one_undo_moves_the_branch_back_even_after_a_second_apply() {
    let harness = run_operation(applied(), Operation::Apply);
    let expected = branch_move(&harness.history().head, &harness.plan.config.start);

    let harness = run_operation(harness, Operation::Undo).assert_converged();
    assert_eq!(harness.steps(StepKind::Deliver)[0].action, expected);
    assert!(!harness.history().is_applied());
}

#[test]
fn apply_plans_again_unless_git_found_the_deliveries_complete() {
    let cases = [("complete", true, 0), ("incomplete", false, 1)];
    for (case, are_complete, plans) in cases {
        let mut harness = run_operation(two_fixes().run(), Operation::Apply);
        let deliveries = harness.history().deliveries.clone();
        harness.engine.correct_deliveries(deliveries.clone(), are_complete);
        let harness = run_operation(harness, Operation::Apply);
        assert_eq!(harness.count(StepKind::Plan), plans, "{case}");
        assert_eq!(harness.history().deliveries, deliveries, "{case}");
    }
}

#[test]
fn only_the_operation_in_progress_is_reported_as_running() {
    let mut harness = two_fixes().run();
    harness.engine.request(Operation::Apply).unwrap();
    assert!(harness.engine.is_doing(Operation::Apply));
    assert!(!harness.engine.is_doing(Operation::Undo));
    assert!(!harness.run().engine.is_doing(Operation::Apply));
}

#[test]
fn a_running_loop_cannot_be_applied() {
    let mut running = two_fixes().run_to(StepKind::Accept);
    assert_eq!(running.engine.request(Operation::Apply), Err(Refusal::NotDone));
}

#[test]
fn an_operation_with_nothing_to_act_on_is_refused() {
    let mut harness = FixHarness::new().review_finds([rated(Severity::Info, bug(1))]).run();
    let cases = [
        ("apply with no fixes", Operation::Apply, Refusal::NoChanges),
        ("undo before an apply", Operation::Undo, Refusal::NotApplied),
        ("drop of an unfixed finding", Operation::Drop(F1), Refusal::NotFixed(F1)),
        ("drop of an unknown finding", Operation::Drop(F2), Refusal::NoSuchFinding(F2)),
    ];
    for (case, operation, refusal) in cases {
        assert_eq!(harness.engine.request(operation), Err(refusal), "{case}");
    }
}

#[test]
fn a_failed_apply_leaves_the_outcome_and_can_be_tried_again() {
    for kind in [StepKind::Plan, StepKind::Deliver] {
        let harness = two_fixes().on(kind, [fails(FailureKind::Other)]).run();
        let (harness, result) = try_operation(harness, Operation::Apply);
        assert_eq!(result.unwrap_err().message, "the cause");
        assert!(!harness.history().is_applied());
        assert!(run_operation(harness.assert_converged(), Operation::Apply).history().is_applied());
    }
}

#[test]
fn the_end_applies_only_what_a_complete_review_has_seen() {
    let applying = || FixHarness::with(|plan| plan.config.apply = true).review_finds([bug(1)]);
    assert!(applying().run().assert_converged().history().is_applied());

    let mut cancelled = applying().run_to(StepKind::Accept).run_to(StepKind::Review);
    cancelled.engine.cancel();
    let cases = [
        ("cancelled", cancelled, "ended as cancelled"),
        (
            "the review of the fix fails",
            applying()
                .on(StepKind::Review, [clean()])
                .always(StepKind::Review, fails(FailureKind::Other)),
            "no complete review",
        ),
        (
            "a file is too large to review",
            applying().always(StepKind::DiffSizes, diff_sizes(1, &[LeftOutReason::TooLarge])),
            "no complete review",
        ),
        (
            "the apply fails",
            applying().on(StepKind::Plan, [fails(FailureKind::Other)]),
            "could not be applied: the cause",
        ),
    ];
    for (case, harness, note) in cases {
        let harness = harness.run();
        assert_has(&harness.notes(), note);
        assert_eq!(harness.history().fixes.len(), 1, "{case}");
        assert_eq!(harness.count(StepKind::Deliver), 0, "{case}");
    }
}

#[test]
fn a_resumed_loop_applies_only_its_new_fixes() {
    let harness = FixHarness::with(|plan| {
        plan.config.apply = true;
        plan.limits.max_rounds = 2;
    });
    let harness = harness.on(StepKind::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let harness = harness
        .assert_ended(Outcome::RoundCap, "")
        .resume(|change| change.limits.max_rounds = 3)
        .run();
    let [first, second] = &harness.history().deliveries[..] else { panic!("not two deliveries") };
    assert_eq!(second.moved.from, first.head);
    assert_eq!(second.head, harness.history().head.commit);
}

#[test]
fn drop_replays_the_later_fixes_and_checks_them_again() {
    let harness = run_operation(two_fixes().run(), Operation::Drop(F1));
    let steps =
        [StepKind::Commit, StepKind::Check, StepKind::Read, StepKind::Accept, StepKind::Release];
    assert_eq!(harness.trace(&steps), steps.to_vec());
    assert_eq!(harness.log.len(), steps.len());
    assert_eq!(harness.line(20), "a.rs 20");
    assert_eq!(harness.line(40), "fixed F2");
    assert_eq!(harness.statuses(), [FindingStatus::Unresolved, FindingStatus::Fixed]);
    let commits = [F1, F2].map(|id| harness.finding(id).commit.clone());
    assert_eq!(commits, [None, Some(harness.history().head.commit.clone())]);
    assert!(harness.history().has_dropped_fix);
}

#[test]
fn dropping_every_fix_returns_to_the_start_commit() {
    let harness = run_operation(two_fixes().run(), Operation::Drop(F1));
    let harness = run_operation(harness, Operation::Drop(F2));
    assert_eq!(harness.history().head, harness.plan.config.start);
    assert_eq!(harness.history().fixes.len(), 0);
}

#[test]
fn a_fix_that_others_depend_on_stays() {
    let cases = [
        (
            "a later fix edits its line",
            writes(20, "on top"),
            "the fix of F2 builds on it; drop F2 first",
        ),
        (
            "a later fix needs it to pass",
            writes(40, "needs fixed F1"),
            "the check fails without it",
        ),
    ];
    for (case, second, why) in cases {
        let harness =
            two_fixes().on(StepKind::Fix, [Reply::Succeeds, second]).run().assert_converged();
        let before = harness.history().clone();
        let (harness, result) = try_operation(harness, Operation::Drop(F1));
        assert_has(&result.unwrap_err().message_and_hint(), why);
        assert_eq!(*harness.history(), before, "{case}");
    }
}

#[test]
fn a_capped_loop_that_is_resumed_does_not_bring_back_a_dropped_fix() {
    let harness = FixHarness::with(|plan| plan.limits.max_rounds = 2);
    let harness = harness.on(StepKind::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let harness = run_operation(harness, Operation::Drop(F1))
        .resume(|change| change.limits.max_rounds = 5)
        .run();
    let harness = harness.assert_ended(Outcome::Unresolved, "F1");
    assert_eq!(harness.line(20), "a.rs 20");
    assert_eq!(harness.line(40), "fixed F2");
}

fn dropping_after_a_check_was_added() -> FixHarness {
    let harness = FixHarness::with(|plan| {
        plan.config.has_check = false;
        plan.limits.max_rounds = 2;
    });
    let harness = harness.on(StepKind::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let mut harness = harness.resume(|change| change.commands = new_check(true)).run();
    harness.engine.request(Operation::Drop(F1)).unwrap();
    harness
}

#[test]
fn a_loop_cannot_be_resumed_or_edited_during_a_drop() {
    let mut harness = dropping_after_a_check_was_added();
    assert_eq!(harness.engine.resume(harness.unchanged_settings(), None), Err(Refusal::Busy));
    assert_eq!(
        harness.engine.edit(harness.unchanged_settings(), PromptEdit::default()),
        Err(Refusal::MustPause)
    );
}

#[test]
fn a_drop_keeps_a_check_that_was_added() {
    let harness = dropping_after_a_check_was_added().run();
    let harness = harness.resume(|change| change.limits.max_rounds = 5).run();
    assert_eq!(harness.line(40), "fixed F2");
    assert_eq!(harness.history().check, CheckStatus::Passed);
}

#[test]
fn a_finding_can_be_dismissed_until_its_fix_is_committed() {
    for kind in [StepKind::Triage, StepKind::Fix, StepKind::Verify, StepKind::Commit] {
        let mut harness = FixHarness::verifying().review_finds([bug(1), bug(2)]).run_to(kind);
        harness.engine.dismiss(F1, "by design").unwrap();
        assert_eq!(harness.engine.next(0), [], "the step in flight still has the worktree");
        let harness = harness.run().assert_converged();
        assert_eq!(
            harness.statuses(),
            [FindingStatus::Dismissed, FindingStatus::Fixed],
            "{kind:?}"
        );
        assert_eq!(harness.line(20), "a.rs 20");
        assert_eq!(harness.finding(F1).reason, "by design");
    }
}

#[test]
fn a_fixed_or_unknown_finding_cannot_be_dismissed() {
    for mut harness in [two_fixes().run_to(StepKind::Accept), two_fixes().run()] {
        assert_eq!(harness.engine.dismiss(F1, ""), Err(Refusal::Fixed(F1)));
        assert_eq!(harness.engine.dismiss(F3, ""), Err(Refusal::NoSuchFinding(F3)));
    }
}

#[test]
fn a_drop_makes_a_converged_loop_unresolved() {
    let harness = run_operation(two_fixes().run().assert_converged(), Operation::Drop(F1));
    harness.assert_ended(Outcome::Unresolved, "1 blocking finding left unfixed: F1");
}

#[test]
fn dismissing_a_dropped_finding_does_not_replace_the_missing_reviews() {
    let mut harness = run_operation(two_fixes().run().assert_converged(), Operation::Drop(F1));
    harness.engine.dismiss(F1, "by design").unwrap();
    harness.assert_ended(Outcome::Unresolved, "has had 0 reviews and needs 2");
}

#[test]
fn dismissing_unfixed_findings_updates_the_outcome() {
    let harness = two_fixes().always(StepKind::Fix, no_edit(EditStatus::Cannot)).run();
    let mut harness = harness.assert_ended(Outcome::Unresolved, "F1, F2");
    harness.engine.dismiss(F1, "by design").unwrap();
    let mut harness = harness.assert_ended(Outcome::Unresolved, "left unfixed: F2");
    harness.engine.dismiss(F2, "by design").unwrap();
    harness.assert_converged();
}

#[test]
fn dismissing_findings_whose_triage_failed_updates_the_outcome() {
    let harness = two_fixes().always(StepKind::Triage, fails(FailureKind::Idle)).run();
    let mut harness = harness.assert_ended(Outcome::Failed, "F1, F2");
    harness.engine.dismiss(F1, "by design").unwrap();
    let mut harness = harness.assert_ended(Outcome::Failed, "no decision on F2");
    harness.engine.dismiss(F2, "by design").unwrap();
    harness.assert_converged();
}

#[test]
fn a_dismissal_does_not_change_the_outcome_of_a_git_failure() {
    let mut harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Commit, [fails(FailureKind::Other)])
        .run();
    harness.engine.dismiss(F1, "by design").unwrap();
    harness.assert_ended(Outcome::Failed, "the cause");
}

#[test]
fn what_an_earlier_loop_fixed_can_be_dismissed() {
    let first = FixHarness::new().review_finds([bug(1)]).run();
    let mut second = first.next_loop(|_| {}).review_finds([rated(Severity::High, bug(2))]).run();
    assert_eq!(second.statuses(), [FindingStatus::Fixed; 2]);
    assert_eq!(second.engine.dismiss(F1, "by design"), Ok(()));
}

#[test]
fn a_fix_that_was_not_accepted_before_the_end_gets_a_cherry_pick_hint() {
    let mut cancelled = two_fixes().run_to(StepKind::Commit).run_to(StepKind::Fix);
    cancelled.engine.cancel();
    let mut failed =
        two_fixes().on(StepKind::Commit, [Reply::Succeeds, fails(FailureKind::Other)]).run();
    let cancelled = cancelled.run();
    for harness in [&cancelled, &failed] {
        let Action::Agent { at, .. } = &harness.steps(StepKind::Fix)[1].action else {
            panic!("no run")
        };
        let hint = format!("`git cherry-pick {}`", at.short());
        assert_has(&harness.finding(F1).reason, &hint);
        assert_has(&harness.notes(), &hint);
    }
    assert_has(&failed.finding(F2).reason, "git cherry-pick");
    failed.engine.note(Note::Warning { text: "Another note.".into() });
    assert_eq!(failed.resume(|_| {}).run().assert_converged().notes(), "Another note.");
}

#[test]
fn an_apply_removes_the_note_that_the_fixes_were_not_applied() {
    let harness = FixHarness::with(|plan| plan.config.apply = true).review_finds([bug(1)]);
    let mut harness = harness.run_to(StepKind::Accept);
    harness.engine.cancel();
    let harness = harness.run();
    assert_has(&harness.notes(), "The fixes were not applied");

    assert_eq!(run_operation(harness, Operation::Apply).notes(), "");
}

#[test]
fn cancel_stops_a_drop_and_keeps_the_outcome() {
    let mut harness = two_fixes().run();
    harness.engine.request(Operation::Drop(F1)).unwrap();
    harness.engine.cancel();

    let mut harness = harness.run().assert_converged();
    let failure = harness.engine.take_operation_result().unwrap().unwrap_err();
    assert_eq!(failure.kind, FailureKind::Stopped);
    assert_eq!(harness.history().fixes.len(), 2);
}
