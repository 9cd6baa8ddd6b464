//! The user's hooks that a loop still owes.
//!
//! They are no steps: the loop neither waits for one nor heeds its result. They are in the
//! checkpoint, so the commit that ends a loop also records that its hook is due.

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
    pub fn owe_hook(&mut self, hook: Hook) {
        let key = self.take_key();
        self.hooks.push((key, hook));
    }

    /// Each with the key of its run, oldest first.
    pub fn owed_hooks(&self) -> &[(StepKey, Hook)] {
        &self.hooks
    }

    pub fn settle_hook(&mut self, key: StepKey, failure: Option<String>) {
        let Some(at) = self.hooks.iter().position(|(owed, _)| *owed == key) else { return };
        let (_, hook) = self.hooks.remove(at);
        if let Some(failure) = failure {
            self.history.note(Note::HookFailed { hook, cause: failure });
        }
    }
}
