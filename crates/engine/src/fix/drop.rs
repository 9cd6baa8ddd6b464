//! Takes one finding's fix out of the accepted commits.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::FixMachine;
use super::checker::{CheckState, Checker, TestEditDecision};
use crate::operation::{Context, Progress, Task};
use crate::text::last_lines;
use crate::{
    Action, Anchor, CheckStatus, Committed, Failure, FailureKind, FindingId, FindingStatus, Fix,
    History, Output, Refusal, Revision,
};

/// The task behind `rlctl drop`. The history changes only once the remaining commits have passed
/// the check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DropFix {
    finding: FindingId,
    kept: Vec<Fix>,
    /// The later fixes, which are committed anew.
    to_replay: VecDeque<Fix>,
    tip: Revision,
    accepted: bool,
    /// The finding's code once the fix is gone. No fix is made again until that changes.
    #[serde(default)]
    anchor: Option<Anchor>,
}

impl DropFix {
    pub fn new(
        machine: &FixMachine,
        history: &History,
        finding: FindingId,
    ) -> Result<Self, Refusal> {
        if history.published.push.is_some() {
            return Err(Refusal::Pushed);
        }
        if !history.deliveries.is_empty() {
            return Err(Refusal::Applied);
        }
        history.ledger.get(finding).ok_or(Refusal::NoSuchFinding(finding))?;
        if history.fixes_on_branch.iter().any(|fix| fix.finding == finding) {
            return Err(Refusal::OnBranch(finding));
        }
        let first = history.fixes.iter().position(|fix| fix.finding == finding);
        let (kept, later) = history.fixes.split_at(first.ok_or(Refusal::NotFixed(finding))?);
        Ok(Self {
            finding,
            kept: kept.to_vec(),
            to_replay: later.iter().filter(|fix| fix.finding != finding).cloned().collect(),
            tip: kept.last().map_or(&machine.config.start, |fix| &fix.revision).clone(),
            accepted: false,
            anchor: None,
        })
    }

    fn refuse(&self, why: &str) -> Failure {
        Failure::new(
            FailureKind::Other,
            format!("the fix of {} was not dropped, because {why}", self.finding),
        )
    }
}

impl Task for DropFix {
    fn next(
        &mut self,
        Context { machine, history, .. }: &mut Context<'_>,
    ) -> Result<Option<Action>, Failure> {
        let Ok(machine) = machine.as_fix() else { return Ok(None) };
        if let Some(fix) = self.to_replay.front() {
            let commit = Action::Commit {
                candidate: fix.revision.commit.clone(),
                onto: self.tip.commit.clone(),
                message: fix.message.clone(),
            };
            return Ok(machine.checker.setup_action(&self.tip).or(Some(commit)));
        }
        let check = match machine.checker.state_at(&self.tip) {
            CheckState::NeedsStep(action) => return Ok(Some(action)),
            CheckState::Pass(status) => status,
            // With no fix left, the branch is as the user made it.
            CheckState::Fail { .. } if self.kept.is_empty() => CheckStatus::Failed,
            CheckState::Fail { command, output } => {
                return Err(
                    self.refuse(&format!("{command} fails without it:\n{}", last_lines(&output)))
                );
            }
        };
        if let TestEditDecision::NeedsStep(action) = machine.checker.decide_test_edits(&self.tip) {
            return Ok(Some(action));
        }
        let Some(anchor) = self.anchor.clone() else {
            let file = history.ledger.get(self.finding).and_then(|found| found.claim.file.clone());
            let paths = file.into_iter().collect();
            return Ok(Some(Action::Read { at: self.tip.commit.clone(), paths, since: None }));
        };
        if !self.accepted {
            return Ok(Some(Action::Accept { to: self.tip.commit.clone() }));
        }
        if let Some(caught_up) = &mut history.caught_up {
            let unchanged = history.fixes.iter().take_while(|fix| fix.finding != self.finding);
            caught_up.reviewed_fixes = caught_up.reviewed_fixes.min(unchanged.count());
        }

        history.head = self.tip.clone();
        history.check = check;
        history.edited_tests = machine.checker.edited_tests(&self.tip);
        history.fixes = std::mem::take(&mut self.kept);
        history.has_dropped_fix = true;
        for fix in &history.fixes {
            if let Some(finding) = history.ledger.get_mut(fix.finding) {
                finding.commit = Some(fix.revision.commit.clone());
            }
        }
        for finding in history.ledger.iter_mut().filter(|finding| finding.round.is_some()) {
            if finding.status == FindingStatus::FixedIndirectly {
                let reason = format!(
                    "it may have been fixed only by the fix of {}, which was dropped",
                    self.finding
                );
                finding.decide(FindingStatus::Unresolved, &reason);
            }
        }
        if let Some(finding) = history.ledger.get_mut(self.finding) {
            finding.anchor = anchor;
            finding.mark_dropped("the user dropped its fix");
        }
        // Any unfinished work of the machine was built on the old commits, so it is discarded.
        let checker = machine.checker.clone();
        *machine = FixMachine { checker, ..FixMachine::new(machine.config.clone()) };
        Ok(None)
    }

    fn record(
        &mut self,
        Context { machine, history, .. }: &mut Context<'_>,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        let Ok(machine) = machine.as_fix() else { return Ok(Progress::Done) };
        if Checker::handles(action) {
            machine.checker.record(history, action, output)?;
            return Ok(Progress::Continues);
        }
        match output? {
            Output::Committed(Committed::Made { revision, test_edits, .. }) => {
                machine.checker.record_test_edits(&revision, test_edits);
                self.tip = revision.clone();
                self.kept.extend(self.to_replay.pop_front().map(|fix| Fix { revision, ..fix }));
            }
            Output::Committed(Committed::Refused { output, .. }) => {
                return Err(self.refuse(&format!("git refused a commit:\n{}", last_lines(&output))));
            }
            Output::Committed(Committed::Conflict) => {
                let later = self.to_replay.front().map_or(self.finding, |fix| fix.finding);
                let failure = self.refuse(&format!("the fix of {later} builds on it"));
                return Err(failure.with_hint(format!("drop {later} first")));
            }
            Output::Sources(sources) => {
                let text = sources.values().next().map(|source| source.text.as_str());
                let finding = history.ledger.get(self.finding);
                let line = finding.and_then(|found| {
                    found.anchor.find(&self.tip.tree, text, found.claim.line).line
                });
                self.anchor = Some(Anchor::capture(&self.tip.tree, text, line));
            }
            _ => self.accepted = true,
        }
        Ok(Progress::Continues)
    }
}
