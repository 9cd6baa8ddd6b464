//! Fixes that go nowhere.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn on_line(line: u32, n: u32) -> Reply {
    finds([Claim { line: Some(line), ..rated(Severity::High, bug(n)) }])
}

#[test]
fn fixes_that_undo_each_other_stall_and_count_as_unfixed() {
    let rig = Rig::with(|plan| plan.brief.apply = true).always(On::Triage, regression());
    let rig = rig.on(On::Review, [on_line(20, 1), clean(), on_line(20, 2)]);
    let rig = rig.on(On::Fix, [writes(20, "B"), writes(20, "a.rs 20")]).run();
    let mut rig = rig.ended(Outcome::Stalled, "fixes undo each other at a.rs:20");
    assert_eq!(rig.statuses(), [FindingStatus::Unresolved; 2]);
    assert_eq!(rig.count(On::Deliver), 0);
    assert_eq!(rig.engine.resume(rig.amendment(), None), Err(Refusal::Ended(Outcome::Stalled)));
}

#[test]
fn a_fix_from_before_the_circle_still_counts() {
    let rig = Rig::new().finding([bug(1), bug(2), bug(3)]);
    let rig = rig.on(On::Fix, [Reply::Usual, writes(40, "B"), writes(40, "a.rs 40")]).run();
    let statuses = rig.ended(Outcome::Stalled, "a.rs:40").statuses();
    assert_eq!(statuses[0], FindingStatus::Fixed);
    assert_eq!(statuses[1..], [FindingStatus::Unresolved; 2]);
}

#[test]
fn a_third_round_on_one_line_stalls_and_a_third_round_elsewhere_does_not() {
    for (line, outcome, reason) in [
        (20, Outcome::Stalled, "fixes reworked a.rs:20 in three rounds"),
        (21, Outcome::Converged, "nothing left to fix"),
    ] {
        let reviews = [on_line(20, 1), clean(), on_line(20, 2), clean(), on_line(line, 3)];
        let rig = Rig::new().on(On::Review, reviews).always(On::Triage, regression()).run();
        assert_eq!(rig.ended(outcome, reason).history().fixes.len(), 3);
    }
}

#[test]
fn fixes_that_leave_nothing_of_the_change_stall() {
    let rig = Rig::new().finding([bug(1)]).on(On::DiffSizes, [Reply::Usual, surveyed(0, &[])]);
    rig.run().ended(Outcome::Stalled, "no reviewable changes");
}
