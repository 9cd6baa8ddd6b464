//! The reviews of one round: what each of them reads, which are affordable, and what they found.

use serde::{Deserialize, Serialize};

use super::{FixMachine, Stage};
use crate::control::{ControlState, Halt};
use crate::{
    Action, Claim, DiffRange, DiffSizes, Failure, FailureKind, History, Job, Limits, Note, Outcome,
    Output, RESERVED_FIXES, Reason, Review, ReviewDecision, ReviewedCommit, Role, Round, Sha, Usd,
    clip,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reviews {
    #[serde(rename = "seats")]
    all: Vec<RoundReview>,
}

/// One reviewer's review in a round. A large diff is split into parts, each with its own prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RoundReview {
    reviewer: String,
    /// The agent that has answered in the reviewer's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    backup: Option<String>,
    #[serde(default)]
    diff: DiffRange,
    #[serde(default)]
    part_bytes: Vec<u64>,
    parts: Vec<Option<Result<Review, String>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RoundReports {
    /// Each reviewer's name and findings.
    pub reports: Vec<(String, Vec<Claim>)>,
    /// How many of the reviews read all of their parts.
    pub complete: u32,
}

impl FixMachine {
    /// Asks for the size of the diff that each review of the next round will read.
    ///
    /// If an earlier commit already has n reviews, then the head's nth review needs to read only
    /// what has changed since that commit.
    pub(super) fn measure_diffs(&self, history: &History) -> Action {
        let reviews_done = history.reviews_of_head();
        let count = self.reviews_needed.saturating_sub(reviews_done).max(self.reviewer_count());
        let range = |index: u32| DiffRange {
            since: self
                .last_commit_with(history, (reviews_done + index + 1).min(self.reviews_needed)),
            max_part_bytes: self.max_part_bytes,
        };
        Action::MeasureDiffs {
            at: history.head.commit.clone(),
            diffs: (0..count).map(range).collect(),
        }
    }

    /// The latest commit that has had at least `reviews` reviews. Skips a commit whose reviews left
    /// out a file that is no longer left out.
    fn last_commit_with(&self, history: &History, reviews: u32) -> Option<Sha> {
        let is_still_left_out =
            |path: &String| history.left_out.iter().any(|file| file.path == *path);
        let is_reviewed_enough = |known: &ReviewedCommit| {
            let left_out = self.config.left_out_by_commit.get(&known.commit);
            known.reviews >= reviews
                && left_out.is_some_and(|paths| paths.iter().all(is_still_left_out))
        };
        history.reviewed_commits().into_iter().rfind(is_reviewed_enough).map(|known| known.commit)
    }

    /// How many reviews a new commit gets.
    pub(super) fn reviews_per_commit(&self, limits: &Limits) -> u32 {
        limits.reviews_needed().max(self.reviewer_count())
    }

    fn reviewer_count(&self) -> u32 {
        u32::try_from(self.config.reviewers.len()).unwrap_or(u32::MAX)
    }

    pub(super) fn begin_round(
        &mut self,
        history: &mut History,
        asked: &Action,
        sizes: DiffSizes,
    ) -> Result<(), Halt> {
        history.left_out = sizes.left_out;
        // The files that were left out can change which diffs are needed. If so, those are measured
        // next.
        let (Action::MeasureDiffs { diffs, .. }, true) =
            (asked, *asked == self.measure_diffs(history))
        else {
            return Ok(());
        };
        if sizes.part_bytes.iter().any(Vec::is_empty) {
            return Err(super::verdict::nothing_to_review(history));
        }
        history.rounds.push(Round::new(history.round() + 1, history.head.commit.clone()));
        let left_out =
            self.config.left_out_by_commit.entry(history.head.commit.clone()).or_default();
        left_out.extend(history.left_out.iter().map(|file| file.path.clone()));
        self.triages.retry_failed();
        self.fix_queue.end_conversation();

        let reviewers = self.config.reviewers.iter().cycle();
        let reviews = reviewers.zip(diffs).zip(sizes.part_bytes);
        let reviews = reviews.map(|((reviewer, diff), part_bytes)| RoundReview {
            reviewer: reviewer.clone(),
            backup: None,
            diff: diff.clone(),
            parts: vec![None; part_bytes.len()],
            part_bytes,
        });
        self.stage = Stage::Review(Reviews { all: reviews.collect() });
        Ok(())
    }

    pub(super) fn record_review(&mut self, job: &Job, output: Result<Output, Failure>) {
        let (Stage::Review(reviews), Job::Review { review_index, reviewer, part, bytes, .. }) =
            (&mut self.stage, job)
        else {
            return;
        };
        if output.as_ref().is_err_and(|failure| failure.kind == FailureKind::TooLong) {
            self.max_part_bytes = DiffRange::halve(self.max_part_bytes, *bytes);
        }
        let Some(review) = reviews.all.get_mut(*review_index as usize) else { return };
        if *reviewer != review.reviewer {
            review.backup = Some(reviewer.clone());
        }
        let Some(slot) = review.parts.get_mut(*part as usize) else { return };
        *slot = Some(match output {
            Ok(Output::Review(review)) => require_real_review(review),
            Ok(_) => Err("it gave no review".into()),
            Err(failure) => Err(failure.message_and_hint()),
        });
    }

    /// The steps of a round's reviews that may go on while the first check does. What the reviews
    /// find waits for the check.
    pub(super) fn review_beside_check(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        let is_round_due = history.rounds_since_catch_up() == 0
            && history.reviews_of_head() < control.limits.reviews_needed()
            && history.round() < control.last_round_allowed();
        match self.stage {
            _ if !self.config.reviews_beside_check => Ok(Vec::new()),
            Stage::Decide if is_round_due => self.decide(history, control),
            Stage::Review(_) => self.review(history, control),
            _ => Ok(Vec::new()),
        }
    }

    /// The review runs to wait for. With none left, the machine moves to another stage.
    pub(super) fn review(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        let reserved_for_fixes =
            (control.cost_of(&[Role::Triage]) + self.cost_of_fix(control)) * RESERVED_FIXES;
        let Stage::Review(reviews) = &mut self.stage else { return Ok(Vec::new()) };
        let wanted = reviews.affordable(&history.head.commit, control, reserved_for_fixes);
        if !wanted.is_empty() {
            return Ok(wanted);
        }
        if reviews.all.iter().any(RoundReview::is_complete) {
            self.stage = Stage::Classify(reviews.round_reports(history));
            return Ok(Vec::new());
        }

        let must_split =
            reviews.all.iter().any(|review| review.diff.max_part_bytes != self.max_part_bytes);
        let never_began = reviews.all.iter().flat_map(|review| &review.parts).all(Option::is_none);
        let end = reviews.end_without_review(history, control);
        if must_split || never_began {
            history.rounds.pop();
            self.stage = Stage::Decide;
        }
        if must_split { Ok(Vec::new()) } else { Err(end) }
    }
}

impl Reviews {
    /// The review runs that the budget allows. The first review starts if it has any chance to
    /// finish within the cap. Each further one must be affordable, and a review of the whole change
    /// must also leave `reserved_for_fixes` unspent.
    fn affordable(
        &self,
        at: &Sha,
        control: &ControlState<'_>,
        reserved_for_fixes: Usd,
    ) -> Vec<Action> {
        let mut wanted = Vec::new();
        let mut has_first_review = self.all.iter().any(RoundReview::is_complete);
        for (number, review) in (0..).zip(&self.all) {
            let mut missing = review.missing(number, at);
            let needed = if has_first_review {
                let kept = if review.diff.since.is_some() { Usd::ZERO } else { reserved_for_fixes };
                control.estimate(&wanted).likely + control.estimate(&missing).likely + kept
            } else {
                control.estimate(&missing).minimum
            };
            if needed <= control.money_left() && review.failure().is_none() {
                has_first_review = true;
            } else {
                missing.retain(|action| control.running.contains(&action));
            }
            wanted.extend(missing);
        }
        wanted
    }

    /// Ends a loop whose round got no complete review. The failed parts will run again on resume.
    fn end_without_review(&mut self, history: &History, control: &ControlState<'_>) -> Halt {
        let round = history.round();
        let unaffordable = (0..).zip(&self.all).find(|(_, review)| review.failure().is_none());
        let failure =
            self.all.iter().find_map(|review| Some((&review.reviewer, review.failure()?)));
        let end = match (unaffordable, failure) {
            (Some((number, review)), _) => {
                let cost = control.estimate(&review.missing(number, &history.head.commit)).likely;
                Halt::End(
                    Outcome::CostCap,
                    Reason::NoMoneyForReview { spend: control.spend(), cost },
                )
            }
            (None, Some((reviewer, cause))) => {
                let reason = Reason::ReviewFailed {
                    round,
                    reviewer: reviewer.clone(),
                    cause: cause.clone(),
                };
                Halt::End(Outcome::Failed, reason)
            }
            (None, None) => Halt::internal_error("the loop has no reviewer"),
        };
        for part in self.all.iter_mut().flat_map(|review| &mut review.parts) {
            part.take_if(|result| result.is_err());
        }
        end
    }

    fn round_reports(&self, history: &mut History) -> RoundReports {
        let round = history.round();
        let mut reports = Vec::new();
        for review in &self.all {
            let reviewer = review.backup.as_ref().unwrap_or(&review.reviewer);
            if let Some(cause) = review.failure() {
                history.note(Note::ReviewFailed {
                    round,
                    reviewer: reviewer.clone(),
                    cause: cause.clone(),
                });
            }
            let mut claims = Vec::new();
            for answer in review.parts.iter().flatten().flatten() {
                claims.extend(answer.findings.iter().cloned());
                for limitation in answer.limitations.iter().take(5) {
                    history.note(Note::ReviewLimitation {
                        reviewer: reviewer.clone(),
                        limitation: clip(limitation, 300),
                    });
                }
                if let Some(round) =
                    history.rounds.last_mut().filter(|round| round.summary.is_empty())
                {
                    round.summary = clip(&answer.summary, 1000);
                }
            }
            reports.push((reviewer.clone(), claims));
        }
        let complete: Vec<_> = self.all.iter().filter(|review| review.is_complete()).collect();
        if let Some(round) = history.rounds.last_mut() {
            round.only_fixes = complete.iter().all(|review| review.diff.since.is_some());
        }
        RoundReports { reports, complete: u32::try_from(complete.len()).unwrap_or(u32::MAX) }
    }
}

impl RoundReview {
    fn is_complete(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Some(Ok(_))))
    }

    fn failure(&self) -> Option<&String> {
        self.parts.iter().flatten().find_map(|part| part.as_ref().err())
    }

    /// The runs for the parts that have no result yet.
    fn missing(&self, review_index: u32, at: &Sha) -> Vec<Action> {
        let unread = (0..).zip(&self.parts).filter(|(_, result)| result.is_none());
        let run = |(part, _): (u32, _)| Action::Agent {
            at: at.clone(),
            job: Job::Review {
                review_index,
                reviewer: self.reviewer.clone(),
                part,
                diff: self.diff.clone(),
                bytes: self.part_bytes.get(part as usize).copied().unwrap_or(0),
            },
        };
        unread.map(run).collect()
    }
}

/// Turns an answer into an error if it says that nothing was reviewed, or asks for changes and
/// names none.
fn require_real_review(review: Review) -> Result<Review, String> {
    if !review.reviewed {
        let why = if review.limitations.is_empty() {
            review.summary
        } else {
            review.limitations.join("; ")
        };
        Err(format!("it says that it could not review the change ({})", clip(&why, 300)))
    } else if review.decision == ReviewDecision::ChangesRequested && review.findings.is_empty() {
        Err(format!("it asked for changes and listed none ({})", clip(&review.summary, 300)))
    } else {
        Ok(review)
    }
}
