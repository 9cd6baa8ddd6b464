//! What is done with a loop's changes once it has stopped: apply, undo, drop, push and comment.
//!
//! Each is a [`Task`] with its own `next` and `record`. Tasks wait in one queue, and only the first
//! is under way. The user requests some, and the end of a loop queues those that its flags call for.

mod apply;
mod publish;
mod queue;

use serde::{Deserialize, Serialize};

use self::apply::{Apply, Undo};
use self::publish::Push;
pub use self::publish::{PostedComment, PublishOptions, Published, Pushed};
use self::queue::{AnyTask, Queue};
use crate::control::Halt;
use crate::fix::DropFix;
use crate::machine::Machine;
use crate::{
    Action, CheckStatus, Failure, FailureKind, FindingId, History, Note, Outcome, Output, Refusal,
    Withheld,
};

/// What the user can request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Apply,
    Undo,
    Drop(FindingId),
    Push,
    Comment,
    /// Reads what the user changed while attached. Every other operation does that first too.
    Detach,
}

pub(crate) trait Task {
    /// The step that the task needs next, or `None` if it has nothing left to do.
    fn next(&mut self, context: &mut Context<'_>) -> Result<Option<Action>, Failure>;

    /// Takes the result of that step. An error ends the task.
    fn record(
        &mut self,
        context: &mut Context<'_>,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure>;

    /// The note for a failure that no client is waiting to hear of.
    fn failure_note(&self, _: &History, failure: Failure) -> Note {
        Note::RequestFailed { failure }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Continues,
    Done,
}

/// The parts of a stopped loop that a task works on.
pub(crate) struct Context<'a> {
    pub machine: &'a mut dyn Machine,
    pub history: &'a mut History,
    /// How the loop has stopped.
    pub halt: &'a Halt,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Operations {
    #[serde(flatten)]
    queue: Queue,
    /// The loop was started with `--apply` or `--push`.
    pub apply_at_end: bool,
    /// `rlctl fix --apply` was sent to a loop that does not apply by itself.
    #[serde(default)]
    pub applies_once: bool,
    #[serde(default, rename = "sharing")]
    pub publish_options: PublishOptions,
    /// The loop is ending, and its automatic apply, push and comment have been queued.
    end_is_handled: bool,
    /// What the user asked for, until its result is taken.
    #[serde(default)]
    pub requested: Option<Operation>,
    result: Option<Result<(), Failure>>,
    /// The user has cancelled the first task, and any push that was to follow it.
    #[serde(default)]
    pub is_cancelled: bool,
}

impl Operations {
    pub fn new(apply_at_end: bool) -> Self {
        Self { apply_at_end, ..Self::default() }
    }

    pub fn turn_off_delivery(&mut self) {
        self.apply_at_end = false;
        self.publish_options.push = false;
    }

    pub fn is_active(&self) -> bool {
        !self.queue.tasks.is_empty()
    }

    pub fn request(&mut self, operation: Operation, context: Context<'_>) -> Result<(), Refusal> {
        let history = &*context.history;
        let task = match operation {
            Operation::Apply | Operation::Push if !history.has_changes() => {
                return Err(Refusal::NoChanges);
            }
            Operation::Undo if history.deliveries.is_empty() => {
                let on_branch = history.fixes_on_branch.last();
                return Err(
                    on_branch.map_or(Refusal::NotApplied, |fix| Refusal::OnBranch(fix.finding))
                );
            }
            Operation::Apply => AnyTask::Apply(Apply::default()),
            Operation::Undo => AnyTask::Undo(Undo::default()),
            Operation::Drop(finding) => {
                AnyTask::Drop(Box::new(DropFix::new(context.machine.as_fix()?, history, finding)?))
            }
            Operation::Push => self.push_task(true),
            Operation::Comment => AnyTask::Comment,
            Operation::Detach => AnyTask::Detach,
        };
        self.enqueue(task);
        // A fix gets its reply only once it is pushed.
        let pushes_with_comment = operation == Operation::Push && self.publish_options.comment;
        if operation == Operation::Comment || pushes_with_comment {
            self.enqueue_replies(history);
        }
        self.requested = Some(operation);
        self.result = None;
        Ok(())
    }

    /// Queues what `--apply`, `--push` and `--comment` call for, once for each end of the loop.
    pub fn on_end(&mut self, halt: &Halt, machine: &dyn Machine, history: &mut History) {
        let &Halt::End(outcome, _) = halt else { return };
        if std::mem::replace(&mut self.end_is_handled, true) {
            return;
        }
        let options = self.publish_options;
        let should_apply = self.apply_at_end || self.applies_once;
        // A loop that is resumed after a cap has yet to do what was asked.
        self.applies_once &= outcome.can_resume();
        let is_delivered =
            if options.push { history.is_pushed() } else { history.is_fully_applied() };
        if !history.has_changes() {
            if halt.is_for_push() {
                // These are the user's own commits, and the remote may well have them.
                self.enqueue(AnyTask::Push(Push { is_requested: false, skips_local_branch: true }));
            } else if options.push && options.is_ahead && !is_delivered {
                history.note(Note::NothingToPush);
            }
        } else if should_apply && !is_delivered {
            let changes = history.kind_of_changes();
            match self.reason_to_withhold(outcome, machine, history) {
                Some(why) if options.push => history.note(Note::NotPushed { changes, why }),
                Some(why) => history.note(Note::NotApplied { changes, why }),
                None if options.push => self.enqueue(self.push_task(false)),
                None => self.enqueue(AnyTask::Apply(Apply::default())),
            }
        }
        // A cancelled loop must not overwrite the comment of one that finished.
        if options.comment && outcome != Outcome::Cancelled {
            self.enqueue(AnyTask::Comment);
            self.enqueue_replies(history);
        }
    }

    /// Removes the comment and the replies from the queue, unless they are under way.
    pub fn drop_waiting_posts(&mut self) {
        let current = self.queue.tasks.pop_front();
        self.queue.tasks.retain(|task| !task.is_post());
        current.into_iter().for_each(|task| self.queue.tasks.push_front(task));
    }

    /// Call this once the loop has stopped. If it is resumed, it will end again.
    pub fn on_stopped(&mut self) {
        self.end_is_handled = false;
    }

    /// The step that the queue needs next, or `None` once it is empty.
    pub fn next(&mut self, mut context: Context<'_>) -> Option<Action> {
        if self.end_is_handled && context.halt.is_for_push() && context.history.is_pushed() {
            // The loop will go on, so there is no result to post yet.
            self.queue.tasks.retain(|task| *task != AnyTask::Comment);
        }
        loop {
            let result = match self.queue.tasks.front_mut()?.with(|task| task.next(&mut context)) {
                Ok(Some(_)) if self.is_cancelled => {
                    Err(Failure::new(FailureKind::Stopped, "it was stopped by `rlctl cancel`"))
                }
                Ok(Some(action)) => return Some(action),
                Ok(None) => Ok(()),
                Err(failure) => Err(failure),
            };
            self.finish_task(context.history, result);
        }
    }

    pub fn record(
        &mut self,
        mut context: Context<'_>,
        action: &Action,
        output: Result<Output, Failure>,
    ) {
        let output = output.and_then(|output| match &output {
            Output::Plan(plan)
                if self.is_automatic()
                    && !context.machine.may_apply_onto(&plan.from, context.history) =>
            {
                let message = "the branch has commits that the loop has not reviewed";
                Err(Failure::new(FailureKind::Other, message).with_hint(
                    "`rlctl start` reviews them, and `rlctl apply` applies the fixes anyway",
                ))
            }
            _ => Ok(output),
        });
        // The task asks for a stopped step again, unless it is cancelled.
        let was_stopped =
            output.as_ref().is_err_and(|failure| failure.kind == FailureKind::Stopped);
        let Some(task) = self.queue.tasks.front_mut().filter(|_| !was_stopped) else { return };
        match task.with(|task| task.record(&mut context, action, output)) {
            Ok(Progress::Continues) => {}
            Ok(Progress::Done) => self.finish_task(context.history, Ok(())),
            Err(failure) => self.finish_task(context.history, Err(failure)),
        }
    }

    /// The result of the requested operation, once it has one.
    pub fn take_result(&mut self) -> Option<Result<(), Failure>> {
        self.result.take().inspect(|_| self.requested = None)
    }

    fn reason_to_withhold(
        &self,
        outcome: Outcome,
        machine: &dyn Machine,
        history: &History,
    ) -> Option<Withheld> {
        let PublishOptions { push, lacks_check, .. } = self.publish_options;
        if let Some(why) = machine.reason_to_withhold(outcome, history, push) {
            return Some(why);
        }
        if let Some(edited) = &history.edited_tests
            && edited.check_without_edits == CheckStatus::Failed
        {
            return Some(Withheld::NeedsTestEdits(edited.files.clone()));
        }
        let has_passed = matches!(
            history.check,
            CheckStatus::Passed | CheckStatus::Flaky | CheckStatus::NoNewFailures
        );
        (push && lacks_check && !has_passed).then_some(Withheld::NoCheck)
    }

    /// Whether the queued tasks come from the loop's flags, and not from a request.
    fn is_automatic(&self) -> bool {
        self.end_is_handled && self.requested.is_none()
    }

    fn push_task(&self, is_requested: bool) -> AnyTask {
        AnyTask::Push(Push { is_requested, skips_local_branch: self.publish_options.remote_only })
    }

    fn enqueue(&mut self, task: AnyTask) {
        // Unless the changes are applied first, the user's next `git push` would be refused.
        if matches!(task, AnyTask::Push(Push { skips_local_branch: false, .. })) {
            self.queue.tasks.push_back(AnyTask::Apply(Apply::default()));
        }
        self.queue.tasks.push_back(task);
    }

    fn enqueue_replies(&mut self, history: &History) {
        if history.ledger.iter().any(|finding| finding.threads().next().is_some()) {
            self.enqueue(AnyTask::Replies);
        }
    }

    fn finish_task(&mut self, history: &mut History, result: Result<(), Failure>) {
        let Some(mut task) = self.queue.tasks.pop_front() else { return };
        if result.is_err() {
            // A comment is still posted, with its replies, and reports the failure.
            let has_comment = self.queue.tasks.contains(&AnyTask::Comment);
            self.queue.tasks.retain(|task| has_comment && task.is_post());
        }
        if result.is_err() || !self.is_active() {
            self.is_cancelled = false;
        }
        let is_automatic = self.is_automatic();
        match result {
            Err(failure) if is_automatic => {
                let note = task.with(|task| task.failure_note(history, failure));
                history.note(note);
            }
            result if !is_automatic && !self.is_active() => self.result = Some(result),
            _ => {}
        }
    }
}

/// Does nothing, since the control layer reads the user's edits before any task's first step.
struct Detach;

impl Task for Detach {
    fn next(&mut self, _: &mut Context<'_>) -> Result<Option<Action>, Failure> {
        Ok(None)
    }

    fn record(
        &mut self,
        _: &mut Context<'_>,
        _: &Action,
        _: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        Ok(Progress::Continues)
    }
}
