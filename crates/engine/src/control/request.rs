//! What the user can ask of a loop.

use super::{Course, Errand, Halt, Loop, Retries, Urgency};
use crate::machine::Machine;
use crate::{
    Action, Delivery, Failure, FindingId, FindingStatus, Gather, Limits, Outcome, Pause, Rewrite,
    Settlement, State, Steer,
};

/// What `resume` and `edit` may change.
#[derive(Clone, Debug)]
pub struct Amendment {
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
    #[error("it is busy with another request")]
    Busy,
    #[error("it is another kind of loop")]
    WrongKind,
    #[error("it works in place, so its changes are in your folder already")]
    InPlace,
    #[error("it waits for your word on the protected paths")]
    Undecided,
    #[error("it has no edit that waits for your word")]
    NothingToSettle,
    #[error("it has no changes")]
    NoFixes,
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
        self.errands.is_cancelled = self.errands.is_active();
        let running = self.pending().any(|step| step.action.is_run());
        match self.course {
            Course::Halted(Halt::End(..)) => {}
            Course::Halting(Halt::End(..), _) if !running || self.errands.is_active() => {}
            _ => {
                let halt = Halt::End(Outcome::Cancelled, "cancelled by the user".into());
                self.course = Course::Halting(halt, Urgency::Now);
            }
        }
    }

    /// Unless it is urgent, a prompt loop finishes its round first.
    pub fn pause(&mut self, urgency: Urgency) -> Result<(), Refusal> {
        if let Course::Halted(Halt::End(outcome, _)) = self.course {
            return Err(Refusal::Ended(outcome));
        }
        let in_round = matches!(&self.machine, Machine::Prompt(it) if !it.is_between_rounds());
        if in_round && urgency == Urgency::AfterRuns && self.course == Course::Going {
            self.pausing = true;
        } else {
            self.halt(Halt::by_user(), urgency);
        }
        Ok(())
    }

    pub fn resume(
        &mut self,
        amendment: Amendment,
        word: Option<Settlement>,
    ) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        let is_fixing = matches!(self.machine, Machine::Fix(_)) && amendment.commands.is_some();
        match self.course {
            Course::Halted(_) if self.is_busy() => return Err(Refusal::Busy),
            Course::Halting(Halt::Pause(..), _) if is_fixing => return Err(Refusal::Busy),
            Course::Halted(_) | Course::Halting(Halt::Pause(..), _) => {}
            Course::Going if self.pausing || self.status().state == State::Waiting => {}
            Course::Going | Course::Halting(..) => return Err(Refusal::NotPaused),
        }
        let has_named = self.status().pause == Some(Pause::ProtectedPath);
        match &mut self.machine {
            Machine::Prompt(machine) => {
                machine.settle(word, has_named)?;
                if matches!(self.course, Course::Halted(_)) {
                    machine.look_again();
                }
            }
            _ if word.is_some() => return Err(Refusal::NothingToSettle),
            Machine::Fix(machine) => machine.forget_stranded(&mut self.book),
            Machine::Review(_) => {}
        }
        if matches!(self.course, Course::Halted(_)) {
            self.machine.forget_worktree();
        }
        self.amend(amendment);
        self.retries = Retries::default();
        self.machine.resume();
        (self.book.altered, self.pausing, self.course) = (false, false, Course::Going);
        Ok(())
    }

    /// Changes a loop without starting or stopping it.
    pub fn edit(&mut self, amendment: Amendment, rewrite: Rewrite) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        // A fix loop weighs its commits in flight against one check.
        let is_fixing = matches!(self.machine, Machine::Fix(_)) && self.is_busy();
        if self.errands.is_active() || (is_fixing && amendment.commands.is_some()) {
            return Err(Refusal::NotPaused);
        }
        let clears = rewrite.queue.is_some();
        match &mut self.book.agenda {
            Some(agenda) => agenda.rewrite(rewrite)?,
            None if rewrite == Rewrite::default() => {}
            None => return Err(Refusal::WrongKind),
        }
        if let (Machine::Prompt(machine), Course::Halted(_), true) =
            (&mut self.machine, &self.course, clears)
        {
            machine.withdraw();
        }
        self.amend(amendment);
        self.rebrief();
        Ok(())
    }

    /// Has the next round told something as the user's own words.
    pub fn steer(&mut self, text: String) -> Result<(), Refusal> {
        self.refuse_if_over()?;
        if let Machine::Review(_) = self.machine {
            return Err(Refusal::WrongKind);
        }
        self.book.steering.push(Steer { round: self.book.round() + 1, text });
        self.rebrief();
        Ok(())
    }

    /// Hands a paused loop's files to the user. What they change is taken in before any other step.
    pub fn attach(&mut self) -> Result<(), Refusal> {
        let (is_busy, Machine::Prompt(machine)) = (self.is_busy(), &mut self.machine) else {
            return Err(Refusal::WrongKind);
        };
        match self.course {
            Course::Halted(Halt::End(outcome, _)) => return Err(Refusal::Ended(outcome)),
            Course::Halted(_) if !is_busy => machine.attach()?,
            _ => return Err(Refusal::NotPaused),
        }
        self.holds_worktree = true;
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        matches!(&self.machine, Machine::Prompt(machine) if machine.is_attached())
    }

    /// Silences a finding until its code changes.
    pub fn dismiss(&mut self, id: FindingId, why: &str) -> Result<(), Refusal> {
        let Machine::Fix(machine) = &mut self.machine else { return Err(Refusal::WrongKind) };
        if machine.has_fixed(&self.book, id) {
            return Err(Refusal::Fixed(id));
        }
        let round = self.book.round();
        let finding = self.book.ledger.get_mut(id).ok_or(Refusal::NoSuchFinding(id))?;
        finding.decide(FindingStatus::Dismissed, why);
        finding.remainder = None;
        finding.round.get_or_insert(round);
        machine.withdraw(id);
        self.restate();
        Ok(())
    }

    /// Starts an errand on a loop that has ended, or on a prompt loop that is paused.
    pub fn request(&mut self, errand: Errand) -> Result<(), Refusal> {
        match (&self.course, &self.machine) {
            (Course::Halted(Halt::End(..)), _) | (Course::Halted(_), Machine::Prompt(_)) => {}
            _ => return Err(Refusal::NotDone),
        }
        if self.is_busy() {
            return Err(Refusal::Busy);
        }
        self.errands.begin(errand, &self.machine, &self.book)
    }

    /// Whether this very errand is under way. Whoever asks again can wait for the same result.
    pub fn is_doing(&self, errand: Errand) -> bool {
        self.is_busy() && self.errands.requested == Some(errand)
    }

    /// Replaces the record of what was applied with what git has found. Unless the deliveries
    /// `are_complete`, the next `apply` looks at all of the work again.
    pub fn correct_deliveries(&mut self, deliveries: Vec<Delivery>, are_complete: bool) {
        self.book.deliveries = deliveries;
        self.errands.deliveries_are_incomplete = !are_complete;
    }

    /// How the requested errand went, once nothing is left of it.
    pub fn take_errand_result(&mut self) -> Option<Result<(), Failure>> {
        if self.pending.is_empty() { self.errands.take_result() } else { None }
    }

    fn refuse_if_over(&self) -> Result<(), Refusal> {
        match self.course {
            Course::Halted(Halt::End(outcome, _)) if !outcome.can_resume() => {
                Err(Refusal::Ended(outcome))
            }
            _ => Ok(()),
        }
    }

    fn amend(&mut self, Amendment { limits, rounds_left_today, commands }: Amendment) {
        self.limits = limits;
        self.last_round_today = self.book.round().saturating_add(rounds_left_today);
        // A timer holds nothing, so its result need not be waited for. It is set anew.
        self.pending.retain(|_, pending| !pending.step.action.is_sleep());
        let Some(commands) = commands else { return };
        self.machine.replace_commands(&mut self.book, commands);
        for pending in self.pending.values_mut() {
            // Or the new command would be credited with the old one's result.
            pending.is_void = matches!(
                pending.step.action,
                Action::Setup { .. }
                    | Action::Check { .. }
                    | Action::Gather { how: Gather::Scripts, .. }
            );
        }
    }

    /// A run that is under way keeps what it was given.
    pub(super) fn rebrief(&mut self) {
        let is_working = self.pending().any(|step| step.action.is_work());
        if let (Machine::Prompt(machine), false) = (&self.machine, is_working) {
            machine.rebrief(&mut self.book);
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || self.errands.is_active()
    }
}
