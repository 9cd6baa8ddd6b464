//! A round's `work` run may be cut short and tried again. Each try's files count at once, and the
//! next try hears what the user has said since.

use super::files::add;
use super::{PromptMachine, Stage, Verdict, WorkSnapshot, turn};
use crate::{Failure, FailureKind, History, Output, clip};

/// The end of a `work` run. The files count even if the run failed.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkResult {
    /// The agent's final message.
    pub message: Result<String, Failure>,
    pub sight: WorkSnapshot,
    pub session: Option<String>,
    pub denied: Vec<String>,
    pub discarded: Vec<String>,
}

impl PromptMachine {
    /// Takes the files of a try, and returns the result on which the control layer is to rule.
    pub fn salvage(
        &mut self,
        history: &mut History,
        output: Result<Output, Failure>,
    ) -> Result<Output, Failure> {
        let failure = match output {
            Ok(Output::WorkResult(worked)) => {
                self.take_try(history, &worked);
                match &worked.message {
                    Err(failure) if !failure.kind.is_final() => failure.clone(),
                    _ => return Ok(Output::WorkResult(worked)),
                }
            }
            Ok(other) => return Ok(other),
            Err(failure) => {
                // With no sight, these come only from a run that was never let in.
                let never_ran = matches!(
                    failure.kind,
                    FailureKind::Stopped | FailureKind::DailyCost | FailureKind::UsageLimit { .. }
                );
                if !never_ran {
                    self.lose_sight();
                }
                failure
            }
        };
        // A question comes first, and its answer reads the folder too.
        if self.question.is_none() {
            self.look_again();
        }
        Err(failure)
    }

    fn take_try(&mut self, history: &mut History, worked: &WorkResult) {
        let WorkResult { sight, denied, discarded, .. } = worked.clone();
        self.progressed |= sight.head.tree != history.head.tree;
        self.has_lost_sight = false;
        let (files, end) = (self.adopt(history, sight), history.head.commit.clone());
        if let Some(turn) = turn(history) {
            add(&mut turn.files, files);
            add(&mut turn.denied, denied);
            add(&mut turn.discarded, discarded);
            turn.end = Some(end);
        }
    }

    /// Brings the round up to date with the user's prompt and steering. No try may be in flight.
    pub fn rebrief(&self, history: &mut History) {
        let round = history.round();
        let Some(prompt_state) =
            history.prompt_state.as_mut().filter(|_| self.stage == Stage::Work)
        else {
            return;
        };
        let prompt = clip(prompt_state.take(), 500);
        if let Some(turn) = turn(history) {
            turn.prompt = prompt;
        }
        for steer in &mut history.steering {
            steer.round = steer.round.min(round);
        }
    }

    /// Ends a queue's round that stands still between two tries, with the files that it has.
    pub fn withdraw(&mut self, history: &mut History) {
        if self.stage == Stage::Work
            && let Some(turn) = turn(history)
        {
            turn.was_withdrawn = true;
            self.stop_short =
                Some((Verdict::NotDone, "its prompt was cleared from the queue".into()));
            self.stage = Stage::Commit;
        }
    }
}
