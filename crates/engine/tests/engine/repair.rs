//! One fix: what must hold before it counts, and what happens when it does not.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn failed_tries(harness: &FixHarness) -> Vec<Option<FailedTry>> {
    let failed_try = |step: &Step| match &step.action {
        Action::Agent { job: Job::Fix { failed_try, .. }, .. } => failed_try.clone(),
        _ => None,
    };
    harness.steps(StepKind::Fix).into_iter().map(failed_try).collect()
}

fn fixed(harness: &FixHarness) -> Vec<FindingId> {
    harness.history().fixes.iter().map(|fix| fix.finding).collect()
}

fn fix_a_medium_and_a_high_finding(harness: FixHarness) -> FixHarness {
    harness.review_finds([bug(1), rated(Severity::High, bug(2))]).run().assert_converged()
}

#[test]
fn fixes_are_committed_one_at_a_time_and_share_one_check() {
    use StepKind::{Accept, Check, Commit, Fix, Verify};
    let harness = fix_a_medium_and_a_high_finding(FixHarness::new());
    assert_eq!(
        harness.trace(&[Fix, Verify, Commit, Check, Accept]),
        [Check, Fix, Commit, Fix, Commit, Check, Accept]
    );
}

#[test]
fn a_verify_run_comes_between_each_fix_and_its_commit() {
    use StepKind::{Accept, Check, Commit, Fix, Verify};
    let harness = fix_a_medium_and_a_high_finding(FixHarness::verifying());
    assert_eq!(
        harness.trace(&[Fix, Verify, Commit, Check, Accept]),
        [Check, Fix, Verify, Commit, Fix, Verify, Commit, Check, Accept]
    );
}

#[test]
fn the_most_severe_finding_is_fixed_first() {
    assert_eq!(fixed(&fix_a_medium_and_a_high_finding(FixHarness::new())), [F2, F1]);
}

#[test]
fn a_fixed_finding_records_its_reviewed_commit_and_the_fixers_summary() {
    let harness = fix_a_medium_and_a_high_finding(FixHarness::new());
    assert_eq!(harness.finding(F1).commit.as_ref(), Some(&harness.history().head.commit));
    assert_eq!(harness.finding(F1).reason, "Fix F1");
    assert_eq!(harness.history().reviews_of_head(), 2);
}

#[test]
fn the_order_of_the_fixes_does_not_depend_on_which_triage_ends_first() {
    let mut harness = FixHarness::new()
        .review_finds([bug(1), rated(Severity::High, bug(2))])
        .run_to(StepKind::Triage);
    for step in harness.pending_steps().iter().rev() {
        harness.perform(step);
    }
    assert_eq!(fixed(&harness.run()), [F2, F1]);
}

#[test]
fn a_second_try_is_shown_the_first_and_what_a_hook_said_of_it() {
    let cases = [
        ("a hook refuses the commit", StepKind::Commit, hook_refuses(), Some("lint says no")),
        ("the verify run goes idle", StepKind::Verify, fails(FailureKind::Idle), None),
    ];
    for (case, kind, reply, output) in cases {
        let harness = FixHarness::verifying().review_finds([bug(1)]).on(kind, [reply]).run();
        let failed_try = failed_tries(&harness).remove(1).unwrap();
        assert_eq!(failed_try.output.as_deref(), output, "{case}");
        assert!(failed_try.work.is_some(), "{case}");
    }
}

#[test]
fn a_try_that_fails_gets_one_more_with_the_evidence_and_is_then_rolled_back() {
    let conflict = Reply::Says(Output::Committed(Committed::Conflict));
    let cases = [
        ("no edit", StepKind::Fix, no_edit(EditStatus::Done), "said done and changed nothing"),
        (
            "the fix run fails",
            StepKind::Fix,
            fails(FailureKind::TimedOut),
            "the fix run failed: the cause",
        ),
        ("tampering", StepKind::Fix, Reply::Tampers, "rolled back, because it disables a test"),
        ("a broken check", StepKind::Fix, writes(20, "BROKEN"), "the check fails with the fix"),
        (
            "verify refuses",
            StepKind::Verify,
            verification(false),
            "a verify run refused the fix: I traced it.",
        ),
        (
            "the verify run fails",
            StepKind::Verify,
            fails(FailureKind::ReadOnlyRunWrote),
            "the verify run failed",
        ),
        ("a hook refuses", StepKind::Commit, hook_refuses(), "git refused the commit"),
        (
            "the commit times out",
            StepKind::Commit,
            fails(FailureKind::TimedOut),
            "git refused the commit",
        ),
        ("a conflict", StepKind::Commit, conflict, "does not apply"),
    ];
    for (case, kind, reply, why) in cases {
        let once = FixHarness::verifying()
            .review_finds([bug(1)])
            .on(kind, [reply.clone()])
            .run()
            .assert_converged();
        let [None, Some(failed_try)] = &failed_tries(&once)[..] else {
            panic!("{case}: expected exactly one retry")
        };
        assert_has(&failed_try.why, why);
        assert_eq!(fixed(&once), [F1], "{case}");
        assert_eq!(once.line(20), "fixed F1", "{case}");

        let harness = FixHarness::verifying().review_finds([bug(1)]).always(kind, reply).run();
        let harness =
            harness.assert_ended(Outcome::Unresolved, "1 blocking finding left unfixed: F1");
        assert_has(&harness.finding(F1).reason, why);
        assert_eq!(harness.count(StepKind::Fix), 2, "{case}");
        assert_eq!(harness.count(StepKind::Accept), 0, "{case}");
        assert_eq!(harness.history().head, harness.plan.config.start, "{case}");
        assert_eq!(harness.finding(F1).commit, None, "{case}");
    }
}

#[test]
fn tampering_is_reported_and_never_reaches_the_check() {
    let harness =
        FixHarness::verifying().review_finds([bug(1)]).on(StepKind::Fix, [Reply::Tampers]).run();
    assert_has(&harness.notes(), "A fix run for F1 was rolled back, because it disables a test.");
    assert_eq!(harness.count(StepKind::Verify), 1);
    assert_eq!(harness.count(StepKind::Check), 2);
}

#[test]
fn a_fixer_that_gives_up_is_not_asked_again() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Fix, [no_edit(EditStatus::Cannot)])
        .run();
    let harness = harness.assert_ended(Outcome::Unresolved, "F1");
    assert_has(&harness.finding(F1).reason, "could not make the change: No way.");
    assert_eq!(harness.count(StepKind::Fix), 1);
}

#[test]
fn only_the_fix_that_breaks_the_check_is_rolled_back() {
    for culprit in 0..3 {
        let mut fixes = vec![Reply::Succeeds; 3];
        fixes[culprit] = writes(1, "BROKEN");
        let harness =
            FixHarness::new().review_finds([bug(1), bug(2), bug(3)]).on(StepKind::Fix, fixes);
        let harness = harness
            .always(StepKind::Fix, writes(2, "BROKEN"))
            .run()
            .assert_ended(Outcome::Unresolved, "1 b");
        let mut others = vec![F1, F2, F3];
        let culprit = others.remove(culprit);
        assert_eq!(fixed(&harness), others);
        assert_eq!(harness.count(StepKind::Fix), 4, "the good fixes are not paid for again");
        assert_has(&harness.finding(culprit).reason, "its output");
        assert_eq!(
            failed_tries(&harness)[3].as_ref().unwrap().output.as_deref(),
            Some("its output")
        );
        assert!(harness.plan.repo.passes(&harness.history().head.commit));
    }
}

#[test]
fn a_check_that_fails_once_does_not_cost_the_fix() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Check, [ran(true), ran(false)])
        .run()
        .assert_converged();
    assert_eq!(harness.count(StepKind::Fix), 1);
    assert_eq!(harness.history().check, CheckStatus::Flaky);
}

#[test]
fn the_check_runs_on_the_commit_as_a_hook_rewrote_it() {
    let harness = FixHarness::new()
        .review_finds([bug(1)])
        .on(StepKind::Commit, [Reply::Reformats])
        .run()
        .assert_converged();
    let head = harness.history().head.clone();
    assert_eq!(harness.plan.repo.files(&head.commit)["b.rs"][0], "formatted");
    assert_eq!(harness.steps(StepKind::Check)[1].action, Action::Check { at: head });
    assert_eq!(harness.count(StepKind::Fix), 1);
}

#[test]
fn a_hook_that_always_rewrites_the_commit_leaves_the_finding_unresolved() {
    let harness =
        FixHarness::new().review_finds([bug(1)]).always(StepKind::Commit, Reply::Reformats).run();
    assert_eq!(harness.assert_ended(Outcome::Unresolved, "F1").count(StepKind::Commit), 4);
}

#[test]
fn setup_runs_again_only_for_new_dependencies() {
    let lock = Reply::Edits(vec![(crate::repo::LOCKFILE, 1, "serde")]);
    let cases =
        [("the fix edits code", Reply::Succeeds, 1), ("the fix edits the lockfile", lock, 3)];
    for (case, fix, setups) in cases {
        let harness = FixHarness::with(|plan| plan.config.has_setup = true).review_finds([bug(1)]);
        assert_eq!(
            harness.on(StepKind::Fix, [fix]).run().assert_converged().count(StepKind::Setup),
            setups,
            "{case}"
        );
    }
}

fn resumed_sessions(harness: &FixHarness) -> Vec<Option<&str>> {
    let resumed = harness.jobs(StepKind::Fix).into_iter().map(|job| match job {
        Job::Fix { resume, .. } => resume.as_deref(),
        _ => None,
    });
    resumed.collect()
}

#[test]
fn the_fixes_of_one_round_continue_one_conversation() {
    let harness = FixHarness::new().round_finds([bug(1), bug(2), bug(3)]).round_finds([bug(4)]);
    let harness = harness.run().assert_converged();
    assert_eq!(
        resumed_sessions(&harness),
        [None, Some("session of F1"), Some("session of F2"), None]
    );
    assert_eq!(harness.history().fixes.len(), 4);
}

#[test]
fn a_conversation_that_cannot_be_continued_does_not_cost_a_try() {
    for kind in [FailureKind::Other, FailureKind::TooLong] {
        let fixes = [Reply::Succeeds, fails(kind), Reply::Tampers];
        let harness = FixHarness::new()
            .review_finds([bug(1), bug(2)])
            .on(StepKind::Fix, fixes)
            .run()
            .assert_converged();
        assert_eq!(
            resumed_sessions(&harness),
            [None, Some("session of F1"), None, Some("session of F2")]
        );
    }
}

#[test]
fn the_fixer_is_given_the_evidence_of_triage() {
    let harness = FixHarness::new().review_finds([bug(1)]).run();
    let [Job::Fix { evidence, .. }] = harness.jobs(StepKind::Fix)[..] else {
        panic!("not one fix")
    };
    assert_eq!(evidence, "I looked.");
}

#[test]
fn a_commit_message_is_always_printable_text() {
    let cases = [
        ("control characters are removed", "Mend\u{1b}[2J it\n\nWhy.\0", "Mend[2J it\n\nWhy."),
        ("a blank summary gives way to the title", " ", "Fix: w1"),
    ];
    for (case, summary, message) in cases {
        let mut harness = FixHarness::new().review_finds([bug(1)]).run_to(StepKind::Fix);
        let start = harness.plan.config.start.commit.clone();
        let mut files = harness.plan.repo.files(&start).clone();
        crate::repo::put(&mut files, "a.rs", 20, "new");
        let revision = harness.plan.repo.commit(files, Some(&start));
        let work = Some(AgentEdit { revision, changes: Vec::new(), reason_to_reject: None });
        let answer = Edit { status: EditStatus::Done, summary: summary.into() };
        let harness = harness
            .on(StepKind::Fix, [Reply::Says(Output::Edit { answer, work, session: None })])
            .run();
        assert_eq!(harness.history().fixes[0].message, message, "{case}");
    }
}
