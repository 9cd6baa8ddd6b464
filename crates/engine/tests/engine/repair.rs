//! One fix: what must hold before it counts, and what happens when it does not.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn failed_tries(rig: &Rig) -> Vec<Option<FailedTry>> {
    let failed_try = |step: &Step| match &step.action {
        Action::Agent { job: Job::Fix { failed_try, .. }, .. } => failed_try.clone(),
        _ => None,
    };
    rig.steps(On::Fix).into_iter().map(failed_try).collect()
}

fn fixed(rig: &Rig) -> Vec<FindingId> {
    rig.history().fixes.iter().map(|fix| fix.finding).collect()
}

#[test]
fn fixes_go_one_at_a_time_by_severity_and_share_one_check() {
    use On::{Accept, Check, Commit, Fix, Verify};
    let findings = [bug(1), rated(Severity::High, bug(2))];
    let kinds = [Fix, Verify, Commit, Check, Accept];
    let verified = Rig::verifying().finding(findings.clone()).run().converged();
    assert_eq!(
        verified.trace(&kinds),
        [Check, Fix, Verify, Commit, Fix, Verify, Commit, Check, Accept]
    );

    let rig = Rig::new().finding(findings).run().converged();
    assert_eq!(rig.trace(&kinds), [Check, Fix, Commit, Fix, Commit, Check, Accept]);
    assert_eq!(fixed(&rig), [F2, F1]);
    assert_eq!(rig.found(F1).commit.as_ref(), Some(&rig.history().head.commit));
    assert_eq!((&*rig.found(F1).reason, rig.history().reviews_of_head()), ("Mend F1", 2));
}

#[test]
fn the_order_of_the_fixes_does_not_depend_on_which_triage_ends_first() {
    let mut rig = Rig::new().finding([bug(1), rated(Severity::High, bug(2))]).run_to(On::Triage);
    rig.due().iter().rev().for_each(|step| rig.perform(step));
    assert_eq!(fixed(&rig.run()), [F2, F1]);
}

#[test]
fn a_second_try_is_shown_the_first_and_what_a_hook_said_of_it() {
    let cases = [
        (On::Commit, hook_refuses(), Some("lint says no")),
        (On::Verify, fails(FailureKind::Idle), None),
    ];
    for (kind, reply, output) in cases {
        let rig = Rig::verifying().finding([bug(1)]).on(kind, [reply]).run();
        let failed_try = failed_tries(&rig).remove(1).unwrap();
        assert_eq!((failed_try.output.as_deref(), failed_try.work.is_some()), (output, true));
    }
}

#[test]
fn a_try_that_fails_gets_one_more_with_the_evidence_and_is_then_rolled_back() {
    let conflict = Reply::Says(Output::Committed(Committed::Conflict));
    let cases = [
        (On::Fix, no_edit(EditStatus::Done), "said done and changed nothing"),
        (On::Fix, fails(FailureKind::TimedOut), "the fix run failed: the cause"),
        (On::Fix, Reply::Tampers, "rolled back, because it disables a test"),
        (On::Fix, writes(20, "BROKEN"), "the check fails with the fix"),
        (On::Verify, verdict(false), "a verify run refused the fix: I traced it."),
        (On::Verify, fails(FailureKind::Wrote), "the verify run failed"),
        (On::Commit, hook_refuses(), "git refused the commit"),
        (On::Commit, fails(FailureKind::TimedOut), "git refused the commit"),
        (On::Commit, conflict, "does not apply"),
    ];
    for (kind, reply, why) in cases {
        let once = Rig::verifying().finding([bug(1)]).on(kind, [reply.clone()]).run().converged();
        let [None, Some(failed_try)] = &failed_tries(&once)[..] else {
            panic!("{why}: no one retry")
        };
        assert_has(&failed_try.why, why);
        assert_eq!((fixed(&once), once.line(20)), (vec![F1], "fixed F1"));

        let rig = Rig::verifying().finding([bug(1)]).always(kind, reply).run();
        let rig = rig.ended(Outcome::Unresolved, "1 blocking finding left unfixed: F1");
        assert_has(&rig.found(F1).reason, why);
        assert_eq!((rig.count(On::Fix), rig.count(On::Accept)), (2, 0), "{why}");
        assert_eq!((&rig.history().head, &rig.found(F1).commit), (&rig.plan.brief.start, &None));
    }
}

#[test]
fn tampering_is_reported_and_never_reaches_the_check() {
    let rig = Rig::verifying().finding([bug(1)]).on(On::Fix, [Reply::Tampers]).run();
    assert_has(&rig.notes(), "A fix run for F1 was rolled back, because it disables a test.");
    assert_eq!((rig.count(On::Verify), rig.count(On::Check)), (1, 2));
}

#[test]
fn a_fixer_that_cannot_is_not_asked_again() {
    let rig = Rig::new().finding([bug(1)]).on(On::Fix, [no_edit(EditStatus::Cannot)]).run();
    let rig = rig.ended(Outcome::Unresolved, "F1");
    assert_has(&rig.found(F1).reason, "could not make the change: No way.");
    assert_eq!(rig.count(On::Fix), 1);
}

#[test]
fn only_the_fix_that_breaks_the_check_is_rolled_back() {
    for culprit in 0..3 {
        let mut fixes = vec![Reply::Usual; 3];
        fixes[culprit] = writes(1, "BROKEN");
        let rig = Rig::new().finding([bug(1), bug(2), bug(3)]).on(On::Fix, fixes);
        let rig = rig.always(On::Fix, writes(2, "BROKEN")).run().ended(Outcome::Unresolved, "1 b");
        let mut others = vec![F1, F2, F3];
        let culprit = others.remove(culprit);
        assert_eq!(fixed(&rig), others);
        assert_eq!(rig.count(On::Fix), 4, "the good fixes are not paid for again");
        assert_has(&rig.found(culprit).reason, "its output");
        assert_eq!(failed_tries(&rig)[3].as_ref().unwrap().output.as_deref(), Some("its output"));
        assert!(rig.plan.repo.passes(&rig.history().head.commit));
    }
}

#[test]
fn a_check_that_fails_once_does_not_cost_the_fix() {
    let rig = Rig::new().finding([bug(1)]).on(On::Check, [ran(true), ran(false)]).run().converged();
    assert_eq!((rig.count(On::Fix), rig.history().check), (1, CheckStatus::Flaky));
}

#[test]
fn the_check_runs_on_what_a_hook_made_of_the_commit() {
    let rig = Rig::new().finding([bug(1)]).on(On::Commit, [Reply::Reformats]).run().converged();
    let head = rig.history().head.clone();
    assert_eq!(rig.plan.repo.files(&head.commit)["b.rs"][0], "formatted");
    assert_eq!(rig.steps(On::Check)[1].action, Action::Check { at: head });
    assert_eq!(rig.count(On::Fix), 1);

    let rig = Rig::new().finding([bug(1)]).always(On::Commit, Reply::Reformats).run();
    assert_eq!(rig.ended(Outcome::Unresolved, "F1").count(On::Commit), 4);
}

#[test]
fn setup_runs_again_only_for_new_dependencies() {
    let lock = Reply::Edits(vec![(crate::repo::LOCKFILE, 1, "serde")]);
    for (fix, setups) in [(Reply::Usual, 1), (lock, 3)] {
        let rig = Rig::with(|plan| plan.brief.has_setup = true).finding([bug(1)]);
        assert_eq!(rig.on(On::Fix, [fix]).run().converged().count(On::Setup), setups);
    }
}

fn conversations(rig: &Rig) -> Vec<Option<&str>> {
    let resumed = rig.jobs(On::Fix).into_iter().map(|job| match job {
        Job::Fix { resume, .. } => resume.as_deref(),
        _ => None,
    });
    resumed.collect()
}

#[test]
fn the_fixes_of_one_round_continue_one_conversation() {
    let rig = Rig::new().round_finding([bug(1), bug(2), bug(3)]).round_finding([bug(4)]);
    let rig = rig.run().converged();
    assert_eq!(conversations(&rig), [None, Some("talk of F1"), Some("talk of F2"), None]);
    assert_eq!(rig.history().fixes.len(), 4);
}

#[test]
fn a_conversation_that_cannot_be_continued_does_not_cost_a_try() {
    for kind in [FailureKind::Other, FailureKind::TooLong] {
        let fixes = [Reply::Usual, fails(kind), Reply::Tampers];
        let rig = Rig::new().finding([bug(1), bug(2)]).on(On::Fix, fixes).run().converged();
        assert_eq!(conversations(&rig), [None, Some("talk of F1"), None, Some("talk of F2")]);
    }
}

#[test]
fn the_fixer_is_given_the_evidence_of_triage() {
    let rig = Rig::new().finding([bug(1)]).run();
    let [Job::Fix { evidence, .. }] = rig.jobs(On::Fix)[..] else { panic!("not one fix") };
    assert_eq!(evidence, "I looked.");
}

#[test]
fn a_commit_message_is_never_empty_and_has_no_control_characters() {
    for (summary, message) in
        [("Mend\u{1b}[2J it\n\nWhy.\0", "Mend[2J it\n\nWhy."), (" ", "Fix: w1")]
    {
        let mut rig = Rig::new().finding([bug(1)]).run_to(On::Fix);
        let start = rig.plan.brief.start.commit.clone();
        let mut files = rig.plan.repo.files(&start).clone();
        crate::repo::put(&mut files, "a.rs", 20, "new");
        let revision = rig.plan.repo.commit(files, Some(&start));
        let work = Some(AgentEdit { revision, changes: Vec::new(), reason_to_reject: None });
        let answer = Edit { status: EditStatus::Done, summary: summary.into() };
        let rig =
            rig.on(On::Fix, [Reply::Says(Output::Edit { answer, work, session: None })]).run();
        assert_eq!(rig.history().fixes[0].message, message);
    }
}
