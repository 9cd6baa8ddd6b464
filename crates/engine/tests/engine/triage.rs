//! What triage must say for a finding to be fixed, or dropped.

use rlctl_engine::FindingStatus::{Deferred, Fixed, Open, Rejected, Skipped, Suggestion};
use rlctl_engine::*;

use self::Answer::*;
use crate::fix_harness::*;
use crate::replies::*;

/// One triage run's answer.
#[derive(Clone, Copy, Debug)]
enum Answer {
    High,
    Medium,
    Info,
    Regression,
    Skip,
    Defer,
    Reject,
    Nothing,
}

impl Answer {
    fn reply(self) -> Reply {
        match self {
            High => decides(TriageDecision::Fix),
            Medium => triage_answer(TriageDecision::Fix, Severity::Medium, false),
            Info => triage_answer(TriageDecision::Fix, Severity::Info, false),
            Regression => regression(),
            Skip => decides(TriageDecision::Skip),
            Defer => decides(TriageDecision::Defer),
            Reject => decides(TriageDecision::Reject),
            Nothing => fails(FailureKind::TimedOut),
        }
    }
}

/// Each case is the answers that the loop must ask for, no more and no fewer, and what then becomes
/// of the finding `id`. Triage of any other finding answers as the harness was told to.
#[track_caller]
fn assert_decided(
    start: impl Fn() -> FixHarness,
    id: FindingId,
    cases: &[(&[Answer], FindingStatus)],
) {
    for &(case, status) in cases {
        let mut harness = start();
        let mut answers = case.iter();
        while let Some(step) = harness.pending_steps().first() {
            let triage = Job::Triage { finding: id };
            if matches!(&step.action, Action::Agent { job, .. } if *job == triage) {
                let answer = answers.next().unwrap_or_else(|| panic!("{case:?}: one more triage"));
                let _ = harness.answer(step, answer.reply());
            } else {
                harness.perform(step);
            }
        }
        assert_eq!(harness.finding(id).status, status, "{case:?}");
        assert_eq!(answers.count(), 0, "{case:?}");
        let outcome = if status == Open { Outcome::Failed } else { Outcome::Converged };
        assert_eq!(harness.engine.status().outcome, Some(outcome), "{case:?}");
    }
}

#[test]
fn while_the_agents_agree_one_triage_decides_however_many_findings_there_are() {
    let cases: [(&[Answer], _); _] = [
        (&[High], Fixed),
        (&[Medium], Fixed),
        (&[Skip], Skipped),
        (&[Defer], Deferred),
        (&[Nothing], Open),
    ];
    assert_decided(|| FixHarness::new().review_finds([bug(1)]), F1, &cases);
    assert_decided(|| FixHarness::new().review_finds((1..=5).map(bug)), F1, &cases[..4]);
}

#[test]
fn once_triage_disagrees_with_a_reviewer_it_takes_two_votes() {
    let cases: [(&[Answer], _); _] = [
        (&[Reject, Reject], Rejected),
        (&[Reject, High, High], Fixed),
        (&[Reject, High, Reject], Rejected),
        (&[Reject, Skip], Skipped),
        (&[Info, Info], Suggestion),
        (&[Info, Medium, Medium], Fixed),
        (&[Reject, Nothing], Rejected),
    ];
    assert_decided(|| FixHarness::new().review_finds([bug(1)]), F1, &cases);
}

const TWO_VOTES_TO_FIX: [(&[Answer], FindingStatus); 4] = [
    (&[High, High], Fixed),
    (&[High, Reject, High], Fixed),
    (&[High, Reject, Reject], Rejected),
    (&[High, Nothing], Fixed),
];

#[test]
fn after_a_disagreement_on_one_finding_the_others_need_two_votes() {
    let start = || {
        FixHarness::new().review_finds([bug(1), bug(2)]).always(StepKind::Triage, Reject.reply())
    };
    assert_decided(start, F1, &TWO_VOTES_TO_FIX);
}

#[test]
fn after_a_failed_fix_later_findings_need_two_votes() {
    for failed_fix in [Reply::Tampers, writes(1, "BROKEN")] {
        let start = || {
            let harness = FixHarness::new().round_finds([bug(1)]).round_finds([bug(2)]);
            harness.on(StepKind::Fix, [failed_fix.clone()])
        };
        assert_decided(start, F2, &TWO_VOTES_TO_FIX);
    }
}

/// Two reviews report these bugs. Triage rejects the second bug, so the first needs two votes.
fn reviews_with_a_rejected_finding(first: &[u32], second: &[u32]) -> FixHarness {
    let reviews = [first, second].map(|bugs| finds(bugs.iter().copied().map(bug)));
    FixHarness::new().on(StepKind::Review, reviews).always(StepKind::Triage, Reject.reply())
}

#[test]
fn a_report_by_a_second_review_counts_as_a_vote() {
    let cases: [(&[Answer], _); _] =
        [(&[High], Fixed), (&[Reject, High], Fixed), (&[Reject, Reject], Rejected)];
    assert_decided(|| reviews_with_a_rejected_finding(&[1, 2], &[1]), F1, &cases);
}

#[test]
fn a_repeat_within_one_review_does_not_count_as_a_vote() {
    assert_decided(|| reviews_with_a_rejected_finding(&[1, 1, 2], &[]), F1, &TWO_VOTES_TO_FIX);
}

#[test]
fn on_well_reviewed_lines_triage_must_rate_it_high() {
    let twice = FixHarness::new().run().next_loop(|_| {}).run();
    let start = || twice.next_loop(|_| {}).review_finds([rated(Severity::High, bug(1))]);
    assert_decided(start, F1, &[(&[High], Fixed), (&[Medium], Suggestion)]);
}

#[test]
fn on_the_loops_own_lines_it_must_be_a_regression() {
    let on_the_fix = Claim { line: Some(20), ..bug(2) };
    let start = || FixHarness::new().round_finds([bug(1)]).round_finds([on_the_fix.clone()]);
    assert_decided(start, F2, &[(&[Regression], Fixed), (&[High], Suggestion)]);
}

#[test]
fn triages_run_at_once_with_the_most_severe_first() {
    let mut harness = FixHarness::new()
        .review_finds([bug(1), rated(Severity::High, bug(2))])
        .run_to(StepKind::Triage);
    let at = harness.history().head.commit.clone();
    let pending_steps: Vec<_> =
        harness.pending_steps().into_iter().map(|step| step.action).collect();
    assert_eq!(
        pending_steps,
        [F2, F1].map(|finding| Action::Agent { at: at.clone(), job: Job::Triage { finding } })
    );
}

#[test]
fn a_failed_triage_is_tried_again_on_resume() {
    let harness =
        FixHarness::new().review_finds([bug(1)]).on(StepKind::Triage, [Nothing.reply()]).run();
    let harness = harness.assert_ended(Outcome::Failed, "triage gave no decision on F1");
    assert_has(&harness.finding(F1).reason, "triage failed: the cause");
    assert_eq!(harness.resume(|_| {}).run().assert_converged().statuses(), [Fixed]);
}

#[test]
fn a_failed_triage_is_tried_again_in_the_next_round() {
    let harness = FixHarness::new()
        .review_finds([bug(1), bug(2)])
        .on(StepKind::Triage, [Nothing.reply()])
        .run()
        .assert_converged();
    let fixes: Vec<_> =
        harness.history().fixes.iter().map(|fix| (fix.finding, fix.round)).collect();
    assert_eq!(fixes, [(F2, 1), (F1, 2)]);
}

#[test]
fn a_second_triage_does_not_wait_for_those_of_other_findings() {
    let mut harness = FixHarness::new().review_finds([bug(1), bug(2)]).run_to(StepKind::Triage);
    let step = harness.pending_steps().remove(0);
    harness.answer(&step, Reject.reply()).unwrap();
    assert_eq!(harness.pending_steps().len(), 2);
}
