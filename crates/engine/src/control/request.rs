//! What the user can ask of a loop.

use super::{Halt, Loop, Retries, RunState, Urgency};
use crate::machine::Resume;
use crate::{
    Action, Delivery, Failure, FindingId, Limits, Operation, Outcome, PromptEdit, Reason, Refresh,
    Resolution, State, Steer,
};

/// What `resume` and `edit` may change.
#[derive(Clone, Debug)]
pub struct SettingsChange {
    pub limits: Limits,
    pub rounds_left_today: u32,
    /// Set when `setup` or the check was replaced.
    pub commands: Option<Commands>,
}

/// Which of the project's commands a loop has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commands {
    pub has_setup: bool,
    pub has_check: bool,
}

/// A request that does not fit the loop's state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has not ended")]
    NotDone,
    #[error("it has already ended as {0}")]
    Ended(Outcome),
    #[error("it is not paused")]
    NotPaused,
    /// The request would be granted after `rlctl pause`.
    #[error("it is not paused")]
    MustPause,
    #[error("it is busy with another request")]
    Busy,
    #[error("it is another kind of loop")]
    WrongKind,
    #[error("it works in place, so its changes are in your folder already")]
    InPlace,
    #[error("it waits for your word on the protected paths")]
    Undecided,
    #[error("it has no edit that waits for your word")]
    NothingToResolve,
    #[error("it has no changes")]
    NoChanges,
    #[error("its changes have not been applied")]
    NotApplied,
    #[error("its fixes have been applied")]
    Applied,
    #[error("its fixes have been pushed")]
    Pushed,
    #[error("it has no finding {0}")]
    NoSuchFinding(FindingId),
    #[error("it has no fix for {0}")]
    NotFixed(FindingId),
    #[error("it has fixed {0}")]
    Fixed(FindingId),
}

/// A refusal may leave a request half done, so callers that combine requests do so on a clone.
impl Loop {
    /// Stops any errand too. A loop that has reached its end by itself keeps its outcome.
    pub fn cancel(&mut self) {
        self.operations.is_cancelled = self.operations.is_active();
        let running = self.pending().any(|step| step.action.is_run());
        match self.run_state {
            RunState::Halted(Halt::End(..)) => {}
            RunState::Halting(Halt::End(..), _) if !running || self.operations.is_active() => {}
            _ => {
                let halt = Halt::End(Outcome::Cancelled, Reason::CancelledByUser);
                self.run_state = RunState::Halting(halt, Urgency::Now);
            }
        }
    }

    /// Unless it is urgent, a prompt loop finishes its round first.
    pub fn pause(&mut self, urgency: Urgency) -> Result<(), Refusal> {
        if let RunState::Halted(Halt::End(outcome, _)) = self.run_state {
            return Err(Refusal::Ended(outcome));
        }
        if self.machine.is_mid_round()
            && urgency == Urgency::AfterRuns
            && self.run_state == RunState::Going
        {
            self.pausing = true;
        } else {
            self.halt(Halt::by_user(), urgency);
        }
        Ok(())
    }

    pub fn resume(
        &mut self,
        amendment: SettingsChange,
        word: Option<Resolution>,
    ) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        let must_be_idle =
            amendment.commands.is_some() && !self.machine.can_replace_commands_while_busy();
        match self.run_state {
            RunState::Halted(_) if self.is_busy() => return Err(Refusal::Busy),
            RunState::Halting(Halt::Pause(..), _) if must_be_idle => return Err(Refusal::Busy),
            RunState::Halted(_) | RunState::Halting(Halt::Pause(..), _) => {}
            RunState::Going if self.pausing || self.status().state == State::Waiting => {}
            RunState::Going | RunState::Halting(..) => return Err(Refusal::NotPaused),
        }
        let was_halted = matches!(self.run_state, RunState::Halted(_));
        let resume = Resume { resolution: word, pause: self.status().pause, was_halted };
        self.machine.resume(&mut self.history, resume)?;
        if was_halted {
            self.machine.forget_worktree();
        }
        self.amend(amendment);
        self.retries = Retries::default();
        self.history.has_dropped_fix = false;
        self.pausing = false;
        self.run_state = RunState::Going;
        Ok(())
    }

    /// Changes a loop without starting or stopping it.
    pub fn edit(&mut self, amendment: SettingsChange, rewrite: PromptEdit) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        let must_be_idle =
            amendment.commands.is_some() && !self.machine.can_replace_commands_while_busy();
        if self.operations.is_active() || (must_be_idle && self.is_busy()) {
            return Err(Refusal::MustPause);
        }
        let is_halted = matches!(self.run_state, RunState::Halted(_));
        self.machine.edit_prompts(&mut self.history, rewrite, is_halted)?;
        self.amend(amendment);
        self.rebrief();
        Ok(())
    }

    /// Has the next round told something as the user's own words.
    pub fn steer(&mut self, text: String) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        if !self.machine.accepts_steering() {
            return Err(Refusal::WrongKind);
        }
        self.history.steering.push(Steer { round: self.history.round() + 1, text });
        self.rebrief();
        Ok(())
    }

    /// Hands a paused loop's files to the user. What they change is taken in before any other step.
    pub fn attach(&mut self) -> Result<(), Refusal> {
        // First, so that a loop of another kind is refused for that, whatever its state.
        self.machine.attach()?;
        match self.run_state {
            RunState::Halted(Halt::End(outcome, _)) => return Err(Refusal::Ended(outcome)),
            RunState::Halted(_) if !self.is_busy() => {}
            _ => return Err(Refusal::MustPause),
        }
        self.holds_worktree = true;
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.machine.detach_action(&self.history).is_some()
    }

    /// Silences a finding until its code changes.
    pub fn dismiss(&mut self, id: FindingId, why: &str) -> Result<(), Refusal> {
        self.machine.dismiss(&mut self.history, id, why)?;
        self.update_outcome();
        Ok(())
    }

    /// Starts an operation on a loop that has ended, or that is paused if its kind allows that.
    pub fn request(&mut self, operation: Operation) -> Result<(), Refusal> {
        let RunState::Halted(halt) = &self.run_state else { return Err(Refusal::NotDone) };
        self.machine.allows(operation, matches!(halt, Halt::Pause(..)))?;
        if self.is_busy() {
            return Err(Refusal::Busy);
        }
        let (operations, context) = self.operations_in_context().ok_or(Refusal::NotDone)?;
        operations.request(operation, context)
    }

    /// Whether this very errand is under way. Whoever asks again can wait for the same result.
    pub fn is_doing(&self, operation: Operation) -> bool {
        self.is_busy() && self.operations.requested == Some(operation)
    }

    /// Replaces the record of what was applied with what git has found. Unless the deliveries
    /// `are_complete`, the next `apply` looks at all of the work again.
    pub fn correct_deliveries(&mut self, deliveries: Vec<Delivery>, are_complete: bool) {
        self.history.deliveries = deliveries;
        self.history.deliveries_are_incomplete = !are_complete;
    }

    /// How the requested errand went, once nothing is left of it.
    pub fn take_operation_result(&mut self) -> Option<Result<(), Failure>> {
        if self.pending.is_empty() { self.operations.take_result() } else { None }
    }

    fn refuse_if_over(&self) -> Result<(), Refusal> {
        match self.run_state {
            RunState::Halted(Halt::End(outcome, _)) if !outcome.can_resume() => {
                Err(Refusal::Ended(outcome))
            }
            _ => Ok(()),
        }
    }

    fn amend(&mut self, SettingsChange { limits, rounds_left_today, commands }: SettingsChange) {
        self.limits = limits;
        self.last_round_today = self.history.round().saturating_add(rounds_left_today);
        // A timer holds nothing, so its result need not be waited for. It is set anew.
        self.pending.retain(|_, pending| !pending.step.action.is_sleep());
        let Some(commands) = commands else { return };
        self.machine.replace_commands(&mut self.history, commands);
        for pending in self.pending.values_mut() {
            // Or the new command would be credited with the old one's result.
            pending.is_void = matches!(
                pending.step.action,
                Action::Setup { .. }
                    | Action::Check { .. }
                    | Action::Refresh { how: Refresh::Scripts, .. }
            );
        }
    }

    /// A run that is under way keeps what it was given.
    pub(super) fn rebrief(&mut self) {
        if !self.pending().any(|step| step.action.is_work()) {
            self.machine.update_prompt(&mut self.history);
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || self.operations.is_active()
    }
}
