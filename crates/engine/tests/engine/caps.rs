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
    let reviews = (1..=5).map(|n| finds([rated(Severity::High, bug(n))]));
    let rig = Rig::new().on(On::Review, [clean()]).on(On::Review, reviews).run();
    let rig =
        rig.ended(Outcome::RoundCap, "one more round to review it, and max_rounds allows none");
    let last = rig.book().ledger.iter().last().unwrap();
    assert_eq!(last.reason, "confirmed, not fixed yet: I looked.");
    let book = rig.book();
    assert_eq!((book.round(), book.fixes.len(), book.reviews_of_head()), (5, 4, 2));
}

#[test]
fn parallel_runs_share_what_is_left_and_no_more() {
    let budgets: Vec<_> = priced(100).run_to(On::Review).due().iter().map(|s| s.budget).collect();
    assert_eq!(budgets, [Usd::from_cents(50); 2]);
}

#[test]
fn runs_whose_cost_is_a_guess_start_one_at_a_time_near_the_cap() {
    let due = priced(100).finding([bug(1), bug(2)]).run_to(On::Triage).due();
    assert_eq!(Vec::from_iter(due.iter().map(|step| step.budget)), [Usd::from_cents(20)]);
}

#[test]
fn a_fix_may_not_spend_what_its_verify_run_and_its_reviews_need() {
    let rig = priced(300).finding([bug(1)]).run().converged();
    // Two reviews cost 80, and a verify run is first guessed at a quarter of one.
    let budgets = [On::Fix, On::Verify].map(|kind| rig.steps(kind)[0].budget);
    assert_eq!(budgets, [300 - 85 - 10 - 80, 300 - 105 - 80].map(Usd::from_cents));
}

#[test]
fn no_fix_starts_without_the_money_to_review_it() {
    let rig = priced(170).finding([bug(1)]).run();
    let rig = rig.ended(Outcome::CostCap, "does not cover a fix and its reviews");
    assert_eq!(rig.count(On::Fix), 0);
    rig.resume(|change| change.limits.max_cost = Usd::from_cents(300)).run().converged();
}

#[test]
fn at_any_cap_the_loop_stays_within_it_and_reviews_what_it_fixed() {
    for cap in (0..=330).step_by(5) {
        let mut rig = priced(cap).finding([bug(1), bug(2), bug(3)]);
        rig.checkpoints = false;
        let rig = rig.run();
        assert!(spent(&rig) <= Usd::from_cents(cap), "{cap}");
        let done = rig.statuses() == [FindingStatus::Fixed; 3];
        let outcome = if done { Outcome::Converged } else { Outcome::CostCap };
        assert_eq!(rig.engine.status().outcome, Some(outcome), "{cap}");
        assert!(rig.book().fixes.is_empty() || rig.book().reviews_of_head() > 0, "{cap}");
        assert_eq!(rig.book().fixes.len(), rig.count(On::Commit), "{cap}");
        assert!(done || cap < 330);
    }
}

#[test]
fn a_finding_that_waits_for_its_fix_is_triaged_again_only_if_a_graver_report_says_more() {
    let reworded = Claim { body: "worse".into(), ..bug(2) };
    let cases = [
        (rated(Severity::High, bug(2)), 2),
        (reworded.clone(), 2),
        (rated(Severity::High, reworded), 3),
    ];
    for (again, triages) in cases {
        let rig = priced(205).finding([bug(1), bug(2)]).on(On::Review, [clean()]);
        let rig = rig.finding([again]).run().ended(Outcome::CostCap, "does not cover a fix");
        assert_eq!((rig.book().round(), rig.count(On::Triage)), (2, triages));
    }
}

#[test]
fn a_triage_that_finds_no_budget_leaves_its_finding_open() {
    let rig = priced(82).finding([bug(1)]).run().ended(Outcome::CostCap, "no room for a triage");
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
    assert_eq!(resumed.run().converged().book().round(), 1);
}

#[test]
fn a_check_that_the_time_cap_cuts_short_has_not_failed() {
    let mut rig = Rig::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    rig.took = Duration::from_secs(2);
    assert_eq!(rig.run().ended(Outcome::TimeCap, "max_time").book().check, CheckStatus::Pending);
}

#[test]
fn the_time_cap_does_not_shorten_an_errand() {
    let rig = Rig::with(|plan| plan.limits.max_time = Duration::from_secs(1));
    let mut rig = rig.finding([bug(1), bug(2)]).run().converged();
    rig.engine.request(Errand::Drop(F1)).unwrap();
    assert_eq!(rig.due()[0].timeout, rig.plan.limits.run_timeout);
}
