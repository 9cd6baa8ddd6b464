//! The state machine of a one-shot, read-only review. If the first agent fails, one fallback is
//! tried.

mod partial;

use serde::{Deserialize, Serialize};

pub use self::partial::PartialReview;
use crate::control::{ControlState, Halt};
use crate::ledger::is_repeat;
use crate::machine::Machine;
use crate::{
    Action, Anchor, CheckStatus, Claim, Cost, DiffRange, Failure, FailureKind, FindingId,
    FindingStatus, History, Job, Operation, Outcome, Output, Policy, Reason, Refusal, Review,
    ReviewDecision, Round, clip, rules,
};

const MAX_OBSERVATIONS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewConfig {
    pub policy: Policy,
    /// The agent and model that were requested, then the fallback if there is one.
    pub routes: Vec<Route>,
    /// How many prompts the review takes, since a large diff is split.
    pub parts: u32,
    /// The size of each part of the diff.
    #[serde(default)]
    pub part_bytes: Vec<u64>,
    /// The paths under review: the changed files, and any that the user named.
    #[serde(rename = "subject")]
    pub paths: Vec<String>,
    /// Answer a question in free text, and decide nothing.
    pub ask: bool,
}

/// An agent and model that may do the review: the reviewer or its fallback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub agent: String,
    /// The model that must answer.
    pub model: Option<String>,
    /// Why the agent cannot run, if that is known at the start.
    #[serde(rename = "obstacle")]
    pub obstacle: Option<String>,
}

/// The result of one reviewer's run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewerResult {
    pub answer: Result<Review, Failure>,
    /// What could be read of an answer that failed.
    #[serde(rename = "remains")]
    pub partial_review: PartialReview,
    /// The provider's session id, hashed. Absent if there is none, or if it was seen before.
    pub session: Option<String>,
    pub model: Option<String>,
}

impl ReviewerResult {
    /// Whatever the reviewer said, in a valid answer or a broken one.
    fn readable(self) -> PartialReview {
        self.answer.map_or(self.partial_review, PartialReview::from)
    }
}

/// The record of a review. It is stored as JSON, so a field may be added and never changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewRecord {
    /// One for each agent that was tried.
    pub attempts: Vec<ReviewAttempt>,
    pub summary: String,
    pub observations: Vec<Observation>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewAttempt {
    pub failure: Option<Failure>,
    pub cost: Cost,
    pub session: Option<String>,
    pub model: Option<String>,
}

/// A remark or a finding from a failed attempt. It is shown to the user, and does not affect the
/// outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Counted from 1.
    pub attempt: u32,
    pub text: String,
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReviewMachine {
    #[serde(rename = "brief")]
    config: ReviewConfig,
    /// The result for each part of the diff, in the attempt that is under way.
    #[serde(rename = "heard")]
    results: Vec<Option<ReviewerResult>>,
    /// Set once a model has refused a part of the diff as too long.
    max_part_bytes: Option<u64>,
    /// The diff has not been measured in parts of that size yet.
    #[serde(default)]
    #[serde(rename = "needs_survey")]
    needs_measuring: bool,
    /// Blocking findings from before the diff was split into smaller parts. They count even if the
    /// second review misses them.
    #[serde(default)]
    earlier_blockers: Vec<Claim>,
}

impl ReviewMachine {
    pub fn new(config: ReviewConfig) -> Self {
        Self {
            config,
            results: Vec::new(),
            max_part_bytes: None,
            needs_measuring: false,
            earlier_blockers: Vec::new(),
        }
    }

    fn with_earlier_blockers(&self, mut claims: Vec<Claim>) -> Vec<Claim> {
        for earlier in &self.earlier_blockers {
            if !claims.iter().any(|claim| self.blocks(claim) && is_repeat(claim, earlier)) {
                claims.push(earlier.clone());
            }
        }
        claims
    }

    /// Ends the loop, unless the attempt failed and the fallback may be tried.
    fn finish_attempt(
        &self,
        history: &mut History,
        results: Vec<ReviewerResult>,
    ) -> Result<(), Halt> {
        let review_record = history.review_record.get_or_insert_default();
        let number = review_record.attempts.len();
        let route = self.config.routes.get(number.saturating_sub(1));
        let (Some(attempt), Some(route)) = (review_record.attempts.last_mut(), route) else {
            return Ok(());
        };
        attempt.session = results.iter().find_map(|part| part.session.clone());
        attempt.model = results.iter().find_map(|part| part.model.clone());
        attempt.failure = results.iter().find_map(|part| self.failure_of(part, route));
        let Some(failure) = attempt.failure.clone() else {
            let reviews = results.into_iter().filter_map(|part| part.answer.ok()).collect();
            return Err(self.decide(history, &route.agent, reviews));
        };

        let mut blockers = Vec::new();
        let attempt = u32::try_from(number).unwrap_or(u32::MAX);
        for part in results {
            let PartialReview { claims, notes } = part.readable();
            let (blocking, others): (Vec<_>, Vec<_>) =
                claims.into_iter().partition(|claim| self.is_actionable_blocker(claim));
            blockers.extend(blocking);
            let of_claim = |claim: Claim| (claim.title.clone(), Some(claim));
            let seen =
                notes.into_iter().map(|text| (text, None)).chain(others.into_iter().map(of_claim));
            review_record.observations.extend(seen.map(|(text, claim)| Observation {
                attempt,
                text,
                claim,
            }));
        }
        review_record.observations.truncate(MAX_OBSERVATIONS);
        let blockers = self.with_earlier_blockers(blockers);
        if blockers.is_empty() {
            return Ok(());
        }
        // Do not try the fallback, whose approval would hide these findings.
        let reason = Reason::UntrustedAnswer {
            agent: route.agent.clone(),
            failure,
            findings: blockers.len(),
        };
        blockers.into_iter().for_each(|claim| self.add_finding(history, &route.agent, claim));
        Err(Halt::End(Outcome::InvalidReviewEvidence, reason))
    }

    fn failure_of(&self, result: &ReviewerResult, route: &Route) -> Option<Failure> {
        let failure_of = |kind, message: String| Some(Failure::new(kind, message));
        match (&result.answer, &route.model, &result.model) {
            (Err(failure), ..) => {
                Some(Failure { message: clip(&failure.message, 600), ..failure.clone() })
            }
            _ if self.config.ask => None,
            (Ok(review), ..) if !review.reviewed => {
                failure_of(FailureKind::NotReviewed, "it says that it could not review".into())
            }
            _ if result.session.is_none() => failure_of(
                FailureKind::SessionNotUnique,
                "its session id is missing or was used before, so the review may not be independent".into(),
            ),
            (_, Some(asked), Some(answered)) if !is_same_model(asked, answered) => failure_of(
                FailureKind::WrongModel,
                format!("{answered} answered in place of {asked}"),
            ),
            _ => None,
        }
    }

    fn blocks(&self, claim: &Claim) -> bool {
        rules::exemption(claim, &self.config.policy).is_none()
    }

    /// Whether a claim blocks and is about a file under review. One that names no file counts too.
    fn is_actionable_blocker(&self, claim: &Claim) -> bool {
        let is_in_reviewed_file = claim.file.as_deref().is_none_or(|file| {
            // A broken answer may spell a path as a diff does, or add a line number.
            let file = file.split(':').next().unwrap_or(file);
            let ends_with = |long: &str, short: &str| long.ends_with(&format!("/{short}"));
            let names =
                |path: &String| path == file || ends_with(path, file) || ends_with(file, path);
            self.config.paths.iter().any(names)
        });
        self.blocks(claim) && is_in_reviewed_file && !claim.title.trim().is_empty()
    }

    /// The outcome of a complete review. A finding that blocks overrides the reviewer's approval,
    /// but a request for changes always stands.
    fn decide(&self, history: &mut History, agent: &str, reviews: Vec<Review>) -> Halt {
        let requests_changes =
            reviews.iter().any(|review| review.decision == ReviewDecision::ChangesRequested);
        let summaries: Vec<_> = reviews.iter().map(|review| review.summary.as_str()).collect();
        let review_record = history.review_record.get_or_insert_default();
        review_record.summary = summaries.join("\n\n");
        let limitations = reviews.iter().flat_map(|review| &review.limitations);
        review_record.limitations = limitations.take(20).map(|text| clip(text, 600)).collect();
        if let Some(round) = history.rounds.last_mut() {
            round.reviews = 1;
            round.summary = clip(&review_record.summary, 1000);
        }
        let claims = reviews.into_iter().flat_map(|review| review.findings).collect();
        for claim in self.with_earlier_blockers(claims) {
            self.add_finding(history, agent, claim);
        }

        let blocking = history.ledger.iter().filter(|finding| finding.status.blocks()).count();
        let agent = agent.to_owned();
        if self.config.ask {
            Halt::End(Outcome::Completed, Reason::Answered { agent })
        } else if blocking > 0 {
            let reason = Reason::BlockingFindings { agent, findings: blocking };
            Halt::End(Outcome::ChangesRequested, reason)
        } else if requests_changes {
            Halt::End(Outcome::ChangesRequested, Reason::ChangesRequested { agent })
        } else if let Some(halt) = Halt::too_large(history) {
            halt
        } else {
            Halt::End(Outcome::Approved, Reason::Approved { agent })
        }
    }

    fn add_finding(&self, history: &mut History, agent: &str, claim: Claim) {
        let exemption = rules::exemption(&claim, &self.config.policy);
        let id = history.ledger.add(claim, Anchor::Tree(history.head.tree.clone()));
        let Some(finding) = history.ledger.get_mut(id) else { return };
        finding.round = Some(1);
        finding.reported_by = vec![agent.into()];
        if exemption.is_some() {
            finding.rule = exemption;
            finding.decide(FindingStatus::Suggestion, "the policy does not let it block");
        }
    }

    fn unavailable(&self, attempts: &[ReviewAttempt]) -> Halt {
        let tried = self.config.routes.iter().zip(attempts);
        let mut failures: Vec<_> = tried
            .filter_map(|(route, attempt)| Some((route.agent.clone(), attempt.failure.clone()?)))
            .collect();
        failures.dedup();
        Halt::End(Outcome::Unavailable, Reason::ReviewersFailed { failures })
    }
}

impl Machine for ReviewMachine {
    fn next(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        let at = history.head.commit.clone();
        if history.rounds.is_empty() {
            history.check = CheckStatus::Unchecked;
            history.rounds.push(Round::new(1, at.clone()));
        }
        let attempts = &mut history.review_record.get_or_insert_default().attempts;
        while attempts.last().is_none_or(|attempt| attempt.failure.is_some()) {
            let Some(route) = self.config.routes.get(attempts.len()) else {
                return Err(self.unavailable(attempts));
            };
            let obstacle = route.obstacle.as_ref();
            let failure = obstacle.map(|why| Failure::new(FailureKind::NotReady, why));
            attempts.push(ReviewAttempt { failure, ..ReviewAttempt::default() });
        }

        let diff = DiffRange { since: None, max_part_bytes: self.max_part_bytes };
        if self.needs_measuring {
            return Ok(vec![Action::MeasureDiffs { at, diffs: vec![diff] }]);
        }
        self.results.resize(self.config.parts.max(1) as usize, None);
        let route = u32::try_from(attempts.len() - 1).unwrap_or(u32::MAX);
        let job = |part: u32| {
            let bytes = self.config.part_bytes.get(part as usize).copied().unwrap_or(0);
            match self.config.ask {
                true => Job::Ask { part, diff: diff.clone(), bytes },
                false => Job::OneShotReview { route, part, diff: diff.clone(), bytes },
            }
        };
        let due = (0..).zip(&self.results).filter(|(_, result)| result.is_none());
        let wanted: Vec<_> =
            due.map(|(part, _)| Action::Agent { at: at.clone(), job: job(part) }).collect();
        // Start only if the budget covers every part, since a partial review cannot approve.
        let estimate = control.estimate(&wanted);
        if control.running.is_empty() && estimate.minimum > control.money_left() {
            let reason = Reason::NoMoneyForReview { spend: control.spend(), cost: estimate.likely };
            return Err(Halt::End(Outcome::CostCap, reason));
        }
        Ok(wanted)
    }

    fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        let Action::Agent { job: Job::OneShotReview { part, .. } | Job::Ask { part, .. }, .. } =
            action
        else {
            if let Output::DiffSizes(diff_sizes) = output.map_err(Halt::failed)? {
                self.config.part_bytes = diff_sizes.part_bytes.concat();
                self.config.parts = u32::try_from(self.config.part_bytes.len()).unwrap_or(u32::MAX);
                self.needs_measuring = false;
            }
            return Ok(());
        };
        let without_details = |answer| ReviewerResult {
            answer,
            partial_review: PartialReview::default(),
            session: None,
            model: None,
        };
        let result = match output {
            Ok(Output::ReviewerResult(result)) => *result,
            Ok(Output::Text(text)) => without_details(Ok(Review::of_text(text))),
            Ok(_) => {
                without_details(Err(Failure::new(FailureKind::BadAnswer, "it gave no review")))
            }
            Err(failure) => without_details(Err(failure)),
        };
        if let Some(slot) = self.results.get_mut(*part as usize) {
            *slot = Some(result);
        }
        if self.results.iter().any(Option::is_none) {
            return Ok(());
        }
        let results: Vec<_> = self.results.drain(..).flatten().collect();
        let is_too_long = |part: &ReviewerResult| {
            part.answer.as_ref().is_err_and(|failure| failure.kind == FailureKind::TooLong)
        };
        let largest = self.config.part_bytes.iter().copied().max().unwrap_or(0);
        let smaller = DiffRange::halve(self.max_part_bytes, largest);
        if results.iter().any(is_too_long) && smaller != self.max_part_bytes {
            let claims = results.into_iter().flat_map(|part| part.readable().claims).collect();
            let mut claims = self.with_earlier_blockers(claims);
            claims.retain(|claim| self.is_actionable_blocker(claim));
            self.earlier_blockers = claims;
            self.max_part_bytes = smaller;
            self.needs_measuring = true;
            return Ok(());
        }
        self.finish_attempt(history, results)
    }

    /// The outcome stays as it is, since it is the reviewer's decision.
    fn dismiss(&mut self, history: &mut History, id: FindingId, why: &str) -> Result<(), Refusal> {
        let finding = history.ledger.get_mut(id).ok_or(Refusal::NoSuchFinding(id))?;
        finding.decide(FindingStatus::Dismissed, why);
        Ok(())
    }

    fn allows(&self, operation: Operation, is_paused: bool) -> Result<(), Refusal> {
        match operation {
            _ if is_paused => Err(Refusal::NotDone),
            Operation::Comment => Ok(()),
            _ => Err(Refusal::WrongKind),
        }
    }

    /// No retries: the caller is waiting for the answer, and a failed review moves on to the
    /// fallback agent.
    fn retries_agents(&self) -> bool {
        false
    }
}

impl Review {
    fn of_text(summary: String) -> Self {
        let decision = ReviewDecision::Approved;
        Self { reviewed: true, decision, summary, findings: Vec::new(), limitations: Vec::new() }
    }
}

/// Providers add a date or a context size to a name, and gateways a prefix.
fn is_same_model(asked: &str, answered: &str) -> bool {
    fn stem(name: &str) -> &str {
        let name = name.split(['[', '@']).next().unwrap_or(name);
        let name = name.rsplit('/').next().unwrap_or(name);
        let is_date = |tail: &str| {
            tail.len() >= 8 && tail.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
        };
        let dated = name.match_indices("-20").find(|(at, _)| is_date(&name[at + 1..]));
        dated.map_or(name, |(at, _)| &name[..at])
    }
    stem(asked).eq_ignore_ascii_case(stem(answered))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_known_by_its_stem() {
        let cases = [
            ("claude-opus-5", "claude-opus-5-20260301", true),
            ("claude-opus-5[1m]", "claude-opus-5", true),
            ("gpt-5.5", "openai/gpt-5.5-2026-04-23", true),
            ("claude-opus-5", "claude-opus-5-5", false),
            ("gpt-5.5", "gpt-5.5-mini", false),
            ("gpt-oss", "gpt-oss-20b-instruct", false),
        ];
        for (asked, answered, same) in cases {
            assert_eq!(is_same_model(asked, answered), same, "{asked} {answered}");
        }
    }
}
