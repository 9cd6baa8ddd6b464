//! Runs `setup` and the check, and remembers the result for each tree. A check has failed only once
//! it has failed twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::output::command_result;
use crate::setup::SetupState;
use crate::text::last_lines;
use crate::{
    Action, CheckStatus, CommandResult, EditedTests, Failure, Fix, History, Note, Output, Reason,
    Revision, Sha, TestEdits,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checker {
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
    /// The trees of moved fixes whose edits to tests have not been looked for yet.
    #[serde(default)]
    unknown_test_edits: BTreeSet<Sha>,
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
    NeedsStep(Action),
    Pass(CheckStatus),
    Fail { command: ProjectCommand, output: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub(super) enum ProjectCommand {
    #[display("setup")]
    Setup,
    #[display("the check")]
    Check,
}

/// What `setup` and the check say of a branch before any agent has worked on it.
#[derive(Clone, Debug, PartialEq)]
pub enum Baseline {
    NeedsStep(Action),
    Passes(CheckStatus),
    /// The check fails on the branch and passes on its base, so the branch broke it.
    FailsOnlyOnBranch {
        output: String,
    },
    /// The check cannot judge a fix, so a loop pauses.
    Broken(Reason),
}

/// Whether a commit that passes the check may keep its edits to tests.
pub(super) enum TestEditDecision {
    NeedsStep(Action),
    /// The commit edits no tests, or the check still passes once its test edits are reverted. Edits
    /// to test lines that the user's branch wrote need not be reverted.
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

    pub(super) fn replace_commands(&mut self, has_setup: bool, has_check: bool) {
        self.has_setup = has_setup;
        self.has_check = has_check;
        self.setup.clear();
        self.results.clear();
    }

    /// Forgets the edits to tests, because the fixes now sit on another commit, as `moved`.
    pub(super) fn forget_test_edits(&mut self, moved: &[Fix]) {
        self.test_edits.clear();
        self.unknown_test_edits = moved.iter().map(|fix| fix.revision.tree.clone()).collect();
    }

    pub(super) fn has_check(&self) -> bool {
        self.has_check
    }

    pub(super) fn state_at(&self, at: &Revision) -> CheckState {
        let fail = |command, output: &String| CheckState::Fail { command, output: output.clone() };
        match self.results.get(&at.tree) {
            Some(CheckResult::Passed) => CheckState::Pass(CheckStatus::Passed),
            Some(CheckResult::Flaky) => CheckState::Pass(CheckStatus::Flaky),
            Some(CheckResult::Failed(output)) => fail(ProjectCommand::Check, output),
            Some(CheckResult::SetupFailed(output)) => fail(ProjectCommand::Setup, output),
            Some(CheckResult::FailedOnce) | None => match self.setup_action(at) {
                Some(setup) => CheckState::NeedsStep(setup),
                None if self.has_check => CheckState::NeedsStep(Action::Check { at: at.clone() }),
                None => CheckState::Pass(CheckStatus::Unchecked),
            },
        }
    }

    /// Runs the check on `head`, and if it fails there, also on `base`.
    pub fn baseline(&self, head: &Revision, base: &Revision) -> Baseline {
        let output = match self.state_at(head) {
            CheckState::NeedsStep(action) => return Baseline::NeedsStep(action),
            CheckState::Pass(status) => return Baseline::Passes(status),
            CheckState::Fail { command: ProjectCommand::Setup, output } => {
                return Baseline::Broken(Reason::SetupFails { output: last_lines(&output) });
            }
            CheckState::Fail { output, .. } => output,
        };
        match self.state_at(base) {
            CheckState::NeedsStep(action) => Baseline::NeedsStep(action),
            CheckState::Pass(_) => Baseline::FailsOnlyOnBranch { output },
            CheckState::Fail { command: ProjectCommand::Setup, .. } => {
                Baseline::Broken(Reason::SetupFailsOnBase { output: last_lines(&output) })
            }
            CheckState::Fail { .. } => {
                Baseline::Broken(Reason::CheckFailsOnBase { output: last_lines(&output) })
            }
        }
    }

    pub(super) fn record_test_edits(&mut self, commit: &Revision, edits: Option<Box<TestEdits>>) {
        self.unknown_test_edits.remove(&commit.tree);
        self.test_edits.extend(edits.map(|edits| (commit.tree.clone(), *edits)));
    }

    pub(super) fn decide_test_edits(&self, at: &Revision) -> TestEditDecision {
        if self.unknown_test_edits.contains(&at.tree) {
            return TestEditDecision::NeedsStep(Action::FindTestEdits { at: at.clone() });
        }
        let Some(edits) = self.test_edits.get(&at.tree).filter(|_| self.has_check) else {
            return TestEditDecision::Allowed;
        };
        let check_state = match self.state_at(&edits.unedited) {
            CheckState::Fail { .. } => self.state_at(&edits.with_allowed_edits),
            check_state => check_state,
        };
        match check_state {
            CheckState::NeedsStep(action) => TestEditDecision::NeedsStep(action),
            CheckState::Pass(_) => TestEditDecision::Allowed,
            CheckState::Fail { output, .. } => {
                TestEditDecision::Refused { files: edits.file_list(), output }
            }
        }
    }

    /// The commit's edits to tests, as the result reports them.
    pub(super) fn edited_tests(&self, at: &Revision) -> Option<EditedTests> {
        let edits = self.test_edits.get(&at.tree).filter(|edits| !edits.files.is_empty())?;
        Some(edits.summary(match self.state_at(&edits.unedited) {
            _ if !self.has_check => CheckStatus::Unchecked,
            CheckState::NeedsStep(_) => CheckStatus::Pending,
            CheckState::Pass(status) => status,
            CheckState::Fail { .. } => CheckStatus::Failed,
        }))
    }

    /// The setup that is due before anything is built at this revision.
    pub(super) fn setup_action(&self, at: &Revision) -> Option<Action> {
        let has_failed = matches!(self.results.get(&at.tree), Some(CheckResult::SetupFailed(_)));
        self.setup.action_for(at, self.has_setup && !has_failed)
    }

    /// Whether the result of this action belongs in [`Self::record`].
    pub(super) fn handles(action: &Action) -> bool {
        matches!(action, Action::Setup { .. } | Action::Check { .. } | Action::FindTestEdits { .. })
    }

    /// An error means that the command could not be run, which says nothing of the code.
    pub(super) fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        if let (Action::FindTestEdits { at }, Ok(Output::TestEdits(edits))) = (action, &output) {
            self.record_test_edits(at, edits.clone());
            return Ok(());
        }
        self.record_result(action, command_result(output)?);
        if let Action::Check { at } = action
            && self.results.get(&at.tree) == Some(&CheckResult::Flaky)
        {
            history.note(Note::FlakyCheck { commit: at.commit.clone() });
        }
        Ok(())
    }

    pub fn record_result(
        &mut self,
        action: &Action,
        CommandResult { passed, output }: CommandResult,
    ) {
        match action {
            Action::Setup { at } if passed => self.setup.mark_done(at),
            Action::Setup { at } => {
                self.setup.clear();
                self.results.insert(at.tree.clone(), CheckResult::SetupFailed(output));
            }
            Action::Check { at } => {
                let has_failed_before =
                    self.results.get(&at.tree) == Some(&CheckResult::FailedOnce);
                let result = match (passed, has_failed_before) {
                    (true, false) => CheckResult::Passed,
                    (true, true) => CheckResult::Flaky,
                    (false, false) => CheckResult::FailedOnce,
                    (false, true) => CheckResult::Failed(output),
                };
                self.results.insert(at.tree.clone(), result);
            }
            _ => {}
        }
    }

    /// If an agent has changed the manifests, it may have changed what is installed, so `setup` is
    /// due.
    pub(super) fn record_agent_work(&mut self, work: &Revision) {
        if !self.setup.is_current_for(work) {
            self.setup.clear();
        }
    }

    /// Makes `setup` run again, even for trees on which it failed before.
    pub fn forget_worktree(&mut self) {
        self.setup.clear();
        self.results.retain(|_, result| !matches!(result, CheckResult::SetupFailed(_)));
    }

    pub(super) fn forget_results(&mut self) {
        self.results.clear();
    }
}
