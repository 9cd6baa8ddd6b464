//! Rounds, money and time.

use std::time::Duration;

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn priced(cap: u64) -> Rig {
    let mut rig = Rig::with(|plan| plan.limits.max_cost = Usd::from_cents(cap));
    rig.price = |kind| match kind {
        On::Review => 40,
        On::Fix => 20,
        _ => 5,
    };
    rig
}

/// With rates that forecast those prices exactly. A review of fixes is half as dear.
fn forecast(cap: u64) -> Rig {
    forecast_from(Basis::EarlierRuns, cap)
}

fn forecast_from(basis: Basis, cap: u64) -> Rig {
    let mut rig = priced(cap);
    let rate = |cents, micros_per_kib| {
        let per_kib = Usd::from_micros(micros_per_kib);
        vec![Rate { base: Usd::from_cents(cents), per_kib, basis }]
    };
    let review = rate(20, 200_000 / (PART_BYTES >> 10));
    rig.engine.set_rates(Rates::from([
        (Role::Review, review),
        (Role::Triage, rate(5, 0)),
        (Role::Fix, rate(20, 0)),
    ]));
    rig.price_of_reviewing_fixes = Some(20);
    rig
}

fn spent(rig: &Rig) -> Usd {
    rig.engine.status().cost.amount
}

#[test]
fn no_fix_starts_without_a_round_to_review_it() {
    for (max_rounds, today, cap) in [(1, 20, "max_rounds"), (5, 1, "daily_rounds_per_branch")] {
        let rig =
            Rig::with(|plan| (plan.limits.max_rounds, plan.rounds_today) = (max_rounds, today));
        let rig = rig.finding([bug(1)]).run().ended(Outcome::RoundCap, cap);
        assert_eq!((rig.count(On::Fix), rig.statuses()), (0, vec![FindingStatus::Open]));

        let triages = rig.count(On::Triage);
        let rig = rig.resume(|change| change.limits.max_rounds = 5).run().converged();
        assert_eq!((rig.count(On::Fix), rig.count(On::Triage)), (1, triages));
    }
}

#[test]
fn a_branch_with_no_round_left_today_is_not_reviewed() {
    let rig = Rig::with(|plan| plan.rounds_today = 0).run();
    assert_eq!(rig.ended(Outcome::RoundCap, "daily_rounds_per_branch").count(On::Review), 0);
}

#[test]
fn a_serious_finding_in_every_review_ends_at_the_cap_on_a_reviewed_commit() {
    let rig = (1..=5).fold(Rig::new(), |rig, n| rig.round_finding([bug(n)])).run();
    let rig =
        rig.ended(Outcome::RoundCap, "one more round to review it, and max_rounds allows none");
    let last = rig.history().ledger.iter().last().unwrap();
    assert_eq!(last.reason, "confirmed, not fixed yet: I looked.");
    let history = rig.history();
    assert_eq!((history.round(), history.fixes.len(), history.reviews_of_head()), (5, 4, 2));
}

#[test]
fn parallel_runs_share_what_is_left_and_no_more() {
    let budgets: Vec<_> = priced(100).run_to(On::Review).due().iter().map(|s| s.budget).collect();
    assert_eq!(budgets, [Usd::from_cents(50); 2]);
}

#[test]
fn a_run_is_reserved_what_it_is_likely_to_cost() {
    let due = forecast(500).run_to(On::Review).due();
    let forecasts: Vec<_> = due.iter().map(|step| step.forecast).collect();
    assert_eq!(forecasts, [Usd::from_cents(40); 2]);
}

#[test]
fn a_review_that_the_cap_cannot_cover_is_never_started() {
    let rig = forecast(80).always(On::DiffSizes, surveyed(3, &[])).run();
    let rig =
        rig.ended(Outcome::CostCap, "$0.00 of $0.80 is spent, and a review would take about $1.20");
    assert_eq!((rig.count(On::Review), rig.history().round()), (0, 0));
    let resumed = rig.resume(|change| change.limits.max_cost = Usd::from_cents(400));
    assert_eq!(resumed.run().converged().history().round(), 1);
}

#[test]
fn the_less_sure_a_forecast_is_the_less_it_takes_to_try_a_run() {
    // A review is forecast at 40, of which 20 are for reading the diff.
    for (basis, least) in [(Basis::EarlierRuns, 40), (Basis::ListPrice, 30), (Basis::Guess, 1)] {
        assert_eq!(forecast_from(basis, least - 1).run().count(On::Review), 0, "{basis:?}");
        assert_eq!(forecast_from(basis, least).run().count(On::Review), 1, "{basis:?}");
    }
}

#[test]
fn a_cap_that_covers_one_review_buys_one_whole_review_and_a_fix() {
    for basis in [Basis::EarlierRuns, Basis::ListPrice, Basis::Guess] {
        let rig = forecast_from(basis, 150)
            .always(On::DiffSizes, surveyed(3, &[]))
            .finding([bug(1)])
            .run();
        let rig = rig.ended(Outcome::CostCap, "a review would take");
        assert_eq!(rig.history().rounds[0].reviews, 1);
        assert_eq!(rig.statuses(), [FindingStatus::Fixed]);
    }
}

#[test]
fn a_clean_first_review_frees_the_money_that_was_kept_for_fixes() {
    let rig = forecast(80).run().converged();
    assert_eq!(rig.count(On::Review), 2);
}

#[test]
fn confirmed_findings_are_fixed_even_if_no_money_is_left_to_review_the_fixes() {
    let rig = forecast(160).finding([bug(1), bug(2), bug(3)]).run();
    let rig = rig.ended(Outcome::CostCap, "a review would take about $0.20");
    assert_eq!(rig.history().reviews_of_head(), 0);
    assert_eq!(rig.statuses(), [FindingStatus::Fixed; 3]);
    rig.resume(|change| change.limits.max_cost = Usd::from_cents(200)).run().converged();
}

#[test]
fn triage_does_not_spend_what_the_confirmed_findings_need() {
    let rig = forecast(92).finding((1..=5).map(bug)).run();
    let rig = rig.ended(Outcome::CostCap, "not enough for a triage");
    assert_eq!((rig.count(On::Triage), rig.count(On::Fix)), (2, 2));
}

#[test]
fn a_second_opinion_is_not_bought_with_the_money_for_a_fix() {
    let triages = [decides(TriageDecision::Fix), decides(TriageDecision::Reject)];
    let rig = forecast(90).finding([bug(1), bug(2)]).on(On::Triage, triages).run();
    assert_eq!(rig.statuses(), [FindingStatus::Fixed, FindingStatus::Rejected]);
    assert_eq!(rig.count(On::Triage), 2);
}

#[test]
fn at_any_cap_no_run_is_wasted_and_more_money_never_fixes_less() {
    let mut most_fixes = 0;
    for cap in (40..=200).step_by(5) {
        let mut rig = forecast(cap).finding([bug(1), bug(2), bug(3)]);
        rig.checkpoints = false;
        let rig = rig.run();
        assert!(spent(&rig) <= Usd::from_cents(cap), "{cap}");
        let runs = rig.log.iter().filter(|step| step.action.role().is_some());
        assert!(runs.into_iter().all(|step| step.budget >= step.min_budget), "{cap}");
        assert_eq!(rig.history().fixes.len(), rig.count(On::Fix), "{cap}");
        assert!(rig.history().fixes.len() >= most_fixes, "{cap}");
        most_fixes = rig.history().fixes.len();
        let outcome = if cap >= 195 { Outcome::Converged } else { Outcome::CostCap };
        assert_eq!(rig.engine.status().outcome, Some(outcome), "{cap}");
    }
}

#[test]
fn a_minor_defect_is_fixed_only_if_that_leaves_the_money_to_review_it() {
    // Two reviews cost 80. The triage, the fix and two reviews of it cost 65.
    for (cap, status) in [(144, FindingStatus::Suggestion), (145, FindingStatus::Fixed)] {
        let mut rig = forecast(200).finding([rated(Severity::Low, bug(1))]).run_to(On::Read);
        let mut amendment = rig.amendment();
        amendment.limits.max_cost = Usd::from_cents(cap);
        rig.engine.edit(amendment, PromptEdit::default()).unwrap();
        assert_eq!(rig.run().converged().statuses(), [status], "{cap}");
    }
}

#[test]
fn a_minor_fix_that_passes_its_budget_does_not_cost_the_loop_its_verdict() {
    let mut rig = forecast(200).finding([bug(1), rated(Severity::Low, bug(2))]).run_to(On::Accept);
    rig.price = |kind| if kind == On::Fix { 500 } else { 5 };
    let rig = rig.run().converged();
    assert_eq!(rig.statuses(), [FindingStatus::Fixed, FindingStatus::Suggestion]);
    assert_eq!(rig.count(On::Fix), 2);
}

#[test]
fn a_triage_that_finds_no_budget_leaves_its_finding_open() {
    let rig =
        forecast(42).finding([bug(1)]).run().ended(Outcome::CostCap, "not enough for a triage");
    assert_eq!(rig.statuses(), [FindingStatus::Open]);
}

#[test]
fn a_failed_run_keeps_its_cost_and_an_estimate_marks_the_total() {
    let mut rig = Rig::new().run_to(On::Review);
    let key = rig.due()[0].key;
    let (cost, output) = (Usd::from_cents(30), Err(Failure::new(FailureKind::Other, "killed")));
    let result = StepResult { key, took: Duration::ZERO, cost: Cost::estimate(cost), output };
    rig.engine.record(0, result);
    assert_eq!(rig.run().converged().engine.status().cost, Cost::estimate(Usd::from_cents(32)));
}

#[test]
fn the_daily_cost_ends_the_loop() {
    let rig = Rig::new().always(On::Review, fails(FailureKind::DailyCost)).run();
    rig.ended(Outcome::CostCap, "the cause");
}

#[test]
fn parallel_runs_are_timed_once_and_no_run_outlasts_the_cap() {
    let timed = |seconds| {
        let mut rig = Rig::with(|plan| plan.limits.max_time = Duration::from_secs(seconds));
        rig.took = Duration::from_secs(60);
        rig.run()
    };
    assert_eq!(timed(120).converged().engine.status().running_time, Duration::from_secs(120));
    assert_eq!(timed(60).ended(Outcome::TimeCap, "max_time").count(On::Review), 0);

    let cut_short = timed(90).ended(Outcome::TimeCap, "max_time");
    assert_eq!(cut_short.steps(On::Review)[0].timeout, Duration::from_secs(30));
    let resumed = cut_short.resume(|change| change.limits.max_time = Duration::from_secs(600));
    assert_eq!(resumed.run().converged().history().round(), 1);
}

#[test]
fn a_check_that_the_time_cap_cuts_short_has_not_failed() {
    let mut rig = Rig::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    rig.took = Duration::from_secs(2);
    assert_eq!(rig.run().ended(Outcome::TimeCap, "max_time").history().check, CheckStatus::Pending);
}

#[test]
fn the_time_cap_does_not_shorten_an_errand() {
    let rig = Rig::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    let mut rig = rig.finding([bug(1), bug(2)]).run().converged();
    rig.engine.request(Operation::Drop(F1)).unwrap();
    assert_eq!(rig.due()[0].timeout, rig.plan.limits.run_timeout);
}
