//! Failures by class: another try, a wait, or a pause.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn one_review() -> FixHarness {
    FixHarness::with(|plan| plan.limits.clean_reviews = 1)
}

fn limit(resets_at: Option<Time>) -> Reply {
    fails(FailureKind::UsageLimit { resets_at })
}

/// Runs to the end with a clock that each timer moves on, and returns when the timers ended.
fn wake_ups(mut harness: FixHarness) -> (FixHarness, Vec<Time>) {
    let mut times = Vec::new();
    while let Some(step) = harness.pending_steps().first() {
        if let Action::Sleep { until } = step.action {
            harness.now = until;
            times.push(until);
        }
        harness.perform(step);
    }
    (harness, times)
}

#[test]
fn each_class_of_failure_has_its_number_of_retries() {
    let cases = [
        (FailureKind::Transient, 3),
        (FailureKind::Lost, 3),
        (FailureKind::BadAnswer, 1),
        (FailureKind::TimedOut, 0),
        (FailureKind::Idle, 0),
        (FailureKind::ReadOnlyRunWrote, 0),
        (FailureKind::Other, 0),
    ];
    for (kind, retries) in cases {
        let recovered =
            one_review().on(StepKind::Review, vec![fails(kind); retries]).run().assert_converged();
        assert_eq!(recovered.history().round(), 1, "{kind:?}");
        let harness = one_review().always(StepKind::Review, fails(kind)).run();
        let harness = harness.assert_ended(Outcome::Failed, "the cause");
        assert_eq!(harness.count(StepKind::Review), retries + 1, "{kind:?}");
        assert_eq!(harness.engine.status().cost.amount, Usd::from_cents(retries as u64 + 1));
    }
}

#[test]
fn transient_failures_back_off() {
    let (_, times) = wake_ups(one_review().always(StepKind::Review, fails(FailureKind::Transient)));
    assert_eq!(times, [1, 5, 21]);
}

#[test]
fn a_bad_answer_is_told_what_was_wrong_under_a_new_key() {
    let harness = one_review().on(StepKind::Review, [fails(FailureKind::BadAnswer)]).run();
    let [first, second] = harness.steps(StepKind::Review)[..] else { panic!("not two runs") };
    assert_eq!(first.schema_error.as_deref(), None);
    assert_eq!(second.schema_error.as_deref(), Some("the cause"));
    assert_ne!(first.key, second.key);
}

#[test]
fn a_usage_limit_that_two_runs_hit_causes_one_wait() {
    let harness = FixHarness::new()
        .on(StepKind::Review, vec![limit(Some(80_000)); 2])
        .run_to(StepKind::Sleep);
    let status = harness.engine.status();
    assert_eq!(status.state, State::Waiting);
    assert_eq!(status.waiting_until, Some(80_000));
    // If the wait counted once for each of the two runs, it would exceed `max_wait`.
    let (harness, times) = wake_ups(harness);
    assert_eq!(times, [80_000]);
    assert!(harness.assert_converged().engine.status().running_time.is_zero());
}

#[test]
fn a_usage_limit_that_never_lifts_ends_at_max_wait() {
    let cases = [
        ("no reset time", None, &[900, 1800][..]),
        ("a reset in the past", Some(-5), &[1, 5, 21]),
        ("a reset too far away", Some(Time::MAX), &[]),
    ];
    for (case, resets_at, first_waits) in cases {
        let mut harness = FixHarness::with(|plan| {
            plan.limits.clean_reviews = 1;
            plan.limits.max_wait = std::time::Duration::from_secs(3600);
        });
        harness = harness.always(StepKind::Review, limit(resets_at));
        let (harness, times) = wake_ups(harness);
        assert!(times.starts_with(first_waits), "{case}: {times:?}");
        assert!(times.iter().all(|at| *at <= 3600), "{case}: {times:?}");
        harness.assert_ended(Outcome::TimeCap, "max_wait");
    }
}

#[test]
fn resume_cuts_a_wait_short() {
    let harness = one_review().on(StepKind::Review, [limit(Some(9000))]).run_to(StepKind::Sleep);
    assert_eq!(harness.resume(|_| {}).run().assert_converged().count(StepKind::Sleep), 0);
}

#[test]
fn a_login_or_credit_failure_pauses_with_a_hint_and_costs_no_try() {
    for kind in [FailureKind::Auth, FailureKind::Credit] {
        let failure = Reply::Fails(Failure::new(kind, "no entry").with_hint("log in"));
        let harness = FixHarness::new()
            .review_finds([bug(1)])
            .on(StepKind::Fix, [failure, no_edit(EditStatus::Done)]);
        let harness = harness.run().assert_paused(Pause::NeedsLogin, "no entry; log in");
        assert_eq!(harness.count(StepKind::Sleep), 0);
        assert_eq!(harness.resume(|_| {}).run().assert_converged().count(StepKind::Fix), 3);
    }
}

#[test]
fn words_about_limits_in_a_finding_cause_no_wait() {
    let claim = Claim { title: "429: usage limit reached".into(), ..bug(1) };
    assert_eq!(
        FixHarness::new().review_finds([claim]).run().assert_converged().count(StepKind::Sleep),
        0
    );
}

#[test]
fn a_run_that_used_up_its_budget_is_repeated_only_with_more() {
    let mut harness = one_review();
    harness.price = |_| 600;
    assert_eq!(
        harness.run().assert_ended(Outcome::CostCap, "$5.00 of $5.00").count(StepKind::Review),
        1
    );
}

#[test]
fn the_least_budget_doubles_until_the_cap_ends_the_tries() {
    let harness = one_review().always(StepKind::Review, fails(FailureKind::Budget)).run();
    let harness = harness.assert_ended(Outcome::CostCap, "a review would take about $5.12");
    let min_budgets: Vec<_> =
        harness.steps(StepKind::Review).iter().map(|step| step.min_budget).collect();
    assert_eq!(min_budgets[1..], [2, 4, 8, 16, 32, 64, 128, 256].map(Usd::from_cents));
}

#[test]
fn a_budget_failure_of_a_step_that_costs_nothing_is_not_retried() {
    let harness = FixHarness::new().always(StepKind::Check, fails(FailureKind::Budget)).run();
    assert_eq!(harness.assert_ended(Outcome::Failed, "the cause").count(StepKind::Check), 1);
}

#[test]
fn parallel_runs_each_have_their_own_tries() {
    let harness = FixHarness::new()
        .on(StepKind::Review, vec![fails(FailureKind::BadAnswer); 2])
        .run()
        .assert_converged();
    assert_eq!(harness.history().round(), 1);
    assert_eq!(harness.count(StepKind::Review), 4);
}

#[test]
fn of_two_usage_limits_the_later_is_waited_out() {
    for ends in [[500, 9000], [9000, 500]] {
        let harness = FixHarness::new()
            .on(StepKind::Review, ends.map(|end| limit(Some(end))))
            .run_to(StepKind::Sleep);
        assert_eq!(harness.engine.status().waiting_until, Some(9000));
    }
}

#[test]
fn a_loop_counts_as_waiting_only_once_no_run_is_left() {
    let mut harness =
        FixHarness::new().on(StepKind::Review, [limit(Some(9000))]).run_to(StepKind::Review);
    for (state, reason) in [(State::Running, None), (State::Waiting, Some("the cause"))] {
        let step = harness.pending_steps().remove(0);
        harness.perform(&step);
        harness.pending_steps();
        let status = harness.engine.status();
        let text = status.reason.map(|reason| reason.to_string());
        assert_eq!(status.state, state);
        assert_eq!(text.as_deref(), reason);
    }
}

/// A loop with one review, whose first reviews give `replies`.
fn with_backup_reviewer(replies: impl IntoIterator<Item = Reply>) -> FixHarness {
    let mut harness = one_review().on(StepKind::Review, replies);
    harness.engine.set_backup_agents([(Role::Review, "spare".into())].into());
    harness
}

fn reviews_by_backup(harness: &FixHarness) -> Vec<bool> {
    harness.steps(StepKind::Review).iter().map(|step| step.uses_backup).collect()
}

#[test]
fn a_backup_takes_over_without_a_wait_and_is_named() {
    let (harness, waits) =
        wake_ups(with_backup_reviewer([limit(Some(9000))]).round_finds([bug(1)]));
    let harness = harness.assert_converged();
    assert_eq!((reviews_by_backup(&harness), waits), (vec![false, true, true], vec![]));
    assert!(!harness.steps(StepKind::Fix)[0].uses_backup);
    assert_eq!(harness.finding(F1).reported_by, ["spare"]);
    assert_has(&harness.notes(), "the backup agent spare took over the review role");
}

#[test]
fn a_backup_takes_over_an_outage_only_after_the_quick_retries() {
    let (harness, _) = wake_ups(with_backup_reviewer(vec![fails(FailureKind::Transient); 4]));
    assert_eq!(reviews_by_backup(&harness.assert_converged()), [false, false, false, false, true]);
}

#[test]
fn with_both_at_a_limit_the_first_to_come_back_goes_on() {
    for (usual, backup, is_backup_next) in [(500, 900, false), (900, 500, true)] {
        let limits = [limit(Some(usual)), limit(Some(backup))];
        let (harness, waits) = wake_ups(with_backup_reviewer(limits));
        assert_eq!(
            (reviews_by_backup(&harness), waits),
            (vec![false, true, is_backup_next], vec![500])
        );
    }
}

#[test]
fn a_limit_that_never_lifts_on_either_agent_ends_the_loop() {
    let mut harness = FixHarness::with(|plan| plan.limits.max_cost = Usd::from_cents(1_000_000));
    harness.engine.set_backup_agents([(Role::Review, "spare".into())].into());
    let (harness, _) = wake_ups(harness.always(StepKind::Review, limit(None)));
    assert_eq!(harness.engine.status().outcome, Some(Outcome::TimeCap));
}
