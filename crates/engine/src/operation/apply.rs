//! Brings a loop's changes to the user's branch or files, and takes them back.
//!
//! The move is planned in one step and made in the next. The plan is saved between the two, so a
//! crash cannot make the same change twice.

use serde::{Deserialize, Serialize};

use super::{Context, Progress, Task};
use crate::{Action, BranchMove, Delivery, Failure, History, Note, Output, Topic};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Apply {
    plan: Option<BranchMove>,
}

impl Task for Apply {
    fn next(
        &mut self,
        Context { machine, history, .. }: &mut Context<'_>,
    ) -> Result<Option<Action>, Failure> {
        if let Some(plan) = &self.plan {
            return Ok(Some(Action::Deliver(plan.clone())));
        }
        if history.is_fully_applied() {
            history.remove_notes(Topic::Apply);
            return Ok(None);
        }
        if let Some(commit) = machine.commit_action(history) {
            return Ok(Some(commit));
        }
        let applied = history.deliveries.last().filter(|_| !history.deliveries_are_incomplete);
        let from = machine.apply_from(history, applied.map(|delivery| &delivery.head));
        Ok(from.map(|from| Action::PlanApply { from, to: history.head.commit.clone() }))
    }

    fn record(
        &mut self,
        Context { machine, history, .. }: &mut Context<'_>,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        // The commit, or the `setup` before it, that `commit_action` asked for.
        if action.runs_in_worktree() {
            let hint = "give another message with `rlctl apply -m TEXT`, or get the changes without \
                        a commit by `rlctl diff | git apply`";
            machine.record_commit(history, action, output).map_err(|failure| Failure {
                hint: failure.hint.or(Some(hint.into())),
                ..failure
            })?;
            return Ok(Progress::Continues);
        }
        if let Output::Plan(plan) = output? {
            self.plan = Some(plan);
            return Ok(Progress::Continues);
        }

        if let Some(moved) = self.plan.take().filter(|moved| !is_repeat(moved, history)) {
            history.deliveries.push(Delivery { head: history.head.commit.clone(), moved });
        }
        history.deliveries_are_incomplete = false;
        history.remove_notes(Topic::Apply);
        Ok(Progress::Done)
    }

    fn failure_note(&self, history: &History, failure: Failure) -> Note {
        Note::ApplyFailed { changes: history.kind_of_changes(), failure }
    }
}

/// A repeat is not recorded, so that one `undo` takes back an `apply` however often it was run.
fn is_repeat(moved: &BranchMove, history: &History) -> bool {
    let is_same = history.deliveries.last().is_some_and(|last| last.moved == *moved);
    history.is_applied() && (is_same || moved.from == moved.to)
}

/// Takes back the last `apply`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Undo {
    plan: Option<BranchMove>,
}

impl Task for Undo {
    fn next(&mut self, context: &mut Context<'_>) -> Result<Option<Action>, Failure> {
        if let Some(plan) = &self.plan {
            return Ok(Some(Action::Deliver(plan.clone())));
        }
        let last = context.history.deliveries.last();
        Ok(last.map(|delivery| Action::PlanUndo { applied: delivery.moved.clone() }))
    }

    fn record(
        &mut self,
        context: &mut Context<'_>,
        _: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        if let Output::Plan(plan) = output? {
            self.plan = Some(plan);
            return Ok(Progress::Continues);
        }
        context.history.deliveries.pop();
        Ok(Progress::Done)
    }
}
