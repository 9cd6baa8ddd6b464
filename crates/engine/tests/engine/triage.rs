//! What triage must say for a finding to be fixed, or dropped.

use rlctl_engine::FindingStatus::{Deferred, Fixed, Open, Rejected, Skipped, Suggestion};
use rlctl_engine::*;

use self::Says::*;
use crate::rig::*;
use crate::say::*;

/// One triage run's answer.
#[derive(Clone, Copy, Debug)]
enum Says {
    High,
    Medium,
    Info,
    Regression,
    Skip,
    Defer,
    Reject,
    Nothing,
}

impl Says {
    fn reply(self) -> Reply {
        match self {
            High => decides(TriageDecision::Fix),
            Medium => ruling(TriageDecision::Fix, Severity::Medium, false),
            Info => ruling(TriageDecision::Fix, Severity::Info, false),
            Regression => regression(),
            Skip => decides(TriageDecision::Skip),
            Defer => decides(TriageDecision::Defer),
            Reject => decides(TriageDecision::Reject),
            Nothing => fails(FailureKind::TimedOut),
        }
    }
}

/// Each case is the answers that the loop must ask for, no more and no fewer, and what then becomes
/// of the finding `id`. Triage of any other finding answers as the rig was told to.
#[track_caller]
fn assert_decided(start: impl Fn() -> Rig, id: FindingId, cases: &[(&[Says], FindingStatus)]) {
    for &(case, status) in cases {
        let mut rig = start();
        let mut answers = case.iter();
        while let Some(step) = rig.due().first() {
            if matches!(step.action, Action::Agent { job: Job::Triage { finding }, .. } if finding == id)
            {
                let answer = answers.next().unwrap_or_else(|| panic!("{case:?}: one more triage"));
                let _ = rig.answer(step, answer.reply());
            } else {
                rig.perform(step);
            }
        }
        assert_eq!((rig.found(id).status, answers.count()), (status, 0), "{case:?}");
        let outcome = if status == Open { Outcome::Failed } else { Outcome::Converged };
        assert_eq!(rig.engine.status().outcome, Some(outcome), "{case:?}");
    }
}

#[test]
fn while_the_agents_agree_one_triage_decides_however_many_findings_there_are() {
    let cases: [(&[Says], _); _] = [
        (&[High], Fixed),
        (&[Medium], Fixed),
        (&[Skip], Skipped),
        (&[Defer], Deferred),
        (&[Nothing], Open),
    ];
    assert_decided(|| Rig::new().finding([bug(1)]), F1, &cases);
    assert_decided(|| Rig::new().finding((1..=5).map(bug)), F1, &cases[..4]);
}

#[test]
fn once_triage_disagrees_with_a_reviewer_it_takes_two_votes() {
    let cases: [(&[Says], _); _] = [
        (&[Reject, Reject], Rejected),
        (&[Reject, High, High], Fixed),
        (&[Reject, High, Reject], Rejected),
        (&[Reject, Skip], Skipped),
        (&[Info, Info], Suggestion),
        (&[Info, Medium, Medium], Fixed),
        (&[Reject, Nothing], Rejected),
    ];
    assert_decided(|| Rig::new().finding([bug(1)]), F1, &cases);
}

const TWO_VOTES_TO_FIX: [(&[Says], FindingStatus); 4] = [
    (&[High, High], Fixed),
    (&[High, Reject, High], Fixed),
    (&[High, Reject, Reject], Rejected),
    (&[High, Nothing], Fixed),
];

#[test]
fn a_disagreement_on_one_finding_buys_second_opinions_on_the_others() {
    let start = || Rig::new().finding([bug(1), bug(2)]).always(On::Triage, Reject.reply());
    assert_decided(start, F1, &TWO_VOTES_TO_FIX);
}

#[test]
fn a_fix_that_fails_buys_second_opinions_from_then_on() {
    for failed_fix in [Reply::Tampers, writes(1, "BROKEN")] {
        let start = || {
            let rig = Rig::new().round_finding([bug(1)]).round_finding([bug(2)]);
            rig.on(On::Fix, [failed_fix.clone()])
        };
        assert_decided(start, F2, &TWO_VOTES_TO_FIX);
    }
}

#[test]
fn a_second_review_is_a_vote_and_a_review_that_repeats_itself_is_not() {
    let in_doubt = |first: &[u32], second: &[u32]| {
        let reviews = [first, second].map(|bugs| finds(bugs.iter().copied().map(bug)));
        Rig::new().on(On::Review, reviews).always(On::Triage, Reject.reply())
    };
    let one_confirms: [(&[Says], _); _] =
        [(&[High], Fixed), (&[Reject, High], Fixed), (&[Reject, Reject], Rejected)];
    assert_decided(|| in_doubt(&[1, 2], &[1]), F1, &one_confirms);
    assert_decided(|| in_doubt(&[1, 1, 2], &[]), F1, &TWO_VOTES_TO_FIX);
}

#[test]
fn on_well_reviewed_lines_triage_must_rate_it_high() {
    let twice = Rig::new().run().next_loop(|_| {}).run();
    let start = || twice.next_loop(|_| {}).finding([rated(Severity::High, bug(1))]);
    assert_decided(start, F1, &[(&[High], Fixed), (&[Medium], Suggestion)]);
}

#[test]
fn on_the_loops_own_lines_it_must_be_a_regression() {
    let on_the_fix = Claim { line: Some(20), ..bug(2) };
    let start = || Rig::new().round_finding([bug(1)]).round_finding([on_the_fix.clone()]);
    assert_decided(start, F2, &[(&[Regression], Fixed), (&[High], Suggestion)]);
}

#[test]
fn triages_run_at_once_with_the_most_severe_first() {
    let mut rig = Rig::new().finding([bug(1), rated(Severity::High, bug(2))]).run_to(On::Triage);
    let at = rig.history().head.commit.clone();
    let due: Vec<_> = rig.due().into_iter().map(|step| step.action).collect();
    assert_eq!(
        due,
        [F2, F1].map(|finding| Action::Agent { at: at.clone(), job: Job::Triage { finding } })
    );
}

#[test]
fn a_failed_triage_is_tried_again_on_resume_or_in_the_next_round() {
    let rig = Rig::new().finding([bug(1)]).on(On::Triage, [Nothing.reply()]).run();
    let rig = rig.ended(Outcome::Failed, "triage gave no decision on F1");
    assert_has(&rig.found(F1).reason, "triage failed: the cause");
    assert_eq!(rig.resume(|_| {}).run().converged().statuses(), [Fixed]);

    let rig =
        Rig::new().finding([bug(1), bug(2)]).on(On::Triage, [Nothing.reply()]).run().converged();
    let fixes: Vec<_> = rig.history().fixes.iter().map(|fix| (fix.finding, fix.round)).collect();
    assert_eq!(fixes, [(F2, 1), (F1, 2)]);
}

#[test]
fn a_second_triage_does_not_wait_for_those_of_other_findings() {
    let mut rig = Rig::new().finding([bug(1), bug(2)]).run_to(On::Triage);
    let step = rig.due().remove(0);
    rig.answer(&step, Reject.reply()).unwrap();
    assert_eq!(rig.due().len(), 2);
}
