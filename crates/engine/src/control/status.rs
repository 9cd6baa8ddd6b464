//! Works out the status that clients see.

use super::retry::RetryDelay;
use super::{Halt, Loop, RunState};
use crate::{Action, Reason, State, Status, Step};

impl Loop {
    pub fn status(&self) -> Status {
        let mut status = Status {
            state: State::Running,
            phase: None,
            outcome: None,
            pause: None,
            reason: None,
            waiting_until: None,
            cost: self.budget.spent,
            running_time: self.running_time,
        };
        let phase = self.pending().find_map(|step| step.action.phase());
        match &self.run_state {
            RunState::Active => match (self.retries.delay(), self.pending().next()) {
                (Some(RetryDelay { until, reason }), _) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason = Some(reason.clone());
                }
                (None, Some(Step { action: Action::Sleep { until }, .. })) if phase.is_none() => {
                    status.state = State::Waiting;
                    status.waiting_until = Some(*until);
                    status.reason = Some(self.machine.reason_for_sleep(&self.history));
                }
                _ => {
                    status.phase = phase;
                    status.reason = self.pausing.then_some(Reason::PausingAfterRound);
                }
            },
            RunState::Halting(halt, _) => {
                status.phase = phase;
                if let Halt::Pause(..) = halt {
                    status.reason = Some(Reason::PausingAfterRuns);
                }
            }
            RunState::Halted(Halt::Pause(pause, reason)) => {
                status.state = State::Paused;
                status.pause = Some(*pause);
                status.reason = Some(reason.clone());
            }
            RunState::Halted(Halt::End(outcome, reason)) => {
                status.state = State::Done;
                status.outcome = Some(*outcome);
                status.reason = Some(reason.clone());
            }
        }
        status
    }
}
