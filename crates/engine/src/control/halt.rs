//! How a loop comes to a pause or an end.

use serde::{Deserialize, Serialize};

use super::Loop;
use crate::operation::{Context, Operations};
use crate::{Action, Failure, History, LeftOutReason, Note, Outcome, Pause, Reason};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum RunState {
    #[serde(rename = "Going")]
    Active,
    /// The loop is about to pause or end, and waits for the steps in flight.
    Halting(Halt, Urgency),
    Halted(Halt),
}

/// Why a loop does not go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Halt {
    Pause(Pause, Reason),
    End(Outcome, Reason),
}

impl Halt {
    pub fn by_user() -> Self {
        Self::Pause(Pause::User, Reason::PausedByUser)
    }

    pub fn failed(failure: Failure) -> Self {
        Self::End(Outcome::Failed, Reason::StepFailed { failure })
    }

    pub fn internal_error(what: &str) -> Self {
        Self::End(Outcome::Failed, Reason::InternalError { what: what.into() })
    }

    /// Ends the loop as unresolved if the last review skipped any file as too large. Otherwise
    /// `None`.
    pub fn too_large(history: &History) -> Option<Self> {
        let files =
            history.left_out.iter().filter(|file| file.why == LeftOutReason::TooLarge).count();
        (files > 0).then_some(Self::End(Outcome::Unresolved, Reason::FilesTooLarge { files }))
    }

    /// Has the head applied and pushed, with all the guards of a loop's end. If that succeeds the
    /// loop goes on, and otherwise this is how it ends.
    pub fn for_push() -> Self {
        Self::End(Outcome::Failed, Reason::HeadNotPushed)
    }

    pub fn is_for_push(&self) -> bool {
        matches!(self, Self::End(_, Reason::HeadNotPushed))
    }

    pub(super) fn time_cap() -> Self {
        Self::End(Outcome::TimeCap, Reason::OutOfTime)
    }
}

/// What happens to the steps in flight when a loop is about to pause or end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Urgency {
    /// Runs that have started may finish, since they are paid for. Timers and queued runs stop.
    AfterRuns,
    Now,
}

impl Loop {
    pub(super) fn update_outcome(&mut self) {
        if let RunState::Halting(halt, _) | RunState::Halted(halt) = &mut self.run_state {
            self.machine.update_outcome(halt, &self.history, &self.limits);
        }
    }

    pub(super) fn is_stopping_for_push(&self) -> bool {
        matches!(&self.run_state, RunState::Halting(halt, _) if halt.is_for_push())
    }

    /// The operations and what they work on, unless the loop is still going.
    pub(super) fn operations_in_context(&mut self) -> Option<(&mut Operations, Context<'_>)> {
        let (RunState::Halting(halt, _) | RunState::Halted(halt)) = &self.run_state else {
            return None;
        };
        let context = Context { machine: &mut *self.machine, history: &mut self.history, halt };
        Some((&mut self.operations, context))
    }

    /// Begins to pause or end the loop. If it is already doing so, the first reason is kept, except
    /// that an end replaces a pause.
    pub(super) fn halt(&mut self, halt: Halt, urgency: Urgency) {
        match &mut self.run_state {
            RunState::Active => self.run_state = RunState::Halting(halt, urgency),
            RunState::Halting(first, current_urgency) => {
                if matches!((&*first, &halt), (Halt::Pause(..), Halt::End(..))) {
                    *first = halt;
                }
                *current_urgency = urgency.max(*current_urgency);
            }
            RunState::Halted(_) => {}
        }
    }

    /// Called when no step is in flight. Runs the operations, releases the worktree, and only then
    /// marks the loop as paused or ended.
    pub(super) fn finish_stopping(&mut self) {
        let (RunState::Halting(halt, _) | RunState::Halted(halt)) = self.run_state.clone() else {
            return;
        };
        let is_end = matches!(halt, Halt::End(..));
        if let Some(action) = self.machine.detach_action(&self.history)
            && (is_end || self.operations.is_active())
        {
            return self.issue(action);
        }
        if let RunState::Halting(Halt::End(..), _) = self.run_state {
            self.machine.on_end(&mut self.history);
            self.operations.on_end(&halt, &*self.machine, &mut self.history);
            let has_unsent_message =
                self.history.steering.iter().any(|steer| steer.round > self.history.round());
            if has_unsent_message && !self.history.is_following && !halt.is_for_push() {
                self.history.note(Note::MessageNotDelivered);
            }
        }
        if let Some((operations, context)) = self.operations_in_context()
            && let Some(action) = operations.next(context)
        {
            return self.issue(action);
        }
        if self.is_stopping_for_push() && self.history.is_pushed() {
            self.operations.on_stopped();
            self.run_state = RunState::Active;
            if self.pausing {
                self.halt(Halt::by_user(), Urgency::AfterRuns);
                self.finish_stopping();
            }
            return;
        }
        if is_end && self.holds_worktree {
            return self.issue(Action::Release);
        }
        self.operations.on_stopped();
        self.pausing = false;
        self.run_state = RunState::Halted(match halt {
            Halt::End(..) | Halt::Pause(Pause::ProtectedPath, _) => halt,
            Halt::Pause(..) => self.machine.required_pause().unwrap_or(halt),
        });
    }
}
