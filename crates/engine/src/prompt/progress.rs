//! Tells a round that gets somewhere from one that only returns to an earlier state.

use std::collections::VecDeque;
use std::hash::Hasher;

use fnv::FnvHasher;
use serde::{Deserialize, Serialize};

/// Few enough that a round's cost does not grow with the loop's length.
const REMEMBERED: usize = 20;

/// The hashes of the latest different values of something.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen(VecDeque<u64>);

impl Seen {
    /// Remembers `value`. Returns whether it differs from all earlier ones, of which there must be
    /// at least one.
    pub fn add_if_new(&mut self, value: &str) -> bool {
        let mut hasher = FnvHasher::default();
        hasher.write(value.as_bytes());
        let hash = hasher.finish();
        if self.0.contains(&hash) {
            return false;
        }
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(hash);
        self.0.len() > 1
    }
}
