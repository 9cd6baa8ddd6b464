//! A `--follow` loop ends like any other, and is started again when its branch moves. Each such run,
//! from a start to an end, is a pass, and gets the loop's caps afresh. So do the commits that the
//! loop takes in during a pass.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Halt, Loop, Refusal, RunState, SettingsChange};
use crate::{FollowingEnd, Limits, Note, Usd};

/// What the loop had used when it last got its caps afresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PassStart {
    rounds: u32,
    spent: Usd,
    running_time: Duration,
}

impl PassStart {
    /// Turns the limits for one pass into limits on the loop's totals.
    pub fn add_to(self, limits: Limits) -> Limits {
        Limits {
            max_rounds: limits.max_rounds.saturating_add(self.rounds),
            max_cost: limits.max_cost + self.spent,
            max_time: limits.max_time.saturating_add(self.running_time),
            ..limits
        }
    }
}

impl Loop {
    /// Whether the loop follows its branch, and has nothing to do until that moves.
    pub fn is_between_passes(&self) -> bool {
        let has_ended = matches!(self.run_state, RunState::Halted(Halt::End(..)));
        self.history.is_following && has_ended && !self.is_busy()
    }

    /// Starts the next pass, whose first step catches up with the branch.
    pub fn begin_pass(&mut self, change: SettingsChange) -> Result<(), Refusal> {
        if !self.is_between_passes() {
            return Err(Refusal::Busy);
        }
        self.resume(change, None)
    }

    /// Counts a following loop's caps from now.
    pub(super) fn renew_caps(&mut self) {
        let now = PassStart {
            rounds: self.history.round(),
            spent: self.budget.spent.amount,
            running_time: self.running_time,
        };
        let used = PassStart {
            rounds: now.rounds.saturating_sub(self.pass_start.rounds),
            spent: now.spent - self.pass_start.spent,
            running_time: now.running_time.saturating_sub(self.pass_start.running_time),
        };
        self.limits = used.add_to(self.limits.clone());
        self.pass_start = now;
    }

    pub fn stop_following(&mut self, why: FollowingEnd) {
        self.history.is_following = false;
        self.history.note(Note::FollowingEnded { why });
    }

    /// The limits on the loop's totals, earlier passes included.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }
}
