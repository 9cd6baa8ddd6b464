//! The check and `setup` before any spend.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn red(plan: &mut Plan) {
    plan.edit(|files| crate::repo::put(files, "a.rs", 1, "BROKEN"));
}

#[test]
fn a_clean_branch_takes_one_check_and_one_round() {
    let rig = Rig::with(|plan| plan.brief.has_setup = true).run().converged();
    let steps: Vec<_> = rig.log.iter().map(|step| On::of(&step.action)).collect();
    let reviews = [On::DiffSizes, On::Review, On::Review, On::Read];
    assert_eq!(steps, [&[On::Setup, On::Check][..], &reviews, &[On::Release]].concat());
    assert_eq!((rig.history().round(), rig.history().check), (1, CheckStatus::Passed));
    assert_eq!(rig.engine.status().cost, Cost::exact(Usd::from_cents(2)));
}

#[test]
fn a_loop_with_no_check_says_so() {
    let rig = Rig::with(|plan| plan.brief.has_check = false).finding([bug(1)]).run();
    let rig = rig.ended(Outcome::Converged, "(no check was run)");
    assert_eq!((rig.count(On::Check), rig.history().check), (0, CheckStatus::Unchecked));
}

#[test]
fn a_failure_on_the_head_alone_is_the_first_finding_and_the_first_fix() {
    let rig = Rig::with(red).finding([rated(Severity::Critical, bug(1))]).run().converged();
    let finding = rig.found(F1);
    assert_eq!((finding.rule, finding.status), (Some(Rule::CheckFails), FindingStatus::Fixed));
    assert_eq!(finding.claim.body, "its output");
    let fixes: Vec<_> = rig.history().fixes.iter().map(|fix| (fix.finding, fix.proven)).collect();
    assert_eq!(fixes, [(F1, true), (F2, false)]);
    assert_eq!(rig.history().check, CheckStatus::Passed);
}

#[test]
fn nothing_is_fixed_on_top_of_a_check_that_stays_red() {
    let rig = Rig::with(red).finding([bug(1)]).always(On::Fix, writes(2, "no cure")).run();
    let rig = rig.ended(Outcome::Unresolved, "F1, F2");
    assert_has(&rig.found(F2).reason, "while the check fails");
    assert_eq!((rig.count(On::Fix), rig.history().fixes.len()), (2, 0));
}

#[test]
fn a_failure_on_both_pauses_before_any_spend() {
    for failure in [ran(false), fails(FailureKind::TimedOut)] {
        let rig = Rig::new().on(On::Check, vec![failure; 4]).run();
        let rig = rig.paused(Pause::CheckBroken, "on the branch and on its base");
        assert_eq!((rig.log.len(), rig.engine.status().cost), (4, Cost::ZERO));
        assert_eq!(rig.resume(|_| {}).run().converged().count(On::Check), 5);
    }
}

#[test]
fn a_broken_check_can_be_turned_off() {
    let rig = Rig::new().always(On::Check, ran(false)).run();
    rig.resume(|change| change.commands = new_check(false))
        .run()
        .ended(Outcome::Converged, "no check was run");
}

#[test]
fn a_failure_then_a_pass_is_flaky() {
    let rig = Rig::new().on(On::Check, [ran(false)]).run().converged();
    assert_eq!((rig.history().check, rig.statuses()), (CheckStatus::Flaky, vec![]));
    assert_has(&rig.notes(), "flaky");
}

#[test]
fn a_failed_setup_pauses() {
    let rig = Rig::with(|plan| plan.brief.has_setup = true).on(On::Setup, [ran(false)]).run();
    let rig = rig.paused(Pause::CheckBroken, "setup fails in the worktree:\nits output");
    assert_eq!(rig.log.len(), 1);
}

#[test]
fn a_check_that_cannot_start_says_nothing_of_the_code() {
    let rig = Rig::new().on(On::Check, [fails(FailureKind::Other)]).run();
    let rig = rig.ended(Outcome::Failed, "the cause");
    assert_eq!((rig.history().check, rig.statuses()), (CheckStatus::Pending, vec![]));
}

#[test]
fn dismissing_the_finding_does_not_make_a_red_check_converge() {
    let mut rig = Rig::with(red).run_to(On::Review);
    rig.engine.dismiss(F1, "known").unwrap();
    rig.run().ended(Outcome::Unresolved, "the check fails on");
}

#[test]
fn a_later_loop_closes_the_finding_once_the_check_passes() {
    let first = Rig::with(red).always(On::Fix, no_edit(EditStatus::Cannot)).run();
    let mend = |plan: &mut Plan| plan.edit(|files| crate::repo::put(files, "a.rs", 1, "mended"));
    let second = first.ended(Outcome::Unresolved, "F1").next_loop(mend).run().converged();
    assert_eq!(second.found(F1).reason, "the check passes now");
}

#[test]
fn a_fix_under_way_that_mends_a_new_check_closes_its_finding() {
    let mut rig = Rig::new().finding([bug(1)]).run_to(On::Commit);
    rig.engine.pause(Urgency::AfterRuns).unwrap();
    let rig = rig.run().resume(|change| change.commands = new_check(true));
    let rig = rig.on(On::Check, [ran(false), ran(false)]).run().converged();
    assert_eq!((rig.count(On::Fix), &*rig.found(F2).reason), (1, "the check passes now"));
    assert!(!rig.history().fixes[0].proven, "the check never failed for want of that fix");
}

#[test]
fn the_checks_own_finding_needs_no_triage_after_a_lost_checkpoint() {
    let rig = Rig::with(red).run_to(On::Fix).lose_checkpoint().run().converged();
    assert_eq!((rig.statuses(), rig.count(On::Triage)), (vec![FindingStatus::Fixed], 0));
}
