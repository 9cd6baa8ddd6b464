//! Findings and decisions that come from outside the loop's own reviews: from the user, or from an
//! earlier review.

use super::classify::Reports;
use super::{FixMachine, Mode};
use crate::rules::{self, RuleInput};
use crate::{Finding, FindingId, FindingStatus, History, OutsideFinding, Refusal, Rule, Source};

/// A finding whose fix the user asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum FixRequest {
    /// One of the branch's ledger.
    Known(FindingId),
    /// One of a one-shot review, which the ledger may have under another id.
    FromReview(OutsideFinding),
    /// One that the user has written.
    Own(OutsideFinding),
}

impl FixMachine {
    /// Queues a finding for its fix, whatever triage or the rules have said.
    pub fn request_fix(
        &mut self,
        history: &mut History,
        request: FixRequest,
    ) -> Result<(), Refusal> {
        // Of the loops that fix nothing by themselves, only one that follows has a fixer.
        if self.config.mode == Mode::NoFix && !history.is_following {
            return Err(Refusal::FixingIsOff);
        }
        let id = match request {
            FixRequest::Known(id) => id,
            FixRequest::FromReview(outside) => history.ledger.find_or_add(&outside, &[]).0,
            FixRequest::Own(OutsideFinding { claim, anchor, .. }) => {
                let id = history.ledger.add(claim, anchor);
                if let Some(finding) = history.ledger.get_mut(id) {
                    finding.sources.push(Source::User);
                }
                id
            }
        };
        let round = history.round().max(1);
        let finding = history.ledger.get_mut(id).ok_or(Refusal::NoSuchFinding(id))?;
        if finding.status == FindingStatus::Fixed && finding.remainder.is_none() {
            return Err(Refusal::AlreadyFixed(id));
        }
        if finding.rule != Some(Rule::CheckFails) {
            finding.rule = Some(Rule::RequestedByUser);
        }
        finding.round.get_or_insert(round);
        finding.was_dropped = false;
        finding.decide(FindingStatus::Open, "the user asked for its fix");
        self.triages.withdraw(id);
        self.fix_queue.enqueue(history, id, None);
        Ok(())
    }

    /// Takes the findings of an earlier review as if a first round had reported them.
    pub fn import_findings(&mut self, history: &mut History, findings: Vec<OutsideFinding>) {
        let mut matched = Vec::new();
        for outside in findings {
            let (id, is_known) = history.ledger.find_or_add(&outside, &matched);
            matched.push(id);
            // That review saw the branch without the loop's fixes.
            if history.fixes.iter().any(|fix| fix.finding == id) {
                continue;
            }
            let OutsideFinding { claim, anchor, .. } = outside;
            let known = history.ledger.get(id).filter(|_| is_known);
            let ruling = rules::classify(&RuleInput {
                known,
                unchanged: known.is_some_and(|known| known.anchor == anchor),
                first_round: true,
                ..RuleInput::of_new_report(&claim, &self.config.policy)
            });
            self.record_report(
                history,
                id,
                Reports { claim, reviews: 1, is_known },
                ruling,
                anchor,
            );
            let Some(finding) = history.ledger.get_mut(id) else { continue };
            finding.round.get_or_insert(1);
            if self.config.only_requested {
                self.triages.withdraw(id);
                leave_unrequested(finding);
            }
        }
    }
}

/// In a loop that fixes only what the user asked for, leaves a blocking finding for a later loop.
pub(super) fn leave_unrequested(finding: &mut Finding) {
    if finding.status == FindingStatus::Open {
        finding.decide(FindingStatus::Unresolved, "you did not ask for its fix");
    }
    if finding.status.blocks() {
        finding.rule = Some(Rule::NotRequested);
    }
}
