//! What counts as a complete review: panels, parts, and loops that do not fix.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn panel() -> Rig {
    Rig::with(|plan| plan.brief.reviewers = ["ann", "bob", "cy"].map(String::from).into())
}

fn reviews_by_round(rig: &Rig) -> Vec<u32> {
    rig.history().rounds.iter().map(|round| round.reviews).collect()
}

fn no_fix(plan: &mut Plan) {
    plan.brief.mode = Mode::NoFix;
}

#[test]
fn a_review_that_did_not_happen_is_never_clean() {
    let says = |review| Reply::Says(Output::Review(review));
    let limitations = vec!["no access to the diff".into()];
    let cases = [
        (says(Review { reviewed: false, limitations, ..review(vec![]) }), "no access to the diff"),
        (says(Review { decision: ReviewDecision::ChangesRequested, ..review(vec![]) }), "none"),
        (verdict(true), "it gave no review"),
        (fails(FailureKind::TimedOut), "the cause"),
        (fails(FailureKind::Idle), "the cause"),
        (fails(FailureKind::Wrote), "the cause"),
    ];
    for (reply, why) in cases {
        let rig = Rig::new().on(On::Review, vec![reply; 2]).run().ended(Outcome::Failed, why);
        assert_eq!(reviews_by_round(&rig), [0], "{why}");
        assert_eq!(reviews_by_round(&rig.resume(|_| {}).run().converged()), [2], "{why}");
    }
}

#[test]
fn an_approval_does_not_excuse_its_own_findings() {
    let approval = Review { decision: ReviewDecision::Approved, ..review(vec![bug(1)]) };
    let rig = Rig::new().on(On::Review, [Reply::Says(Output::Review(approval))]).run();
    assert_eq!(rig.statuses(), [FindingStatus::Fixed]);
}

/// What each review run read: the whole change, or the fixes since the commit of this round.
fn read_since_round(rig: &Rig) -> Vec<Option<u32>> {
    let rounds = &rig.history().rounds;
    let round_of = |commit| rounds.iter().find(|round| round.commit == commit).unwrap().number;
    let since = rig.jobs(On::Review).into_iter().map(|job| match job {
        Job::Review { diff, .. } => diff.since.clone().map(round_of),
        _ => None,
    });
    since.collect()
}

#[test]
fn the_whole_change_is_read_once_for_each_review_and_then_only_the_new_fixes() {
    let rig = Rig::new().round_finding([bug(1)]).round_finding([bug(2)]).run().converged();
    assert_eq!(read_since_round(&rig), [None, None, Some(1), Some(1), Some(2), Some(2)]);
}

#[test]
fn the_reviews_of_a_round_run_at_once() {
    for (clean_reviews, at_once) in [(0, 1), (1, 1), (2, 2), (3, 3)] {
        let rig = Rig::with(|plan| plan.limits.clean_reviews = clean_reviews).finding([bug(1)]);
        let mut rig = rig.run_to(On::Review);
        assert_eq!(rig.due().len(), at_once);
        let mut rig = rig.run_to(On::Accept).run_to(On::Review);
        assert_eq!(rig.due().len(), at_once);
        assert_eq!(rig.run().converged().history().round(), 2);
    }
}

#[test]
fn lines_that_missed_a_review_get_it_after_the_fixes() {
    let rig = Rig::new().on(On::Review, [finds([bug(1)]), fails(FailureKind::Other)]);
    assert_eq!(read_since_round(&rig.run().converged()), [None, None, Some(1), None]);
}

#[test]
fn a_file_that_a_fix_brings_within_reach_is_reviewed_whole() {
    let rig =
        Rig::new().finding([bug(1)]).on(On::DiffSizes, [surveyed(1, &[LeftOutReason::TooLarge])]);
    assert_eq!(read_since_round(&rig.run().converged()), [None; 4]);
}

#[test]
fn a_part_that_is_too_long_for_the_model_is_split_and_costs_no_round() {
    let too_long = fails(FailureKind::TooLong);
    let rig = Rig::new().on(On::Review, vec![too_long; 2]).run().converged();
    let sizes = rig.jobs(On::Review).into_iter().map(|job| match job {
        Job::Review { bytes, .. } => bytes >> 10,
        _ => 0,
    });
    assert_eq!(Vec::from_iter(sizes), [64, 64, 32, 32, 32, 32]);
    assert_eq!((reviews_by_round(&rig), rig.notes()), (vec![2], String::new()));
}

#[test]
fn splitting_stops_when_even_a_small_part_is_too_long() {
    let rig = Rig::new().always(On::Review, fails(FailureKind::TooLong)).run();
    let rig = rig.ended(Outcome::Failed, "round 1 got no review");
    assert_eq!(rig.count(On::DiffSizes), 5, "parts of 64, 32, 16, 8 and 4 KiB");
}

#[test]
fn a_panel_runs_at_once_and_is_pooled_with_no_vote() {
    let mut rig = panel().run_to(On::Review);
    assert_eq!(rig.due().len(), 3);
    let rig = rig.on(On::Review, [finds([bug(1)]), clean(), finds([bug(2), bug(1)])]).run();
    let rig = rig.converged();
    assert_eq!(rig.statuses(), [FindingStatus::Fixed; 2]);
    assert_eq!(rig.found(F1).reported_by, ["ann", "cy"]);
    assert_eq!(rig.found(F2).reported_by, ["cy"]);
    assert_eq!(reviews_by_round(&rig), [3, 3]);
}

#[test]
fn a_member_that_fails_is_shown_and_counts_as_no_review() {
    let failure = fails(FailureKind::Other);
    let rig = panel().on(On::Review, [clean(), failure.clone(), failure]).run().converged();
    assert_eq!(reviews_by_round(&rig), [1, 3]);
    assert_has(&rig.notes(), "In round 1, a review by bob failed: the cause");
}

#[test]
fn a_review_in_parts_counts_only_with_every_part() {
    let rig = Rig::new().always(On::DiffSizes, surveyed(2, &[]));
    let remark = rated(Severity::Info, bug(1));
    let rig = rig.on(On::Review, [finds([remark]), fails(FailureKind::Other)]).run().converged();
    assert_eq!((reviews_by_round(&rig), rig.count(On::Review)), (vec![1, 1], 6));
    assert_eq!(rig.statuses(), [FindingStatus::Suggestion], "the part that was read still counts");
}

#[test]
fn only_the_failed_parts_are_reviewed_again_on_resume() {
    let parts = [finds([bug(1)]), fails(FailureKind::Other), fails(FailureKind::Other), clean()];
    let rig = Rig::new().on(On::DiffSizes, [surveyed(2, &[])]).on(On::Review, parts).run();
    let rig = rig.ended(Outcome::Failed, "the cause").resume(|_| {}).run_to(On::Triage);
    assert_eq!((rig.count(On::Review), reviews_by_round(&rig)), (6, vec![2]));
}

#[test]
fn what_was_not_reviewed_is_named_and_never_plain_clean() {
    let cases = [
        (
            1,
            &[LeftOutReason::Binary, LeftOutReason::Excluded][..],
            Outcome::Converged,
            "2 files not reviewed",
        ),
        (1, &[LeftOutReason::TooLarge], Outcome::Unresolved, "1 file too large to review"),
        (0, &[LeftOutReason::TooLarge], Outcome::Unresolved, "1 file too large to review"),
        (0, &[LeftOutReason::Binary], Outcome::Failed, "no file that can be reviewed"),
    ];
    for (parts, gaps, outcome, reason) in cases {
        let rig =
            Rig::new().always(On::DiffSizes, surveyed(parts, gaps)).run().ended(outcome, reason);
        assert_eq!(rig.history().left_out.len(), gaps.len());
        assert_eq!(rig.count(On::Review), 2 * parts as usize);
    }
}

#[test]
fn no_fix_ends_in_one_round_with_what_it_confirmed_unresolved() {
    let rig = Rig::with(no_fix).finding([bug(1), rated(Severity::Low, bug(2))]).run();
    let rig = rig.ended(Outcome::Unresolved, "left unfixed: F1");
    assert_eq!(rig.statuses(), [FindingStatus::Unresolved, FindingStatus::Suggestion]);
    assert_eq!((reviews_by_round(&rig), rig.count(On::Fix)), (vec![2], 0));

    let by_hand = rig.next_loop(|plan| plan.edit(|f| crate::repo::put(f, "a.rs", 20, "mended")));
    let by_hand =
        by_hand.always(On::Triage, decides(TriageDecision::AlreadyFixed)).run().converged();
    assert_eq!(by_hand.found(F1).status, FindingStatus::FixedByHand);
}

#[test]
fn no_fix_needs_no_round_in_reserve() {
    let rig = Rig::with(|plan| (plan.brief.mode, plan.limits.max_rounds) = (Mode::NoFix, 1));
    rig.finding([bug(1)]).run().ended(Outcome::Unresolved, "F1");
}

#[test]
fn a_failed_review_names_its_reviewer_and_the_cause() {
    let failure = Reply::Fails(Failure::new(FailureKind::Other, "no output"));
    let rig = Rig::new().always(On::Review, failure).run();
    rig.ended(Outcome::Failed, "round 1 got no review from ann: no output");
}
