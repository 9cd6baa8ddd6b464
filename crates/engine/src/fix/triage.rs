//! Queues findings for triage, and turns the answers into statuses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::FixMachine;
use super::external::is_only_in_threads;
use crate::control::ControlState;
use crate::output::describe_missing_answer;
use crate::rules::may_block;
use crate::{
    Action, CheckStatus, Failure, Finding, FindingId, FindingStatus, History, Job, Output, Policy,
    Rule, Severity, Sha, Source, Triage, TriageDecision, Usd,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Triages {
    #[serde(rename = "cases")]
    by_finding: BTreeMap<FindingId, TriageState>,
    /// The findings that triage says were caused by the loop's own fixes.
    #[serde(default)]
    regressions: BTreeSet<FindingId>,
}

/// The triage of one finding. It is kept for as long as a second opinion may be needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct TriageState {
    /// It starts with one vote to fix it: several reviews reported it, the ledger already had it,
    /// or triage confirmed it before.
    corroborated: bool,
    /// What its triage runs have said, oldest first.
    #[serde(default)]
    votes: Vec<Vote>,
    /// The run failed. The finding stays open until the next round or a resume.
    failed: bool,
    /// The commit in which a review of this loop last saw it.
    reported_at: Option<Sha>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Vote {
    Fix,
    /// It is false, or less severe than the reviewer says and therefore not to be fixed.
    Disagree,
    /// It is real, but is not to be fixed for another reason, such as being out of scope.
    Leave,
}

impl Triages {
    pub fn enqueue(&mut self, id: FindingId, corroborated: bool) {
        self.by_finding.insert(id, TriageState { corroborated, ..TriageState::default() });
    }

    /// For a finding that a review has just reported in `commit`.
    pub fn enqueue_report(&mut self, id: FindingId, corroborated: bool, commit: Sha) {
        self.by_finding.insert(
            id,
            TriageState { corroborated, reported_at: Some(commit), ..TriageState::default() },
        );
    }

    pub fn withdraw(&mut self, id: FindingId) {
        self.by_finding.remove(&id);
    }

    pub fn has(&self, id: FindingId) -> bool {
        self.by_finding.contains_key(&id)
    }

    /// Whether the loop's fixes caused the finding: triage said so, or the finding is on lines that
    /// the fixes wrote.
    pub fn is_regression(&self, finding: &Finding) -> bool {
        self.regressions.contains(&finding.id) || finding.rule == Some(Rule::OwnLines)
    }

    pub fn is_idle(&self) -> bool {
        self.by_finding.values().all(|state| state.failed)
    }

    pub fn retry_failed(&mut self) {
        self.by_finding.values_mut().for_each(|state| state.failed = false);
    }

    pub fn has_blocking(&self, history: &History) -> bool {
        self.by_finding.iter().any(|(id, state)| !state.failed && history.ledger.is_open(*id))
    }

    /// Forgets the findings that do not block.
    pub fn drop_optional(&mut self, history: &History) {
        self.by_finding.retain(|id, _| history.ledger.is_open(*id));
    }

    /// The findings that no triage has answered yet and those that one has, the most severe first.
    fn unanswered_and_answered<'a>(
        &self,
        history: &'a History,
    ) -> (Vec<&'a Finding>, Vec<&'a Finding>) {
        let live = self.by_finding.iter().filter(|(_, state)| !state.failed);
        let mut findings: Vec<_> = live.filter_map(|(id, _)| history.ledger.get(*id)).collect();
        findings.sort_by_key(|finding| Reverse(finding.claim.severity));
        findings.into_iter().partition(|finding| self.by_finding[&finding.id].votes.is_empty())
    }
}

impl FixMachine {
    /// The triage runs to wait for. Each starts only if enough money remains to fix its finding,
    /// except the first blocking one while no fix is queued. An empty list means that triage is
    /// over.
    pub(super) fn triage(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Vec<Action> {
        let (unanswered, answered) = self.triages.unanswered_and_answered(history);
        let (blocking, optional): (Vec<_>, Vec<_>) =
            unanswered.into_iter().partition(|finding| finding.status.blocks());
        let run = |finding: &Finding| Action::Agent {
            at: history.head.commit.clone(),
            job: Job::Triage { finding: finding.id },
        };
        let mut wanted = Vec::new();
        let confirmed = self.fix_queue.blocking(history);
        let mut planned = self.cost_of_fix(control) * confirmed;
        let mut add_if_affordable = |wanted: &mut Vec<Action>, finding: &Finding, reserved: Usd| {
            let action = run(finding);
            let cost = control.estimate(std::slice::from_ref(&action)).likely;
            let total = planned + cost + self.cost_of_fix(control);
            let is_needed_for_progress = finding.status.blocks() && planned == Usd::ZERO;
            if total + reserved <= control.money_left()
                || is_needed_for_progress
                || control.running.contains(&&action)
            {
                planned = total;
                wanted.push(action);
            }
        };

        blocking.iter().for_each(|finding| add_if_affordable(&mut wanted, finding, Usd::ZERO));
        let reserved = self.cost_of_reviewing_fixes(control);
        if blocking.is_empty() && confirmed == 0 {
            for finding in
                optional.iter().filter(|finding| may_work_on_optional(finding, history, control))
            {
                add_if_affordable(&mut wanted, finding, reserved);
            }
        }
        for finding in answered.iter().filter(|finding| self.needs_second_opinion(finding.id)) {
            add_if_affordable(&mut wanted, finding, reserved);
        }
        if wanted.is_empty() {
            let answered: Vec<_> = answered.iter().map(|finding| finding.id).collect();
            answered.into_iter().for_each(|id| self.finish_triage(history, id));
        }
        wanted
    }

    /// Ends a finding's triage. Its last vote is the decision.
    fn finish_triage(&mut self, history: &mut History, id: FindingId) {
        let vote = self.triages.by_finding.remove(&id).and_then(|mut state| state.votes.pop());
        if let (Some(Vote::Disagree), Some(finding)) = (vote, history.ledger.get_mut(id)) {
            finding.remainder = None;
        }
    }

    /// Once the loop has seen a disagreement or a failed fix, it takes two votes to fix or to
    /// reject a finding.
    fn needs_second_opinion(&self, id: FindingId) -> bool {
        let Some(state) = self.triages.by_finding.get(&id).filter(|_| self.needs_second_opinions)
        else {
            return false;
        };
        let votes = |wanted: Vote| state.votes.iter().filter(|vote| **vote == wanted).count();
        let to_fix = votes(Vote::Fix) + usize::from(state.corroborated);
        votes(Vote::Leave) == 0 && to_fix < 2 && votes(Vote::Disagree) < 2
    }

    pub(super) fn record_triage(
        &mut self,
        history: &mut History,
        id: FindingId,
        output: Result<Output, Failure>,
    ) {
        let has_fixes = !history.fixes.is_empty();
        let round_before_catch_up = history.round_before_catch_up();
        let has_new_fixes = history.fixes.iter().any(|fix| fix.round > round_before_catch_up);
        let (Some(finding), Some(state)) =
            (history.ledger.get_mut(id), self.triages.by_finding.get_mut(&id))
        else {
            return;
        };
        let triage = match output {
            Ok(Output::Triage(triage)) => triage,
            _ if !state.votes.is_empty() => return self.finish_triage(history, id),
            other => {
                finding.reason = format!("triage failed: {}", describe_missing_answer(other));
                state.failed = true;
                return;
            }
        };
        let is_unedited = state.reported_at.as_ref() == Some(&history.head.commit);
        let vote = apply_triage(&triage, finding, &self.config.policy, has_new_fixes, is_unedited);
        state.votes.push(vote);
        self.needs_second_opinions |= vote == Vote::Disagree;
        self.fix_queue.withdraw(id);
        if vote == Vote::Fix {
            if triage.regression && has_fixes {
                self.triages.regressions.insert(id);
            }
            self.fix_queue.enqueue(history, id, Some(triage));
        }
    }
}

/// Whether the loop may work on a finding that does not block. A round must be left to review the
/// fix. After the first review of new code, such work must not be the only cause of another round.
pub(super) fn may_work_on_optional(
    finding: &Finding,
    history: &History,
    control: &ControlState<'_>,
) -> bool {
    let may_start_another_round =
        history.rounds_since_catch_up() <= 1 || history.reviews_of_head() == 0;
    history.check != CheckStatus::Failed
        && history.round() < control.last_round_allowed()
        && (may_start_another_round || finding.remainder.is_some())
}

/// Gives the finding the status that this answer calls for. `has_fixes` says that the loop has made
/// a fix since it started or caught up, and `is_unedited` that nothing has changed since a review
/// reported the finding.
fn apply_triage(
    triage: &Triage,
    finding: &mut Finding,
    policy: &Policy,
    has_fixes: bool,
    is_unedited: bool,
) -> Vote {
    use FindingStatus::{
        Deferred, FixedByHand, FixedIndirectly, NeedsYou, Rejected, Skipped, Suggestion, Unresolved,
    };

    let Triage { reason, .. } = triage;
    let is_new_report = finding.remainder.is_none();
    let is_external = is_new_report && finding.sources.iter().any(Source::is_external);
    let is_of_job = finding.sources.iter().any(Source::is_job);
    let is_of_person = finding.sources.iter().any(Source::is_person);
    // What the project's own tools and bots rightly report is at least a minor defect.
    let rating = &if is_external { triage.severity.max(Severity::Low) } else { triage.severity };
    if is_external && finding.reported_by.is_empty() && triage.decision == TriageDecision::Fix {
        // They do not rate their reports on the scale that the policy uses.
        finding.claim.severity = *rating;
    }
    let category = finding.claim.category;
    let blocks = |severity| policy.threshold(category).is_met_by(severity);
    let (vote, status, reason) = match triage.decision {
        TriageDecision::AlreadyFixed if finding.is_requested() => {
            (Vote::Leave, if has_fixes { FixedIndirectly } else { FixedByHand }, reason.clone())
        }
        _ if finding.is_requested() => (Vote::Fix, FindingStatus::Open, finding.reason.clone()),
        TriageDecision::AlreadyFixed if finding.remainder.is_some() => {
            (Vote::Disagree, Rejected, reason.clone())
        }
        // A thread or a file may be older than the commit.
        TriageDecision::AlreadyFixed
            if is_external && !is_of_job && finding.reported_by.is_empty() =>
        {
            (Vote::Leave, if has_fixes { FixedIndirectly } else { FixedByHand }, reason.clone())
        }
        TriageDecision::AlreadyFixed if finding.rule == Some(Rule::ReportedAgain) => {
            let vote = if is_unedited { Vote::Disagree } else { Vote::Leave };
            (vote, if has_fixes { FixedIndirectly } else { FixedByHand }, reason.clone())
        }
        TriageDecision::AlreadyFixed if has_fixes && !is_unedited => {
            (Vote::Leave, FixedIndirectly, reason.clone())
        }
        // "Already fixed" counts as a rejection here, since the code has not changed since the
        // report.
        TriageDecision::Reject | TriageDecision::AlreadyFixed => {
            (Vote::Disagree, Rejected, reason.clone())
        }
        // Only the user can turn down what a colleague rightly asks for.
        TriageDecision::Skip | TriageDecision::Defer if is_of_person => {
            (Vote::Leave, NeedsYou, reason.clone())
        }
        TriageDecision::NeedsUser if is_only_in_threads(finding) => {
            (Vote::Leave, NeedsYou, reason.clone())
        }
        TriageDecision::NeedsUser => {
            let status = if finding.status.blocks() { Unresolved } else { Suggestion };
            (Vote::Leave, status, format!("it needs your decision: {reason}"))
        }
        TriageDecision::Fix if is_new_report && finding.is_required() => {
            (Vote::Fix, FindingStatus::Open, format!("confirmed, not fixed yet: {reason}"))
        }
        TriageDecision::Skip => (Vote::Leave, Skipped, reason.clone()),
        TriageDecision::Defer => (Vote::Leave, Deferred, reason.clone()),
        TriageDecision::Fix if finding.rule == Some(Rule::OwnLines) && !triage.regression => {
            let why = format!(
                "it is on lines that an earlier fix wrote, but that fix did not cause it: {reason}"
            );
            (Vote::Leave, Suggestion, why)
        }
        TriageDecision::Fix
            if finding.rule == Some(Rule::WellReviewed) && *rating < Severity::High =>
        {
            let why = "earlier rounds reviewed these lines, and triage rates it";
            (Vote::Leave, Suggestion, format!("{why} {rating}: {reason}"))
        }
        TriageDecision::Fix => {
            let report_blocks = match &finding.remainder {
                Some(remainder) => may_block(remainder, policy),
                None => blocks(finding.claim.severity),
            };
            let confirmed = format!("confirmed, not fixed yet: {reason}");
            if report_blocks && blocks(*rating) {
                (Vote::Fix, FindingStatus::Open, confirmed)
            } else if finding.remainder.is_some() {
                (Vote::Fix, Suggestion, confirmed)
            } else if policy.is_minor_defect(category, *rating) {
                finding.rule = Some(Rule::MinorDefect);
                (Vote::Fix, Suggestion, confirmed)
            } else {
                finding.rule = Some(Rule::BelowThreshold);
                (Vote::Disagree, Suggestion, format!("triage rates it {rating}: {reason}"))
            }
        }
    };
    // If the report was a remainder, the finding stays fixed unless triage confirmed the remainder
    // as blocking.
    let fix_stands = finding.remainder.is_some() && !status.blocks();
    finding.decide(if fix_stands { FindingStatus::Fixed } else { status }, &reason);
    vote
}
