//! Tracks whether the project's `setup` command has to run in the worktree.

use serde::{Deserialize, Serialize};

use crate::{Action, Revision};

/// The digest of the manifests and lockfiles for which `setup` last ran, if it has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SetupState(Option<String>);

impl SetupState {
    /// The step that runs `setup`, unless the worktree has the dependencies of `at` already.
    pub fn action_for(&self, at: &Revision, has_setup: bool) -> Option<Action> {
        (has_setup && !self.is_current_for(at)).then(|| Action::Setup { at: at.clone() })
    }

    pub fn is_current_for(&self, at: &Revision) -> bool {
        self.0.as_ref() == Some(&at.dependencies)
    }

    pub fn mark_done(&mut self, at: &Revision) {
        self.0 = Some(at.dependencies.clone());
    }

    /// Makes `setup` due again.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}
