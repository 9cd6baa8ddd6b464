//! Records the results of a prompt loop's round, and gives the round its verdict.

use super::reading::{self, DONE_MARKER, last_chars};
use super::{CommandResult, PromptKind, PromptMachine, Stage, Verdict, current_turn, round_cap};
use crate::control::{ControlState, Halt};
use crate::output::describe_missing_answer;
use crate::text::last_lines;
use crate::{
    CheckStatus, CommandRun, Failure, FailureKind, History, Outcome, Output, Pause, Reason,
    Revision, Verification, clip,
};

/// Rounds in a row with no progress, or with a failed run, before the loop stops.
const MAX_BAD_ROUNDS: u32 = 3;
/// The characters that a round keeps of a message or of the check's output.
const MAX_KEPT_CHARS: usize = 3000;

impl PromptMachine {
    /// Takes the agent's message from the round's last try. [`Self::record_work_try`] has taken its
    /// files.
    pub(super) fn record_work(&mut self, history: &mut History, output: Result<Output, Failure>) {
        let (message, session) = match output {
            Ok(Output::WorkResult(result)) => (result.message, result.session),
            Ok(_) => (Err(Failure::new(FailureKind::Other, "it gave no result")), None),
            Err(failure) => (Err(failure), None),
        };
        if let Some(prompt_state) = &mut history.prompt_state {
            // The conversation may be what made the run fail, so the next round starts a new one.
            prompt_state.session = session.filter(|_| message.is_ok());
        }
        let Some(turn) = current_turn(history) else { return };
        self.stage = Stage::Commit;
        match message {
            Ok(message) => {
                self.has_claimed_done = reading::claims_done(&message);
                turn.message = last_chars(&message, MAX_KEPT_CHARS);
                self.early_verdict =
                    reading::blocker(&message).map(|why| (Verdict::Blocked, clip(why, 1000)));
            }
            Err(failure) => {
                let why = format!("the agent's run failed: {}", failure.message_and_hint());
                self.early_verdict = Some((Verdict::Failed, why));
            }
        }
    }

    pub(super) fn record_setup(
        &mut self,
        history: &mut History,
        at: &Revision,
        CommandRun { passed, output, .. }: CommandRun,
    ) -> Result<(), Halt> {
        if !passed && matches!(self.stage, Stage::Check | Stage::CheckWithoutTestEdits) {
            // The agent may have broken a manifest, and can mend it in its next round.
            self.record_check(history, CommandResult { passed, output, is_of_setup: true });
        } else if !passed && history.rounds.is_empty() {
            let reason = Reason::SetupFails { output: last_lines(&output) };
            return Err(Halt::Pause(Pause::CheckBroken, reason));
        } else {
            self.setup.mark_done(at);
        }
        Ok(())
    }

    pub(super) fn record_check(&mut self, history: &mut History, result: CommandResult) {
        let passed = result.passed;
        if self.stage == Stage::CheckWithoutTestEdits {
            return self.record_check_without_test_edits(history, passed);
        }
        history.check = match (passed, result.is_of_setup) {
            (true, _) => CheckStatus::Passed,
            (false, false) => CheckStatus::Failed,
            (false, true) => CheckStatus::Pending,
        };
        let is_new_output =
            self.seen_outputs.add_if_new(&reading::normalized_output(&result.output));
        if self.stage != Stage::Check {
            self.passed_before = Some(passed);
            self.failed_on = (!passed).then(|| history.head.tree.clone());
            self.reread_folder();
            return;
        }
        if let Some(turn) = current_turn(history) {
            // If the round changed files, those decide. Output often has a random path or id.
            self.has_progressed |= is_new_output && turn.files.is_empty();
            turn.check = Some(CommandResult {
                output: last_chars(&result.output, MAX_KEPT_CHARS),
                ..result
            });
            turn.evaluation = None;
        }
        self.stage = Stage::CheckWithoutTestEdits;
    }

    /// The evaluator is the `verify` run that judges the work by the `--evaluate` criteria. If that
    /// run fails, the criteria count as not met.
    pub(super) fn record_evaluation(
        &mut self,
        history: &mut History,
        output: Result<Output, Failure>,
    ) {
        let Verification { passed, reason } = match output {
            Ok(Output::Verification(verification)) => verification,
            other => {
                let cause = describe_missing_answer(other);
                Verification { passed: false, reason: format!("the evaluator failed: {cause}") }
            }
        };
        if let Some(turn) = current_turn(history) {
            turn.evaluation = Some(Verification { passed, reason: clip(&reason, MAX_KEPT_CHARS) });
        }
        self.stage = Stage::Decide;
    }

    /// The evaluator costs money, so it runs only when nothing else stands in the way.
    pub(super) fn is_worth_evaluating(&self, history: &History) -> bool {
        history.prompt_state.as_ref().is_some_and(|prompt_state| prompt_state.criteria().is_some())
            && self.reason_not_done(history, true).is_none()
    }

    /// Gives the round its verdict. Returns a [`Halt`] if the loop is to end or pause.
    pub(super) fn decide(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<(), Halt> {
        self.stage = Stage::Between;
        if !self.config.has_check {
            history.check = CheckStatus::Unchecked;
        }
        let number = history.round();
        let end = history.head.commit.clone();
        let is_until = history
            .prompt_state
            .as_ref()
            .is_some_and(|state| matches!(state.prompt_kind, PromptKind::Until { .. }));
        let reason_not_done = self.reason_not_done(history, is_until);
        let (Some(prompt_state), Some(round)) =
            (&mut history.prompt_state, history.rounds.last_mut())
        else {
            return Ok(());
        };
        let is_queue = prompt_state.is_queue();
        let turn = round.turn.get_or_insert_default();
        let (verdict, reason) = reason_not_done.unwrap_or_else(|| match &turn.evaluation {
            Some(Verification { passed: false, reason }) => {
                (Verdict::NotDone, format!("the criteria are not met: {reason}"))
            }
            evaluation => {
                (Verdict::Done, describe_evidence(self.config.has_check, evaluation.is_some()))
            }
        });
        turn.verdict = Some(verdict);
        turn.reason = reason.clone();
        turn.end = Some(end);
        prompt_state.end_round(self.early_verdict.take().is_none());
        if let Some(times) = &mut self.times {
            times.last_end = control.now;
        }
        let is_stuck =
            !self.has_progressed && !matches!(prompt_state.prompt_kind, PromptKind::Every { .. });
        self.rounds_without_progress = if is_stuck { self.rounds_without_progress + 1 } else { 0 };
        self.failed_rounds = if verdict == Verdict::Failed { self.failed_rounds + 1 } else { 0 };

        let is_over = prompt_state.is_exhausted() || round_cap(history, control).is_some();
        let pause = |pause, reason| Err(Halt::Pause(pause, reason));
        match verdict {
            Verdict::Done if is_until => Err(Halt::End(
                Outcome::Completed,
                Reason::Completed { round: number, evidence: reason },
            )),
            // A queue stops at the first failure, since going on would skip that prompt.
            Verdict::Failed if is_queue || self.failed_rounds >= MAX_BAD_ROUNDS => {
                Err(Halt::End(Outcome::Failed, Reason::AgentFailed { cause: reason }))
            }
            Verdict::Blocked => pause(Pause::AgentBlocked, Reason::AgentBlocked { cause: reason }),
            _ if is_over => Ok(()),
            _ if self.rounds_without_progress >= MAX_BAD_ROUNDS => {
                let cause = (verdict != Verdict::Done).then_some(reason);
                let no_progress = Reason::NoProgress { rounds: MAX_BAD_ROUNDS, cause };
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

    /// Why the round does not count as done, leaving aside the evaluator.
    fn reason_not_done(&self, history: &History, is_until: bool) -> Option<(Verdict, String)> {
        let check = history.rounds.last().and_then(|round| round.turn.as_ref()?.check.as_ref());
        let not_done = |why: String| Some((Verdict::NotDone, why));
        if self.early_verdict.is_some() {
            self.early_verdict.clone()
        } else if !self.config.has_check {
            None
        } else if let Some(script) = &self.edited_scripts {
            Some((Verdict::Rejected, describe_ignored_check(script)))
        } else if check.is_some_and(|check| check.is_of_setup) {
            not_done("setup fails, so the check did not run".into())
        } else if !check.is_some_and(|check| check.passed) {
            not_done("the check fails".into())
        } else if let Some(why) = self.reason_to_reject_test_edits() {
            Some((Verdict::Rejected, why))
        } else if is_until && self.passed_before != Some(false) && !self.has_claimed_done {
            let cause = match self.passed_before {
                Some(_) => "the check was already passing at the start",
                None => "the check was replaced during the round",
            };
            not_done(format!(
                "{cause}, so the agent must confirm with {DONE_MARKER}, and it has not"
            ))
        } else if is_until
            && self.failed_on.as_ref() == Some(&history.head.tree)
            && !self.has_claimed_done
        {
            not_done(format!(
                "the check failed at the start and now passes with no files changed, and the \
                 agent has not confirmed with {DONE_MARKER}"
            ))
        } else {
            None
        }
    }
}

pub(super) fn describe_ignored_check(scripts: &str) -> String {
    format!("the agent edited {scripts}, so the check's result is ignored")
}

fn describe_evidence(checked: bool, evaluated: bool) -> String {
    match (checked, evaluated) {
        (true, true) => "the check passed and the evaluator agreed",
        (true, false) => "the check passed",
        (false, true) => "the evaluator found the criteria met",
        (false, false) => "the agent finished",
    }
    .into()
}
