//! The machines, behind the few calls that the control layer makes.

use serde::{Deserialize, Serialize};

use crate::control::{Allowance, Commands, Halt};
use crate::fix::FixMachine;
use crate::prompt::PromptMachine;
use crate::review::ReviewMachine;
use crate::{Action, Book, Failure, FixBrief, Output, Pause, PromptBrief, ReviewBrief, Usd};

/// What a loop is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Brief {
    Fix(FixBrief),
    Review(ReviewBrief),
    /// The book must have an agenda.
    Prompt(PromptBrief),
}

impl Brief {
    pub(crate) fn applies_at_end(&self) -> bool {
        matches!(
            self,
            Self::Fix(FixBrief { apply: true, .. }) | Self::Prompt(PromptBrief { apply: true, .. })
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Machine {
    Fix(Box<FixMachine>),
    Review(ReviewMachine),
    Prompt(Box<PromptMachine>),
}

impl Machine {
    pub fn new(brief: Brief) -> Self {
        match brief {
            Brief::Fix(brief) => Self::Fix(Box::new(FixMachine::new(brief))),
            Brief::Review(brief) => Self::Review(ReviewMachine::new(brief)),
            Brief::Prompt(brief) => Self::Prompt(Box::new(PromptMachine::new(brief))),
        }
    }

    /// The actions that the machine is waiting for, started or not.
    pub fn next(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        match self {
            Self::Fix(machine) => machine.next(book, allowance),
            Self::Review(machine) => machine.next(book, allowance),
            Self::Prompt(machine) => machine.next(book, allowance),
        }
    }

    pub fn record(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        match self {
            Self::Fix(machine) => machine.record(book, action, output),
            Self::Review(machine) => machine.record(book, action, output),
            Self::Prompt(machine) => machine.record(book, action, output),
        }
    }

    /// Whether a failed run is worth a wait or another try. A review's caller is waiting, and it
    /// has its own one fallback.
    pub fn is_patient(&self) -> bool {
        !matches!(self, Self::Review(_))
    }

    /// The money that the runs now wanted must leave for later ones.
    pub fn kept_for_later(&self, book: &Book, allowance: &Allowance<'_>) -> Usd {
        match self {
            Self::Fix(machine) => machine.kept_for_later(book, allowance),
            Self::Review(_) | Self::Prompt(_) => Usd::ZERO,
        }
    }

    pub fn forget_worktree(&mut self) {
        match self {
            Self::Fix(machine) => machine.forget_worktree(),
            Self::Prompt(machine) => machine.forget_worktree(),
            Self::Review(_) => {}
        }
    }

    pub fn resume(&mut self) {
        match self {
            Self::Fix(machine) => machine.resume(),
            Self::Prompt(machine) => machine.resume(),
            Self::Review(_) => {}
        }
    }

    pub fn replace_commands(&mut self, book: &mut Book, commands: Commands) {
        match self {
            Self::Fix(machine) => machine.replace_commands(book, commands),
            Self::Prompt(machine) => machine.replace_commands(book, commands),
            Self::Review(_) => {}
        }
    }

    /// No pause may hide that the loop needs the user's word on protected paths.
    pub fn restate_pause(&self, halt: Halt) -> Halt {
        match (self, &halt) {
            (Self::Prompt(machine), Halt::Pause(pause, _)) if *pause != Pause::ProtectedPath => {
                machine.protest().unwrap_or(halt)
            }
            _ => halt,
        }
    }

    /// The step that takes in what an attached user changed, which no other may come before.
    pub fn detaching(&self, book: &Book) -> Option<Action> {
        match self {
            Self::Prompt(machine) if machine.is_attached() => machine.gathering(book),
            _ => None,
        }
    }
}
