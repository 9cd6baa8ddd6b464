//! Failures by class: another try, a wait, or a pause.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn one_review() -> Rig {
    Rig::with(|plan| plan.limits.clean_reviews = 1)
}

fn limit(resets_at: Option<Time>) -> Reply {
    fails(FailureKind::UsageLimit { resets_at })
}

/// Runs to the end with a clock that each timer moves on, and returns when the timers ended.
fn wake_ups(mut rig: Rig) -> (Rig, Vec<Time>) {
    let mut times = Vec::new();
    while let Some(step) = rig.due().first() {
        if let Action::Sleep { until } = step.action {
            rig.now = until;
            times.push(until);
        }
        rig.perform(step);
    }
    (rig, times)
}

#[test]
fn each_class_of_failure_has_its_number_of_retries() {
    let cases = [
        (FailureKind::Transient, 3),
        (FailureKind::Lost, 3),
        (FailureKind::BadAnswer, 1),
        (FailureKind::TimedOut, 0),
        (FailureKind::Idle, 0),
        (FailureKind::Wrote, 0),
        (FailureKind::Other, 0),
    ];
    for (kind, retries) in cases {
        let cured = one_review().on(On::Review, vec![fails(kind); retries]).run().converged();
        assert_eq!(cured.history().round(), 1, "{kind:?}");
        let rig = one_review().always(On::Review, fails(kind)).run();
        let rig = rig.ended(Outcome::Failed, "the cause");
        assert_eq!(rig.count(On::Review), retries + 1, "{kind:?}");
        assert_eq!(rig.engine.status().cost.amount, Usd::from_cents(retries as u64 + 1));
    }
}

#[test]
fn transient_failures_back_off() {
    let (_, times) = wake_ups(one_review().always(On::Review, fails(FailureKind::Transient)));
    assert_eq!(times, [1, 5, 21]);
}

#[test]
fn a_bad_answer_is_told_what_was_wrong_under_a_new_key() {
    let rig = one_review().on(On::Review, [fails(FailureKind::BadAnswer)]).run();
    let [first, second] = rig.steps(On::Review)[..] else { panic!("not two runs") };
    assert_eq!(
        (first.schema_error.as_deref(), second.schema_error.as_deref()),
        (None, Some("the cause"))
    );
    assert_ne!(first.key, second.key);
}

#[test]
fn a_usage_limit_shows_its_end_and_is_waited_out_once() {
    let rig = Rig::new().on(On::Review, vec![limit(Some(80_000)); 2]).run_to(On::Sleep);
    let status = rig.engine.status();
    assert_eq!((status.state, status.waiting_until), (State::Waiting, Some(80_000)));
    // Charged for each of the two runs, the wait would pass `max_wait`.
    let (rig, times) = wake_ups(rig);
    assert_eq!(times, [80_000]);
    assert!(rig.converged().engine.status().running_time.is_zero());
}

#[test]
fn a_usage_limit_that_never_lifts_ends_at_max_wait() {
    for (resets_at, first_waits) in
        [(None, &[900, 1800][..]), (Some(-5), &[1, 5, 21]), (Some(Time::MAX), &[])]
    {
        let mut rig = Rig::with(|plan| {
            plan.limits.clean_reviews = 1;
            plan.limits.max_wait = std::time::Duration::from_secs(3600);
        });
        rig = rig.always(On::Review, limit(resets_at));
        let (rig, times) = wake_ups(rig);
        assert!(times.starts_with(first_waits) && times.iter().all(|at| *at <= 3600), "{times:?}");
        rig.ended(Outcome::TimeCap, "max_wait");
    }
}

#[test]
fn resume_cuts_a_wait_short() {
    let rig = one_review().on(On::Review, [limit(Some(9000))]).run_to(On::Sleep);
    assert_eq!(rig.resume(|_| {}).run().converged().count(On::Sleep), 0);
}

#[test]
fn a_login_or_credit_failure_pauses_with_the_cure_and_costs_no_try() {
    for kind in [FailureKind::Auth, FailureKind::Credit] {
        let failure = Reply::Fails(Failure::new(kind, "no entry").with_hint("log in"));
        let rig = Rig::new().finding([bug(1)]).on(On::Fix, [failure, no_edit(EditStatus::Done)]);
        let rig = rig.run().paused(Pause::NeedsLogin, "no entry; log in");
        assert_eq!(rig.count(On::Sleep), 0);
        assert_eq!(rig.resume(|_| {}).run().converged().count(On::Fix), 3);
    }
}

#[test]
fn words_about_limits_in_a_finding_cause_no_wait() {
    let claim = Claim { title: "429: usage limit reached".into(), ..bug(1) };
    assert_eq!(Rig::new().finding([claim]).run().converged().count(On::Sleep), 0);
}

#[test]
fn a_run_that_used_up_its_budget_is_repeated_only_with_more() {
    let mut rig = one_review();
    rig.price = |_| 600;
    assert_eq!(rig.run().ended(Outcome::CostCap, "$5.00 of $5.00").count(On::Review), 1);
}

#[test]
fn the_least_budget_doubles_until_the_cap_ends_the_tries() {
    let rig = one_review().always(On::Review, fails(FailureKind::Budget)).run();
    let rig = rig.ended(Outcome::CostCap, "a review would take about $5.12");
    let floors: Vec<_> = rig.steps(On::Review).iter().map(|step| step.min_budget).collect();
    assert_eq!(floors[1..], [2, 4, 8, 16, 32, 64, 128, 256].map(Usd::from_cents));
}

#[test]
fn a_step_that_has_no_budget_is_not_repeated_for_want_of_one() {
    let rig = Rig::new().always(On::Check, fails(FailureKind::Budget)).run();
    assert_eq!(rig.ended(Outcome::Failed, "the cause").count(On::Check), 1);
}

#[test]
fn parallel_runs_each_have_their_own_tries() {
    let rig = Rig::new().on(On::Review, vec![fails(FailureKind::BadAnswer); 2]).run().converged();
    assert_eq!((rig.history().round(), rig.count(On::Review)), (1, 4));
}

#[test]
fn of_two_usage_limits_the_later_is_waited_out() {
    for ends in [[500, 9000], [9000, 500]] {
        let rig = Rig::new().on(On::Review, ends.map(|end| limit(Some(end)))).run_to(On::Sleep);
        assert_eq!(rig.engine.status().waiting_until, Some(9000));
    }
}

#[test]
fn a_loop_counts_as_waiting_only_once_no_run_is_left() {
    let mut rig = Rig::new().on(On::Review, [limit(Some(9000))]).run_to(On::Review);
    for (state, reason) in [(State::Running, None), (State::Waiting, Some("the cause"))] {
        let step = rig.due().remove(0);
        rig.perform(&step);
        rig.due();
        let status = rig.engine.status();
        let text = status.reason.map(|reason| reason.to_string());
        assert_eq!((status.state, text.as_deref()), (state, reason));
    }
}
