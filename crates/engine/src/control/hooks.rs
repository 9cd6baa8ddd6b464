//! Tracks the user's `on_done` and `on_pause` hooks that have yet to finish.
//!
//! A hook is not a step: the loop does not wait for it. It is recorded in the checkpoint, so the
//! transaction that ends a loop also records that its hook must run.

use serde::{Deserialize, Serialize};

use super::Loop;
use crate::{Note, State, StepKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Hook {
    OnDone,
    OnPause,
}

impl Hook {
    /// The hook for a loop that goes from one state to the other.
    pub fn between(before: State, after: State) -> Option<Self> {
        match after {
            _ if before == after => None,
            State::Done => Some(Self::OnDone),
            State::Paused => Some(Self::OnPause),
            _ => None,
        }
    }
}

impl Loop {
    pub fn add_due_hook(&mut self, hook: Hook) {
        let key = self.take_key();
        self.hooks.push((key, hook));
    }

    /// The hooks that have not finished, oldest first, each with the key of its run folder.
    pub fn due_hooks(&self) -> &[(StepKey, Hook)] {
        &self.hooks
    }

    pub fn finish_hook(&mut self, key: StepKey, failure: Option<String>) {
        let Some(at) = self.hooks.iter().position(|(hook_key, _)| *hook_key == key) else { return };
        let (_, hook) = self.hooks.remove(at);
        if let Some(failure) = failure {
            self.history.note(Note::HookFailed { hook, cause: failure });
        }
    }
}
