//! The reviews of one round, and the pool of what they found.

use serde::{Deserialize, Serialize};

use crate::control::Halt;
use crate::{
    Action, Book, Claim, Failure, Job, Outcome, Output, Review, ReviewDecision, Sha, clip,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Reviews {
    seats: Vec<Seat>,
}

/// One review of the whole diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Seat {
    reviewer: String,
    parts: Vec<Option<Result<Review, String>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pool {
    /// Each reviewer's name and findings.
    pub reports: Vec<(String, Vec<Claim>)>,
    /// How many of the reviews covered the whole diff.
    pub complete: u32,
}

impl Reviews {
    /// At least `seats` reviews, and one by each of the `reviewers`.
    pub fn new(reviewers: &[String], seats: u32, parts: u32) -> Self {
        let seats = reviewers.iter().cycle().take(reviewers.len().max(seats as usize));
        let seat =
            |name: &String| Seat { reviewer: name.clone(), parts: vec![None; parts as usize] };
        Self { seats: seats.map(seat).collect() }
    }

    pub fn wanted(&self, at: &Sha) -> Vec<Action> {
        let mut wanted = Vec::new();
        for (seat, Seat { reviewer, parts }) in (0..).zip(&self.seats) {
            for (part, _) in (0..).zip(parts).filter(|(_, result)| result.is_none()) {
                let job = Job::Review { seat, reviewer: reviewer.clone(), part };
                wanted.push(Action::Agent { at: at.clone(), job });
            }
        }
        wanted
    }

    pub fn record(&mut self, seat: u32, part: u32, output: Result<Output, Failure>) {
        let seat = self.seats.get_mut(seat as usize);
        let Some(slot) = seat.and_then(|seat| seat.parts.get_mut(part as usize)) else { return };
        *slot = Some(match output {
            Ok(Output::Review(review)) => vet(review),
            Ok(_) => Err("it gave no review".into()),
            Err(failure) => Err(failure.with_cure()),
        });
    }

    /// Ends the loop if no review is complete. The failed parts are then wanted again on resume.
    pub fn pool(&mut self, book: &mut Book) -> Result<Pool, Halt> {
        let round = book.round();
        let failure = |seat: &Seat| {
            let cause = seat.parts.iter().flatten().find_map(|part| part.as_ref().err())?;
            Some((seat.reviewer.clone(), cause.clone()))
        };
        let failures: Vec<_> = self.seats.iter().filter_map(failure).collect();
        if failures.len() == self.seats.len() {
            for part in self.seats.iter_mut().flat_map(|seat| &mut seat.parts) {
                part.take_if(|result| result.is_err());
            }
            let reason = match failures.first() {
                Some((reviewer, cause)) if cause.starts_with(&format!("{reviewer} ")) => {
                    format!("round {round} got no review, because {cause}")
                }
                Some((reviewer, cause)) => {
                    format!("round {round} got no review from {reviewer}: {cause}")
                }
                None => "the loop has no reviewer".into(),
            };
            return Err(Halt::End(Outcome::Failed, reason));
        }
        for (reviewer, cause) in &failures {
            book.note(format!("In round {round}, a review by {reviewer} failed: {cause}"));
        }

        let mut reports = Vec::new();
        for seat in &self.seats {
            let mut claims = Vec::new();
            for review in seat.parts.iter().flatten().flatten() {
                claims.extend(review.findings.iter().cloned());
                for limitation in review.limitations.iter().take(5) {
                    let limitation = clip(limitation, 300);
                    book.note(format!("{} could not check: {limitation}", seat.reviewer));
                }
                if let Some(round) = book.rounds.last_mut().filter(|round| round.summary.is_empty())
                {
                    round.summary = clip(&review.summary, 1000);
                }
            }
            reports.push((seat.reviewer.clone(), claims));
        }
        let complete = u32::try_from(self.seats.len() - failures.len()).unwrap_or(u32::MAX);
        Ok(Pool { reports, complete })
    }
}

/// A well-formed answer can still say that no review took place.
fn vet(review: Review) -> Result<Review, String> {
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
