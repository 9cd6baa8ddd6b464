//! The agent's run in a round may be interrupted and tried again. The files of each try are kept,
//! and the next try gets any messages that the user has sent since.

use super::files::add_distinct;
use super::{PromptMachine, Stage, Verdict, WorkSnapshot, current_turn};
use crate::{Failure, FailureKind, History, Output, clip};

/// The result of a `work` run. Its files are kept even if the run failed.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkResult {
    /// The agent's final message.
    pub message: Result<String, Failure>,
    pub snapshot: WorkSnapshot,
    pub session: Option<String>,
    /// The subject that the agent wrote for a commit of its work.
    pub commit_subject: Option<String>,
    pub denied: Vec<String>,
    pub denied_edits: Vec<String>,
    pub discarded: Vec<String>,
}

impl PromptMachine {
    /// Keeps the files of a try, and returns the result by which the control layer decides on a
    /// retry.
    pub fn record_work_try(
        &mut self,
        history: &mut History,
        output: Result<Output, Failure>,
    ) -> Result<Output, Failure> {
        let failure = match output {
            Ok(Output::WorkResult(result)) => {
                self.record_try_files(history, &result);
                match &result.message {
                    Err(failure) if !failure.kind.is_pointless_to_repeat() => failure.clone(),
                    _ => return Ok(Output::WorkResult(result)),
                }
            }
            Ok(other) => return Ok(other),
            Err(failure) => {
                // These failures come without a snapshot only if the run never started, and so
                // changed nothing.
                let never_ran = matches!(
                    failure.kind,
                    FailureKind::Stopped | FailureKind::DailyCost | FailureKind::UsageLimit { .. }
                );
                if !never_ran {
                    self.mark_folder_unread();
                }
                failure
            }
        };
        // If a decision is pending, resolving it will read the folder anyway.
        if self.pending_decision.is_none() {
            self.reread_folder();
        }
        Err(failure)
    }

    fn record_try_files(&mut self, history: &mut History, result: &WorkResult) {
        let WorkResult { snapshot, commit_subject, denied, denied_edits, discarded, .. } =
            result.clone();
        self.seen_trees.add_if_new(history.head.tree.as_str());
        self.has_progressed |= self.seen_trees.add_if_new(snapshot.head.tree.as_str());
        self.has_unread_agent_edits = false;
        let files = self.record_snapshot(history, snapshot);
        let end = history.head.commit.clone();
        if let Some(turn) = current_turn(history) {
            add_distinct(&mut turn.files, files);
            add_distinct(&mut turn.denied, denied);
            add_distinct(&mut turn.denied_edits, denied_edits);
            turn.commit_subject = commit_subject.or(turn.commit_subject.take());
            add_distinct(&mut turn.discarded, discarded);
            turn.end = Some(end);
        }
    }

    /// Brings the round up to date with the user's prompt and steering. No try may be in flight.
    pub fn update_round_prompt(&self, history: &mut History) {
        let round = history.round();
        let Some(prompt_state) =
            history.prompt_state.as_mut().filter(|_| self.stage == Stage::Work)
        else {
            return;
        };
        let prompt = clip(prompt_state.choose_prompt(), 500);
        if let Some(turn) = current_turn(history) {
            turn.prompt = prompt;
        }
        for steer in &mut history.steering {
            steer.round = steer.round.min(round);
        }
    }

    /// Ends a queue's round that is paused between two tries. Its files are kept.
    pub fn withdraw(&mut self, history: &mut History) {
        if self.stage == Stage::Work
            && let Some(turn) = current_turn(history)
        {
            turn.was_withdrawn = true;
            self.early_verdict =
                Some((Verdict::NotDone, "its prompt was cleared from the queue".into()));
            self.stage = Stage::Commit;
        }
    }
}
