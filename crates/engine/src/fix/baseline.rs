//! Runs the check on the branch, and if it fails also on the base, before any finding is judged.

use super::FixMachine;
use super::checker::{Baseline, CheckState, ProjectCommand, TestEditDecision};
use crate::control::Halt;
use crate::{
    Action, Anchor, Category, CheckStatus, Claim, FindingId, FindingStatus, History, Pause, Rule,
    Severity, Topic,
};

impl FixMachine {
    /// The next step, or `None` once it is known that the check passes or that only the branch
    /// fails it.
    pub(super) fn baseline(&mut self, history: &mut History) -> Result<Option<Action>, Halt> {
        let baseline = self.checker.baseline(&history.head, &self.config.base);
        if let CheckState::Fail { command: ProjectCommand::Check, .. } =
            self.checker.state_at(&history.head)
        {
            history.check = CheckStatus::Failed;
        }
        history.remove_notes(Topic::FailingBase);
        history.notes.extend(self.checker.notes_on_old_failures(&history.head));
        match baseline {
            Baseline::NeedsStep(action) => return Ok(Some(action)),
            Baseline::Broken(reason) => return Err(Halt::Pause(Pause::CheckBroken, reason)),
            Baseline::FailsOnlyOnBranch { output } => {
                if let Some(id) = open_check_finding(history, &output) {
                    self.fix_queue.enqueue(history, id, None);
                }
            }
            Baseline::Passes(status) => {
                // The head has fixes if the check was replaced in mid-loop.
                if let TestEditDecision::NeedsStep(action) =
                    self.checker.decide_test_edits(&history.head)
                {
                    return Ok(Some(action));
                }
                if let Some(edited) = self.checker.edited_tests(&history.head) {
                    history.edited_tests = Some(edited);
                }
                history.check = status;
                close_check_finding(history);
            }
        }
        Ok(None)
    }
}

fn check_finding(history: &History) -> Option<FindingId> {
    let mut findings = history.ledger.iter();
    findings.find(|finding| finding.rule == Some(Rule::CheckFails)).map(|finding| finding.id)
}

fn open_check_finding(history: &mut History, output: &str) -> Option<FindingId> {
    let title = match history.old_failures() {
        [] => "The check fails on this branch and passes on its base",
        _ => "The check has failures on this branch that its base does not have",
    };
    let claim = Claim {
        title: title.into(),
        body: output.into(),
        file: None,
        line: None,
        severity: Severity::High,
        category: Category::Correctness,
        failure_scenario: Some("Run the check on this branch: it fails.".into()),
        same_as: None,
    };
    let anchor = Anchor::Tree(history.head.tree.clone());
    let id = check_finding(history).unwrap_or_else(|| history.ledger.add(claim.clone(), anchor));
    let round = history.round().max(1);
    let finding = history.ledger.get_mut(id)?;
    finding.claim = claim;
    finding.rule = Some(Rule::CheckFails);
    finding.commit = None;
    finding.round.get_or_insert(round);
    finding.decide(FindingStatus::Open, "rlctl saw the check fail twice");
    Some(id)
}

/// Closes the finding about the failing check, once the check no longer fails on the head.
pub(super) fn close_check_finding(history: &mut History) {
    let check = history.check;
    let round = history.round().max(1);
    let status = if history.fixes.is_empty() {
        FindingStatus::FixedByHand
    } else {
        FindingStatus::FixedIndirectly
    };
    let finding = check_finding(history).and_then(|id| history.ledger.get_mut(id));
    let Some(finding) = finding.filter(|finding| finding.status.blocks()) else { return };
    if check != CheckStatus::Unchecked {
        finding.round.get_or_insert(round);
        finding.decide(status, "the check passes now");
    } else if finding.round.is_some() {
        finding.decide(FindingStatus::Dismissed, "the check no longer gives a verdict");
    }
}
