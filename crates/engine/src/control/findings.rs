//! The requests that give a fix loop findings, decisions or work from elsewhere.

use super::{Halt, Loop, Refusal, RunState};
use crate::{CatchUp, ExternalReport, FindingId, FixRequest, OutsideFinding};

impl Loop {
    /// Has a new fix loop begin with the fixes and the reviews of earlier loops.
    pub fn take_over(&mut self, catch_up: CatchUp) -> Result<(), Refusal> {
        self.machine.as_fix()?.catch_up(&mut self.history, catch_up);
        Ok(())
    }

    /// Gives a new fix loop the findings of an earlier review that it does not repeat.
    pub fn import_findings(&mut self, findings: Vec<OutsideFinding>) -> Result<(), Refusal> {
        self.machine.as_fix()?.import_findings(&mut self.history, findings);
        Ok(())
    }

    /// Gives a new fix loop the results of other tools.
    pub fn import_reports(&mut self, reports: Vec<ExternalReport>) -> Result<(), Refusal> {
        let head = self.history.head.commit.clone();
        self.machine.as_fix()?.take_reports(&mut self.history, reports, &head);
        Ok(())
    }

    /// Has the loop fix these findings. With `apply`, it applies its fixes when it next ends.
    pub fn request_fixes(&mut self, requests: Vec<FixRequest>, apply: bool) -> Result<(), Refusal> {
        match self.run_state {
            RunState::Halted(Halt::End(outcome, _)) => return Err(Refusal::Ended(outcome)),
            RunState::Halting(Halt::End(..), _) => return Err(Refusal::Busy),
            _ => {}
        }
        self.operations.applies_once |= apply;
        let machine = self.machine.as_fix()?;
        requests.into_iter().try_for_each(|request| machine.request_fix(&mut self.history, request))
    }

    /// Silences a finding until its code changes.
    pub fn dismiss(&mut self, id: FindingId, why: &str) -> Result<(), Refusal> {
        self.machine.dismiss(&mut self.history, id, why)?;
        self.update_outcome();
        Ok(())
    }

    /// The same for a finding of a one-shot review, which this loop may have under another id.
    pub fn dismiss_outside(&mut self, outside: OutsideFinding, why: &str) -> Result<(), Refusal> {
        let (id, _) = self.history.ledger.find_or_add(&outside, &[]);
        self.dismiss(id, why)?;
        if let Some(finding) = self.history.ledger.get_mut(id) {
            finding.anchor = outside.anchor;
        }
        Ok(())
    }
}
