//! What the user does with a loop's findings and fixes: apply, undo, drop and dismiss.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn two_fixes() -> Rig {
    Rig::new().finding([bug(1), bug(2)])
}

fn operation(mut rig: Rig, operation: Operation) -> (Rig, Result<(), Failure>) {
    rig.log.clear();
    rig.engine.request(operation).unwrap();
    assert_eq!(rig.engine.request(operation), Err(Refusal::Busy));
    let mut rig = rig.run();
    let result = rig.engine.take_operation_result().unwrap();
    (rig, result)
}

fn done(rig: Rig, request: Operation) -> Rig {
    let (rig, result) = operation(rig, request);
    assert_eq!(result, Ok(()));
    rig
}

#[test]
fn apply_moves_the_branch_once_and_undo_moves_it_back() {
    let rig = done(two_fixes().run(), Operation::Apply);
    let (start, head) = (rig.plan.brief.start.commit.clone(), rig.history().head.commit.clone());
    let moved = |from: &Sha, to: &Sha| {
        Action::Deliver(BranchMove { from: from.clone(), to: to.clone(), replayed: false })
    };
    assert_eq!(rig.steps(On::Deliver)[0].action, moved(&start, &head));
    assert!(rig.history().is_applied());

    let mut rig = done(rig, Operation::Apply);
    assert_eq!(rig.log, []);
    assert_eq!(rig.engine.request(Operation::Drop(F1)), Err(Refusal::Applied));

    let rig = done(rig, Operation::Undo).converged();
    assert_eq!(rig.steps(On::Deliver)[0].action, moved(&head, &start));
    assert!(!rig.history().is_applied());
}

#[test]
fn apply_plans_again_unless_git_found_the_deliveries_complete() {
    for (are_complete, plans) in [(true, 0), (false, 1)] {
        let mut rig = done(two_fixes().run(), Operation::Apply);
        let deliveries = rig.history().deliveries.clone();
        rig.engine.correct_deliveries(deliveries.clone(), are_complete);
        let rig = done(rig, Operation::Apply);
        assert_eq!((rig.count(On::Plan), &rig.history().deliveries), (plans, &deliveries));
    }
}

#[test]
fn only_the_errand_that_is_under_way_can_be_joined() {
    let mut rig = two_fixes().run();
    rig.engine.request(Operation::Apply).unwrap();
    assert!(rig.engine.is_doing(Operation::Apply) && !rig.engine.is_doing(Operation::Undo));
    assert!(!rig.run().engine.is_doing(Operation::Apply));
}

#[test]
fn an_errand_that_does_not_fit_is_refused() {
    let mut going = two_fixes().run_to(On::Accept);
    assert_eq!(going.engine.request(Operation::Apply), Err(Refusal::NotDone));
    let mut rig = Rig::new().finding([rated(Severity::Info, bug(1))]).run();
    for (operation, refusal) in [
        (Operation::Apply, Refusal::NoChanges),
        (Operation::Undo, Refusal::NotApplied),
        (Operation::Drop(F1), Refusal::NotFixed(F1)),
        (Operation::Drop(F2), Refusal::NoSuchFinding(F2)),
    ] {
        assert_eq!(rig.engine.request(operation), Err(refusal));
    }
}

#[test]
fn a_failed_apply_leaves_the_outcome_and_can_be_tried_again() {
    for kind in [On::Plan, On::Deliver] {
        let rig = two_fixes().on(kind, [fails(FailureKind::Other)]).run();
        let (rig, result) = operation(rig, Operation::Apply);
        assert_eq!(
            (&*result.unwrap_err().message, rig.history().is_applied()),
            ("the cause", false)
        );
        assert!(done(rig.converged(), Operation::Apply).history().is_applied());
    }
}

#[test]
fn the_end_applies_only_what_a_complete_review_has_seen() {
    let applying = || Rig::with(|plan| plan.brief.apply = true).finding([bug(1)]);
    assert!(applying().run().converged().history().is_applied());

    let mut cancelled = applying().run_to(On::Accept).run_to(On::Review);
    cancelled.engine.cancel();
    let cases = [
        (cancelled, "ended as cancelled"),
        (
            applying().on(On::Review, [clean()]).always(On::Review, fails(FailureKind::Other)),
            "no complete review",
        ),
        (
            applying().always(On::DiffSizes, surveyed(1, &[LeftOutReason::TooLarge])),
            "no complete review",
        ),
        (applying().on(On::Plan, [fails(FailureKind::Other)]), "could not be applied: the cause"),
    ];
    for (rig, note) in cases {
        let rig = rig.run();
        assert_has(&rig.notes(), note);
        assert_eq!((rig.history().fixes.len(), rig.count(On::Deliver)), (1, 0), "{note}");
    }
}

#[test]
fn a_resumed_loop_applies_only_its_new_fixes() {
    let rig = Rig::with(|plan| (plan.brief.apply, plan.limits.max_rounds) = (true, 2));
    let rig = rig.on(On::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let rig = rig.ended(Outcome::RoundCap, "").resume(|change| change.limits.max_rounds = 3).run();
    let [first, second] = &rig.history().deliveries[..] else { panic!("not two deliveries") };
    assert_eq!((&second.moved.from, &second.head), (&first.head, &rig.history().head.commit));
}

#[test]
fn drop_replays_the_later_fixes_and_checks_them_again() {
    let rig = done(two_fixes().run(), Operation::Drop(F1));
    let steps = [On::Commit, On::Check, On::Accept, On::Release];
    assert_eq!((rig.trace(&steps), rig.log.len()), (steps.to_vec(), 4));
    assert_eq!((rig.line(20), rig.line(40)), ("a.rs 20", "fixed F2"));
    assert_eq!(rig.statuses(), [FindingStatus::Unresolved, FindingStatus::Fixed]);
    let commits = [F1, F2].map(|id| rig.found(id).commit.clone());
    assert_eq!(commits, [None, Some(rig.history().head.commit.clone())]);
    assert!(rig.history().has_dropped_fix);

    let rig = done(rig, Operation::Drop(F2));
    assert_eq!((&rig.history().head, rig.history().fixes.len()), (&rig.plan.brief.start, 0));
}

#[test]
fn a_fix_that_others_depend_on_stays() {
    for (second, why) in [
        (writes(20, "on top"), "the fix of F2 builds on it; drop F2 first"),
        (writes(40, "needs fixed F1"), "the check fails without it"),
    ] {
        let rig = two_fixes().on(On::Fix, [Reply::Usual, second]).run().converged();
        let before = rig.history().clone();
        let (rig, result) = operation(rig, Operation::Drop(F1));
        assert_has(&result.unwrap_err().message_and_hint(), why);
        assert_eq!(*rig.history(), before);
    }
}

#[test]
fn a_capped_loop_that_is_resumed_does_not_bring_back_a_dropped_fix() {
    let rig = Rig::with(|plan| plan.limits.max_rounds = 2);
    let rig = rig.on(On::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let rig = done(rig, Operation::Drop(F1)).resume(|change| change.limits.max_rounds = 5).run();
    let rig = rig.ended(Outcome::Unresolved, "F1");
    assert_eq!((rig.line(20), rig.line(40)), ("a.rs 20", "fixed F2"));
}

#[test]
fn a_drop_allows_no_change_meanwhile_and_keeps_a_check_that_was_added() {
    let rig = Rig::with(|plan| (plan.brief.has_check, plan.limits.max_rounds) = (false, 2));
    let rig = rig.on(On::Review, [finds([bug(1)]), clean(), finds([bug(2)])]).run();
    let mut rig = rig.resume(|change| change.commands = new_check(true)).run();
    rig.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(rig.engine.resume(rig.amendment(), None), Err(Refusal::Busy));
    assert_eq!(rig.engine.edit(rig.amendment(), PromptEdit::default()), Err(Refusal::MustPause));
    let rig = rig.run().resume(|change| change.limits.max_rounds = 5).run();
    assert_eq!((rig.line(40), rig.history().check), ("fixed F2", CheckStatus::Passed));
}

#[test]
fn a_finding_can_be_dismissed_until_its_fix_is_committed() {
    for kind in [On::Triage, On::Fix, On::Verify, On::Commit] {
        let mut rig = Rig::verifying().finding([bug(1), bug(2)]).run_to(kind);
        rig.engine.dismiss(F1, "by design").unwrap();
        assert_eq!(rig.engine.next(0), [], "the step in flight still has the worktree");
        let rig = rig.run().converged();
        assert_eq!(rig.statuses(), [FindingStatus::Dismissed, FindingStatus::Fixed], "{kind:?}");
        assert_eq!((rig.line(20), &*rig.found(F1).reason), ("a.rs 20", "by design"));
    }
    for mut rig in [two_fixes().run_to(On::Accept), two_fixes().run()] {
        assert_eq!(rig.engine.dismiss(F1, ""), Err(Refusal::Fixed(F1)));
        assert_eq!(rig.engine.dismiss(F3, ""), Err(Refusal::NoSuchFinding(F3)));
    }
}

#[test]
fn a_drop_takes_back_the_verdict_and_a_dismissal_does_not_stand_in_for_reviews() {
    let rig = done(two_fixes().run().converged(), Operation::Drop(F1));
    let mut rig = rig.ended(Outcome::Unresolved, "1 blocking finding left unfixed: F1");
    rig.engine.dismiss(F1, "by design").unwrap();
    rig.ended(Outcome::Unresolved, "has had 0 reviews and needs 2");
}

#[test]
fn a_dismissal_restates_the_verdict() {
    let cases = [
        (On::Fix, no_edit(EditStatus::Cannot), Outcome::Unresolved, "left unfixed: F2"),
        (On::Triage, fails(FailureKind::Idle), Outcome::Failed, "no decision on F2"),
    ];
    for (kind, reply, outcome, reason) in cases {
        let mut rig = two_fixes().always(kind, reply).run().ended(outcome, "F1, F2");
        rig.engine.dismiss(F1, "by design").unwrap();
        let mut rig = rig.ended(outcome, reason);
        rig.engine.dismiss(F2, "by design").unwrap();
        rig.converged();
    }
}

#[test]
fn a_dismissal_makes_no_verdict_of_a_failure() {
    let mut rig = Rig::new().finding([bug(1)]).on(On::Commit, [fails(FailureKind::Other)]).run();
    rig.engine.dismiss(F1, "by design").unwrap();
    rig.ended(Outcome::Failed, "the cause");
}

#[test]
fn what_an_earlier_loop_fixed_can_be_dismissed() {
    let first = Rig::new().finding([bug(1)]).run();
    let mut second = first.next_loop(|_| {}).finding([rated(Severity::High, bug(2))]).run();
    assert_eq!(second.statuses(), [FindingStatus::Fixed; 2]);
    assert_eq!(second.engine.dismiss(F1, "by design"), Ok(()));
}

#[test]
fn a_verified_fix_that_an_end_cuts_off_is_named() {
    let mut cancelled = two_fixes().run_to(On::Commit).run_to(On::Fix);
    cancelled.engine.cancel();
    let mut failed = two_fixes().on(On::Commit, [Reply::Usual, fails(FailureKind::Other)]).run();
    let cancelled = cancelled.run();
    for rig in [&cancelled, &failed] {
        let Action::Agent { at, .. } = &rig.steps(On::Fix)[1].action else { panic!("no run") };
        let hint = format!("`git cherry-pick {}`", at.short());
        assert_has(&rig.found(F1).reason, &hint);
        assert_has(&rig.notes(), &hint);
    }
    assert_has(&failed.found(F2).reason, "git cherry-pick");
    failed.engine.note(Note::Warning { text: "Another note.".into() });
    assert_eq!(failed.resume(|_| {}).run().converged().notes(), "Another note.");
}

#[test]
fn an_apply_removes_the_note_that_the_fixes_were_not_applied() {
    let rig = Rig::with(|plan| plan.brief.apply = true).finding([bug(1)]);
    let mut rig = rig.run_to(On::Accept);
    rig.engine.cancel();
    let rig = rig.run();
    assert_has(&rig.notes(), "The fixes were not applied");

    assert_eq!(done(rig, Operation::Apply).notes(), "");
}

#[test]
fn cancel_stops_a_drop_and_keeps_the_outcome() {
    let mut rig = two_fixes().run();
    rig.engine.request(Operation::Drop(F1)).unwrap();
    rig.engine.cancel();

    let mut rig = rig.run().converged();
    let failure = rig.engine.take_operation_result().unwrap().unwrap_err();
    assert_eq!(failure.kind, FailureKind::Stopped);
    assert_eq!(rig.history().fixes.len(), 2);
}
