//! A loop that a released version left at any step goes on from that step.

use rlctl_engine::*;

use crate::fix_harness::*;

/// One loop's checkpoint before each of its steps, as 0.1.0 wrote them. Never rewrite these.
const CHECKPOINTS: &str = include_str!("../fixtures/checkpoints-0.1.0.jsonl");
/// Every commit that those checkpoints name.
const REPO: &str = include_str!("../fixtures/repo-0.1.0.json");

#[test]
fn every_checkpoint_of_a_released_loop_opens_and_converges() {
    for (step, checkpoint) in CHECKPOINTS.lines().enumerate() {
        let mut harness = FixHarness::new();
        harness.plan.repo = serde_json::from_str(REPO).unwrap();
        harness.engine = serde_json::from_str(checkpoint)
            .unwrap_or_else(|error| panic!("step {step} does not open: {error}"));
        let before = harness.history().clone();

        let harness = harness.run().assert_ended(Outcome::Converged, "2 reviews");
        assert!(harness.history().fixes.starts_with(&before.fixes), "step {step}");
        for finding in before.ledger.iter().filter(|finding| finding.status.blocks()) {
            assert_eq!(harness.finding(finding.id).status, FindingStatus::Fixed, "step {step}");
        }
        assert!(
            harness.count(StepKind::Verify) >= harness.count(StepKind::Fix),
            "step {step} lost its verify runs"
        );
    }
}
