//! When a loop pushes and comments, and what a failure of either leaves.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

const BOTH: PublishOptions = PublishOptions {
    push: true,
    comment: true,
    remote_only: false,
    lacks_check: false,
    is_ahead: false,
};

fn publish_options(publish_options: PublishOptions, adjust: impl FnOnce(&mut Plan)) -> Rig {
    let mut rig = Rig::with(|plan| {
        plan.brief.apply = true;
        adjust(plan);
    });
    rig.engine = rig.engine.clone().publish_options(publish_options);
    rig.finding([bug(1), bug(2)])
}

fn deliveries(rig: &Rig) -> Vec<On> {
    rig.trace(&[On::Deliver, On::Push, On::Comment])
}

fn ask(mut rig: Rig, operation: Operation) -> Rig {
    rig.engine.request(operation).unwrap();
    let mut rig = rig.run();
    assert_eq!(rig.engine.take_operation_result(), Some(Ok(())));
    rig
}

#[test]
fn the_end_applies_pushes_once_and_then_comments() {
    let rig = publish_options(BOTH, |_| {}).run().converged();
    assert_eq!(deliveries(&rig), [On::Deliver, On::Push, On::Comment]);
    assert!(rig.history().is_pushed() && rig.history().published.comment.is_some());

    let mut rig =
        publish_options(PublishOptions { remote_only: true, ..BOTH }, |_| {}).run().converged();
    assert_eq!(deliveries(&rig), [On::Push, On::Comment]);
    assert_eq!(rig.engine.request(Operation::Drop(F1)), Err(Refusal::Pushed));
}

#[test]
fn fixes_that_no_review_has_seen_are_not_pushed() {
    let rig = publish_options(BOTH, |_| {}).always(On::Review, fails(FailureKind::Other)).run();
    assert!(!rig.history().fixes.is_empty());
    assert_eq!(deliveries(&rig), [On::Comment]);
}

#[test]
fn a_replay_onto_newer_commits_is_pushed_only_when_asked() {
    let rig = publish_options(BOTH, |_| {});
    let (from, to) = (rig.plan.brief.start.commit.clone(), rig.plan.brief.base.commit.clone());
    let replay = BranchMove { from, to: to.clone(), replayed: true };
    let rig = rig.on(On::Plan, [Reply::Says(Output::Plan(replay))]).run().converged();
    assert_eq!(deliveries(&rig), [On::Deliver, On::Comment]);
    assert_eq!(ask(rig, Operation::Push).steps(On::Push)[0].action, Action::Push { commit: to });
}

#[test]
fn a_failure_changes_no_verdict_and_its_note_goes_once_it_is_made_good() {
    for (kind, operation) in [(On::Push, Operation::Push), (On::Comment, Operation::Comment)] {
        let rig =
            publish_options(BOTH, |_| {}).on(kind, [fails(FailureKind::Other)]).run().converged();
        assert_eq!(deliveries(&rig), [On::Deliver, On::Push, On::Comment]);
        assert!(
            rig.history().notes[0].to_string().ends_with("the cause"),
            "{:?}",
            rig.history().notes
        );

        let reviews = rig.steps(On::Review).len();
        let rig = ask(rig, operation).converged();
        assert_eq!((rig.history().notes.len(), rig.steps(On::Review).len()), (0, reviews));
    }
    let rig = publish_options(BOTH, |_| {})
        .on(On::Deliver, [fails(FailureKind::Other)])
        .run()
        .converged();
    assert_eq!(deliveries(&rig), [On::Deliver, On::Comment]);
}

#[test]
fn a_push_that_the_daemon_stopped_is_repeated_and_one_that_the_user_cancelled_is_not() {
    let stopped = || {
        publish_options(BOTH, |_| {}).on(On::Push, [fails(FailureKind::Stopped)]).run_to(On::Push)
    };
    assert!(stopped().run().converged().history().is_pushed());

    let mut rig = stopped();
    rig.engine.cancel();
    assert_eq!(rig.engine.urgency(), Some(Urgency::Now));
    assert!(!rig.run().converged().history().is_pushed());
}

#[test]
fn a_cancelled_loop_shares_nothing() {
    let mut rig = publish_options(BOTH, |_| {}).run_to(On::Accept);
    rig.engine.cancel();
    assert_eq!(deliveries(&rig.run()), []);
}

#[test]
fn unchecked_work_is_pushed_unasked_only_if_the_user_chose_no_check() {
    let unchecked =
        |with| publish_options(with, |plan| plan.brief.has_check = false).run().converged();
    assert!(unchecked(BOTH).history().is_pushed());

    let rig = unchecked(PublishOptions { lacks_check: true, ..BOTH });
    assert_eq!(deliveries(&rig), [On::Comment]);
    assert_has(&rig.notes(), "not pushed, because no check has run");
    assert_eq!(ask(rig, Operation::Push).notes(), "");
}

#[test]
fn fixes_are_not_pushed_at_a_cap_while_a_regression_of_theirs_is_open() {
    // On the fix's own line, on another, and a defect that was there before.
    let cases = [
        (20, regression(), false),
        (60, regression(), false),
        (60, decides(TriageDecision::Fix), true),
    ];
    for (line, triage, is_pushed) in cases {
        let rig = publish_options(BOTH, |plan| plan.limits.max_rounds = 2);
        let rig = rig.on(On::Review, [clean(), finds([Claim { line: Some(line), ..bug(3) }])]);
        let rig = rig.always(On::Triage, triage).run().ended(Outcome::RoundCap, "one more round");
        assert_eq!(rig.history().is_pushed(), is_pushed, "line {line}");
        assert_eq!(rig.notes().contains("F3, which the fixes caused"), !is_pushed);
    }
}

#[test]
fn a_loop_that_changed_nothing_says_that_the_users_commits_stay_unpushed() {
    for is_ahead in [false, true] {
        let mut rig = Rig::with(|plan| plan.brief.apply = true);
        rig.engine = rig.engine.clone().publish_options(PublishOptions { is_ahead, ..BOTH });
        assert_eq!(rig.run().converged().notes().contains("Nothing was pushed"), is_ahead);
    }
}

#[test]
fn a_push_that_was_asked_for_reports_its_failure_and_whether_the_remote_has_moved() {
    for kind in [FailureKind::Behind, FailureKind::Other] {
        let mut rig = Rig::new().finding([bug(1)]).on(On::Push, [fails(kind)]).run();
        rig.engine.request(Operation::Push).unwrap();
        let mut rig = rig.run();
        assert_eq!(rig.engine.take_operation_result(), Some(Err(Failure::new(kind, "the cause"))));
        assert_eq!(rig.history().published.is_behind, kind == FailureKind::Behind);
    }
}
