//! The findings that await triage, and what the answers amount to.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::output::why_unanswered;
use crate::rules::Bar;
use crate::{
    Action, Book, Failure, Finding, FindingId, FindingStatus, Job, Output, Policy, Rule, Severity,
    Threshold, Triage, TriageDecision,
};

/// Past this many findings in one loop, those that only one review reported are mostly noise, and
/// fixing them all would use up the budget. Chosen with the simulator.
const CROWD: u32 = 4;

/// Leads the reason of a finding that waits for its fix.
pub(super) const CONFIRMED: &str = "confirmed, not fixed yet: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Triages {
    cases: BTreeMap<FindingId, Hearing>,
    /// How many findings this loop has sent to triage.
    sent: u32,
    /// Those that triage has put down to the loop's own fixes.
    #[serde(default)]
    regressions: BTreeSet<FindingId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hearing {
    bar: Bar,
    /// More than one review has reported it.
    corroborated: bool,
    /// The vote that awaits a second.
    first: Option<Vote>,
    /// The run failed. The finding stays open until the next round or a resume.
    failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Vote {
    Fix,
    /// Real, but below the threshold.
    Minor,
    /// Real, but not enough to block on well-reviewed lines.
    BelowHigh,
    NoRegression,
    Skip,
    Defer,
    Reject,
    /// One triage finds it real and the other does not. Unlike a rejection, this does not silence
    /// a later report.
    Disputed,
}

impl Triages {
    pub fn enqueue(&mut self, id: FindingId, bar: Bar) {
        let hearing = Hearing { bar, corroborated: false, first: None, failed: false };
        if self.cases.insert(id, hearing).is_none() {
            self.sent = self.sent.saturating_add(1);
        }
    }

    /// Notes that the case does not rest on one review's word.
    pub fn corroborate(&mut self, id: FindingId) {
        if let Some(hearing) = self.cases.get_mut(&id) {
            hearing.corroborated = true;
        }
    }

    pub fn withdraw(&mut self, id: FindingId) {
        self.cases.remove(&id);
    }

    pub fn has(&self, id: FindingId) -> bool {
        self.cases.contains_key(&id)
    }

    /// One on the loop's own lines counts until triage has cleared it.
    pub fn is_regression(&self, finding: &Finding) -> bool {
        self.regressions.contains(&finding.id) || finding.rule == Some(Rule::OwnLines)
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
                finding.reason = format!("triage failed: {}", why_unanswered(other));
                hearing.failed = true;
                return false;
            }
        };
        let vote = hearing.read(&triage, policy.threshold(finding.claim.category));
        if vote == Vote::Fix && triage.regression && !book.fixes.is_empty() {
            self.regressions.insert(id);
        }
        let Some(vote) = hearing.weigh(vote, self.sent > CROWD) else { return false };

        let (why, rating) = (triage.reason, triage.severity);
        let (status, reason) = match (vote, own_fix) {
            (Vote::Fix, _) => (FindingStatus::Open, format!("{CONFIRMED}{why}")),
            (Vote::Skip, _) => (FindingStatus::Skipped, why),
            (Vote::Defer, _) => (FindingStatus::Deferred, why),
            // The report that the loop's fix had failed is false, so the fix stands.
            (Vote::Reject | Vote::Disputed, Some(fix)) => {
                (FindingStatus::Fixed, fix.subject().to_owned())
            }
            (Vote::Reject, None) => (FindingStatus::Rejected, why),
            (Vote::Disputed, None) => {
                (FindingStatus::Suggestion, format!("two triages disagree: {why}"))
            }
            (Vote::NoRegression, _) => (
                FindingStatus::Suggestion,
                format!("it is on the loop's own lines and is no regression: {why}"),
            ),
            (Vote::BelowHigh, _) => (
                FindingStatus::Suggestion,
                format!("earlier rounds reviewed these lines, and triage rates it {rating}: {why}"),
            ),
            (Vote::Minor, _) => {
                finding.rule = Some(Rule::BelowThreshold);
                (FindingStatus::Suggestion, format!("triage rates it {rating}: {why}"))
            }
        };
        if own_fix.is_none() {
            finding.commit = None;
        }
        finding.decide(status, &reason);
        self.cases.remove(&id);
        status == FindingStatus::Open
    }
}

impl Hearing {
    fn read(&self, triage: &Triage, threshold: Threshold) -> Vote {
        match triage.decision {
            TriageDecision::Fix if self.bar == Bar::Regression && !triage.regression => {
                Vote::NoRegression
            }
            TriageDecision::Fix
                if self.bar == Bar::TwoAgree && triage.severity < Severity::High =>
            {
                Vote::BelowHigh
            }
            TriageDecision::Fix if threshold.is_met_by(triage.severity) => Vote::Fix,
            TriageDecision::Fix => Vote::Minor,
            TriageDecision::Skip => Vote::Skip,
            TriageDecision::Defer => Vote::Defer,
            TriageDecision::Reject => Vote::Reject,
        }
    }

    /// What stands after this vote, or `None` if a second one is needed. There is no third.
    fn weigh(&mut self, vote: Vote, crowded: bool) -> Option<Vote> {
        use Vote::{Disputed, Fix, Minor, Reject};
        let two_must_agree = self.bar == Bar::TwoAgree || (crowded && !self.corroborated);
        match (self.first.replace(vote), vote) {
            (None, Fix) if two_must_agree => None,
            // A rejection silences the finding, and triage does reject real bugs.
            (None, Reject) if !two_must_agree => None,
            (None, Minor) => None,
            (Some(Fix), Minor) => Some(Fix),
            (Some(Fix | Minor), Reject) => Some(Disputed),
            _ => Some(vote),
        }
    }
}
