//! The queue of tasks, in the form in which a checkpoint stores it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::apply::{Apply, Undo};
use super::publish::{Comment, Push, Replies};
use super::{Detach, Task};
use crate::fix::DropFix;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredQueue")]
pub(super) struct Queue {
    pub tasks: VecDeque<AnyTask>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum AnyTask {
    Apply(Apply),
    Undo(Undo),
    Drop(Box<DropFix>),
    Push(Push),
    Comment,
    Replies,
    Detach,
}

impl AnyTask {
    pub fn with<T>(&mut self, call: impl FnOnce(&mut dyn Task) -> T) -> T {
        match self {
            Self::Apply(task) => call(task),
            Self::Undo(task) => call(task),
            Self::Drop(task) => call(task.as_mut()),
            Self::Push(task) => call(task),
            Self::Comment => call(&mut Comment),
            Self::Replies => call(&mut Replies),
            Self::Detach => call(&mut Detach),
        }
    }

    /// Whether it writes on the pull request.
    pub fn is_post(&self) -> bool {
        matches!(self, Self::Comment | Self::Replies)
    }
}

/// Version 0.1 stored the first task as `active`, and the others as `then`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredQueue {
    tasks: VecDeque<AnyTask>,
    active: Option<ActiveTask>,
    then: Vec<AnyTask>,
}

#[derive(Deserialize)]
enum ActiveTask {
    /// A push or a comment.
    Share(AnyTask),
    #[serde(untagged)]
    Other(AnyTask),
}

impl From<StoredQueue> for Queue {
    fn from(StoredQueue { mut tasks, active, then }: StoredQueue) -> Self {
        tasks.extend(active.map(|(ActiveTask::Share(task) | ActiveTask::Other(task))| task));
        tasks.extend(then);
        Self { tasks }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_queue_that_version_0_1_stored_opens_in_order() {
        let push = json!({"Push": {"is_asked": true, "is_cancelled": false}});
        let cases = [
            ("idle", json!({"active": null, "then": []}), "[]"),
            ("detaching", json!({"active": "Detach"}), "[Detach]"),
            ("commenting", json!({"active": {"Share": "Comment"}}), "[Comment]"),
            (
                "applying",
                json!({"active": {"Apply": null}, "then": [push, "Comment"]}),
                "[Apply, Push, Comment]",
            ),
            ("pushing", json!({"active": {"Share": push}}), "[Push]"),
        ];
        for (case, stored, expected) in cases {
            let queue: Queue = serde_json::from_value(stored).unwrap();
            let name = |task| format!("{task:?}").split('(').next().unwrap().to_owned();
            let names: Vec<_> = queue.tasks.iter().map(name).collect();
            assert_eq!(format!("[{}]", names.join(", ")), expected, "{case}");
        }
    }
}
