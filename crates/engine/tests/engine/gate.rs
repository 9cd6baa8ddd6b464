//! The Stop gate: when it blocks an agent from finishing, and when it gives up.

use rlctl_engine::GateDecision::{Allow, Block, GiveUp};
use rlctl_engine::*;

use crate::replies::bug;

const BLOCKING_OUTAGE: GateVerdict = GateVerdict::Unreviewed { block: true };
const NON_BLOCKING_OUTAGE: GateVerdict = GateVerdict::Unreviewed { block: false };

fn tree() -> Sha {
    Sha::parse(&"a".repeat(40)).unwrap()
}

fn objects_to(bugs: &[u32]) -> GateVerdict {
    GateVerdict::Objected(bugs.iter().copied().map(bug).collect())
}

/// The gate's decision on each of these reviews of one tree.
fn decide(gate: &mut Gate, verdicts: impl IntoIterator<Item = GateVerdict>) -> Vec<GateDecision> {
    verdicts.into_iter().map(|verdict| gate.decide(&tree(), verdict)).collect()
}

#[test]
fn the_gate_gives_up_after_three_blocks_for_the_same_reason() {
    // (case, the verdict, whether the tree then counts as allowed)
    let cases = [
        ("the same findings", objects_to(&[1, 2]), true),
        ("an objection with no finding", objects_to(&[]), true),
        ("an outage", BLOCKING_OUTAGE, false),
    ];
    for (case, verdict, is_allowed) in cases {
        let mut gate = Gate::default();
        assert_eq!(decide(&mut gate, vec![verdict; 4]), [Block, Block, Block, GiveUp], "{case}");
        assert_eq!(gate.has_allowed(&tree()), is_allowed, "{case}");
    }
}

#[test]
fn the_gate_gives_up_once_after_five_blocks_for_new_findings() {
    let verdicts = (1..=7).map(|new_bug| objects_to(&[1, new_bug]));
    let decisions = decide(&mut Gate::default(), verdicts);
    assert_eq!(decisions, [Block, Block, Block, Block, Block, GiveUp, Block]);
}

#[test]
fn both_outages_and_objections_count_towards_the_five_blocks() {
    let verdicts = [
        BLOCKING_OUTAGE,
        objects_to(&[1]),
        BLOCKING_OUTAGE,
        objects_to(&[2]),
        BLOCKING_OUTAGE,
        BLOCKING_OUTAGE,
    ];
    let decisions = decide(&mut Gate::default(), verdicts);
    assert_eq!(decisions, [Block, Block, Block, Block, Block, GiveUp]);
}

#[test]
fn an_objection_after_three_outages_still_blocks() {
    let verdicts = [BLOCKING_OUTAGE, BLOCKING_OUTAGE, BLOCKING_OUTAGE, objects_to(&[])];
    assert_eq!(decide(&mut Gate::default(), verdicts), [Block; 4]);
}

#[test]
fn an_approval_resets_the_count_of_blocks() {
    let objection = || objects_to(&[1]);
    let verdicts = [objection(), objection(), objection(), GateVerdict::Approved, objection()];
    assert_eq!(decide(&mut Gate::default(), verdicts), [Block, Block, Block, Allow, Block]);
}

#[test]
fn an_approved_tree_is_remembered() {
    let mut gate = Gate::default();
    assert_eq!(gate.decide(&tree(), GateVerdict::Approved), Allow);
    assert!(gate.has_allowed(&tree()));
}

#[test]
fn a_tree_that_was_allowed_without_a_review_is_not_remembered() {
    let mut gate = Gate::default();
    assert_eq!(gate.decide(&tree(), NON_BLOCKING_OUTAGE), Allow);
    assert!(!gate.has_allowed(&tree()));
}

#[test]
fn the_gate_gives_up_on_one_tree_after_three_failed_reviews() {
    let other_tree = Sha::parse(&"b".repeat(40)).unwrap();
    let mut gate = Gate::default();
    for failures in 1..=3 {
        gate.decide(&tree(), NON_BLOCKING_OUTAGE);
        assert_eq!(gate.has_failed_too_often(&tree()), failures == 3, "{failures} failures");
        assert!(!gate.has_failed_too_often(&other_tree));
    }
}

#[test]
fn the_gate_recognizes_a_finding_by_its_title_or_by_its_place_and_text() {
    let cases = [
        ("the same title elsewhere", Claim { line: Some(90), ..bug(1) }, GiveUp),
        ("a similar title", Claim { title: "w1 again".into(), ..bug(1) }, GiveUp),
        ("another title", Claim { title: "another".into(), ..bug(1) }, Block),
    ];
    for (case, fourth_claim, expected) in cases {
        let mut gate = Gate::default();
        decide(&mut gate, vec![objects_to(&[1]); 3]);
        let decision = gate.decide(&tree(), GateVerdict::Objected(vec![fourth_claim]));
        assert_eq!(decision, expected, "{case}");
    }
}
