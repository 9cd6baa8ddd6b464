//! What counts as a complete review: panels, parts, and loops that do not fix.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn panel() -> FixHarness {
    FixHarness::with(|plan| plan.config.reviewers = ["ann", "bob", "cy"].map(String::from).into())
}

fn reviews_by_round(harness: &FixHarness) -> Vec<u32> {
    harness.history().rounds.iter().map(|round| round.reviews).collect()
}

fn no_fix(plan: &mut Plan) {
    plan.config.mode = Mode::NoFix;
}

#[test]
fn a_review_that_did_not_happen_is_never_clean() {
    let says = |review| Reply::Says(Output::Review(review));
    let limitations = vec!["no access to the diff".into()];
    let cases = [
        (
            "it says that it did not review",
            says(Review { reviewed: false, limitations, ..review(vec![]) }),
            "no access to the diff",
        ),
        (
            "it objects with no finding",
            says(Review { decision: ReviewDecision::ChangesRequested, ..review(vec![]) }),
            "none",
        ),
        ("the wrong kind of answer", verification(true), "it gave no review"),
        ("a timeout", fails(FailureKind::TimedOut), "the cause"),
        ("it went idle", fails(FailureKind::Idle), "the cause"),
        ("it wrote to files", fails(FailureKind::ReadOnlyRunWrote), "the cause"),
    ];
    for (case, reply, why) in cases {
        let harness = FixHarness::new()
            .on(StepKind::Review, vec![reply; 2])
            .run()
            .assert_ended(Outcome::Failed, why);
        assert_eq!(reviews_by_round(&harness), [0], "{case}");
        assert_eq!(
            reviews_by_round(&harness.resume(|_| {}).run().assert_converged()),
            [2],
            "{case}"
        );
    }
}

#[test]
fn an_approval_does_not_excuse_its_own_findings() {
    let approval = Review { decision: ReviewDecision::Approved, ..review(vec![bug(1)]) };
    let harness =
        FixHarness::new().on(StepKind::Review, [Reply::Says(Output::Review(approval))]).run();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
}

/// What each review run read: the whole change, or the fixes since the commit of this round.
fn read_since_round(harness: &FixHarness) -> Vec<Option<u32>> {
    let rounds = &harness.history().rounds;
    let round_of = |commit| rounds.iter().find(|round| round.commit == commit).unwrap().number;
    let since = harness.jobs(StepKind::Review).into_iter().map(|job| match job {
        Job::Review { diff, .. } => diff.since.clone().map(round_of),
        _ => None,
    });
    since.collect()
}

#[test]
fn the_whole_change_is_read_once_for_each_review_and_then_only_the_new_fixes() {
    let harness =
        FixHarness::new().round_finds([bug(1)]).round_finds([bug(2)]).run().assert_converged();
    assert_eq!(read_since_round(&harness), [None, None, Some(1), Some(1), Some(2), Some(2)]);
}

#[test]
fn the_reviews_of_a_round_run_at_once() {
    let cases = [("zero counts as one", 0, 1), ("one", 1, 1), ("two", 2, 2), ("three", 3, 3)];
    for (case, clean_reviews, at_once) in cases {
        let harness = FixHarness::with(|plan| plan.limits.clean_reviews = clean_reviews)
            .review_finds([bug(1)]);
        let mut harness = harness.run_to(StepKind::Review);
        assert_eq!(harness.pending_steps().len(), at_once, "{case}");
        let mut harness = harness.run_to(StepKind::Accept).run_to(StepKind::Review);
        assert_eq!(harness.pending_steps().len(), at_once, "{case}");
        assert_eq!(harness.run().assert_converged().history().round(), 2, "{case}");
    }
}

#[test]
fn lines_that_missed_a_review_get_it_after_the_fixes() {
    let harness =
        FixHarness::new().on(StepKind::Review, [finds([bug(1)]), fails(FailureKind::Other)]);
    assert_eq!(read_since_round(&harness.run().assert_converged()), [None, None, Some(1), None]);
}

#[test]
fn a_file_that_is_no_longer_too_large_after_a_fix_is_reviewed_whole() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::DiffSizes, [diff_sizes(1, &[LeftOutReason::TooLarge])]);
    assert_eq!(read_since_round(&harness.run().assert_converged()), [None; 4]);
}

#[test]
fn a_part_that_is_too_long_for_the_model_is_split_and_costs_no_round() {
    let too_long = fails(FailureKind::TooLong);
    let harness =
        FixHarness::new().on(StepKind::Review, vec![too_long; 2]).run().assert_converged();
    let sizes = harness.jobs(StepKind::Review).into_iter().map(|job| match job {
        Job::Review { bytes, .. } => bytes / KIB,
        _ => 0,
    });
    assert_eq!(Vec::from_iter(sizes), [64, 64, 32, 32, 32, 32]);
    assert_eq!(reviews_by_round(&harness), [2]);
    assert_eq!(harness.notes(), String::new());
}

#[test]
fn splitting_stops_when_even_a_small_part_is_too_long() {
    let harness = FixHarness::new().always(StepKind::Review, fails(FailureKind::TooLong)).run();
    let harness = harness.assert_ended(Outcome::Failed, "round 1 got no review");
    assert_eq!(harness.count(StepKind::DiffSizes), 5, "parts of 64, 32, 16, 8 and 4 KiB");
}

#[test]
fn a_panels_reviews_run_at_once() {
    let mut harness = panel().run_to(StepKind::Review);
    assert_eq!(harness.pending_steps().len(), 3);
}

#[test]
fn a_panels_findings_are_pooled_with_no_vote() {
    let harness = panel();
    let harness =
        harness.on(StepKind::Review, [finds([bug(1)]), clean(), finds([bug(2), bug(1)])]).run();
    let harness = harness.assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed; 2]);
    assert_eq!(harness.finding(F1).reported_by, ["ann", "cy"]);
    assert_eq!(harness.finding(F2).reported_by, ["cy"]);
    assert_eq!(reviews_by_round(&harness), [3, 3]);
}

#[test]
fn a_member_that_fails_is_shown_and_counts_as_no_review() {
    let failure = fails(FailureKind::Other);
    let harness =
        panel().on(StepKind::Review, [clean(), failure.clone(), failure]).run().assert_converged();
    assert_eq!(reviews_by_round(&harness), [1, 3]);
    assert_has(&harness.notes(), "In round 1, a review by bob failed: the cause");
}

#[test]
fn a_review_in_parts_counts_only_with_every_part() {
    let harness = FixHarness::new().always(StepKind::DiffSizes, diff_sizes(2, &[]));
    let remark = rated(Severity::Info, bug(1));
    let harness = harness
        .on(StepKind::Review, [finds([remark]), fails(FailureKind::Other)])
        .run()
        .assert_converged();
    assert_eq!(reviews_by_round(&harness), [1, 1]);
    assert_eq!(harness.count(StepKind::Review), 6);
    assert_eq!(
        harness.statuses(),
        [FindingStatus::Suggestion],
        "the part that was read still counts"
    );
}

#[test]
fn only_the_failed_parts_are_reviewed_again_on_resume() {
    let parts = [finds([bug(1)]), fails(FailureKind::Other), fails(FailureKind::Other), clean()];
    let harness = FixHarness::new()
        .on(StepKind::DiffSizes, [diff_sizes(2, &[])])
        .on(StepKind::Review, parts)
        .run();
    let harness =
        harness.assert_ended(Outcome::Failed, "the cause").resume(|_| {}).run_to(StepKind::Triage);
    assert_eq!(harness.count(StepKind::Review), 6);
    assert_eq!(reviews_by_round(&harness), [2]);
}

#[test]
fn the_outcome_accounts_for_files_that_were_not_reviewed() {
    let cases = [
        (
            "binary and excluded files",
            1,
            &[LeftOutReason::Binary, LeftOutReason::Excluded][..],
            Outcome::Converged,
            "2 files not reviewed",
        ),
        (
            "one file of several is too large",
            1,
            &[LeftOutReason::TooLarge],
            Outcome::Unresolved,
            "1 file too large to review",
        ),
        (
            "the only file is too large",
            0,
            &[LeftOutReason::TooLarge],
            Outcome::Unresolved,
            "1 file too large to review",
        ),
        (
            "the only file is binary",
            0,
            &[LeftOutReason::Binary],
            Outcome::Failed,
            "no file that can be reviewed",
        ),
    ];
    for (case, parts, left_out_reasons, outcome, reason) in cases {
        let harness = FixHarness::new()
            .always(StepKind::DiffSizes, diff_sizes(parts, left_out_reasons))
            .run()
            .assert_ended(outcome, reason);
        assert_eq!(harness.history().left_out.len(), left_out_reasons.len(), "{case}");
        assert_eq!(harness.count(StepKind::Review), 2 * parts as usize, "{case}");
    }
}

#[test]
fn no_fix_ends_in_one_round_with_what_it_confirmed_unresolved() {
    let harness =
        FixHarness::with(no_fix).review_finds([bug(1), rated(Severity::Low, bug(2))]).run();
    let harness = harness.assert_ended(Outcome::Unresolved, "left unfixed: F1");
    assert_eq!(harness.statuses(), [FindingStatus::Unresolved, FindingStatus::Suggestion]);
    assert_eq!(reviews_by_round(&harness), [2]);
    assert_eq!(harness.count(StepKind::Fix), 0);
}

#[test]
fn a_later_loop_records_what_the_user_fixed_by_hand() {
    let harness =
        FixHarness::with(no_fix).review_finds([bug(1), rated(Severity::Low, bug(2))]).run();
    let by_hand = harness
        .next_loop(|plan| plan.edit(|files| crate::repo::put(files, "a.rs", 20, "repaired")));
    let by_hand = by_hand
        .always(StepKind::Triage, decides(TriageDecision::AlreadyFixed))
        .run()
        .assert_converged();
    assert_eq!(by_hand.finding(F1).status, FindingStatus::FixedByHand);
}

#[test]
fn no_fix_needs_no_round_in_reserve() {
    let harness = FixHarness::with(|plan| {
        plan.config.mode = Mode::NoFix;
        plan.limits.max_rounds = 1;
    });
    harness.review_finds([bug(1)]).run().assert_ended(Outcome::Unresolved, "F1");
}

#[test]
fn a_failed_review_names_its_reviewer_and_the_cause() {
    let failure = Reply::Fails(Failure::new(FailureKind::Other, "no output"));
    let harness = FixHarness::new().always(StepKind::Review, failure).run();
    harness.assert_ended(Outcome::Failed, "round 1 got no review from ann: no output");
}
