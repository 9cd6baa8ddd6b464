//! The reviews of one round: what each of them reads, which are affordable, and what they found.

use serde::{Deserialize, Serialize};

use super::{FixMachine, Stage};
use crate::control::{Caps, Halt};
use crate::{
    Action, Claim, DiffRange, DiffSizes, Failure, FailureKind, History, Job, Limits, Note, Outcome,
    Output, RESERVED_FIXES, Reason, Review, ReviewDecision, Role, Round, Sha, Usd, clip,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reviews {
    seats: Vec<RoundReview>,
}

/// One reviewer's review in a round. A large diff is split into parts, each with its own prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RoundReview {
    reviewer: String,
    #[serde(default)]
    diff: DiffRange,
    #[serde(default)]
    part_bytes: Vec<u64>,
    parts: Vec<Option<Result<Review, String>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// the fixes since that commit.
    pub(super) fn measure_diffs(&self, history: &History) -> Action {
        let had = history.reviews_of_head();
        let seats = self.reviews_due.saturating_sub(had).max(self.reviewer_count());
        let range = |seat: u32| DiffRange {
            since: self.last_commit_with(history, (had + seat + 1).min(self.reviews_due)),
            max_part_bytes: self.max_part_bytes,
        };
        Action::MeasureDiffs {
            at: history.head.commit.clone(),
            diffs: (0..seats).map(range).collect(),
        }
    }

    /// The latest commit that has had at least `reviews` reviews. Skips a commit whose reviews left
    /// out a file that is no longer left out.
    fn last_commit_with(&self, history: &History, reviews: u32) -> Option<Sha> {
        let is_still_left_out =
            |path: &String| history.left_out.iter().any(|file| file.path == *path);
        let counts = |commit: &&Sha| {
            let unseen = self.config.unseen.get(*commit);
            history.reviews_of(commit) >= reviews
                && unseen.is_some_and(|paths| paths.iter().all(is_still_left_out))
        };
        history.rounds.iter().map(|round| &round.commit).rfind(counts).cloned()
    }

    /// How many reviews a new commit gets.
    pub(super) fn seats(&self, limits: &Limits) -> u32 {
        limits.reviews_needed().max(self.reviewer_count())
    }

    fn reviewer_count(&self) -> u32 {
        u32::try_from(self.config.reviewers.len()).unwrap_or(u32::MAX)
    }

    pub(super) fn begin_round(
        &mut self,
        history: &mut History,
        asked: &Action,
        measure_diffs: DiffSizes,
    ) -> Result<(), Halt> {
        history.left_out = measure_diffs.left_out;
        // The files that were left out can change which diffs are needed. If so, those are measured
        // next.
        let (Action::MeasureDiffs { diffs, .. }, true) =
            (asked, *asked == self.measure_diffs(history))
        else {
            return Ok(());
        };
        if measure_diffs.part_bytes.iter().any(Vec::is_empty) {
            return Err(super::verdict::nothing_to_review(history));
        }
        history.rounds.push(Round::new(history.round() + 1, history.head.commit.clone()));
        let unseen = self.config.unseen.entry(history.head.commit.clone()).or_default();
        unseen.extend(history.left_out.iter().map(|file| file.path.clone()));
        self.triages.retry_failed();
        self.repairs.end_conversation();

        let reviewers = self.config.reviewers.iter().cycle();
        let seats = reviewers.zip(diffs).zip(measure_diffs.part_bytes);
        let seats = seats.map(|((reviewer, diff), part_bytes)| RoundReview {
            reviewer: reviewer.clone(),
            diff: diff.clone(),
            parts: vec![None; part_bytes.len()],
            part_bytes,
        });
        self.stage = Stage::Review(Reviews { seats: seats.collect() });
        Ok(())
    }

    pub(super) fn record_review(&mut self, job: &Job, output: Result<Output, Failure>) {
        let (Stage::Review(reviews), Job::Review { seat, part, bytes, .. }) =
            (&mut self.stage, job)
        else {
            return;
        };
        if output.as_ref().is_err_and(|failure| failure.kind == FailureKind::TooLong) {
            self.max_part_bytes = DiffRange::halve(self.max_part_bytes, *bytes);
        }
        let seat = reviews.seats.get_mut(*seat as usize);
        let Some(slot) = seat.and_then(|seat| seat.parts.get_mut(*part as usize)) else { return };
        *slot = Some(match output {
            Ok(Output::Review(review)) => require_real_review(review),
            Ok(_) => Err("it gave no review".into()),
            Err(failure) => Err(failure.message_and_hint()),
        });
    }

    /// The review runs to wait for. With none left, the machine moves to another stage.
    pub(super) fn review(
        &mut self,
        history: &mut History,
        caps: &Caps<'_>,
    ) -> Result<Vec<Action>, Halt> {
        let kept_for_fixes =
            (caps.cost_of(&[Role::Triage]) + self.cost_of_fix(caps)) * RESERVED_FIXES;
        let Stage::Review(reviews) = &mut self.stage else { return Ok(Vec::new()) };
        let wanted = reviews.affordable(&history.head.commit, caps, kept_for_fixes);
        if !wanted.is_empty() {
            return Ok(wanted);
        }
        if reviews.seats.iter().any(RoundReview::is_complete) {
            self.stage = Stage::Sort(reviews.reports_of_round(history));
            return Ok(Vec::new());
        }

        let must_split =
            reviews.seats.iter().any(|seat| seat.diff.max_part_bytes != self.max_part_bytes);
        let never_began = reviews.seats.iter().flat_map(|seat| &seat.parts).all(Option::is_none);
        let end = reviews.end_without_review(history, caps);
        if must_split || never_began {
            history.rounds.pop();
            self.stage = Stage::Decide;
        }
        if must_split { Ok(Vec::new()) } else { Err(end) }
    }
}

impl Reviews {
    /// The review runs that the budget allows. The first review starts if it has any chance to
    /// finish within the cap. Each further one starts only if it leaves `kept_for_fixes` unspent.
    fn affordable(&self, at: &Sha, caps: &Caps<'_>, kept_for_fixes: Usd) -> Vec<Action> {
        let mut wanted = Vec::new();
        let mut has_first_review = self.seats.iter().any(RoundReview::is_complete);
        for (number, seat) in (0..).zip(&self.seats) {
            let mut missing = seat.missing(number, at);
            let needed = if has_first_review {
                let kept = if seat.diff.since.is_some() { Usd::ZERO } else { kept_for_fixes };
                caps.estimate(&wanted).likely + caps.estimate(&missing).likely + kept
            } else {
                caps.estimate(&missing).least
            };
            if needed <= caps.left() && seat.failure().is_none() {
                has_first_review = true;
            } else {
                missing.retain(|action| caps.running.contains(&action));
            }
            wanted.extend(missing);
        }
        wanted
    }

    /// Ends a loop whose round got no complete review. The failed parts will run again on resume.
    fn end_without_review(&mut self, history: &History, caps: &Caps<'_>) -> Halt {
        let round = history.round();
        let unaffordable = (0..).zip(&self.seats).find(|(_, seat)| seat.failure().is_none());
        let failure = self.seats.iter().find_map(|seat| Some((&seat.reviewer, seat.failure()?)));
        let end = match (unaffordable, failure) {
            (Some((number, seat)), _) => {
                let cost = caps.estimate(&seat.missing(number, &history.head.commit)).likely;
                Halt::End(Outcome::CostCap, Reason::NoMoneyForReview { spend: caps.spend(), cost })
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
        for part in self.seats.iter_mut().flat_map(|seat| &mut seat.parts) {
            part.take_if(|result| result.is_err());
        }
        end
    }

    fn reports_of_round(&self, history: &mut History) -> RoundReports {
        let round = history.round();
        let mut reports = Vec::new();
        for seat in &self.seats {
            let reviewer = &seat.reviewer;
            if let Some(cause) = seat.failure() {
                history.note(Note::ReviewFailed {
                    round,
                    reviewer: reviewer.clone(),
                    cause: cause.clone(),
                });
            }
            let mut claims = Vec::new();
            for review in seat.parts.iter().flatten().flatten() {
                claims.extend(review.findings.iter().cloned());
                for limitation in review.limitations.iter().take(5) {
                    history.note(Note::ReviewLimitation {
                        reviewer: reviewer.clone(),
                        limitation: clip(limitation, 300),
                    });
                }
                if let Some(round) =
                    history.rounds.last_mut().filter(|round| round.summary.is_empty())
                {
                    round.summary = clip(&review.summary, 1000);
                }
            }
            reports.push((reviewer.clone(), claims));
        }
        let complete: Vec<_> = self.seats.iter().filter(|seat| seat.is_complete()).collect();
        if let Some(round) = history.rounds.last_mut() {
            round.only_fixes = complete.iter().all(|seat| seat.diff.since.is_some());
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
    fn missing(&self, seat: u32, at: &Sha) -> Vec<Action> {
        let unread = (0..).zip(&self.parts).filter(|(_, result)| result.is_none());
        let run = |(part, _): (u32, _)| Action::Agent {
            at: at.clone(),
            job: Job::Review {
                seat,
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
