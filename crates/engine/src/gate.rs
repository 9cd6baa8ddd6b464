//! The Stop gate's decision: whether an agent may end its turn.

use serde::{Deserialize, Serialize};

use crate::ledger::is_repeat;
use crate::{Claim, Sha};

/// What the gate remembers of one conversation. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// The blocks since a stop was last allowed.
    streak: u32,
    /// The findings that have blocked, and how often.
    raised: Vec<(Claim, u32)>,
    /// The objections that came with no finding.
    bare: u32,
    /// The blocks for want of a review.
    unreviewed: u32,
    /// The tree that could last not be reviewed, and how often that was tried.
    failed: Option<(Sha, u32)>,
    /// The tree that was last approved or let go.
    settled: Option<Sha>,
}

/// What came of reviewing the agent's work.
#[derive(Clone, Debug, PartialEq)]
pub enum GateVerdict {
    Approved,
    /// Not approved, with whatever findings were given.
    Objected(Vec<Claim>),
    Unreviewed {
        block: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateDecision {
    Allow,
    Block,
    /// There is cause to block, and the gate has done so often enough.
    GiveUp,
}

impl Gate {
    pub const MAX_REPEATS: u32 = 3;
    pub const MAX_STREAK: u32 = 5;

    pub fn is_settled(&self, tree: &Sha) -> bool {
        self.settled.as_ref() == Some(tree)
    }

    /// Whether reviews of this tree have failed too often to pay for another.
    pub fn has_given_up(&self, tree: &Sha) -> bool {
        self.failures(tree) >= Self::MAX_REPEATS
    }

    pub fn rule(&mut self, tree: &Sha, verdict: GateVerdict) -> GateDecision {
        let claims = match verdict {
            GateVerdict::Approved => {
                *self = Self { settled: Some(tree.clone()), ..Self::default() };
                return GateDecision::Allow;
            }
            GateVerdict::Unreviewed { block } => return self.go_without(tree, block),
            GateVerdict::Objected(claims) => claims,
        };
        self.unreviewed = 0;
        let known = |claim| self.raised.iter().position(|(known, _)| is_repeat(known, claim));
        let mut places: Vec<_> = claims.iter().map(known).collect();
        let times = |place: &Option<usize>| place.map_or(0, |place| self.raised[place].1);
        let fewest = places.iter().map(times).min().unwrap_or(self.bare);
        if fewest >= Self::MAX_REPEATS || self.streak >= Self::MAX_STREAK {
            self.streak = 0;
            self.settled = Some(tree.clone());
            return GateDecision::GiveUp;
        }

        self.streak += 1;
        self.bare += u32::from(claims.is_empty());
        let new = claims.into_iter().zip(&places).filter(|(_, place)| place.is_none());
        self.raised.extend(new.map(|(claim, _)| (claim, 1)));
        places.sort_unstable();
        places.dedup();
        places.into_iter().flatten().for_each(|place| self.raised[place].1 += 1);
        GateDecision::Block
    }

    fn go_without(&mut self, tree: &Sha, block: bool) -> GateDecision {
        self.failed = Some((tree.clone(), self.failures(tree).saturating_add(1)));
        if block && self.unreviewed < Self::MAX_REPEATS && self.streak < Self::MAX_STREAK {
            (self.unreviewed, self.streak) = (self.unreviewed + 1, self.streak + 1);
            return GateDecision::Block;
        }
        self.streak = 0;
        if block { GateDecision::GiveUp } else { GateDecision::Allow }
    }

    fn failures(&self, tree: &Sha) -> u32 {
        self.failed.as_ref().filter(|(failed, _)| failed == tree).map_or(0, |(_, times)| *times)
    }
}
