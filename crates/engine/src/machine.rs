//! The machines, behind the few calls that the control layer makes.

use serde::{Deserialize, Serialize};

use crate::control::{Allowance, Commands, Halt};
use crate::fix::FixMachine;
use crate::review::ReviewMachine;
use crate::{Action, Book, Failure, FixBrief, Limits, Output, ReviewBrief, Role};

/// What a loop is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Brief {
    Fix(FixBrief),
    Review(ReviewBrief),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Machine {
    Fix(Box<FixMachine>),
    Review(ReviewMachine),
}

impl Machine {
    pub fn new(brief: Brief) -> Self {
        match brief {
            Brief::Fix(brief) => Self::Fix(Box::new(FixMachine::new(brief))),
            Brief::Review(brief) => Self::Review(ReviewMachine::new(brief)),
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
            Self::Review(machine) => machine.next(book),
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
        }
    }

    /// Whether a failed run is worth a wait or another try. A review's caller is waiting, and it
    /// has its own one fallback.
    pub fn is_patient(&self) -> bool {
        !matches!(self, Self::Review(_))
    }

    /// The runs that must still be paid for after the ones now wanted.
    pub fn must_follow(&self, limits: &Limits) -> Vec<(Role, u32)> {
        match self {
            Self::Fix(machine) => machine.must_follow(limits),
            Self::Review(_) => Vec::new(),
        }
    }

    pub fn forget_worktree(&mut self) {
        match self {
            Self::Fix(machine) => machine.forget_worktree(),
            Self::Review(_) => {}
        }
    }

    pub fn resume(&mut self, book: &mut Book, commands: Option<Commands>) {
        match self {
            Self::Fix(machine) => machine.resume(book, commands),
            Self::Review(_) => {}
        }
    }
}
