//! The findings that await triage, and what the answers amount to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::rules::Bar;
use crate::{
    Action, Book, Failure, FindingId, FindingStatus, Job, Output, Policy, Rule, TriageDecision,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Triages {
    cases: BTreeMap<FindingId, Hearing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hearing {
    bar: Bar,
    /// One triage has answered, and the case needs another.
    heard_once: bool,
    /// The run failed. The finding stays open until the next round or a resume.
    failed: bool,
}

impl Triages {
    pub fn enqueue(&mut self, id: FindingId, bar: Bar) {
        self.cases.insert(id, Hearing { bar, heard_once: false, failed: false });
    }

    pub fn withdraw(&mut self, id: FindingId) {
        self.cases.remove(&id);
    }

    pub fn has(&self, id: FindingId) -> bool {
        self.cases.contains_key(&id)
    }

    pub fn is_idle(&self) -> bool {
        self.cases.values().all(|hearing| hearing.failed)
    }

    pub fn retry_failed(&mut self) {
        self.cases.values_mut().for_each(|hearing| hearing.failed = false);
    }

    /// The most severe come first, in case the budget does not cover all.
    pub fn wanted(&mut self, book: &Book) -> Vec<Action> {
        self.cases.retain(|id, _| book.ledger.is_open(*id));
        let due = self.cases.iter().filter(|(_, hearing)| !hearing.failed);
        let mut due: Vec<_> = due.filter_map(|(id, _)| book.ledger.get(*id)).collect();
        due.sort_by_key(|finding| std::cmp::Reverse(finding.claim.severity));
        let action =
            |finding| Action::Agent { at: book.head.commit.clone(), job: Job::Triage { finding } };
        due.into_iter().map(|finding| action(finding.id)).collect()
    }

    /// Returns whether the finding is now confirmed.
    pub fn record(
        &mut self,
        policy: &Policy,
        book: &mut Book,
        id: FindingId,
        output: Result<Output, Failure>,
    ) -> bool {
        let own_fix = book.fixes.iter().rfind(|fix| fix.finding == id);
        let finding =
            book.ledger.get_mut(id).filter(|finding| finding.status == FindingStatus::Open);
        let (Some(finding), Some(hearing)) = (finding, self.cases.get_mut(&id)) else {
            return false;
        };
        let triage = match output {
            Ok(Output::Triage(triage)) => triage,
            other => {
                let cause = other.err().map_or("no answer".into(), |failure| failure.with_cure());
                finding.reason = format!("triage failed: {cause}");
                hearing.failed = true;
                return false;
            }
        };
        let first = !std::mem::replace(&mut hearing.heard_once, true);
        let mut reason = triage.reason;
        let status = match triage.decision {
            TriageDecision::Fix if hearing.bar == Bar::Regression && !triage.regression => {
                reason = format!("it is on the loop's own lines and is no regression: {reason}");
                FindingStatus::Suggestion
            }
            TriageDecision::Fix
                if !policy.threshold(finding.claim.category).is_met_by(triage.severity) =>
            {
                reason = format!("triage rates it {}: {reason}", triage.severity);
                finding.rule = Some(Rule::BelowThreshold);
                FindingStatus::Suggestion
            }
            TriageDecision::Fix if hearing.bar == Bar::TwoAgree && first => return false,
            TriageDecision::Fix => FindingStatus::Open,
            TriageDecision::Skip => FindingStatus::Skipped,
            TriageDecision::Defer => FindingStatus::Deferred,
            // The report that the loop's fix had failed is false, so the fix stands.
            TriageDecision::Reject if own_fix.is_some() => {
                reason = own_fix.map(|fix| fix.subject().to_owned()).unwrap_or(reason);
                FindingStatus::Fixed
            }
            TriageDecision::Reject => FindingStatus::Rejected,
        };
        if own_fix.is_none() {
            finding.commit = None;
        }
        finding.decide(status, &reason);
        self.cases.remove(&id);
        status == FindingStatus::Open
    }
}
