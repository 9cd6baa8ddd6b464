//! Builds the JSON envelope that `rlctl review` returns.

use rlctl_engine::History;
use rlctl_protocol::review::{Decision, Envelope, ExecutionOutcome, ReviewStatus};
use rlctl_protocol::{FindingStatus, LoopResult, Outcome, Seat, parts};
use rlctl_store::wire;

use crate::spec::ReviewRequest;

pub(crate) fn envelope(
    result: &LoopResult,
    review_request: &ReviewRequest,
    seats: &[Seat],
    history: History,
) -> Envelope {
    let review = &result.summary;
    let review_record = history.review_record.unwrap_or_default();
    let (decision, outcome) = match review.outcome {
        Some(Outcome::Approved) => (Decision::Approved, ExecutionOutcome::Decision),
        Some(Outcome::ChangesRequested) => (Decision::ChangesRequested, ExecutionOutcome::Decision),
        Some(Outcome::Unresolved) => (Decision::Blocked, ExecutionOutcome::Decision),
        Some(Outcome::InvalidReviewEvidence) => {
            (Decision::Blocked, ExecutionOutcome::InvalidReviewEvidence)
        }
        _ => (Decision::Blocked, ExecutionOutcome::Unavailable),
    };
    let reason = review.reason.clone().unwrap_or_else(|| "the review has not ended".into());
    let summary = if decision == Decision::Blocked { reason } else { review_record.summary };
    let mut envelope = Envelope::not_performed(decision.clone(), summary);
    envelope.ok = decision == Decision::Approved;
    envelope.id = Some(review.id);
    envelope.cost = review.cost;

    let verdict = &mut envelope.result;
    let saw_all = history.left_out.iter().all(|file| file.why.allows_complete_review());
    verdict.review_status = match outcome {
        ExecutionOutcome::Decision if saw_all => ReviewStatus::Performed,
        ExecutionOutcome::Unavailable => ReviewStatus::NotPerformed,
        _ => ReviewStatus::Partial,
    };
    let mut findings = result.findings.clone();
    // The envelope's schema is pinned, and has no such field.
    findings.iter_mut().for_each(|finding| finding.sources.clear());
    (verdict.advisory_findings, verdict.blocking_findings) =
        findings.into_iter().partition(|finding| {
            matches!(finding.status, FindingStatus::Suggestion | FindingStatus::Dismissed)
        });
    let unseen = result.left_out.iter();
    let unseen = unseen.map(|file| format!("{} was not reviewed ({})", file.path, file.why));
    verdict.limitations = review_record.limitations.into_iter().chain(unseen).collect();
    verdict.reviewed_inputs.clone_from(&review_request.inputs);
    for rlctl_engine::Observation { attempt, text, claim } in review_record.observations {
        let seat = seats.get(attempt.saturating_sub(1) as usize);
        let origin = seat.map(|seat| seat.agent.clone()).unwrap_or_default();
        let (file, line) = claim.map_or((None, None), |claim| (claim.file, claim.line));
        verdict.observations.push(parts::Observation { attempt, origin, text, file, line }.into());
    }

    let execution = &mut envelope.review_execution;
    let mut attempts = review_record.attempts.iter().zip(seats);
    for (attempt, seat) in attempts.clone() {
        let failure = attempt.failure.as_ref();
        let failure =
            failure.map(|failure| (<&str>::from(failure.kind).into(), failure.message_and_hint()));
        // A review with no answer and no failure was cut short by a cap or a cancel.
        let cut_short = review.outcome.clone().filter(|_| outcome == ExecutionOutcome::Unavailable);
        let cut_short = cut_short.map(String::from).zip(review.reason.clone());
        let (failure_category, diagnostic) = failure.or(cut_short).unzip();
        let attempt = parts::Attempt {
            route: seat.clone(),
            failure_category,
            diagnostic: diagnostic.map(|text| rlctl_engine::clip(&text, 1000)),
            cost: wire::cost(attempt.cost),
        };
        execution.attempts.push(attempt.into());
    }
    execution.requested_route = seats.first().cloned();
    if let [first, _] = &execution.attempts[..] {
        execution.fallback_used = true;
        execution.fallback_reason = first.failure_category.clone();
    }
    let answered = attempts.next_back().filter(|_| outcome != ExecutionOutcome::Unavailable);
    if let Some((attempt, seat)) = answered {
        let mut route = seat.clone();
        route.model = attempt.model.clone().or(route.model);
        execution.reviewer_identity = attempt.session.clone().map(|session_sha256| {
            let agent = route.agent.clone();
            let model = route.model.clone();
            parts::Identity { agent, model, session_sha256 }.into()
        });
        execution.effective_route = Some(route);
    }
    execution.outcome = outcome;
    envelope
}
