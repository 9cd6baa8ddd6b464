//! `--prove`: a test that fails first, then a fix that makes it pass.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn proving() -> Rig {
    Rig::with(|plan| plan.brief.mode = Mode::Prove).finding([bug(1)])
}

#[test]
fn a_proven_fix_lands_with_its_test_in_one_commit() {
    let rig = proving().run().converged();
    let steps = [On::Check, On::Reproduce, On::Check, On::Check, On::Fix, On::Commit, On::Check];
    assert_eq!(rig.trace(&steps), steps);
    let [fix] = &rig.history().fixes[..] else { panic!("not one fix") };
    assert!(fix.proven);
    assert_eq!(rig.plan.repo.files(&fix.revision.commit)["tests/F1"], ["needs fixed F1"]);
}

#[test]
fn each_fix_is_checked_before_the_next_test_is_written() {
    let rig = proving().finding([bug(2)]).run().converged();
    let steps = [On::Reproduce, On::Accept, On::Reproduce, On::Accept];
    assert_eq!(rig.trace(&steps), steps);
}

#[test]
fn what_cannot_be_reproduced_stays_unresolved_and_is_not_edited() {
    let cases = [
        (Reply::Edits(vec![("tests/F1", 1, "passes")]), 2, "the check passes with the new test"),
        (no_edit(EditStatus::Done), 2, "changed nothing"),
        (no_edit(EditStatus::Cannot), 1, "No way."),
        (Reply::Tampers, 2, "it disables a test"),
        (fails(FailureKind::Idle), 2, "the cause"),
    ];
    for (reply, tries, why) in cases {
        let rig = proving().always(On::Reproduce, reply).run().ended(Outcome::Unresolved, "F1");
        assert_has(&rig.found(F1).reason, "it could not be reproduced");
        assert_has(&rig.found(F1).reason, why);
        assert_eq!((rig.count(On::Reproduce), rig.count(On::Fix)), (tries, 0), "{why}");
    }
}

#[test]
fn a_test_that_fails_only_once_proves_nothing() {
    let rig = proving().on(On::Check, [ran(true), ran(false), ran(true)]).run();
    assert_has(&rig.ended(Outcome::Unresolved, "F1").found(F1).reason, "it failed, then passed");
}

#[test]
fn the_fix_must_pass_the_test_and_leave_it_alone() {
    let cases = [
        (Reply::Edits(vec![("tests/F1", 1, "passes")]), "it changed the test in tests/F1"),
        (Reply::Edits(vec![("tests/F1", 2, "fixed F1")]), "it changed the test in tests/F1"),
        (Reply::Edits(vec![("tests/other", 1, "fixed F1")]), "it changed nothing but tests"),
        (writes(20, "no cure"), "the check fails with the fix"),
    ];
    for (reply, why) in cases {
        let rig = proving().always(On::Fix, reply).run().ended(Outcome::Unresolved, "F1");
        assert_has(&rig.found(F1).reason, why);
        assert_eq!((rig.count(On::Reproduce), rig.count(On::Fix)), (1, 2));
        assert_eq!(rig.history().head, rig.plan.brief.start);
    }
}

#[test]
fn with_no_check_nothing_can_be_proven() {
    let rig = Rig::with(|plan| (plan.brief.mode, plan.brief.has_check) = (Mode::Prove, false));
    let rig = rig.finding([bug(1)]).run().ended(Outcome::Unresolved, "F1");
    assert_has(&rig.found(F1).reason, "with no check");
    assert_eq!(rig.count(On::Reproduce), 0);
}

#[test]
fn a_proof_does_not_outlive_the_check_that_gave_it() {
    for has_check in [false, true] {
        let mut rig = proving().run_to(On::Fix);
        rig.engine.pause(Urgency::AfterRuns).unwrap();
        let rig = rig.run().resume(|change| change.commands = new_check(has_check));
        let rig = rig.always(On::Check, ran(true)).run().ended(Outcome::Unresolved, "F1");
        assert_eq!(rig.history().fixes, []);
    }
}

#[test]
fn a_test_may_share_a_file_only_with_code_and_the_fix_must_keep_away_from_it() {
    // Where the test goes, where the fix goes, and whether that is a proof.
    let cases = [
        (("a.rs", 111), ("a.rs", 20), true),
        (("a.rs", 111), ("a.rs", 112), false),
        (("a.rs", 111), ("a.rs", 110), false),
        (("new.rs", 1), ("new.rs", 2), false),
        (("test_old.py", 10), ("test_old.py", 1), false),
    ];
    for ((test, at), (fix, line), proven) in cases {
        let rig = Rig::with(|plan| {
            plan.brief.mode = Mode::Prove;
            plan.edit(|files| drop(files.insert("test_old.py".into(), vec!["old".into(); 9])));
        });
        let rig =
            rig.finding([bug(1)]).always(On::Reproduce, Reply::Edits(vec![(test, at, "needs it")]));
        let rig =
            rig.always(On::Fix, Reply::Edits(vec![(fix, line, "it"), ("b.rs", 1, "more")])).run();
        assert_eq!(rig.history().fixes.len(), usize::from(proven), "{fix}:{line}");
        assert_eq!(rig.found(F1).reason.contains("it changed the test"), !proven, "{fix}:{line}");
    }
}

#[test]
fn a_fix_may_be_in_another_file_than_its_finding() {
    let rig = proving().on(On::Fix, [Reply::Edits(vec![("b.rs", 1, "fixed F1")])]).run();
    assert_eq!(rig.converged().count(On::Fix), 1);
}
