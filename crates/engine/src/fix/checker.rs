//! `setup` and the check. A verdict belongs to one tree, and a failure is believed the second time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::output::ran;
use crate::{Action, Book, CheckStatus, Checked, Failure, Output, Revision, Sha};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checker {
    has_setup: bool,
    has_check: bool,
    /// The dependencies that the worktree is set up for.
    prepared: Option<String>,
    /// By tree.
    trials: BTreeMap<Sha, Trial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Trial {
    Passed,
    Flaky,
    FailedOnce,
    Failed(String),
    SetupFailed(String),
}

/// What is known of a tree, or the step that would tell more.
pub(super) enum Standing {
    Ask(Action),
    Pass(CheckStatus),
    Fail { what: &'static str, output: String },
}

impl Checker {
    pub const SETUP: &str = "setup";
    const CHECK: &str = "the check";

    pub fn new(has_setup: bool, has_check: bool) -> Self {
        Self { has_setup, has_check, prepared: None, trials: BTreeMap::new() }
    }

    pub fn has_check(&self) -> bool {
        self.has_check
    }

    pub fn verdict(&self, at: &Revision) -> Standing {
        let fail = |what, output: &String| Standing::Fail { what, output: output.clone() };
        match self.trials.get(&at.tree) {
            Some(Trial::Passed) => Standing::Pass(CheckStatus::Passed),
            Some(Trial::Flaky) => Standing::Pass(CheckStatus::Flaky),
            Some(Trial::Failed(output)) => fail(Self::CHECK, output),
            Some(Trial::SetupFailed(output)) => fail(Self::SETUP, output),
            Some(Trial::FailedOnce) | None => match self.preparation(at) {
                Some(setup) => Standing::Ask(setup),
                None if self.has_check => Standing::Ask(Action::Check { at: at.clone() }),
                None => Standing::Pass(CheckStatus::Unchecked),
            },
        }
    }

    /// The setup that is due before anything is built at this revision.
    pub fn preparation(&self, at: &Revision) -> Option<Action> {
        let due = self.has_setup
            && self.prepared.as_ref() != Some(&at.dependencies)
            && !matches!(self.trials.get(&at.tree), Some(Trial::SetupFailed(_)));
        due.then(|| Action::Setup { at: at.clone() })
    }

    /// An error means that the command could not be run, which says nothing of the code.
    pub fn record(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let Checked { passed, output } = ran(output)?;
        let failure = (!passed).then_some(output);
        match (action, failure) {
            (Action::Setup { at }, None) => self.prepared = Some(at.dependencies.clone()),
            (Action::Setup { at }, Some(output)) => {
                self.prepared = None;
                self.trials.insert(at.tree.clone(), Trial::SetupFailed(output));
            }
            (Action::Check { at }, failure) => {
                let second = self.trials.get(&at.tree) == Some(&Trial::FailedOnce);
                let trial = match (failure, second) {
                    (None, false) => Trial::Passed,
                    (None, true) => {
                        let commit = at.commit.short();
                        book.note(format!(
                            "The check is flaky: on {commit} it failed, then passed."
                        ));
                        Trial::Flaky
                    }
                    (Some(_), false) => Trial::FailedOnce,
                    (Some(output), true) => Trial::Failed(output),
                };
                self.trials.insert(at.tree.clone(), trial);
            }
            _ => {}
        }
        Ok(())
    }

    /// An agent that changed the dependencies may have installed them too.
    pub fn saw_work(&mut self, work: &Revision) {
        self.prepared.take_if(|prepared| *prepared != work.dependencies);
    }

    /// `setup` is due again, also where it has failed.
    pub fn forget_worktree(&mut self) {
        self.prepared = None;
        self.trials.retain(|_, trial| !matches!(trial, Trial::SetupFailed(_)));
    }

    pub fn forget_results(&mut self) {
        self.trials.clear();
    }
}
