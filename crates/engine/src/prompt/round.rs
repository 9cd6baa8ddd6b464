//! The evidence of one round, and what it comes to.

use super::reading::{self, DONE_MARKER, ending};
use super::{CommandResult, PromptKind, PromptMachine, Stage, Verdict, round_cap, turn};
use crate::control::{Caps, Halt};
use crate::output::why_unanswered;
use crate::{
    CheckStatus, Failure, FailureKind, History, Outcome, Output, Pause, Reason, Verification, clip,
};

/// Rounds in a row with no progress, or with a failed run, before the loop stops.
const PATIENCE: u32 = 3;
/// The characters that a round keeps of a message or of the check's output.
const KEPT: usize = 3000;

impl PromptMachine {
    /// Takes the last try of a round, whose files [`Self::salvage`] has taken already.
    pub(super) fn record_work(&mut self, history: &mut History, output: Result<Output, Failure>) {
        let (message, session) = match output {
            Ok(Output::WorkResult(worked)) => (worked.message, worked.session),
            Ok(_) => (Err(Failure::new(FailureKind::Other, "it gave no result")), None),
            Err(failure) => (Err(failure), None),
        };
        if let Some(prompt_state) = &mut history.prompt_state {
            // A conversation that fails may be the cause, so the next round starts afresh.
            prompt_state.session = session.filter(|_| message.is_ok());
        }
        let Some(turn) = turn(history) else { return };
        self.stage = Stage::Commit;
        match message {
            Ok(message) => {
                self.claimed = reading::claims_done(&message);
                turn.message = ending(&message, KEPT);
                self.stop_short =
                    reading::blocker(&message).map(|why| (Verdict::Blocked, clip(why, 1000)));
            }
            Err(failure) => {
                let why = format!("the agent's run failed: {}", failure.message_and_hint());
                self.stop_short = Some((Verdict::Failed, why));
            }
        }
    }

    pub(super) fn record_check(
        &mut self,
        history: &mut History,
        CommandResult { passed, output }: CommandResult,
    ) {
        if self.stage == Stage::CheckWithoutTestEdits {
            return self.record_check_without_test_edits(history, passed);
        }
        history.check = if passed { CheckStatus::Passed } else { CheckStatus::Failed };
        let gist = reading::gist(&output);
        let before = self.gist.replace(gist.clone());
        if self.stage != Stage::Check {
            self.passed_before = Some(passed);
            self.failed_on = (!passed).then(|| history.head.tree.clone());
            self.look_again();
            return;
        }
        self.progressed |= before.is_some_and(|before| before != gist);
        if let Some(turn) = turn(history) {
            (turn.check, turn.evaluation) =
                (Some(CommandResult { passed, output: ending(&output, KEPT) }), None);
        }
        self.stage = Stage::CheckWithoutTestEdits;
    }

    /// Any failure of the evaluator means that the criteria are not met.
    pub(super) fn record_evaluation(
        &mut self,
        history: &mut History,
        output: Result<Output, Failure>,
    ) {
        let Verification { passed, reason } = match output {
            Ok(Output::Verification(verification)) => verification,
            other => {
                let cause = why_unanswered(other);
                Verification { passed: false, reason: format!("the evaluator failed: {cause}") }
            }
        };
        if let Some(turn) = turn(history) {
            turn.evaluation = Some(Verification { passed, reason: clip(&reason, KEPT) });
        }
        self.stage = Stage::Decide;
    }

    /// The evaluator costs money, so it runs only when nothing else stands in the way.
    pub(super) fn is_worth_evaluating(&self, history: &History) -> bool {
        history.prompt_state.as_ref().is_some_and(|prompt_state| prompt_state.criteria().is_some())
            && self.objection(history, true).is_none()
    }

    /// Closes the round. An error is the end of the loop, or a pause.
    pub(super) fn decide(&mut self, history: &mut History, caps: &Caps<'_>) -> Result<(), Halt> {
        self.stage = Stage::Between;
        if !self.config.has_check {
            history.check = CheckStatus::Unchecked;
        }
        let (number, end) = (history.round(), history.head.commit.clone());
        let is_until = history
            .prompt_state
            .as_ref()
            .is_some_and(|it| matches!(it.prompt_kind, PromptKind::Until { .. }));
        let objection = self.objection(history, is_until);
        let (Some(prompt_state), Some(round)) =
            (&mut history.prompt_state, history.rounds.last_mut())
        else {
            return Ok(());
        };
        let is_queue = prompt_state.is_queue();
        let turn = round.turn.get_or_insert_default();
        let (verdict, reason) = objection.unwrap_or_else(|| match &turn.evaluation {
            Some(Verification { passed: false, reason }) => {
                (Verdict::NotDone, format!("the criteria are not met: {reason}"))
            }
            evaluation => (Verdict::Done, proof(self.config.has_check, evaluation.is_some())),
        });
        (turn.verdict, turn.reason, turn.end) = (Some(verdict), reason.clone(), Some(end));
        prompt_state.put_back(self.stop_short.take().is_none());
        self.times = self.times.map(|[first, start, _]| [first, start, caps.now]);
        let is_stuck =
            !self.progressed && !matches!(prompt_state.prompt_kind, PromptKind::Every { .. });
        self.stuck = if is_stuck { self.stuck + 1 } else { 0 };
        self.failures = if verdict == Verdict::Failed { self.failures + 1 } else { 0 };

        let is_over = prompt_state.is_exhausted() || round_cap(history, caps).is_some();
        let pause = |pause, reason| Err(Halt::Pause(pause, reason));
        match verdict {
            Verdict::Done if is_until => Err(Halt::End(
                Outcome::Completed,
                Reason::Completed { round: number, evidence: reason },
            )),
            // To go on would skip the prompt.
            Verdict::Failed if is_queue || self.failures >= PATIENCE => {
                Err(Halt::End(Outcome::Failed, Reason::AgentFailed { cause: reason }))
            }
            Verdict::Blocked => pause(Pause::AgentBlocked, Reason::AgentBlocked { cause: reason }),
            _ if is_over => Ok(()),
            _ if self.stuck >= PATIENCE => {
                let cause = (verdict != Verdict::Done).then_some(reason);
                let no_progress = Reason::NoProgress { rounds: PATIENCE, cause };
                pause(
                    Pause::NoProgress,
                    match verdict {
                        Verdict::Rejected => Reason::CheckEdited { cause: no_progress.to_string() },
                        _ => no_progress,
                    },
                )
            }
            _ if self.config.ask => pause(Pause::Ask, Reason::PausedAfterRound { round: number }),
            _ => Ok(()),
        }
    }

    /// What keeps the round from counting as done, the evaluator apart.
    fn objection(&self, history: &History, is_until: bool) -> Option<(Verdict, String)> {
        let check = history.rounds.last().and_then(|round| round.turn.as_ref()?.check.as_ref());
        let not_done = |why: String| Some((Verdict::NotDone, why));
        if self.stop_short.is_some() {
            self.stop_short.clone()
        } else if !self.config.has_check {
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
        } else if is_until && self.failed_on.as_ref() == Some(&history.head.tree) && !self.claimed {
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
    format!("the check proves nothing while {scripts}, which it runs, is changed")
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
