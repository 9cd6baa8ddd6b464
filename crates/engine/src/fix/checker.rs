//! Runs `setup` and the check, and remembers the result for each tree. A check has failed only once
//! it has failed twice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::output::command_result;
use crate::setup::SetupState;
use crate::{
    Action, CheckStatus, CommandResult, EditedTests, Failure, History, Note, Output, Revision, Sha,
    TestEdits,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Checker {
    has_setup: bool,
    has_check: bool,
    #[serde(rename = "prepared")]
    setup: SetupState,
    /// By tree.
    #[serde(rename = "trials")]
    results: BTreeMap<Sha, CheckResult>,
    /// By tree, for the loop's commits that have any.
    #[serde(default)]
    test_edits: BTreeMap<Sha, TestEdits>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum CheckResult {
    Passed,
    Flaky,
    FailedOnce,
    Failed(String),
    SetupFailed(String),
}

/// The check's result for a tree, or the step that is needed to find it out.
pub(super) enum CheckState {
    Ask(Action),
    Pass(CheckStatus),
    Fail { what: ProjectCommand, output: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub(super) enum ProjectCommand {
    #[display("setup")]
    Setup,
    #[display("the check")]
    Check,
}

/// Whether a commit that passes the check may keep its edits to tests.
pub(super) enum TestEditDecision {
    Ask(Action),
    /// The commit edits no tests, passes with its test edits reverted, or needs only its edits to
    /// tests that the user's branch wrote.
    Allowed,
    Refused {
        files: String,
        output: String,
    },
}

impl Checker {
    pub fn new(has_setup: bool, has_check: bool) -> Self {
        Self { has_setup, has_check, ..Self::default() }
    }

    pub fn replace_commands(&mut self, has_setup: bool, has_check: bool) {
        let test_edits = std::mem::take(&mut self.test_edits);
        *self = Self { test_edits, ..Self::new(has_setup, has_check) };
    }

    pub fn has_check(&self) -> bool {
        self.has_check
    }

    pub fn verdict(&self, at: &Revision) -> CheckState {
        let fail = |what, output: &String| CheckState::Fail { what, output: output.clone() };
        match self.results.get(&at.tree) {
            Some(CheckResult::Passed) => CheckState::Pass(CheckStatus::Passed),
            Some(CheckResult::Flaky) => CheckState::Pass(CheckStatus::Flaky),
            Some(CheckResult::Failed(output)) => fail(ProjectCommand::Check, output),
            Some(CheckResult::SetupFailed(output)) => fail(ProjectCommand::Setup, output),
            Some(CheckResult::FailedOnce) | None => match self.setup_action(at) {
                Some(setup) => CheckState::Ask(setup),
                None if self.has_check => CheckState::Ask(Action::Check { at: at.clone() }),
                None => CheckState::Pass(CheckStatus::Unchecked),
            },
        }
    }

    pub fn record_test_edits(&mut self, commit: &Revision, edits: Option<Box<TestEdits>>) {
        self.test_edits.extend(edits.map(|edits| (commit.tree.clone(), *edits)));
    }

    pub fn decide_test_edits(&self, at: &Revision) -> TestEditDecision {
        let Some(edits) = self.test_edits.get(&at.tree).filter(|_| self.has_check) else {
            return TestEditDecision::Allowed;
        };
        let check_state = match self.verdict(&edits.unedited) {
            CheckState::Fail { .. } => self.verdict(&edits.corrected),
            check_state => check_state,
        };
        match check_state {
            CheckState::Ask(action) => TestEditDecision::Ask(action),
            CheckState::Pass(_) => TestEditDecision::Allowed,
            CheckState::Fail { output, .. } => {
                TestEditDecision::Refused { files: edits.file_list(), output }
            }
        }
    }

    /// The commit's edits to tests, as the result reports them.
    pub fn edited_tests(&self, at: &Revision) -> Option<EditedTests> {
        let edits = self.test_edits.get(&at.tree).filter(|edits| !edits.files.is_empty())?;
        Some(edits.summary(match self.verdict(&edits.unedited) {
            _ if !self.has_check => CheckStatus::Unchecked,
            CheckState::Ask(_) => CheckStatus::Pending,
            CheckState::Pass(status) => status,
            CheckState::Fail { .. } => CheckStatus::Failed,
        }))
    }

    /// The setup that is due before anything is built at this revision.
    pub fn setup_action(&self, at: &Revision) -> Option<Action> {
        let has_failed = matches!(self.results.get(&at.tree), Some(CheckResult::SetupFailed(_)));
        self.setup.action_for(at, self.has_setup && !has_failed)
    }

    /// An error means that the command could not be run, which says nothing of the code.
    pub fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let CommandResult { passed, output } = command_result(output)?;
        let failure = (!passed).then_some(output);
        match (action, failure) {
            (Action::Setup { at }, None) => self.setup.mark_done(at),
            (Action::Setup { at }, Some(output)) => {
                self.setup.clear();
                self.results.insert(at.tree.clone(), CheckResult::SetupFailed(output));
            }
            (Action::Check { at }, failure) => {
                let second = self.results.get(&at.tree) == Some(&CheckResult::FailedOnce);
                let result = match (failure, second) {
                    (None, false) => CheckResult::Passed,
                    (None, true) => {
                        history.note(Note::FlakyCheck { commit: at.commit.clone() });
                        CheckResult::Flaky
                    }
                    (Some(_), false) => CheckResult::FailedOnce,
                    (Some(output), true) => CheckResult::Failed(output),
                };
                self.results.insert(at.tree.clone(), result);
            }
            _ => {}
        }
        Ok(())
    }

    /// If an agent has changed the manifests, it may have changed what is installed, so `setup` is
    /// due.
    pub fn record_agent_work(&mut self, work: &Revision) {
        if !self.setup.fits(work) {
            self.setup.clear();
        }
    }

    /// `setup` is due again, also where it has failed.
    pub fn forget_worktree(&mut self) {
        self.setup.clear();
        self.results.retain(|_, result| !matches!(result, CheckResult::SetupFailed(_)));
    }

    pub fn forget_results(&mut self) {
        self.results.clear();
    }
}
