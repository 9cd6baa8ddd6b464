//! What is done with a loop's work while the loop is at rest: apply, undo, drop, push and comment.

use serde::{Deserialize, Serialize};

use super::Refusal;
use super::share::{Share, Sharing};
use crate::fix::Dropping;
use crate::machine::Machine;
use crate::{
    Action, Book, CheckStatus, Delivery, Failure, FailureKind, FindingId, Move, Outcome, Output,
    clip,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Errand {
    Apply,
    Undo,
    Drop(FindingId),
    Push,
    Comment,
    /// Take in what the user changed while attached.
    Detach,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Errands {
    /// The user asked for the work to be applied at the end.
    apply_at_end: bool,
    /// That has been seen to, for the end that is under way.
    end_is_handled: bool,
    active: Option<Active>,
    /// What follows `active`, in order.
    #[serde(default)]
    then: Vec<Share>,
    #[serde(default)]
    pub sharing: Sharing,
    result: Option<Result<(), Failure>>,
    /// What the user asked for, until its result is taken.
    #[serde(default)]
    pub requested: Option<Errand>,
    /// The user's code lacks a part of what `Book::deliveries` lists, or may.
    #[serde(default)]
    pub deliveries_are_incomplete: bool,
    /// The user has cancelled `active`, and any push that was to follow it.
    #[serde(default)]
    pub is_cancelled: bool,
}

/// A plan is recorded before it is carried out, so a crash between the two changes nothing twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Active {
    Apply(Option<Move>),
    Undo(Option<Move>),
    Drop(Box<Dropping>),
    Share(Share),
    /// Every errand begins by taking in the user's changes, and this one does no more.
    Detach,
}

impl Errands {
    pub fn new(apply_at_end: bool) -> Self {
        Self { apply_at_end, ..Self::default() }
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
            (Errand::Apply | Errand::Push, _) if !book.has_changes() => {
                return Err(Refusal::NoFixes);
            }
            (Errand::Push, _) => self.pushing(true),
            (Errand::Comment, Machine::Fix(_)) => Active::Share(Share::Comment),
            (Errand::Drop(_), _) if book.shared.push.is_some() => return Err(Refusal::Pushed),
            (Errand::Apply, _) => Active::Apply(None),
            (Errand::Undo, _) if book.deliveries.is_empty() => return Err(Refusal::NotApplied),
            (Errand::Undo, _) => Active::Undo(None),
            (Errand::Drop(_), Machine::Fix(_)) if !book.deliveries.is_empty() => {
                return Err(Refusal::Applied);
            }
            (Errand::Drop(id), Machine::Fix(machine)) => {
                Active::Drop(Box::new(Dropping::new(machine, book, id)?))
            }
            (Errand::Drop(_) | Errand::Detach | Errand::Comment, _) => {
                return Err(Refusal::WrongKind);
            }
        });
        self.requested = Some(errand);
        Ok(())
    }

    pub fn at_end(&mut self, outcome: Outcome, machine: &Machine, book: &mut Book) {
        if std::mem::replace(&mut self.end_is_handled, true) {
            return;
        }
        self.deliver_at_end(outcome, machine, book);
        // A loop that was called off must not overwrite the account of one that finished.
        if self.sharing.comment && outcome != Outcome::Cancelled {
            match self.active {
                Some(_) => self.then.push(Share::Comment),
                None => self.active = Some(Active::Share(Share::Comment)),
            }
        }
    }

    /// The work goes through the local branch, or the next `git push` there would be refused.
    fn pushing(&mut self, is_asked: bool) -> Active {
        let push = Share::Push { is_asked };
        if self.sharing.remote_only {
            return Active::Share(push);
        }
        self.then.push(push);
        Active::Apply(None)
    }

    fn deliver_at_end(&mut self, outcome: Outcome, machine: &Machine, book: &mut Book) {
        let push = self.sharing.push;
        if let Some(reminder) = self.sharing.reminder().filter(|_| !book.has_changes()) {
            book.note(reminder);
        }
        let is_delivered = if push { book.is_pushed() } else { self.is_applied(book) };
        if !self.apply_at_end || !book.has_changes() || is_delivered {
            return;
        }
        if let Some(why) = doubt(outcome, machine, book) {
            let what = if book.agenda.is_some() { "work was" } else { "fixes were" };
            let done = if push { "pushed" } else { "applied" };
            book.note(format!("The {what} not {done}, because {why}."));
        } else if let Some(objection) = self.sharing.objection(machine, book) {
            book.note(objection);
        } else {
            self.active = Some(if push { self.pushing(false) } else { Active::Apply(None) });
        }
    }

    fn is_applied(&self, book: &Book) -> bool {
        book.is_applied() && !self.deliveries_are_incomplete
    }

    /// Called once an end is complete, since a resumed loop ends again.
    pub fn rearm(&mut self) {
        self.end_is_handled = false;
    }

    /// `end` is the outcome and its reason, unless the loop is only paused.
    pub fn next(
        &mut self,
        machine: &mut Machine,
        book: &mut Book,
        end: Option<(Outcome, &str)>,
    ) -> Option<Action> {
        let (delivered, to) = (book.deliveries.last(), book.head.commit.clone());
        let is_applied = self.is_applied(book);
        let step = match (self.active.as_mut()?, &mut *machine) {
            (Active::Share(share), _) => share.action(self.sharing, book, end),
            (Active::Apply(Some(plan)) | Active::Undo(Some(plan)), _) => {
                Ok(Some(Action::Deliver(plan.clone())))
            }
            (Active::Apply(None), _) if is_applied => Ok(None),
            (Active::Apply(None), Machine::Fix(machine)) => {
                let intact = delivered.filter(|_| !self.deliveries_are_incomplete);
                let from = intact.map_or(&machine.start().commit, |last| &last.fixes).clone();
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
            Ok(Some(_)) if self.is_cancelled => self.finish(book, Err(cancelled())),
            Ok(Some(action)) => return Some(action),
            ended => self.finish(book, ended.map(|_| ())),
        }
        self.next(machine, book, end)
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
            (Some(Active::Share(_)), _, Err(Failure { kind: FailureKind::Lost, .. })) => {
                let lost = Failure::new(FailureKind::Lost, "the push was cut off");
                Err(lost.with_hint("`rlctl push` is safe to repeat"))
            }
            (.., Err(failure)) if failure.kind == FailureKind::Behind => {
                book.shared.is_behind = true;
                Err(failure)
            }
            (Some(Active::Share(share)), _, Ok(output)) => {
                share.record(book, action, output);
                return self.finish(book, Ok(()));
            }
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
                // One `undo` takes back an `apply`, however often that was repeated.
                let last = book.deliveries.last().filter(|_| book.is_applied());
                let is_repeat = |moved: &Move| {
                    last.is_some_and(|last| last.moved == *moved || moved.from == moved.to)
                };
                let moved = plan.take().filter(|moved| !is_repeat(moved));
                let fixes = book.head.commit.clone();
                book.deliveries.extend(moved.map(|moved| Delivery { fixes, moved }));
                self.deliveries_are_incomplete = false;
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
        self.result.take().inspect(|_| self.requested = None)
    }

    fn finish(&mut self, book: &mut Book, result: Result<(), Failure>) {
        if result.is_err() {
            self.then.retain(|share| *share == Share::Comment);
        }
        if result.is_err() || self.then.is_empty() {
            self.is_cancelled = false;
        }
        // Otherwise the end of the loop began it, and nobody waits for its result.
        let is_requested = self.requested.is_some() || !self.end_is_handled;
        let next = (!self.then.is_empty()).then(|| Active::Share(self.then.remove(0)));
        match (std::mem::replace(&mut self.active, next), result) {
            (Some(Active::Share(share)), Err(failure)) if !is_requested => {
                book.note(format!("{}: {}", share.undone(), failure.with_cure()));
            }
            (_, Err(failure)) if !is_requested => {
                let what = if book.agenda.is_some() { "work" } else { "fixes" };
                book.note(format!("The {what} could not be applied: {}", failure.with_cure()));
            }
            _ if !is_requested || self.is_active() => {}
            (_, result) => self.result = Some(result),
        }
    }
}

fn cancelled() -> Failure {
    Failure::new(FailureKind::Stopped, "it was stopped by `rlctl cancel`")
}

/// Why the work may not be delivered unasked. Fixes must have passed the check and been reviewed
/// afterwards, and a prompt loop must have done what it was to do.
fn doubt(outcome: Outcome, machine: &Machine, book: &Book) -> Option<String> {
    let needed_test_edits = book
        .edited_tests
        .as_ref()
        .filter(|edited| edited.check_without_edits == CheckStatus::Failed)
        .map(|edited| clip(&edited.files.join(", "), 1000))
        .map(|files| format!("the check passes only thanks to the edits to {files}"));
    match machine {
        Machine::Prompt(machine) if machine.vouches_for(outcome, book) => needed_test_edits,
        Machine::Fix(machine) if !matches!(outcome, Outcome::Cancelled | Outcome::Stalled) => {
            if matches!(book.check, CheckStatus::Failed | CheckStatus::Pending) {
                Some("they have not passed the check".into())
            } else if !machine.vouches_for_head(book) {
                Some("no complete review has seen them all".into())
            } else {
                needed_test_edits
            }
        }
        _ => Some(format!("the loop ended as {outcome}")),
    }
}
