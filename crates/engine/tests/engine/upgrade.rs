//! A loop that a released version left at any step goes on from that step.

use rlctl_engine::*;

use crate::rig::*;

/// One loop's checkpoint before each of its steps, as 0.1.0 wrote them. Never rewrite these.
const CHECKPOINTS: &str = include_str!("../fixtures/checkpoints-0.1.0.jsonl");
/// Every commit that those checkpoints name.
const REPO: &str = include_str!("../fixtures/repo-0.1.0.json");

#[test]
fn every_checkpoint_of_a_released_loop_opens_and_converges() {
    for (step, checkpoint) in CHECKPOINTS.lines().enumerate() {
        let mut rig = Rig::new();
        rig.plan.repo = serde_json::from_str(REPO).unwrap();
        rig.engine = serde_json::from_str(checkpoint)
            .unwrap_or_else(|error| panic!("step {step} does not open: {error}"));
        let before = rig.history().clone();

        let rig = rig.run().ended(Outcome::Converged, "2 reviews");
        assert!(rig.history().fixes.starts_with(&before.fixes), "step {step}");
        for finding in before.ledger.iter().filter(|finding| finding.status.blocks()) {
            assert_eq!(rig.found(finding.id).status, FindingStatus::Fixed, "step {step}");
        }
        assert!(rig.count(On::Verify) >= rig.count(On::Fix), "step {step} lost its verify runs");
    }
}
