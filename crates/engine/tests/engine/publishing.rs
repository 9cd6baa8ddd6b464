//! When a loop pushes and comments, and what a failure of either leaves.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

const BOTH: PublishOptions = PublishOptions {
    push: true,
    comment: true,
    remote_only: false,
    lacks_check: false,
    is_ahead: false,
};

fn publishing_loop(options: PublishOptions, adjust: impl FnOnce(&mut Plan)) -> FixHarness {
    let mut harness = FixHarness::with(|plan| {
        plan.config.apply = true;
        adjust(plan);
    });
    harness.engine = harness.engine.clone().with_publish_options(options);
    harness.review_finds([bug(1), bug(2)])
}

fn deliveries(harness: &FixHarness) -> Vec<StepKind> {
    harness.trace(&[StepKind::Deliver, StepKind::Push, StepKind::Comment])
}

fn run_operation(mut harness: FixHarness, operation: Operation) -> FixHarness {
    harness.engine.request(operation).unwrap();
    let mut harness = harness.run();
    assert_eq!(harness.engine.take_operation_result(), Some(Ok(())));
    harness
}

#[test]
fn the_end_applies_pushes_once_and_then_comments() {
    let harness = publishing_loop(BOTH, |_| {}).run().assert_converged();
    assert_eq!(deliveries(&harness), [StepKind::Deliver, StepKind::Push, StepKind::Comment]);
    assert!(harness.history().is_pushed() && harness.history().published.comment.is_some());
}

#[test]
fn a_remote_only_loop_pushes_without_applying() {
    let harness = publishing_loop(PublishOptions { remote_only: true, ..BOTH }, |_| {})
        .run()
        .assert_converged();
    assert_eq!(deliveries(&harness), [StepKind::Push, StepKind::Comment]);
}

#[test]
fn a_pushed_fix_cannot_be_dropped() {
    let options = PublishOptions { remote_only: true, ..BOTH };
    let mut harness = publishing_loop(options, |_| {}).run().assert_converged();
    assert_eq!(harness.engine.request(Operation::Drop(F1)), Err(Refusal::Pushed));
}

#[test]
fn fixes_that_no_review_has_seen_are_not_pushed() {
    let harness =
        publishing_loop(BOTH, |_| {}).always(StepKind::Review, fails(FailureKind::Other)).run();
    assert!(!harness.history().fixes.is_empty());
    assert_eq!(deliveries(&harness), [StepKind::Comment]);
}

#[test]
fn a_replay_onto_newer_commits_is_pushed_only_when_asked() {
    let harness = publishing_loop(BOTH, |_| {});
    let from = harness.plan.config.start.commit.clone();
    let to = harness.plan.config.base.commit.clone();
    let replay = BranchMove { from, to: to.clone(), replayed: true };
    let harness =
        harness.on(StepKind::Plan, [Reply::Says(Output::Plan(replay))]).run().assert_converged();
    assert_eq!(deliveries(&harness), [StepKind::Deliver, StepKind::Comment]);
    assert_eq!(
        run_operation(harness, Operation::Push).steps(StepKind::Push)[0].action,
        Action::Push { commit: to }
    );
}

#[test]
fn a_failed_push_or_comment_is_only_noted_until_a_retry_succeeds() {
    for (kind, operation) in
        [(StepKind::Push, Operation::Push), (StepKind::Comment, Operation::Comment)]
    {
        let harness = publishing_loop(BOTH, |_| {})
            .on(kind, [fails(FailureKind::Other)])
            .run()
            .assert_converged();
        assert_eq!(deliveries(&harness), [StepKind::Deliver, StepKind::Push, StepKind::Comment]);
        assert!(
            harness.history().notes[0].to_string().ends_with("the cause"),
            "{:?}",
            harness.history().notes
        );

        let reviews = harness.steps(StepKind::Review).len();
        let harness = run_operation(harness, operation).assert_converged();
        assert_eq!(harness.history().notes.len(), 0);
        assert_eq!(harness.steps(StepKind::Review).len(), reviews);
    }
}

#[test]
fn a_failed_apply_skips_the_push_but_not_the_comment() {
    let harness = publishing_loop(BOTH, |_| {})
        .on(StepKind::Deliver, [fails(FailureKind::Other)])
        .run()
        .assert_converged();
    assert_eq!(deliveries(&harness), [StepKind::Deliver, StepKind::Comment]);
}

fn at_a_push_that_will_be_stopped() -> FixHarness {
    publishing_loop(BOTH, |_| {})
        .on(StepKind::Push, [fails(FailureKind::Stopped)])
        .run_to(StepKind::Push)
}

#[test]
fn a_push_that_the_daemon_stopped_is_repeated() {
    assert!(at_a_push_that_will_be_stopped().run().assert_converged().history().is_pushed());
}

#[test]
fn a_push_that_the_user_cancelled_is_not_repeated() {
    let mut harness = at_a_push_that_will_be_stopped();
    harness.engine.cancel();
    assert_eq!(harness.engine.urgency(), Some(Urgency::Now));
    assert!(!harness.run().assert_converged().history().is_pushed());
}

#[test]
fn a_cancelled_loop_neither_applies_nor_publishes() {
    let mut harness = publishing_loop(BOTH, |_| {}).run_to(StepKind::Accept);
    harness.engine.cancel();
    assert_eq!(deliveries(&harness.run()), []);
}

#[test]
fn unchecked_work_is_pushed_unasked_only_if_the_user_chose_no_check() {
    let unchecked = |options| {
        publishing_loop(options, |plan| plan.config.has_check = false).run().assert_converged()
    };
    assert!(unchecked(BOTH).history().is_pushed());

    let harness = unchecked(PublishOptions { lacks_check: true, ..BOTH });
    assert_eq!(deliveries(&harness), [StepKind::Comment]);
    assert_has(&harness.notes(), "not pushed, because no check has run");
    assert_eq!(run_operation(harness, Operation::Push).notes(), "");
}

#[test]
fn fixes_are_not_pushed_at_a_cap_while_a_regression_of_theirs_is_open() {
    let cases = [
        ("a regression on the fix's line", 20, regression(), false),
        ("a regression on another line", 60, regression(), false),
        ("a defect that was there before", 60, decides(TriageDecision::Fix), true),
    ];
    for (case, line, triage, is_pushed) in cases {
        let harness = publishing_loop(BOTH, |plan| plan.limits.max_rounds = 2);
        let harness =
            harness.on(StepKind::Review, [clean(), finds([Claim { line: Some(line), ..bug(3) }])]);
        let harness = harness
            .always(StepKind::Triage, triage)
            .run()
            .assert_ended(Outcome::RoundCap, "one more round");
        assert_eq!(harness.history().is_pushed(), is_pushed, "{case}");
        assert_eq!(harness.notes().contains("F3, which the fixes caused"), !is_pushed, "{case}");
    }
}

#[test]
fn a_loop_that_changed_nothing_says_that_the_users_commits_stay_unpushed() {
    for is_ahead in [false, true] {
        let mut harness = FixHarness::with(|plan| plan.config.apply = true);
        harness.engine =
            harness.engine.clone().with_publish_options(PublishOptions { is_ahead, ..BOTH });
        assert_eq!(
            harness.run().assert_converged().notes().contains("Nothing was pushed"),
            is_ahead
        );
    }
}

#[test]
fn a_push_that_was_asked_for_reports_its_failure_and_whether_the_remote_has_moved() {
    for kind in [FailureKind::RemoteIsAhead, FailureKind::Other] {
        let mut harness =
            FixHarness::new().review_finds([bug(1)]).on(StepKind::Push, [fails(kind)]).run();
        harness.engine.request(Operation::Push).unwrap();
        let mut harness = harness.run();
        assert_eq!(
            harness.engine.take_operation_result(),
            Some(Err(Failure::new(kind, "the cause")))
        );
        assert_eq!(harness.history().published.is_behind, kind == FailureKind::RemoteIsAhead);
    }
}
