//! What agent runs are expected to cost, before a loop has seen any of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Role, Usd};

/// A loop's budget should cover this many fixes in addition to its reviews.
pub const RESERVED_FIXES: u32 = 3;

/// The rate of each agent that fills a role, in the order in which the role lists them.
pub type Rates = BTreeMap<Role, Vec<Rate>>;

/// The expected cost of one agent's run in one role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    /// For all that does not depend on the diff: instructions, files read and the answer.
    pub base: Usd,
    /// For each KiB of diff in the prompt.
    pub per_kib: Usd,
    pub basis: Basis,
}

/// Where a rate comes from, which tells how much cheaper a run could turn out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    EarlierRuns,
    /// The model's published price. The lowest estimate is the full cost of the diff plus half of
    /// `base`.
    ListPrice,
    /// Nothing is known of the real cost, so this is never a reason not to start a run.
    Guess,
}

impl Rate {
    /// For a loop that has no rate for a role.
    pub(crate) const UNKNOWN: Self =
        Self { base: Usd::from_cents(10), per_kib: Usd::ZERO, basis: Basis::Guess };

    pub fn cost(self, diff_bytes: u64) -> Usd {
        self.base + self.per_kib * u32::try_from(diff_bytes / 1024).unwrap_or(u32::MAX)
    }
}
