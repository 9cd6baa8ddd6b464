//! The review machine: one read-only opinion, with at most one fallback.

mod remains;

use serde::{Deserialize, Serialize};

pub use self::remains::Remains;
use crate::control::{Allowance, Halt};
use crate::ledger::is_repeat;
use crate::{
    Action, Anchor, Book, CheckStatus, Claim, Cost, DiffRange, Failure, FailureKind, FindingStatus,
    Job, Outcome, Output, Policy, Review, ReviewDecision, Round, Rule, clip, count,
};

const MAX_OBSERVATIONS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewBrief {
    pub policy: Policy,
    /// The requested route, then the fallback if there is one.
    pub routes: Vec<Route>,
    /// The prompts that the subject takes.
    pub parts: u32,
    /// The size of each part of the diff.
    #[serde(default)]
    pub part_bytes: Vec<u64>,
    /// The changed files and the artifacts.
    pub subject: Vec<String>,
    /// Answer a question in free text, and decide nothing.
    pub ask: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub agent: String,
    /// The model that must answer.
    pub model: Option<String>,
    /// Why the agent cannot run, if that is known at the start.
    pub obstacle: Option<String>,
}

/// What one reviewer's run came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    pub answer: Result<Review, Failure>,
    /// What could be read of an answer that failed.
    pub remains: Remains,
    /// The provider's session id, hashed. Absent if there is none, or if it was seen before.
    pub session: Option<String>,
    pub model: Option<String>,
}

/// The record of a review. It is stored as JSON, so a field may be added and never changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opinion {
    /// One for each route that was tried.
    pub attempts: Vec<Attempt>,
    pub summary: String,
    pub observations: Vec<Observation>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub failure: Option<Failure>,
    pub cost: Cost,
    pub session: Option<String>,
    pub model: Option<String>,
}

/// Something from a failed attempt. It decides nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Counted from 1.
    pub attempt: u32,
    pub text: String,
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReviewMachine {
    brief: ReviewBrief,
    /// By part, for the attempt that is under way.
    heard: Vec<Option<Heard>>,
    /// Set once a model has refused a part of the diff as too long.
    max_part_bytes: Option<u64>,
    /// The diff has not been measured in parts of that size yet.
    #[serde(default)]
    needs_survey: bool,
    /// From the parts that fitted before the diff was split. A second look cannot take them back.
    #[serde(default)]
    earlier_blockers: Vec<Claim>,
}

impl ReviewMachine {
    pub fn new(brief: ReviewBrief) -> Self {
        Self {
            brief,
            heard: Vec::new(),
            max_part_bytes: None,
            needs_survey: false,
            earlier_blockers: Vec::new(),
        }
    }

    pub fn next(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        let at = book.head.commit.clone();
        if book.rounds.is_empty() {
            book.check = CheckStatus::Unchecked;
            book.rounds.push(Round::new(1, at.clone()));
        }
        let attempts = &mut book.opinion.get_or_insert_default().attempts;
        while attempts.last().is_none_or(|attempt| attempt.failure.is_some()) {
            let Some(route) = self.brief.routes.get(attempts.len()) else {
                return Err(self.unavailable(attempts));
            };
            let obstacle = route.obstacle.as_ref();
            let failure = obstacle.map(|why| Failure::new(FailureKind::NotReady, why));
            attempts.push(Attempt { failure, ..Attempt::default() });
        }

        let diff = DiffRange { since: None, max_part_bytes: self.max_part_bytes };
        if self.needs_survey {
            return Ok(vec![Action::Survey { at, diffs: vec![diff] }]);
        }
        self.heard.resize(self.brief.parts.max(1) as usize, None);
        let route = u32::try_from(attempts.len() - 1).unwrap_or(u32::MAX);
        let job = |part: u32| {
            let bytes = self.brief.part_bytes.get(part as usize).copied().unwrap_or(0);
            match self.brief.ask {
                true => Job::Ask { part, diff: diff.clone(), bytes },
                false => Job::Opine { route, part, diff: diff.clone(), bytes },
            }
        };
        let due = (0..).zip(&self.heard).filter(|(_, heard)| heard.is_none());
        let wanted: Vec<_> =
            due.map(|(part, _)| Action::Agent { at: at.clone(), job: job(part) }).collect();
        // Some of its parts would be no review at all.
        let estimate = allowance.estimate(&wanted);
        if allowance.running.is_empty() && estimate.least > allowance.left() {
            let spent = allowance.spent_so_far();
            let reason = format!("{spent}, and the review would take about {}", estimate.likely);
            return Err(Halt::End(Outcome::CostCap, reason));
        }
        Ok(wanted)
    }

    pub fn record(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        let Action::Agent { job: Job::Opine { part, .. } | Job::Ask { part, .. }, .. } = action
        else {
            if let Output::Survey(survey) = output.map_err(Halt::failed)? {
                self.brief.part_bytes = survey.part_bytes.concat();
                self.brief.parts = u32::try_from(self.brief.part_bytes.len()).unwrap_or(u32::MAX);
                self.needs_survey = false;
            }
            return Ok(());
        };
        let bare =
            |answer| Heard { answer, remains: Remains::default(), session: None, model: None };
        let heard = match output {
            Ok(Output::Heard(heard)) => *heard,
            Ok(Output::Text(text)) => bare(Ok(Review::of_text(text))),
            Ok(_) => bare(Err(Failure::new(FailureKind::BadAnswer, "it gave no review"))),
            Err(failure) => bare(Err(failure)),
        };
        if let Some(slot) = self.heard.get_mut(*part as usize) {
            *slot = Some(heard);
        }
        if self.heard.iter().any(Option::is_none) {
            return Ok(());
        }
        let heard: Vec<_> = self.heard.drain(..).flatten().collect();
        let is_too_long = |part: &Heard| {
            part.answer.as_ref().is_err_and(|failure| failure.kind == FailureKind::TooLong)
        };
        let largest = self.brief.part_bytes.iter().copied().max().unwrap_or(0);
        let smaller = DiffRange::halve(self.max_part_bytes, largest);
        if heard.iter().any(is_too_long) && smaller != self.max_part_bytes {
            let reviews = heard.into_iter().flat_map(|part| part.answer);
            let claims = reviews.flat_map(|review| review.findings).collect();
            let mut claims = self.with_earlier_blockers(claims);
            claims.retain(|claim| self.is_actionable_blocker(claim));
            self.earlier_blockers = claims;
            self.max_part_bytes = smaller;
            self.needs_survey = true;
            return Ok(());
        }
        self.judge(book, heard)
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
    fn judge(&self, book: &mut Book, heard: Vec<Heard>) -> Result<(), Halt> {
        let opinion = book.opinion.get_or_insert_default();
        let number = opinion.attempts.len();
        let route = self.brief.routes.get(number.saturating_sub(1));
        let (Some(attempt), Some(route)) = (opinion.attempts.last_mut(), route) else {
            return Ok(());
        };
        attempt.session = heard.iter().find_map(|part| part.session.clone());
        attempt.model = heard.iter().find_map(|part| part.model.clone());
        attempt.failure = heard.iter().find_map(|part| self.fault(part, route));
        let Some(failure) = attempt.failure.clone() else {
            let reviews = heard.into_iter().filter_map(|part| part.answer.ok()).collect();
            return Err(self.decide(book, &route.agent, reviews));
        };

        let mut blockers = Vec::new();
        let attempt = u32::try_from(number).unwrap_or(u32::MAX);
        for part in heard {
            let Remains { claims, notes } = part.answer.map_or(part.remains, Remains::from);
            let (blocking, others): (Vec<_>, Vec<_>) =
                claims.into_iter().partition(|claim| self.is_actionable_blocker(claim));
            blockers.extend(blocking);
            let of_claim = |claim: Claim| (claim.title.clone(), Some(claim));
            let seen =
                notes.into_iter().map(|text| (text, None)).chain(others.into_iter().map(of_claim));
            opinion.observations.extend(seen.map(|(text, claim)| Observation {
                attempt,
                text,
                claim,
            }));
        }
        opinion.observations.truncate(MAX_OBSERVATIONS);
        let blockers = self.with_earlier_blockers(blockers);
        if blockers.is_empty() {
            return Ok(());
        }
        // Asking someone else now would be shopping for a better answer.
        let reason = format!(
            "the answer of {} cannot be trusted ({failure}), yet it reports {}",
            route.agent,
            count(blockers.len(), "blocking finding"),
        );
        blockers.into_iter().for_each(|claim| self.enter(book, &route.agent, claim));
        Err(Halt::End(Outcome::InvalidReviewEvidence, reason))
    }

    fn fault(&self, heard: &Heard, route: &Route) -> Option<Failure> {
        let fault = |kind, message: String| Some(Failure::new(kind, message));
        match (&heard.answer, &route.model, &heard.model) {
            (Err(failure), ..) => {
                Some(Failure { message: clip(&failure.message, 600), ..failure.clone() })
            }
            _ if self.brief.ask => None,
            (Ok(review), ..) if !review.reviewed => {
                fault(FailureKind::NotReviewed, "it says that it could not review".into())
            }
            _ if heard.session.is_none() => {
                fault(FailureKind::Unidentified, "it has no fresh session id of its own".into())
            }
            (_, Some(asked), Some(answered)) if !is_same_model(asked, answered) => {
                fault(FailureKind::WrongModel, format!("{answered} answered in place of {asked}"))
            }
            _ => None,
        }
    }

    fn blocks(&self, claim: &Claim) -> bool {
        self.brief.policy.threshold(claim.category).is_met_by(claim.severity)
    }

    /// One that names no file is about the subject as a whole.
    fn is_actionable_blocker(&self, claim: &Claim) -> bool {
        let on_subject = claim.file.as_deref().is_none_or(|file| {
            // A broken answer may spell a path as a diff does, or add a line number.
            let file = file.split(':').next().unwrap_or(file);
            let ends_with = |long: &str, short: &str| long.ends_with(&format!("/{short}"));
            let names =
                |path: &String| path == file || ends_with(path, file) || ends_with(file, path);
            self.brief.subject.iter().any(names)
        });
        self.blocks(claim) && on_subject && !claim.title.trim().is_empty()
    }

    /// The policy can rule out an approval, and never grants one.
    fn decide(&self, book: &mut Book, agent: &str, reviews: Vec<Review>) -> Halt {
        let objects = reviews.iter().any(|it| it.decision == ReviewDecision::ChangesRequested);
        let summaries: Vec<_> = reviews.iter().map(|review| review.summary.as_str()).collect();
        let opinion = book.opinion.get_or_insert_default();
        opinion.summary = summaries.join("\n\n");
        let limitations = reviews.iter().flat_map(|review| &review.limitations);
        opinion.limitations = limitations.take(20).map(|text| clip(text, 600)).collect();
        if let Some(round) = book.rounds.last_mut() {
            (round.reviews, round.summary) = (1, clip(&opinion.summary, 1000));
        }
        let claims = reviews.into_iter().flat_map(|review| review.findings).collect();
        for claim in self.with_earlier_blockers(claims) {
            self.enter(book, agent, claim);
        }

        let blocking = book.ledger.iter().filter(|finding| finding.status.blocks()).count();
        if self.brief.ask {
            Halt::End(Outcome::Completed, format!("{agent} has answered"))
        } else if blocking > 0 {
            let reason = format!("{agent} reports {}", count(blocking, "blocking finding"));
            Halt::End(Outcome::ChangesRequested, reason)
        } else if objects {
            Halt::End(Outcome::ChangesRequested, format!("{agent} asks for changes"))
        } else if let Some(halt) = Halt::too_large(book) {
            halt
        } else {
            Halt::End(Outcome::Approved, format!("{agent} found nothing that blocks"))
        }
    }

    fn enter(&self, book: &mut Book, agent: &str, claim: Claim) {
        let blocks = self.blocks(&claim);
        let id = book.ledger.add(claim, Anchor::Tree(book.head.tree.clone()));
        let Some(finding) = book.ledger.get_mut(id) else { return };
        (finding.round, finding.reported_by) = (Some(1), vec![agent.into()]);
        if !blocks {
            finding.rule = Some(Rule::BelowThreshold);
            finding.decide(FindingStatus::Suggestion, "the policy does not let it block");
        }
    }

    fn unavailable(&self, attempts: &[Attempt]) -> Halt {
        let cause = |(route, attempt): (&Route, &Attempt)| {
            Some(format!("{}: {}", route.agent, attempt.failure.as_ref()?.with_cure()))
        };
        let mut causes: Vec<_> = self.brief.routes.iter().zip(attempts).filter_map(cause).collect();
        causes.dedup();
        Halt::End(Outcome::Unavailable, causes.join("; then "))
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
