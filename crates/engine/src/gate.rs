//! Decides whether an agent may end its turn. The agent's `Stop` hook asks, and each attempt to end
//! the turn is called a stop.

use serde::{Deserialize, Serialize};

use crate::ledger::is_repeat;
use crate::{Claim, Ledger, Outcome, Sha};

/// What the gate remembers of one conversation. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// How many stops have been blocked since one was last allowed.
    #[serde(rename = "streak")]
    blocks_in_a_row: u32,
    /// The findings that have blocked, and how often.
    #[serde(rename = "raised")]
    blocking_findings: Vec<(Claim, u32)>,
    /// How many stops were blocked by a review that gave no finding.
    #[serde(rename = "bare")]
    blocks_without_findings: u32,
    /// How many stops were blocked because the review failed.
    #[serde(rename = "unreviewed")]
    blocks_for_failed_review: u32,
    /// The last tree whose review failed, and how many times it has.
    failed: Option<(Sha, u32)>,
    /// The last tree that was approved, or on which the gate gave up.
    #[serde(rename = "settled")]
    allowed_tree: Option<Sha>,
}

/// The result of reviewing the agent's work.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GateVerdict {
    #[default]
    Approved,
    /// Not approved, with whatever findings were given.
    Objected(Vec<Claim>),
    /// The review failed. `block` says whether that should keep the agent from stopping.
    Unreviewed { block: bool },
}

impl GateVerdict {
    /// `None` if the review that ended with this outcome failed.
    pub fn of_review(outcome: Outcome, ledger: &Ledger) -> Option<Self> {
        // Cite the blocking findings. If there are none, cite the others, since they are why the
        // reviewer asked for changes.
        let has_blocking = ledger.iter().any(|finding| finding.status.blocks());
        let cited = ledger.iter().filter(|finding| finding.status.blocks() == has_blocking);
        match outcome {
            Outcome::Approved => Some(Self::Approved),
            Outcome::ChangesRequested | Outcome::Unresolved | Outcome::InvalidReviewEvidence => {
                Some(Self::Objected(cited.map(|finding| finding.claim.clone()).collect()))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateDecision {
    Allow,
    Block,
    /// The work is not approved, but the gate has blocked as often as it may, so it allows the
    /// stop.
    GiveUp,
}

impl Gate {
    pub const MAX_REPEATS: u32 = 3;
    pub const MAX_BLOCKS_IN_A_ROW: u32 = 5;

    pub fn has_allowed(&self, tree: &Sha) -> bool {
        self.allowed_tree.as_ref() == Some(tree)
    }

    /// Whether reviews of this tree have failed too often to pay for another.
    pub fn has_failed_too_often(&self, tree: &Sha) -> bool {
        self.failures(tree) >= Self::MAX_REPEATS
    }

    pub fn decide(&mut self, tree: &Sha, verdict: GateVerdict) -> GateDecision {
        let claims = match verdict {
            GateVerdict::Approved => {
                *self = Self { allowed_tree: Some(tree.clone()), ..Self::default() };
                return GateDecision::Allow;
            }
            GateVerdict::Unreviewed { block } => return self.decide_unreviewed(tree, block),
            GateVerdict::Objected(claims) => claims,
        };
        self.blocks_for_failed_review = 0;
        let known =
            |claim| self.blocking_findings.iter().position(|(known, _)| is_repeat(known, claim));
        let mut known_indexes: Vec<_> = claims.iter().map(known).collect();
        let count =
            |index: &Option<usize>| index.map_or(0, |index| self.blocking_findings[index].1);
        let lowest_block_count =
            known_indexes.iter().map(count).min().unwrap_or(self.blocks_without_findings);
        if lowest_block_count >= Self::MAX_REPEATS
            || self.blocks_in_a_row >= Self::MAX_BLOCKS_IN_A_ROW
        {
            self.blocks_in_a_row = 0;
            self.allowed_tree = Some(tree.clone());
            return GateDecision::GiveUp;
        }

        self.blocks_in_a_row += 1;
        self.blocks_without_findings += u32::from(claims.is_empty());
        let new = claims.into_iter().zip(&known_indexes).filter(|(_, index)| index.is_none());
        self.blocking_findings.extend(new.map(|(claim, _)| (claim, 1)));
        known_indexes.sort_unstable();
        known_indexes.dedup();
        known_indexes.into_iter().flatten().for_each(|index| self.blocking_findings[index].1 += 1);
        GateDecision::Block
    }

    fn decide_unreviewed(&mut self, tree: &Sha, block: bool) -> GateDecision {
        self.failed = Some((tree.clone(), self.failures(tree).saturating_add(1)));
        if block
            && self.blocks_for_failed_review < Self::MAX_REPEATS
            && self.blocks_in_a_row < Self::MAX_BLOCKS_IN_A_ROW
        {
            self.blocks_for_failed_review += 1;
            self.blocks_in_a_row += 1;
            return GateDecision::Block;
        }
        self.blocks_in_a_row = 0;
        if block { GateDecision::GiveUp } else { GateDecision::Allow }
    }

    fn failures(&self, tree: &Sha) -> u32 {
        self.failed.as_ref().filter(|(failed, _)| failed == tree).map_or(0, |(_, count)| *count)
    }
}
