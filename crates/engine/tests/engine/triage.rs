//! What triage must say for a finding to be fixed, or dropped.

use rlctl_engine::FindingStatus::{Deferred, Fixed, Open, Rejected, Skipped, Suggestion};
use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

/// Triage's answers, a letter each, and what becomes of the finding after exactly those.
type Case = (&'static str, FindingStatus);

fn answer(letter: char) -> Reply {
    match letter {
        'f' => decides(TriageDecision::Fix),
        'm' => ruling(TriageDecision::Fix, Severity::Medium, false),
        'l' => ruling(TriageDecision::Fix, Severity::Low, false),
        'g' => regression(),
        's' => decides(TriageDecision::Skip),
        'd' => decides(TriageDecision::Defer),
        'r' => decides(TriageDecision::Reject),
        _ => fails(FailureKind::TimedOut),
    }
}

/// Any other finding is skipped.
#[track_caller]
fn hear(start: impl Fn() -> Rig, id: FindingId, cases: &[Case]) {
    for &(letters, status) in cases {
        let (mut rig, mut answers) = (start(), letters.chars().map(answer));
        while let Some(step) = rig.due().first() {
            let reply = match step.action {
                Action::Agent { job: Job::Triage { finding }, .. } if finding == id => {
                    answers.next().unwrap_or_else(|| panic!("{letters}: one triage too many"))
                }
                Action::Agent { job: Job::Triage { .. }, .. } => answer('s'),
                _ => {
                    rig.perform(step);
                    continue;
                }
            };
            let _ = rig.answer(step, reply);
        }
        assert_eq!((rig.found(id).status, answers.count()), (status, 0), "{letters}");
        let outcome = if status == Open { Outcome::Failed } else { Outcome::Converged };
        assert_eq!(rig.engine.status().outcome, Some(outcome), "{letters}");
    }
}

const ONE_CONFIRMS: [Case; 12] = [
    ("f", Fixed),
    ("m", Fixed),
    ("s", Skipped),
    ("d", Deferred),
    ("rr", Rejected),
    ("rf", Fixed),
    ("rs", Skipped),
    ("ll", Suggestion),
    ("lm", Fixed),
    ("lr", Suggestion),
    ("!", Open),
    ("r!", Open),
];

const TWO_MUST_AGREE: [Case; 6] = [
    ("ff", Fixed),
    ("r", Rejected),
    ("fr", Suggestion),
    ("fs", Skipped),
    ("d", Deferred),
    ("f!", Open),
];

fn crowd() -> Rig {
    Rig::new().finding((1..=5).map(bug))
}

#[test]
fn one_triage_confirms_a_finding_and_it_takes_two_to_reject_one() {
    hear(|| Rig::new().finding((1..=4).map(bug)), F1, &ONE_CONFIRMS);
}

#[test]
fn in_a_crowd_what_only_one_review_reported_needs_two_to_agree() {
    hear(crowd, F1, &TWO_MUST_AGREE);
    hear(crowd, F1, &[("fl", Fixed), ("ll", Suggestion)]);
    hear(|| crowd().finding([bug(1)]), F1, &ONE_CONFIRMS);
}

#[test]
fn a_review_that_repeats_itself_is_still_one_review() {
    hear(|| Rig::new().finding([1, 1, 2, 3, 4, 5].map(bug)), F1, &TWO_MUST_AGREE);
}

#[test]
fn a_dispute_does_not_silence_a_later_report() {
    let first = crowd().on(On::Triage, "fssssr".chars().map(answer)).run().converged();
    assert_has(&first.found(F1).reason, "two triages disagree");
    hear(|| first.next_loop(|_| {}).finding([bug(1)]), F1, &[("f", Fixed)]);
}

#[test]
fn on_well_reviewed_lines_two_must_agree_that_it_is_high() {
    let twice = Rig::new().run().next_loop(|_| {}).run();
    let high = || [rated(Severity::High, bug(1))];
    let start = || twice.next_loop(|_| {}).finding(high()).finding(high());
    hear(start, F1, &TWO_MUST_AGREE);
    hear(start, F1, &[("m", Suggestion), ("fm", Suggestion)]);
}

#[test]
fn on_the_loops_own_lines_it_must_be_a_regression() {
    let on_fix = || finds([Claim { line: Some(20), ..bug(2) }]);
    let start = || Rig::new().on(On::Review, [finds([bug(1)]), clean(), on_fix()]).run_to(On::Fix);
    hear(start, F2, &[("g", Fixed), ("f", Suggestion), ("rg", Fixed), ("rf", Suggestion)]);
}

#[test]
fn triages_run_at_once_with_the_most_severe_first() {
    let mut rig = Rig::new().finding([bug(1), rated(Severity::High, bug(2))]).run_to(On::Triage);
    let at = rig.book().head.commit.clone();
    let due: Vec<_> = rig.due().into_iter().map(|step| step.action).collect();
    assert_eq!(
        due,
        [F2, F1].map(|finding| Action::Agent { at: at.clone(), job: Job::Triage { finding } })
    );
}

#[test]
fn a_failed_triage_is_tried_again_on_resume_or_in_the_next_round() {
    let rig = Rig::new().finding([bug(1)]).on(On::Triage, [answer('!')]).run();
    let rig = rig.ended(Outcome::Failed, "triage gave no decision on F1");
    assert_has(&rig.found(F1).reason, "triage failed: the cause");
    assert_eq!(rig.resume(|_| {}).run().converged().statuses(), [Fixed]);

    let rig = Rig::new().finding([bug(1), bug(2)]).on(On::Triage, [answer('!')]).run().converged();
    let fixes: Vec<_> = rig.book().fixes.iter().map(|fix| (fix.finding, fix.round)).collect();
    assert_eq!(fixes, [(F2, 1), (F1, 2)]);
}

#[test]
fn a_second_triage_does_not_wait_for_those_of_other_findings() {
    let mut rig = Rig::new().finding([bug(1), bug(2)]).run_to(On::Triage);
    let step = rig.due().remove(0);
    rig.answer(&step, answer('r')).unwrap();
    assert_eq!(rig.due().len(), 2);
}
