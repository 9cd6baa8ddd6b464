//! What is done with a loop's fixes once it has ended: apply, undo and drop.

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::fix::Dropping;
use crate::machine::Machine;
use crate::{
    Action, Book, CheckStatus, Delivery, Failure, FailureKind, FindingId, Move, Outcome, Output,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    Apply,
    Undo,
    Drop(FindingId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Errands {
    /// The user asked for the fixes to be applied at the end.
    apply_at_end: bool,
    /// That has been seen to, for the end that is under way.
    end_is_handled: bool,
    active: Option<Active>,
    result: Option<Result<(), Failure>>,
}

/// A plan is recorded before it is carried out, so a crash between the two changes nothing twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Active {
    Apply(Option<Move>),
    Undo(Option<Move>),
    Drop(Box<Dropping>),
}

impl Errands {
    pub fn new(apply_at_end: bool) -> Self {
        Self { apply_at_end, end_is_handled: false, active: None, result: None }
    }

    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub fn begin(&mut self, errand: Errand, machine: &Machine, book: &Book) -> Result<(), Refusal> {
        let Machine::Fix(machine) = machine else { return Err(Refusal::WrongKind) };
        self.result = None;
        self.active = Some(match errand {
            Errand::Apply if book.fixes.is_empty() => return Err(Refusal::NoFixes),
            Errand::Apply => Active::Apply(None),
            Errand::Undo if book.deliveries.is_empty() => return Err(Refusal::NotApplied),
            Errand::Undo => Active::Undo(None),
            Errand::Drop(_) if !book.deliveries.is_empty() => return Err(Refusal::Applied),
            Errand::Drop(id) => Active::Drop(Box::new(Dropping::new(machine, book, id)?)),
        });
        Ok(())
    }

    /// Applies unasked only what passed the check and was reviewed afterwards.
    pub fn at_end(&mut self, outcome: Outcome, machine: &Machine, book: &mut Book) {
        let Machine::Fix(machine) = machine else { return };
        let due = self.apply_at_end && !book.fixes.is_empty() && !book.is_applied();
        if std::mem::replace(&mut self.end_is_handled, true) || !due {
            return;
        }
        if matches!(outcome, Outcome::Cancelled | Outcome::Stalled) {
            book.note(format!("The fixes were not applied, because the loop ended as {outcome}."));
        } else if matches!(book.check, CheckStatus::Failed | CheckStatus::Pending) {
            book.note("The fixes were not applied, because they have not passed the check.");
        } else if !machine.vouches_for_head(book) {
            book.note("The fixes were not applied, because no complete review has seen them all.");
        } else {
            self.active = Some(Active::Apply(None));
        }
    }

    /// Called once an end is complete, since a resumed loop ends again.
    pub fn rearm(&mut self) {
        self.end_is_handled = false;
    }

    pub fn next(&mut self, machine: &mut Machine, book: &mut Book) -> Option<Action> {
        let Machine::Fix(machine) = machine else { return None };
        let delivered = book.deliveries.last();
        let step = match self.active.as_mut()? {
            Active::Apply(Some(plan)) | Active::Undo(Some(plan)) => {
                Ok(Some(Action::Deliver(plan.clone())))
            }
            Active::Apply(None) if book.is_applied() => Ok(None),
            Active::Apply(None) => {
                let from = delivered.map_or(&machine.start().commit, |last| &last.fixes).clone();
                Ok(Some(Action::PlanApply { from, to: book.head.commit.clone() }))
            }
            Active::Undo(None) => {
                Ok(delivered.map(|last| Action::PlanUndo { applied: last.moved.clone() }))
            }
            Active::Drop(dropping) => dropping.next(machine, book),
        };
        match step {
            Ok(Some(action)) => return Some(action),
            ended => self.finish(book, ended.map(|_| ())),
        }
        None
    }

    pub fn record(
        &mut self,
        machine: &mut Machine,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) {
        let Machine::Fix(machine) = machine else { return };
        match (self.active.as_mut(), output) {
            (None, _) => {}
            (_, Err(Failure { kind: FailureKind::Stopped, .. })) => {}
            (Some(Active::Drop(dropping)), output) => {
                if let Err(failure) = dropping.record(machine, book, action, output) {
                    self.finish(book, Err(failure));
                }
            }
            (_, Err(failure)) => self.finish(book, Err(failure)),
            (Some(Active::Apply(slot) | Active::Undo(slot)), Ok(Output::Plan(plan))) => {
                *slot = Some(plan);
            }
            (Some(Active::Apply(plan)), Ok(_)) => {
                let fixes = book.head.commit.clone();
                book.deliveries.extend(plan.take().map(|moved| Delivery { fixes, moved }));
                self.finish(book, Ok(()));
            }
            (Some(Active::Undo(_)), Ok(_)) => {
                book.deliveries.pop();
                self.finish(book, Ok(()));
            }
        }
    }

    pub fn take_result(&mut self) -> Option<Result<(), Failure>> {
        self.result.take()
    }

    fn finish(&mut self, book: &mut Book, result: Result<(), Failure>) {
        self.active = None;
        match result {
            Err(failure) if self.end_is_handled => {
                book.note(format!("The fixes could not be applied: {}", failure.with_cure()));
            }
            _ if self.end_is_handled => {}
            result => self.result = Some(result),
        }
    }
}
