//! Runs `setup` and the check, and remembers the result for each tree. A check has failed only once
//! it has failed twice, or timed out.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::old_failures::OldFailures;
use crate::output::command_result;
use crate::setup::SetupState;
use crate::text::last_lines;
use crate::{
    Action, Cause, CheckStatus, CommandRun, EditedTests, Failure, Fix, History, Note, Output,
    Reason, Revision, Sha, TestEdits,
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
    /// By tree, why the check failed.
    #[serde(default)]
    causes: BTreeMap<Sha, Cause>,
    /// Set if the check fails on the branch and on its base.
    #[serde(default)]
    old_failures: Option<OldFailures>,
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
    /// The branch has no failure that is known to be new.
    Passes(CheckStatus),
    /// The check has a failure on the branch that it does not have on the base.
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
        self.forget_results();
    }

    /// Forgets the edits to tests, because the fixes now sit on another commit, as `moved`.
    pub(super) fn forget_test_edits(&mut self, moved: &[Fix]) {
        self.test_edits.clear();
        self.unknown_test_edits = moved.iter().map(|fix| fix.revision.tree.clone()).collect();
    }

    pub(super) fn has_check(&self) -> bool {
        self.has_check
    }

    /// Whether a new test that fails would be noticed.
    pub(super) fn notices_new_failures(&self) -> bool {
        self.has_check && self.old_failures != Some(OldFailures::Unnamed)
    }

    /// Like [`Self::plain_state_at`], but old failures do not count.
    pub(super) fn state_at(&self, at: &Revision) -> CheckState {
        let has_failed = matches!(
            self.results.get(&at.tree),
            Some(CheckResult::FailedOnce | CheckResult::Failed(_))
        );
        let mut state = self.plain_state_at(at);
        let Some(old) = self.old_failures.as_ref().filter(|_| has_failed) else { return state };
        let cause = self.cause_at(at);
        if let Some(status) = old.excuse(cause) {
            return CheckState::Pass(status);
        }
        if let (CheckState::Fail { output, .. }, Some(new)) = (&mut state, old.describe_new(cause))
        {
            *output += &format!("\n{new}");
        }
        state
    }

    fn cause_at(&self, at: &Revision) -> &Cause {
        self.causes.get(&at.tree).unwrap_or(&Cause::Unknown)
    }

    fn plain_state_at(&self, at: &Revision) -> CheckState {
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
    pub fn baseline(&mut self, head: &Revision, base: &Revision) -> Baseline {
        self.old_failures = None;
        match self.plain_state_at(head) {
            CheckState::NeedsStep(action) => return Baseline::NeedsStep(action),
            CheckState::Pass(status) => return Baseline::Passes(status),
            CheckState::Fail { command, output } => {
                if let Some(reason) = self.reason_to_pause(command, head, base, &output) {
                    return Baseline::Broken(reason);
                }
            }
        }
        let on_base = self.cause_at(base);
        let is_base_failing = match self.plain_state_at(base) {
            CheckState::Pass(_) => false,
            CheckState::Fail { .. } => true,
            // One run is enough to name the tests that can fail there.
            CheckState::NeedsStep(_) if matches!(on_base, Cause::Tests(_)) => true,
            CheckState::NeedsStep(action) => return Baseline::NeedsStep(action),
        };
        self.old_failures =
            is_base_failing.then(|| OldFailures::between(self.cause_at(head), on_base));
        match self.state_at(head) {
            CheckState::NeedsStep(action) => Baseline::NeedsStep(action),
            CheckState::Pass(status) => Baseline::Passes(status),
            CheckState::Fail { output, .. } => Baseline::FailsOnlyOnBranch { output },
        }
    }

    /// Why a `command` that fails on `head` is of no use until the user has mended it.
    fn reason_to_pause(
        &self,
        command: ProjectCommand,
        head: &Revision,
        base: &Revision,
        output: &str,
    ) -> Option<Reason> {
        let output = last_lines(output);
        match (command, self.cause_at(head), self.cause_at(base)) {
            (ProjectCommand::Setup, ..) => Some(Reason::SetupFails { output }),
            (_, Cause::TimedOut, _) => Some(Reason::CheckTimedOut { output }),
            (_, Cause::NotFound, Cause::NotFound) => Some(Reason::CheckCannotRun { output }),
            _ => None,
        }
    }

    /// What the user should know of the failures that [`Self::baseline`] found on the base too.
    pub fn notes_on_old_failures(&self, head: &Revision) -> Vec<Note> {
        let (Some(old), CheckState::Fail { output, .. }) =
            (&self.old_failures, self.plain_state_at(head))
        else {
            return Vec::new();
        };
        let mut notes = Vec::new();
        if let OldFailures::OnBase(tests) = old
            && !tests.names.is_empty()
        {
            notes.push(Note::OldFailures { tests: tests.names.iter().cloned().collect() });
        }
        if let Some(why) = old.doubt(self.cause_at(head)) {
            notes.push(Note::CheckInconclusive { why, output: last_lines(&output) });
        }
        notes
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
        CommandRun { passed, output, cause }: CommandRun,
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
                    (false, false) if cause != Cause::TimedOut => CheckResult::FailedOnce,
                    (false, _) => CheckResult::Failed(output),
                };
                self.results.insert(at.tree.clone(), result);
                let earlier = self.causes.remove(&at.tree);
                if !passed {
                    self.causes.insert(at.tree.clone(), without_flaky_tests(cause, earlier));
                }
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
        self.causes.clear();
        self.old_failures = None;
    }
}

/// Leaves out the tests that failed in only one of two runs, unless that would leave none.
fn without_flaky_tests(mut cause: Cause, earlier: Option<Cause>) -> Cause {
    if let (Cause::Tests(now), Some(Cause::Tests(earlier))) = (&mut cause, earlier)
        && !now.names.is_disjoint(&earlier.names)
    {
        now.names = &now.names & &earlier.names;
    }
    cause
}
