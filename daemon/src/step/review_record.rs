//! Turns a one-shot reviewer's answer, complete or broken, into the step's output.

use rlctl_agents::{Cli, Report};
use rlctl_engine::{Answer, Failure, Output, PartialReview, ReviewerResult};
use rlctl_protocol::review::sha256;

use super::StepRunner;
use super::agent::{normalize_review, relative};
use crate::{Error, Result};

impl StepRunner {
    /// A failure is returned with whatever the reviewer did say, which may include a blocking
    /// finding.
    pub(super) async fn finish_review(
        &mut self,
        answer: Result<Answer, Failure>,
        report: Report,
    ) -> Result<Output> {
        let context = self.task.context.clone();
        let worktree = self.task.worktree_path();
        let answer = answer.and_then(|answer| match answer {
            Answer::Review(review) => Ok(normalize_review(review, &worktree)?),
            _ => Err(Error::failed("it gave another role's answer").into()),
        });
        let mut partial_review = PartialReview::default();
        if let Err(failure) = &answer {
            if failure.kind.is_interruption() {
                return Err(failure.clone().into());
            }
            self.run.failure = Some(failure.clone());
            partial_review = report.raw_answer.as_ref().map(PartialReview::of).unwrap_or_default();
            for claim in &mut partial_review.claims {
                claim.file = claim.file.as_deref().map(|file| relative(file, &worktree));
            }
        }

        // Report the session only if it shows an independent reviewer: it is not the caller's own,
        // and no other run has used it.
        let is_callers_session =
            |id: &str| context.caller().is_some_and(|env| Cli::is_host_session(env, id));
        let session = report.session.filter(|id| !id.trim().is_empty() && !is_callers_session(id));
        self.run.session = session.map(sha256);
        let id = context.id;
        let key = self.task.step.key;
        let mut session = self.run.session.clone();
        if let Some(hash) = session.clone()
            && !context.db.read(move |store| store.is_session_unused(&hash, id, key)).await?
        {
            session = None;
        }
        let model = self.run.model.clone();
        Ok(Output::ReviewerResult(Box::new(ReviewerResult {
            answer,
            partial_review,
            session,
            model,
        })))
    }
}
