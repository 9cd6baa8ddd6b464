//! The evidence of one round, and what it comes to.

use super::reading::{self, DONE_MARKER, ending};
use super::{Checked, Pace, PromptMachine, Stage, Verdict, round_cap, turn};
use crate::control::{Allowance, Halt};
use crate::output::why_unanswered;
use crate::{Book, CheckStatus, Failure, FailureKind, Outcome, Output, Pause, Verification, clip};

/// Rounds in a row with no progress, or with a failed run, before the loop stops.
const PATIENCE: u32 = 3;
/// The characters that a round keeps of a message or of the check's output.
const KEPT: usize = 3000;

/// Ends the reason of a round that is rejected.
pub const REJECTION: &str = "which it runs, is changed";

impl PromptMachine {
    /// Takes the last try of a round, whose files [`Self::salvage`] has taken already.
    pub(super) fn record_work(&mut self, book: &mut Book, output: Result<Output, Failure>) {
        let (message, session) = match output {
            Ok(Output::Worked(worked)) => (worked.message, worked.session),
            Ok(_) => (Err(Failure::new(FailureKind::Other, "it gave no result")), None),
            Err(failure) => (Err(failure), None),
        };
        if let Some(agenda) = &mut book.agenda {
            // A conversation that fails may be the cause, so the next round starts afresh.
            agenda.session = session.filter(|_| message.is_ok());
        }
        let Some(turn) = turn(book) else { return };
        self.stage = Stage::Commit;
        match message {
            Ok(message) => {
                self.claimed = reading::claims_done(&message);
                turn.message = ending(&message, KEPT);
                self.stop_short =
                    reading::blocker(&message).map(|why| (Verdict::Blocked, clip(why, 1000)));
            }
            Err(failure) => {
                let why = format!("the agent's run failed: {}", failure.with_cure());
                self.stop_short = Some((Verdict::Failed, why));
            }
        }
    }

    pub(super) fn record_check(&mut self, book: &mut Book, Checked { passed, output }: Checked) {
        if self.stage == Stage::CheckWithoutTestEdits {
            return self.record_check_without_test_edits(book, passed);
        }
        book.check = if passed { CheckStatus::Passed } else { CheckStatus::Failed };
        let gist = reading::gist(&output);
        let before = self.gist.replace(gist.clone());
        if self.stage != Stage::Check {
            self.passed_before = Some(passed);
            self.failed_on = (!passed).then(|| book.head.tree.clone());
            self.look_again();
            return;
        }
        self.progressed |= before.is_some_and(|before| before != gist);
        if let Some(turn) = turn(book) {
            (turn.check, turn.evaluation) =
                (Some(Checked { passed, output: ending(&output, KEPT) }), None);
        }
        self.stage = Stage::CheckWithoutTestEdits;
    }

    /// Any failure of the evaluator means that the criteria are not met.
    pub(super) fn record_evaluation(&mut self, book: &mut Book, output: Result<Output, Failure>) {
        let Verification { passed, reason } = match output {
            Ok(Output::Verification(verification)) => verification,
            other => {
                let cause = why_unanswered(other);
                Verification { passed: false, reason: format!("the evaluator failed: {cause}") }
            }
        };
        if let Some(turn) = turn(book) {
            turn.evaluation = Some(Verification { passed, reason: clip(&reason, KEPT) });
        }
        self.stage = Stage::Decide;
    }

    /// The evaluator costs money, so it runs only when nothing else stands in the way.
    pub(super) fn is_worth_evaluating(&self, book: &Book) -> bool {
        book.agenda.as_ref().is_some_and(|agenda| agenda.criteria().is_some())
            && self.objection(book, true).is_none()
    }

    /// Closes the round. An error is the end of the loop, or a pause.
    pub(super) fn decide(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<(), Halt> {
        self.stage = Stage::Between;
        if !self.brief.has_check {
            book.check = CheckStatus::Unchecked;
        }
        let (number, end) = (book.round(), book.head.commit.clone());
        let is_until = book.agenda.as_ref().is_some_and(|it| matches!(it.pace, Pace::Until { .. }));
        let objection = self.objection(book, is_until);
        let (Some(agenda), Some(round)) = (&mut book.agenda, book.rounds.last_mut()) else {
            return Ok(());
        };
        let is_queue = agenda.is_queue();
        let turn = round.turn.get_or_insert_default();
        let (verdict, reason) = objection.unwrap_or_else(|| match &turn.evaluation {
            Some(Verification { passed: false, reason }) => {
                (Verdict::NotDone, format!("the criteria are not met: {reason}"))
            }
            evaluation => (Verdict::Done, proof(self.brief.has_check, evaluation.is_some())),
        });
        (turn.verdict, turn.reason, turn.end) = (Some(verdict), reason.clone(), Some(end));
        agenda.put_back(self.stop_short.take().is_none());
        self.times = self.times.map(|[first, start, _]| [first, start, allowance.now]);
        let is_stuck = !self.progressed && !matches!(agenda.pace, Pace::Every { .. });
        self.stuck = if is_stuck { self.stuck + 1 } else { 0 };
        self.failures = if verdict == Verdict::Failed { self.failures + 1 } else { 0 };

        let is_over = agenda.is_exhausted() || round_cap(book, allowance).is_some();
        let pause = |pause, reason| Err(Halt::Pause(pause, reason));
        match verdict {
            Verdict::Done if is_until => {
                Err(Halt::End(Outcome::Completed, format!("in round {number}, {reason}")))
            }
            // To go on would skip the prompt.
            Verdict::Failed if is_queue || self.failures >= PATIENCE => {
                Err(Halt::End(Outcome::Failed, reason))
            }
            Verdict::Blocked => {
                pause(Pause::AgentBlocked, format!("the agent is blocked: {reason}"))
            }
            _ if is_over => Ok(()),
            _ if self.stuck >= PATIENCE => {
                let why =
                    if verdict == Verdict::Done { String::new() } else { format!("; {reason}") };
                pause(Pause::NoProgress, format!("{PATIENCE} rounds in a row changed nothing{why}"))
            }
            _ if self.brief.ask => {
                pause(Pause::Ask, format!("round {number} is over, and you asked to be asked"))
            }
            _ => Ok(()),
        }
    }

    /// What keeps the round from counting as done, the evaluator apart.
    fn objection(&self, book: &Book, is_until: bool) -> Option<(Verdict, String)> {
        let check = book.rounds.last().and_then(|round| round.turn.as_ref()?.check.as_ref());
        let not_done = |why: String| Some((Verdict::NotDone, why));
        if self.stop_short.is_some() {
            self.stop_short.clone()
        } else if !self.brief.has_check {
            None
        } else if let Some(script) = &self.tampered {
            Some((Verdict::Rejected, rejection(script)))
        } else if !check.is_some_and(|check| check.passed) {
            not_done("the check fails".into())
        } else if let Some(why) = self.objection_to_test_edits() {
            Some((Verdict::Rejected, why))
        } else if is_until && self.passed_before != Some(false) && !self.claimed {
            not_done(format!(
                "the check passed before the work too, and the agent has not said {DONE_MARKER}"
            ))
        } else if is_until && self.failed_on.as_ref() == Some(&book.head.tree) && !self.claimed {
            not_done(format!(
                "the check passed on the very files on which it failed, and the agent has not \
                 said {DONE_MARKER}"
            ))
        } else {
            None
        }
    }
}

pub(super) fn rejection(scripts: &str) -> String {
    format!("the check proves nothing while {scripts}, {REJECTION}")
}

fn proof(checked: bool, evaluated: bool) -> String {
    match (checked, evaluated) {
        (true, true) => "the check passed and the evaluator agreed",
        (true, false) => "the check passed",
        (false, true) => "the evaluator found the criteria met",
        (false, false) => "the agent finished",
    }
    .into()
}
