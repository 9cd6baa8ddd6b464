//! What is done with a loop's work while the loop is at rest: apply, undo and drop.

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
    /// Take in what the user changed while attached.
    Detach,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Errands {
    /// The user asked for the work to be applied at the end.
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
    /// Every errand begins by taking in the user's changes, and this one does no more.
    Detach,
}

impl Errands {
    pub fn new(apply_at_end: bool) -> Self {
        Self { apply_at_end, end_is_handled: false, active: None, result: None }
    }

    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub fn begin(&mut self, errand: Errand, machine: &Machine, book: &Book) -> Result<(), Refusal> {
        self.result = None;
        self.active = Some(match (errand, machine) {
            (Errand::Detach, Machine::Prompt(_)) => Active::Detach,
            (_, Machine::Prompt(machine)) if machine.is_in_place() => return Err(Refusal::InPlace),
            (_, Machine::Review(_)) => return Err(Refusal::WrongKind),
            (Errand::Apply, _) if !book.has_changes() => return Err(Refusal::NoFixes),
            (Errand::Apply, _) => Active::Apply(None),
            (Errand::Undo, _) if book.deliveries.is_empty() => return Err(Refusal::NotApplied),
            (Errand::Undo, _) => Active::Undo(None),
            (Errand::Drop(_), Machine::Fix(_)) if !book.deliveries.is_empty() => {
                return Err(Refusal::Applied);
            }
            (Errand::Drop(id), Machine::Fix(machine)) => {
                Active::Drop(Box::new(Dropping::new(machine, book, id)?))
            }
            (Errand::Drop(_) | Errand::Detach, _) => return Err(Refusal::WrongKind),
        });
        Ok(())
    }

    /// Applies unasked only what is vouched for: fixes that passed the check and were reviewed
    /// afterwards, or the work of a prompt loop that did what it was to do.
    pub fn at_end(&mut self, outcome: Outcome, machine: &Machine, book: &mut Book) {
        let due = self.apply_at_end && book.has_changes() && !book.is_applied();
        if std::mem::replace(&mut self.end_is_handled, true) || !due {
            return;
        }
        let Machine::Fix(machine) = machine else {
            match machine {
                Machine::Prompt(it) if it.vouches_for(outcome, book) => {
                    self.active = Some(Active::Apply(None))
                }
                _ => book.note(format!(
                    "The work was not applied, because the loop ended as {outcome}."
                )),
            }
            return;
        };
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
        let (delivered, to) = (book.deliveries.last(), book.head.commit.clone());
        let step = match (self.active.as_mut()?, machine) {
            (Active::Apply(Some(plan)) | Active::Undo(Some(plan)), _) => {
                Ok(Some(Action::Deliver(plan.clone())))
            }
            (Active::Apply(None), _) if book.is_applied() => Ok(None),
            (Active::Apply(None), Machine::Fix(machine)) => {
                let from = delivered.map_or(&machine.start().commit, |last| &last.fixes).clone();
                Ok(Some(Action::PlanApply { from, to }))
            }
            (Active::Apply(None), Machine::Prompt(machine)) => {
                let from = book.agenda.as_ref().map(|agenda| agenda.origin.commit.clone());
                Ok(machine.sealing(book).or(from.map(|from| Action::PlanApply { from, to })))
            }
            (Active::Undo(None), _) => {
                Ok(delivered.map(|last| Action::PlanUndo { applied: last.moved.clone() }))
            }
            (Active::Drop(dropping), Machine::Fix(machine)) => dropping.next(machine, book),
            _ => Ok(None),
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
        let progress = match (self.active.as_mut(), machine, output) {
            (None | Some(Active::Detach), ..) => Ok(()),
            (.., Err(Failure { kind: FailureKind::Stopped, .. })) => Ok(()),
            (Some(Active::Drop(dropping)), Machine::Fix(machine), output) => {
                dropping.record(machine, book, action, output)
            }
            (_, Machine::Prompt(machine), output) if action.is_run() => {
                let cure = "`rlctl diff | git apply` brings the work over uncommitted";
                machine.record_sealing(book, action, output).map_err(|it| it.with_hint(cure))
            }
            (.., Err(failure)) => Err(failure),
            (Some(Active::Apply(slot) | Active::Undo(slot)), _, Ok(Output::Plan(plan))) => {
                *slot = Some(plan);
                Ok(())
            }
            (Some(Active::Apply(plan)), ..) => {
                let fixes = book.head.commit.clone();
                book.deliveries.extend(plan.take().map(|moved| Delivery { fixes, moved }));
                return self.finish(book, Ok(()));
            }
            (Some(_), ..) => {
                book.deliveries.pop();
                return self.finish(book, Ok(()));
            }
        };
        if progress.is_err() {
            self.finish(book, progress);
        }
    }

    pub fn take_result(&mut self) -> Option<Result<(), Failure>> {
        self.result.take()
    }

    fn finish(&mut self, book: &mut Book, result: Result<(), Failure>) {
        self.active = None;
        match result {
            Err(failure) if self.end_is_handled => {
                let what = if book.agenda.is_some() { "work" } else { "fixes" };
                book.note(format!("The {what} could not be applied: {}", failure.with_cure()));
            }
            _ if self.end_is_handled => {}
            result => self.result = Some(result),
        }
    }
}
