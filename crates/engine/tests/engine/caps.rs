//! Rounds, money and time.

use std::time::Duration;

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

/// A loop with a cost cap in cents. A review costs 40, a fix 20 and any other run 5.
fn priced(cap: u64) -> FixHarness {
    let mut harness = FixHarness::with(|plan| plan.limits.max_cost = Usd::from_cents(cap));
    harness.price = |kind| match kind {
        StepKind::Review => 40,
        StepKind::Fix => 20,
        _ => 5,
    };
    harness
}

/// As `priced`, with rates that forecast the prices exactly. A review of fixes costs 20.
fn forecast(cap: u64) -> FixHarness {
    forecast_from(Basis::EarlierRuns, cap)
}

fn forecast_from(basis: Basis, cap: u64) -> FixHarness {
    let mut harness = priced(cap);
    let rate = |cents, micros_per_kib| {
        let per_kib = Usd::from_micros(micros_per_kib);
        vec![Rate { base: Usd::from_cents(cents), per_kib, basis }]
    };
    let review = rate(20, 200_000 / (PART_BYTES / KIB));
    harness.engine.set_rates(Rates::from([
        (Role::Review, review),
        (Role::Triage, rate(5, 0)),
        (Role::Fix, rate(20, 0)),
    ]));
    harness.price_of_reviewing_fixes = Some(20);
    harness
}

fn spent(harness: &FixHarness) -> Usd {
    harness.engine.status().cost.amount
}

#[test]
fn no_fix_starts_without_a_round_to_review_it() {
    for (max_rounds, today, cap) in [(1, 20, "max_rounds"), (5, 1, "daily_rounds_per_branch")] {
        let harness = FixHarness::with(|plan| {
            plan.limits.max_rounds = max_rounds;
            plan.rounds_today = today;
        });
        let harness = harness.review_finds([bug(1)]).run().assert_ended(Outcome::RoundCap, cap);
        assert_eq!(harness.count(StepKind::Fix), 0);
        assert_eq!(harness.statuses(), [FindingStatus::Open]);

        let triages = harness.count(StepKind::Triage);
        let harness =
            harness.resume(|change| change.limits.max_rounds = 5).run().assert_converged();
        assert_eq!(harness.count(StepKind::Fix), 1);
        assert_eq!(harness.count(StepKind::Triage), triages);
    }
}

#[test]
fn a_branch_with_no_round_left_today_is_not_reviewed() {
    let harness = FixHarness::with(|plan| plan.rounds_today = 0).run();
    assert_eq!(
        harness.assert_ended(Outcome::RoundCap, "daily_rounds_per_branch").count(StepKind::Review),
        0
    );
}

#[test]
fn a_serious_finding_in_every_review_ends_at_the_cap_on_a_reviewed_commit() {
    let mut harness = FixHarness::new();
    for number in 1..=5 {
        harness = harness.round_finds([bug(number)]);
    }
    let harness = harness
        .run()
        .assert_ended(Outcome::RoundCap, "one more round to review it, and max_rounds allows none");
    let last = harness.history().ledger.iter().last().unwrap();
    assert_eq!(last.reason, "confirmed, not fixed yet: I looked.");
    let history = harness.history();
    assert_eq!(history.round(), 5);
    assert_eq!(history.fixes.len(), 4);
    assert_eq!(history.reviews_of_head(), 2);
}

#[test]
fn parallel_runs_share_what_is_left_and_no_more() {
    let budgets: Vec<_> = priced(100)
        .run_to(StepKind::Review)
        .pending_steps()
        .iter()
        .map(|step| step.budget)
        .collect();
    assert_eq!(budgets, [Usd::from_cents(50); 2]);
}

#[test]
fn a_run_is_reserved_what_it_is_likely_to_cost() {
    let pending_steps = forecast(500).run_to(StepKind::Review).pending_steps();
    let forecasts: Vec<_> = pending_steps.iter().map(|step| step.forecast).collect();
    assert_eq!(forecasts, [Usd::from_cents(40); 2]);
}

#[test]
fn a_review_that_the_cap_cannot_cover_is_never_started() {
    let harness = forecast(80).always(StepKind::DiffSizes, diff_sizes(3, &[])).run();
    let harness = harness.assert_ended(
        Outcome::CostCap,
        "$0.00 of $0.80 is spent, and a review would take about $1.20",
    );
    assert_eq!(harness.count(StepKind::Review), 0);
    assert_eq!(harness.history().round(), 0);
    let resumed = harness.resume(|change| change.limits.max_cost = Usd::from_cents(400));
    assert_eq!(resumed.run().assert_converged().history().round(), 1);
}

#[test]
fn a_less_certain_forecast_needs_less_budget_to_start_a_run() {
    // A review is forecast at 40, of which 20 are for reading the diff.
    let cases = [
        ("from earlier runs", Basis::EarlierRuns, 40),
        ("from list prices", Basis::ListPrice, 30),
        ("a guess", Basis::Guess, 1),
    ];
    for (case, basis, least) in cases {
        assert_eq!(forecast_from(basis, least - 1).run().count(StepKind::Review), 0, "{case}");
        assert_eq!(forecast_from(basis, least).run().count(StepKind::Review), 1, "{case}");
    }
}

#[test]
fn a_cap_that_covers_one_review_buys_one_whole_review_and_a_fix() {
    for basis in [Basis::EarlierRuns, Basis::ListPrice, Basis::Guess] {
        let harness = forecast_from(basis, 150)
            .always(StepKind::DiffSizes, diff_sizes(3, &[]))
            .review_finds([bug(1)])
            .run();
        let harness = harness.assert_ended(Outcome::CostCap, "a review would take");
        assert_eq!(harness.history().rounds[0].reviews, 1);
        assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
    }
}

#[test]
fn a_clean_first_review_frees_the_money_that_was_kept_for_fixes() {
    let harness = forecast(80).run().assert_converged();
    assert_eq!(harness.count(StepKind::Review), 2);
}

#[test]
fn confirmed_findings_are_fixed_even_if_no_money_is_left_to_review_the_fixes() {
    let harness = forecast(160).review_finds([bug(1), bug(2), bug(3)]).run();
    let harness = harness.assert_ended(Outcome::CostCap, "a review would take about $0.20");
    assert_eq!(harness.history().reviews_of_head(), 0);
    assert_eq!(harness.statuses(), [FindingStatus::Fixed; 3]);
    harness.resume(|change| change.limits.max_cost = Usd::from_cents(200)).run().assert_converged();
}

#[test]
fn triage_does_not_spend_what_the_confirmed_findings_need() {
    let harness = forecast(92).review_finds((1..=5).map(bug)).run();
    let harness = harness.assert_ended(Outcome::CostCap, "not enough for a triage");
    assert_eq!(harness.count(StepKind::Triage), 2);
    assert_eq!(harness.count(StepKind::Fix), 2);
}

#[test]
fn a_second_triage_does_not_spend_the_money_for_a_fix() {
    let triages = [decides(TriageDecision::Fix), decides(TriageDecision::Reject)];
    let harness = forecast(90).review_finds([bug(1), bug(2)]).on(StepKind::Triage, triages).run();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed, FindingStatus::Rejected]);
    assert_eq!(harness.count(StepKind::Triage), 2);
}

/// Each cap in cents, from the lowest, with a loop that has run under it.
fn three_findings_at_every_cap() -> impl Iterator<Item = (u64, FixHarness)> {
    (40..=200).step_by(5).map(|cap| {
        let mut harness = forecast(cap).review_finds([bug(1), bug(2), bug(3)]);
        harness.checkpoints = false;
        (cap, harness.run())
    })
}

#[test]
fn a_loop_stays_within_any_cap_and_converges_if_the_cap_is_enough() {
    for (cap, harness) in three_findings_at_every_cap() {
        assert!(spent(&harness) <= Usd::from_cents(cap), "{cap}");
        let outcome = if cap >= 195 { Outcome::Converged } else { Outcome::CostCap };
        assert_eq!(harness.engine.status().outcome, Some(outcome), "{cap}");
    }
}

#[test]
fn no_run_is_wasted_at_any_cap() {
    for (cap, harness) in three_findings_at_every_cap() {
        let mut runs = harness.log.iter().filter(|step| step.action.role().is_some());
        assert!(runs.all(|step| step.budget >= step.min_budget), "{cap}");
        assert_eq!(harness.history().fixes.len(), harness.count(StepKind::Fix), "{cap}");
    }
}

#[test]
fn a_higher_cap_never_fixes_less() {
    let fixes: Vec<_> =
        three_findings_at_every_cap().map(|(_, harness)| harness.history().fixes.len()).collect();
    assert!(fixes.is_sorted(), "{fixes:?}");
}

#[test]
fn a_minor_defect_is_fixed_only_if_that_leaves_the_money_to_review_it() {
    // Two reviews cost 80. The triage, the fix and two reviews of it cost 65.
    let cases = [
        ("one cent short", 144, FindingStatus::Suggestion),
        ("just enough", 145, FindingStatus::Fixed),
    ];
    for (case, cap, status) in cases {
        let mut harness =
            forecast(200).review_finds([rated(Severity::Low, bug(1))]).run_to(StepKind::Read);
        let mut settings = harness.unchanged_settings();
        settings.limits.max_cost = Usd::from_cents(cap);
        harness.engine.edit(settings, PromptEdit::default()).unwrap();
        assert_eq!(harness.run().assert_converged().statuses(), [status], "{case}");
    }
}

#[test]
fn a_loop_converges_even_if_a_minor_fix_exceeds_its_budget() {
    let mut harness =
        forecast(200).review_finds([bug(1), rated(Severity::Low, bug(2))]).run_to(StepKind::Accept);
    harness.price = |kind| if kind == StepKind::Fix { 500 } else { 5 };
    let harness = harness.run().assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed, FindingStatus::Suggestion]);
    assert_eq!(harness.count(StepKind::Fix), 2);
}

#[test]
fn a_triage_that_finds_no_budget_leaves_its_finding_open() {
    let harness = forecast(42)
        .review_finds([bug(1)])
        .run()
        .assert_ended(Outcome::CostCap, "not enough for a triage");
    assert_eq!(harness.statuses(), [FindingStatus::Open]);
}

#[test]
fn the_estimated_cost_of_a_failed_run_makes_the_total_an_estimate() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    let key = harness.pending_steps()[0].key;
    let cost = Usd::from_cents(30);
    let output = Err(Failure::new(FailureKind::Other, "killed"));
    let result = StepResult { key, took: Duration::ZERO, cost: Cost::estimate(cost), output };
    harness.engine.record(0, result);
    assert_eq!(
        harness.run().assert_converged().engine.status().cost,
        Cost::estimate(Usd::from_cents(32))
    );
}

#[test]
fn the_daily_cost_ends_the_loop() {
    let harness = FixHarness::new().always(StepKind::Review, fails(FailureKind::DailyCost)).run();
    harness.assert_ended(Outcome::CostCap, "the cause");
}

/// Every run takes 60 seconds.
fn run_with_time_cap(seconds: u64) -> FixHarness {
    let mut harness = FixHarness::with(|plan| plan.limits.max_time = Duration::from_secs(seconds));
    harness.took = Duration::from_secs(60);
    harness.run()
}

#[test]
fn parallel_runs_count_once_towards_the_running_time() {
    // One check, then two reviews at once.
    let harness = run_with_time_cap(120).assert_converged();
    assert_eq!(harness.engine.status().running_time, Duration::from_secs(120));
}

#[test]
fn no_run_starts_once_the_time_is_used_up() {
    let harness = run_with_time_cap(60).assert_ended(Outcome::TimeCap, "max_time");
    assert_eq!(harness.count(StepKind::Review), 0);
}

#[test]
fn a_run_gets_only_the_time_that_is_left() {
    let harness = run_with_time_cap(90).assert_ended(Outcome::TimeCap, "max_time");
    assert_eq!(harness.steps(StepKind::Review)[0].timeout, Duration::from_secs(30));
}

#[test]
fn resume_with_more_time_finishes_the_same_round() {
    let harness = run_with_time_cap(90).assert_ended(Outcome::TimeCap, "max_time");
    let resumed = harness.resume(|change| change.limits.max_time = Duration::from_secs(600));
    assert_eq!(resumed.run().assert_converged().history().round(), 1);
}

#[test]
fn a_check_that_the_time_cap_cuts_short_has_not_failed() {
    let mut harness = FixHarness::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    harness.took = Duration::from_secs(2);
    assert_eq!(
        harness.run().assert_ended(Outcome::TimeCap, "max_time").history().check,
        CheckStatus::Pending
    );
}

#[test]
fn the_time_cap_does_not_shorten_an_operation() {
    let harness = FixHarness::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    let mut harness = harness.review_finds([bug(1), bug(2)]).run().assert_converged();
    harness.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(harness.pending_steps()[0].timeout, harness.plan.limits.run_timeout);
}
