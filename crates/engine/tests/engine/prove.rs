//! `--prove`: a test that fails first, then a fix that makes it pass.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn proving() -> FixHarness {
    FixHarness::with(|plan| plan.config.mode = Mode::Prove).review_finds([bug(1)])
}

#[test]
fn a_proven_fix_lands_with_its_test_in_one_commit() {
    let harness = proving().run().assert_converged();
    let steps = [
        StepKind::Check,
        StepKind::Reproduce,
        StepKind::Check,
        StepKind::Check,
        StepKind::Fix,
        StepKind::Commit,
        StepKind::Check,
    ];
    assert_eq!(harness.trace(&steps), steps);
    let [fix] = &harness.history().fixes[..] else { panic!("not one fix") };
    assert!(fix.proven);
    assert_eq!(harness.plan.repo.files(&fix.revision.commit)["tests/F1"], ["needs fixed F1"]);
}

#[test]
fn each_fix_is_checked_before_the_next_test_is_written() {
    let harness = proving().review_finds([bug(2)]).run().assert_converged();
    let steps = [StepKind::Reproduce, StepKind::Accept, StepKind::Reproduce, StepKind::Accept];
    assert_eq!(harness.trace(&steps), steps);
}

#[test]
fn what_cannot_be_reproduced_stays_unresolved_and_is_not_edited() {
    let cases = [
        (
            "the test passes",
            Reply::Edits(vec![("tests/F1", 1, "passes")]),
            2,
            "the check passes with the new test",
        ),
        ("no edit", no_edit(EditStatus::Done), 2, "changed nothing"),
        ("the agent gives up", no_edit(EditStatus::Cannot), 1, "No way."),
        ("tampering", Reply::Tampers, 2, "it disables a test"),
        ("the run fails", fails(FailureKind::Idle), 2, "the cause"),
    ];
    for (case, reply, tries, why) in cases {
        let harness = proving()
            .always(StepKind::Reproduce, reply)
            .run()
            .assert_ended(Outcome::Unresolved, "F1");
        assert_has(&harness.finding(F1).reason, "it could not be reproduced");
        assert_has(&harness.finding(F1).reason, why);
        assert_eq!(harness.count(StepKind::Reproduce), tries, "{case}");
        assert_eq!(harness.count(StepKind::Fix), 0, "{case}");
    }
}

#[test]
fn a_test_that_fails_only_once_proves_nothing() {
    let harness = proving().on(StepKind::Check, [ran(true), ran(false), ran(true)]).run();
    assert_has(
        &harness.assert_ended(Outcome::Unresolved, "F1").finding(F1).reason,
        "it failed, then passed",
    );
}

#[test]
fn the_fix_must_pass_the_test_and_leave_it_alone() {
    let cases = [
        (
            "it rewrites the test",
            Reply::Edits(vec![("tests/F1", 1, "passes")]),
            "it changed the test in tests/F1",
        ),
        (
            "it extends the test",
            Reply::Edits(vec![("tests/F1", 2, "fixed F1")]),
            "it changed the test in tests/F1",
        ),
        (
            "it edits another test",
            Reply::Edits(vec![("tests/other", 1, "fixed F1")]),
            "it changed nothing but tests",
        ),
        ("it does not work", writes(20, "still broken"), "the check fails with the fix"),
    ];
    for (case, reply, why) in cases {
        let harness =
            proving().always(StepKind::Fix, reply).run().assert_ended(Outcome::Unresolved, "F1");
        assert_has(&harness.finding(F1).reason, why);
        assert_eq!(harness.count(StepKind::Reproduce), 1, "{case}");
        assert_eq!(harness.count(StepKind::Fix), 2, "{case}");
        assert_eq!(harness.history().head, harness.plan.config.start, "{case}");
    }
}

#[test]
fn with_no_check_nothing_can_be_proven() {
    let harness = FixHarness::with(|plan| {
        plan.config.mode = Mode::Prove;
        plan.config.has_check = false;
    });
    let harness = harness.review_finds([bug(1)]).run().assert_ended(Outcome::Unresolved, "F1");
    assert_has(&harness.finding(F1).reason, "without a working check");
    assert_eq!(harness.count(StepKind::Reproduce), 0);
}

#[test]
fn a_proof_does_not_outlive_the_check_that_gave_it() {
    for has_check in [false, true] {
        let mut harness = proving().run_to(StepKind::Fix);
        harness.engine.pause(Urgency::AfterRuns).unwrap();
        let harness = harness.run().resume(|change| change.commands = new_check(has_check));
        let harness = harness
            .always(StepKind::Check, ran(true))
            .run()
            .assert_ended(Outcome::Unresolved, "F1");
        assert_eq!(harness.history().fixes, []);
    }
}

#[test]
fn a_fix_in_the_same_file_as_its_test_counts_only_in_code_away_from_the_test() {
    // (case, the test's file and line, the fix's file and line, whether the fix is proven)
    let cases = [
        ("far from an inline test", ("a.rs", 111), ("a.rs", 20), true),
        ("just after an inline test", ("a.rs", 111), ("a.rs", 112), false),
        ("just before an inline test", ("a.rs", 111), ("a.rs", 110), false),
        ("in the file that the test created", ("new.rs", 1), ("new.rs", 2), false),
        ("in a file of tests", ("test_old.py", 10), ("test_old.py", 1), false),
    ];
    for (case, (test, at), (fix, line), proven) in cases {
        let harness = FixHarness::with(|plan| {
            plan.config.mode = Mode::Prove;
            plan.edit(|files| {
                files.insert("test_old.py".into(), vec!["old".into(); 9]);
            });
        });
        let harness = harness
            .review_finds([bug(1)])
            .always(StepKind::Reproduce, Reply::Edits(vec![(test, at, "needs fixed")]));
        let harness = harness
            .always(StepKind::Fix, Reply::Edits(vec![(fix, line, "fixed"), ("b.rs", 1, "more")]))
            .run();
        assert_eq!(harness.history().fixes.len(), usize::from(proven), "{case}");
        assert_eq!(harness.finding(F1).reason.contains("it changed the test"), !proven, "{case}");
    }
}

#[test]
fn a_fix_may_be_in_another_file_than_its_finding() {
    let harness = proving().on(StepKind::Fix, [Reply::Edits(vec![("b.rs", 1, "fixed F1")])]).run();
    assert_eq!(harness.assert_converged().count(StepKind::Fix), 1);
}
