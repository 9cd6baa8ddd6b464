//! Runs the check a second time, without the agent's edits to tests.

use super::round::describe_ignored_check;
use super::{PromptMachine, Stage};
use crate::{Action, CheckStatus, History, TestEdits};

impl PromptMachine {
    /// Records the new head's edits to tests. If they have changed, the earlier result no longer
    /// counts.
    pub(super) fn record_test_edits(&mut self, history: &mut History, edits: Option<TestEdits>) {
        let trees = |edits: &TestEdits| (edits.unedited.tree.clone(), edits.files.clone());
        if self.test_edits.as_ref().map(trees) != edits.as_ref().map(trees) {
            history.edited_tests = edits.as_ref().map(|edits| edits.summary(CheckStatus::Pending));
            self.fails_without_test_edits = false;
        }
        self.test_edits = edits;
    }

    /// The next step of that second check, or `None` once the machine has moved on.
    pub(super) fn check_without_test_edits(&mut self, history: &mut History) -> Option<Action> {
        // In place, the second check would have to change the user's own files.
        let can_run = self.config.has_check && !self.config.in_place;
        match (&self.test_edits, &mut history.edited_tests) {
            (_, Some(edited)) if !can_run => edited.check_without_edits = CheckStatus::Unchecked,
            (Some(edits), _) if history.check == CheckStatus::Passed => {
                let check = Action::Check { at: edits.unedited.clone() };
                return self.setup_action(&edits.unedited).or(Some(check));
            }
            _ => {}
        }
        self.go_to(Stage::Evaluate)
    }

    pub(super) fn record_check_without_test_edits(&mut self, history: &mut History, passed: bool) {
        self.fails_without_test_edits = !passed;
        if let Some(edited) = &mut history.edited_tests {
            edited.check_without_edits =
                if passed { CheckStatus::Passed } else { CheckStatus::Failed };
        }
        self.stage = Stage::Evaluate;
    }

    /// Why the round is rejected for its test edits, if it is. This applies only when `until` began
    /// with a failing check, because the goal is then to pass the original tests. Other tasks may
    /// need to change tests.
    pub(super) fn reason_to_reject_test_edits(&self) -> Option<String> {
        let edits = self.test_edits.as_ref().filter(|_| self.passed_before == Some(false))?;
        let cause = if self.fails_without_test_edits {
            "the check fails with the original tests"
        } else if self.config.in_place {
            "with --in-place, rlctl cannot run the check with the original tests"
        } else {
            return None;
        };
        Some(format!("{}: {cause}", describe_ignored_check(&edits.file_list())))
    }
}
