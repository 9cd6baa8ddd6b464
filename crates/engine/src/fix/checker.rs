//! `setup` and the check. A verdict belongs to one tree, and a failure is believed the second time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::output::ran;
use crate::{
    Action, Book, CheckStatus, Checked, EditedTests, Failure, Output, Revision, Sha, TestEdits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checker {
    has_setup: bool,
    has_check: bool,
    /// The dependencies that the worktree is set up for.
    prepared: Option<String>,
    /// By tree.
    trials: BTreeMap<Sha, Trial>,
    /// By tree, for the loop's commits that have any.
    #[serde(default)]
    test_edits: BTreeMap<Sha, TestEdits>,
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

/// Whether a commit that passes the check may keep its edits to tests.
pub(super) enum TestEditRuling {
    Ask(Action),
    /// It has none, passes without them, or needs only its corrections of the branch's own tests.
    Allowed,
    Refused {
        files: String,
        output: String,
    },
}

impl Checker {
    pub const SETUP: &str = "setup";
    const CHECK: &str = "the check";

    pub fn new(has_setup: bool, has_check: bool) -> Self {
        let (trials, test_edits) = Default::default();
        Self { has_setup, has_check, prepared: None, trials, test_edits }
    }

    pub fn replace_commands(&mut self, has_setup: bool, has_check: bool) {
        let test_edits = std::mem::take(&mut self.test_edits);
        *self = Self { test_edits, ..Self::new(has_setup, has_check) };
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

    pub fn saw_commit(&mut self, commit: &Revision, edits: Option<Box<TestEdits>>) {
        self.test_edits.extend(edits.map(|edits| (commit.tree.clone(), *edits)));
    }

    pub fn rule_on_test_edits(&self, at: &Revision) -> TestEditRuling {
        let Some(edits) = self.test_edits.get(&at.tree).filter(|_| self.has_check) else {
            return TestEditRuling::Allowed;
        };
        let standing = match self.verdict(&edits.unedited) {
            Standing::Fail { .. } => self.verdict(&edits.corrected),
            standing => standing,
        };
        match standing {
            Standing::Ask(action) => TestEditRuling::Ask(action),
            Standing::Pass(_) => TestEditRuling::Allowed,
            Standing::Fail { output, .. } => {
                TestEditRuling::Refused { files: edits.names(), output }
            }
        }
    }

    /// What the user is told of a commit's edits to tests.
    pub fn edited_tests(&self, at: &Revision) -> Option<EditedTests> {
        let edits = self.test_edits.get(&at.tree).filter(|edits| !edits.files.is_empty())?;
        Some(edits.account(match self.verdict(&edits.unedited) {
            _ if !self.has_check => CheckStatus::Unchecked,
            Standing::Ask(_) => CheckStatus::Pending,
            Standing::Pass(status) => status,
            Standing::Fail { .. } => CheckStatus::Failed,
        }))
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
