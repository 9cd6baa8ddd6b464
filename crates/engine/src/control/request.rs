//! What the user can ask of a loop.

use super::{Halt, Loop, Retries, RunState, Urgency};
use crate::machine::Resume;
use crate::{
    Action, Delivery, Failure, FindingId, Limits, Note, Operation, Outcome, PromptEdit, Reason,
    Refresh, Resolution, State, Steer,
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

/// Why a request is refused. The text follows "cannot VERB loop N: ".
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
    #[error("this kind of loop does not support that")]
    WrongKind,
    #[error("it works in place, so its changes are in your folder already")]
    InPlace,
    #[error("it is paused on protected files, which you have to accept or revert")]
    Undecided,
    #[error("it is not paused on a protected file, so there is nothing to accept or revert")]
    NothingToResolve,
    #[error("it has no changes")]
    NoChanges,
    #[error("its changes are committed already, so they cannot take a message")]
    AlreadyCommitted,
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
    #[error("{0} is fixed already")]
    AlreadyFixed(FindingId),
    #[error("the fix of {0} is part of the branch now")]
    OnBranch(FindingId),
    #[error("it was started with `--no-fix`")]
    FixingIsOff,
    #[error("it was discarded")]
    Discarded,
}

/// A refused request may leave the loop partly changed, so make requests on a clone and keep it
/// only if they succeed.
impl Loop {
    /// Also stops any operation, and `--follow`. A loop that has already reached its end keeps its
    /// outcome.
    pub fn cancel(&mut self) {
        self.history.is_following = false;
        self.operations.is_cancelled = self.operations.is_active();
        let running = self.pending().any(|step| step.action.runs_in_worktree());
        let has_reached_end = match self.run_state {
            _ if self.is_stopping_for_push() => false,
            RunState::Halted(Halt::End(..)) => true,
            RunState::Halting(Halt::End(..), _) => !running || self.operations.is_active(),
            _ => false,
        };
        if !has_reached_end {
            self.operations.drop_waiting_posts();
            let halt = Halt::End(Outcome::Cancelled, Reason::CancelledByUser);
            self.run_state = RunState::Halting(halt, Urgency::Now);
        }
    }

    /// Unless it is urgent, a prompt loop finishes its round first. A push is always finished.
    pub fn pause(&mut self, urgency: Urgency) -> Result<(), Refusal> {
        if let RunState::Halted(Halt::End(outcome, _)) = self.run_state {
            return Err(Refusal::Ended(outcome));
        }
        let finishes_round = self.machine.is_mid_round()
            && urgency == Urgency::AfterRuns
            && self.run_state == RunState::Active;
        if finishes_round || self.is_stopping_for_push() {
            self.pausing = true;
        } else {
            self.halt(Halt::by_user(), urgency);
        }
        Ok(())
    }

    pub fn resume(
        &mut self,
        change: SettingsChange,
        resolution: Option<Resolution>,
    ) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        let must_be_idle =
            change.commands.is_some() && !self.machine.can_replace_commands_while_busy();
        match self.run_state {
            RunState::Halted(_) if self.is_busy() => return Err(Refusal::Busy),
            RunState::Halting(Halt::Pause(..), _) if must_be_idle => return Err(Refusal::Busy),
            RunState::Halted(_) | RunState::Halting(Halt::Pause(..), _) => {}
            RunState::Active if self.pausing || self.status().state == State::Waiting => {}
            RunState::Active | RunState::Halting(..) => return Err(Refusal::NotPaused),
        }
        let was_halted = matches!(self.run_state, RunState::Halted(_));
        let resume = Resume { resolution, pause: self.status().pause, was_halted };
        self.machine.resume(&mut self.history, resume)?;
        if was_halted {
            self.machine.forget_worktree();
        }
        if self.is_between_passes() {
            self.renew_caps();
        }
        self.apply_change(change);
        self.retries = Retries::default();
        self.backups.hand_back(crate::Time::MAX);
        self.history.has_dropped_fix = false;
        self.pausing = false;
        self.run_state = RunState::Active;
        Ok(())
    }

    /// Changes a loop without starting or stopping it.
    pub fn edit(&mut self, change: SettingsChange, edit: PromptEdit) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        let must_be_idle =
            change.commands.is_some() && !self.machine.can_replace_commands_while_busy();
        if self.operations.is_active() || (must_be_idle && self.is_busy()) {
            return Err(Refusal::MustPause);
        }
        let is_halted = matches!(self.run_state, RunState::Halted(_));
        self.machine.edit_prompts(&mut self.history, edit, is_halted)?;
        self.apply_change(change);
        self.update_prompt();
        Ok(())
    }

    /// Sends a message from the user to the agent in the loop's next round.
    pub fn steer(&mut self, text: String) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        if !self.machine.accepts_steering() {
            return Err(Refusal::WrongKind);
        }
        self.history.steering.push(Steer { round: self.history.round() + 1, text });
        self.update_prompt();
        Ok(())
    }

    /// Lets the user work in a paused loop's files. Their edits are read before any other step
    /// runs.
    pub fn attach(&mut self) -> Result<(), Refusal> {
        // This comes first, so that a loop of another kind gets the same refusal in any state.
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

    /// Gives up the unapplied changes of a loop that has ended.
    pub fn discard(&mut self) -> Result<(), Refusal> {
        match self.run_state {
            RunState::Halted(Halt::End(..)) if self.is_busy() => return Err(Refusal::Busy),
            RunState::Halted(Halt::End(..)) => {}
            _ => return Err(Refusal::NotDone),
        }
        self.history.is_discarded = true;
        self.history.is_following = false;
        Ok(())
    }

    /// Starts an operation on a loop that has ended, or that is paused if its kind allows that.
    pub fn request(&mut self, operation: Operation) -> Result<(), Refusal> {
        let RunState::Halted(halt) = &self.run_state else { return Err(Refusal::NotDone) };
        self.machine.allows(operation, matches!(halt, Halt::Pause(..)))?;
        if self.history.is_discarded && operation != Operation::Undo {
            return Err(Refusal::Discarded);
        }
        if self.is_busy() {
            return Err(Refusal::Busy);
        }
        let (operations, context) = self.operations_in_context().ok_or(Refusal::NotDone)?;
        operations.request(operation, context)?;
        // Otherwise the next pass would put back what the user is taking off their branch.
        if operation == Operation::Undo && self.history.is_following && self.delivers_at_end() {
            self.operations.turn_off_delivery();
            self.history.note(Note::DeliveryTurnedOff);
        }
        Ok(())
    }

    /// Sets the message of the commit that an `apply` is about to make of a prompt loop's work.
    pub fn set_commit_message(&mut self, message: String) -> Result<(), Refusal> {
        self.machine.set_commit_message(&self.history, message)
    }

    /// Whether the loop applies or pushes its changes whenever it ends.
    pub fn delivers_at_end(&self) -> bool {
        self.operations.apply_at_end
    }

    /// Whether this operation is already under way, so that a repeated request can share its
    /// result.
    pub fn is_doing(&self, operation: Operation) -> bool {
        self.is_busy() && self.operations.requested == Some(operation)
    }

    /// Replaces the record of applied changes with what git shows. If `are_complete` is false, some
    /// are missing from the user's code, so the next `apply` starts from the loop's first commit.
    pub fn correct_deliveries(&mut self, deliveries: Vec<Delivery>, are_complete: bool) {
        self.history.deliveries = deliveries;
        self.history.deliveries_are_incomplete = !are_complete;
    }

    /// The result of the requested operation, once all of its steps have ended.
    pub fn take_operation_result(&mut self) -> Option<Result<(), Failure>> {
        if self.pending.is_empty() { self.operations.take_result() } else { None }
    }

    fn refuse_if_over(&self) -> Result<(), Refusal> {
        match self.run_state {
            _ if self.history.is_discarded => Err(Refusal::Discarded),
            _ if self.history.is_following => Ok(()),
            RunState::Halted(Halt::End(outcome, _)) if !outcome.can_resume() => {
                Err(Refusal::Ended(outcome))
            }
            _ => Ok(()),
        }
    }

    fn apply_change(
        &mut self,
        SettingsChange { limits, rounds_left_today, commands }: SettingsChange,
    ) {
        self.limits = self.pass_start.add_to(limits);
        self.last_round_allowed_today = self.history.round().saturating_add(rounds_left_today);
        // A timer can be dropped without waiting for its result. The next call of `next` sets a new
        // one.
        self.pending.retain(|_, pending| !pending.step.action.is_sleep());
        let Some(commands) = commands else { return };
        self.machine.replace_commands(&mut self.history, commands);
        for pending in self.pending.values_mut() {
            // Otherwise the old command's result would count for the new command.
            pending.is_obsolete = matches!(
                pending.step.action,
                Action::Setup { .. }
                    | Action::Check { .. }
                    | Action::Refresh { how: Refresh::Scripts, .. }
            );
        }
    }

    /// Passes on the user's latest prompt and messages, unless the agent is already running.
    pub(super) fn update_prompt(&mut self) {
        if !self.pending().any(|step| step.action.is_work()) {
            self.machine.update_prompt(&mut self.history);
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || self.operations.is_active()
    }
}
