//! What the control layer and the operations need from a kind of loop.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::control::{Commands, ControlState, Halt};
use crate::fix::FixMachine;
use crate::prompt::PromptMachine;
use crate::review::ReviewMachine;
use crate::{
    Action, Failure, FindingId, FixConfig, History, Limits, Operation, Outcome, Output, Pause,
    PromptConfig, PromptEdit, Reason, Refusal, Resolution, ReviewConfig, Sha, Usd, Withheld,
};

/// The state machine of one kind of loop. The defaults are those of a loop that changes no files.
pub(crate) trait Machine {
    // Steps.

    /// The actions whose results the machine is waiting for, whether they have started or not.
    fn next(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt>;

    /// Takes the final result of one of those actions, after any retries.
    fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt>;

    /// Called for every try, including those that will be retried. The control layer uses the
    /// returned result to decide whether to retry.
    fn record_try(
        &mut self,
        _: &mut History,
        _: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Output, Failure> {
        output
    }

    /// Whether an agent's failed run is tried again, if need be after a wait.
    fn retries_agents(&self) -> bool {
        true
    }

    /// Money to keep for later runs. It is left out when spare budget is shared among the runs that
    /// start now.
    fn reserved_for_later(&self, _: &History, _: &ControlState<'_>) -> Usd {
        Usd::ZERO
    }

    /// What the machine waits for while its only step is an [`Action::Sleep`].
    fn reason_for_sleep(&self, history: &History) -> Reason {
        Reason::WaitingForNextRound { round: history.round() + 1 }
    }

    /// The worktree may have been replaced, so `setup` is due again.
    fn forget_worktree(&mut self) {}

    /// Called when the checkpoint could not be read, so that an unfinished round starts again with
    /// a new machine.
    fn restart_round(&mut self) {}

    /// Drops old entries from a history that has just been saved. Returns whether there were any.
    fn archive(&self, _: &mut History) -> bool {
        false
    }

    // Pausing and ending.

    /// Whether a pause that is not urgent should wait for the end of the round.
    fn is_mid_round(&self) -> bool {
        false
    }

    /// The pause to report in place of any other, because the user has to decide something.
    fn required_pause(&self) -> Option<Halt> {
        None
    }

    /// Adds last notes to the history of a loop that is ending.
    fn on_end(&self, _: &mut History) {}

    /// Works out the outcome again, after the user has dropped a fix or dismissed a finding.
    fn update_outcome(&self, _: &mut Halt, _: &History, _: &Limits) {}

    // The user's requests.

    fn resume(&mut self, _: &mut History, resume: Resume) -> Result<(), Refusal> {
        resume.resolution.map_or(Ok(()), |_| Err(Refusal::NothingToResolve))
    }

    fn edit_prompts(
        &mut self,
        _: &mut History,
        edit: PromptEdit,
        _is_halted: bool,
    ) -> Result<(), Refusal> {
        if edit == PromptEdit::default() { Ok(()) } else { Err(Refusal::WrongKind) }
    }

    /// Whether `setup` and the check may be replaced while steps are in flight.
    fn can_replace_commands_while_busy(&self) -> bool {
        true
    }

    fn replace_commands(&mut self, _: &mut History, _: Commands) {}

    fn accepts_steering(&self) -> bool {
        false
    }

    /// Gives the current round the user's latest prompt and messages. No agent is running.
    fn update_prompt(&self, _: &mut History) {}

    fn dismiss(&mut self, _: &mut History, _: FindingId, _why: &str) -> Result<(), Refusal> {
        Err(Refusal::WrongKind)
    }

    /// The user is about to work in the loop's files.
    fn attach(&mut self) -> Result<(), Refusal> {
        Err(Refusal::WrongKind)
    }

    /// After `rlctl attach`, the step that records the user's edits to the loop's files. It runs
    /// before any other step.
    fn detach_action(&self, _: &History) -> Option<Action> {
        None
    }

    // Operations.

    /// Refuses an operation that this kind of loop does not support. The loop is paused if
    /// `is_paused`, and has ended otherwise.
    fn allows(&self, _: Operation, is_paused: bool) -> Result<(), Refusal> {
        Err(if is_paused { Refusal::NotDone } else { Refusal::WrongKind })
    }

    /// Whether the loop's changes may be applied automatically to a branch that is at `tip`.
    fn may_apply_onto(&self, _tip: &Sha, _: &History) -> bool {
        true
    }

    /// Why the changes of a loop that ends this way may not be delivered automatically.
    fn reason_to_withhold(
        &self,
        outcome: Outcome,
        _: &History,
        _is_push: bool,
    ) -> Option<Withheld> {
        Some(Withheld::BadOutcome(outcome))
    }

    /// The commit that the changes to apply sit on. `applied` is the last head that was applied.
    fn apply_from(&self, _: &History, _applied: Option<&Sha>) -> Option<Sha> {
        None
    }

    /// Sets the message of the commit that [`Self::commit_action`] makes next.
    fn set_commit_message(&mut self, _: &History, _message: String) -> Result<(), Refusal> {
        Err(Refusal::AlreadyCommitted)
    }

    /// The next step in committing the head with the user's identity and hooks. `None` unless the
    /// head is one of rlctl's internal snapshot commits.
    fn commit_action(&self, _: &History) -> Option<Action> {
        None
    }

    /// Takes the result of a step from [`Self::commit_action`].
    fn record_commit(
        &mut self,
        _: &mut History,
        _: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        output.map(drop)
    }

    /// For the requests that only a fix loop takes, such as dropping a fix.
    fn as_fix(&mut self) -> Result<&mut FixMachine, Refusal> {
        Err(Refusal::WrongKind)
    }
}

/// How the user resumes a loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resume {
    pub resolution: Option<Resolution>,
    /// What the loop is paused for, if it is.
    pub pause: Option<Pause>,
    /// It had come to a stop, and was not just waiting or about to pause.
    pub was_halted: bool,
}

/// What a loop is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub enum LoopConfig {
    Fix(FixConfig),
    Review(ReviewConfig),
    /// The loop's [`History`] must have a `prompt_state`.
    Prompt(PromptConfig),
}

impl LoopConfig {
    pub(crate) fn applies_at_end(&self) -> bool {
        match self {
            Self::Fix(config) => config.apply,
            Self::Prompt(config) => config.apply,
            Self::Review(_) => false,
        }
    }
}

/// Any [`Machine`], in a form that can be saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum AnyMachine {
    Fix(Box<FixMachine>),
    Review(ReviewMachine),
    Prompt(Box<PromptMachine>),
}

impl AnyMachine {
    pub fn new(config: LoopConfig) -> Self {
        match config {
            LoopConfig::Fix(config) => Self::Fix(Box::new(FixMachine::new(config))),
            LoopConfig::Review(config) => Self::Review(ReviewMachine::new(config)),
            LoopConfig::Prompt(config) => Self::Prompt(Box::new(PromptMachine::new(config))),
        }
    }
}

impl Deref for AnyMachine {
    type Target = dyn Machine;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Fix(machine) => machine.as_ref(),
            Self::Review(machine) => machine,
            Self::Prompt(machine) => machine.as_ref(),
        }
    }
}

impl DerefMut for AnyMachine {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Fix(machine) => machine.as_mut(),
            Self::Review(machine) => machine,
            Self::Prompt(machine) => machine.as_mut(),
        }
    }
}
