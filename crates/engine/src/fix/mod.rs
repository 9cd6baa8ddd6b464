//! The fix machine: review, sort, triage, fix, decide.

mod baseline;
mod checker;
mod drop;
mod repair;
mod review;
mod sort;
mod stall;
mod triage;

use serde::{Deserialize, Serialize};

use self::checker::Checker;
pub(crate) use self::drop::Dropping;
use self::repair::Repairs;
use self::review::{Pool, Reviews};
use self::stall::Churn;
use self::triage::Triages;
use crate::control::{Allowance, Halt};
use crate::{
    Action, Book, CheckStatus, Failure, FindingStatus, Gap, Job, Limits, Outcome, Output, Policy,
    Revision, Role, Round, Sha, count,
};

/// What a fix loop is asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixBrief {
    pub base: Revision,
    pub start: Revision,
    pub policy: Policy,
    /// The panel. Every round hears each of them.
    pub reviewers: Vec<String>,
    pub mode: Mode,
    pub has_setup: bool,
    pub has_check: bool,
    /// Apply the fixes at the end.
    pub apply: bool,
    /// The commit that each round of the branch's earlier loops reviewed, oldest first.
    pub reviewed_before: Vec<Sha>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Fix,
    /// Each fix must first be shown necessary by a test that fails.
    Prove,
    NoFix,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FixMachine {
    brief: FixBrief,
    stage: Stage,
    /// The check has been run on the head, and on the base if need be.
    has_baseline: bool,
    checker: Checker,
    triages: Triages,
    repairs: Repairs,
    churn: Churn,
    /// The prompts that one review took when the diff was last measured.
    parts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// Between rounds: ends the loop, or measures the diff for the next.
    Decide,
    Surveyed,
    Review(Reviews),
    Sort(Pool),
    Triage,
    Repair,
}

impl FixMachine {
    pub fn new(brief: FixBrief) -> Self {
        Self {
            stage: Stage::Decide,
            has_baseline: false,
            checker: Checker::new(brief.has_setup, brief.has_check),
            triages: Triages::default(),
            repairs: Repairs::default(),
            churn: Churn::default(),
            parts: 1,
            brief,
        }
    }

    pub fn start(&self) -> &Revision {
        &self.brief.start
    }

    /// The actions that the machine is waiting for, started or not.
    pub fn next(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        if !self.has_baseline {
            if let Some(action) = self.baseline(book)? {
                return Ok(vec![action]);
            }
            self.has_baseline = true;
        }
        loop {
            let wanted = match &mut self.stage {
                Stage::Decide => self.decide(book, allowance)?,
                Stage::Surveyed => self.begin_round(book, allowance)?,
                Stage::Review(reviews) => {
                    let wanted = reviews.wanted(&book.head.commit);
                    if wanted.is_empty() {
                        self.stage = Stage::Sort(reviews.pool(book)?);
                    }
                    wanted
                }
                Stage::Sort(pool) => vec![sort::read(&self.brief, book, pool)],
                Stage::Triage => {
                    let wanted = self.triages.wanted(book);
                    if wanted.is_empty() {
                        self.stage = Stage::Repair;
                    }
                    wanted
                }
                Stage::Repair => self.repair(book, allowance)?.into_iter().collect(),
            };
            if !wanted.is_empty() {
                return Ok(wanted);
            }
        }
    }

    pub fn record(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        match (action, output) {
            (Action::Setup { .. } | Action::Check { .. }, output) => {
                self.checker.record(book, action, output).map_err(failed)?;
            }
            (Action::Agent { job: Job::Review { seat, part, .. }, .. }, output) => {
                if let Stage::Review(reviews) = &mut self.stage {
                    reviews.record(*seat, *part, output);
                }
            }
            (Action::Agent { job: Job::Triage { finding }, .. }, output) => {
                if self.triages.record(&self.brief.policy, book, *finding, output) {
                    self.repairs.enqueue(book, *finding);
                }
            }
            (Action::Agent { job, .. }, output) => self.record_job(book, job, output),
            (Action::Commit { candidate, .. }, output) => {
                self.record_commit(book, candidate, output).map_err(failed)?;
            }
            (_, Err(failure)) => return Err(failed(failure)),
            (Action::Accept { to, .. }, Ok(_)) => self.accept(book, to)?,
            (_, Ok(Output::Survey(survey))) => {
                self.parts = survey.parts;
                book.left_out = survey.left_out;
                self.stage = Stage::Surveyed;
            }
            (_, Ok(Output::Sources(sources))) => {
                if let Stage::Sort(pool) = std::mem::replace(&mut self.stage, Stage::Triage) {
                    self.sort(book, pool, &sources);
                }
            }
            (_, Ok(_)) => {}
        }
        Ok(())
    }

    /// The runs that must still be paid for after the ones now wanted.
    pub fn must_follow(&self, limits: &Limits) -> Vec<(Role, u32)> {
        match self.stage {
            Stage::Repair => {
                let verify = u32::from(!self.repairs.is_verifying());
                vec![(Role::Verify, verify), (Role::Review, self.review_runs(limits))]
            }
            _ => Vec::new(),
        }
    }

    /// Whether the accepted fixes were reviewed in full.
    pub fn vouches_for_head(&self, book: &Book) -> bool {
        book.reviews_of_head() > 0 && book.left_out.iter().all(|file| file.why != Gap::TooLarge)
    }

    pub fn forget_worktree(&mut self) {
        self.checker.forget_worktree();
    }

    /// Gives whatever failed another chance.
    pub fn resume(&mut self, book: &mut Book, has_check: Option<bool>) {
        if let Some(has_check) = has_check {
            self.checker = Checker::new(self.brief.has_setup, has_check);
            self.has_baseline = false;
            book.check = CheckStatus::Pending;
        } else if !self.has_baseline {
            self.checker.forget_results();
        }
        self.triages.retry_failed();
    }

    fn decide(&mut self, book: &mut Book, allowance: &Allowance<'_>) -> Result<Vec<Action>, Halt> {
        if book.reviews_of_head() < allowance.limits.clean_reviews {
            if book.round() >= allowance.last_round() {
                let reason = format!(
                    "{} allows no further round, and {} has had {} of the {} that it needs",
                    allowance.round_cap_name(),
                    book.head.commit.short(),
                    book.reviews_of_head(),
                    count(allowance.limits.clean_reviews as usize, "complete review"),
                );
                return Err(Halt::End(Outcome::RoundCap, reason));
            }
            return Ok(vec![Action::Survey { at: book.head.commit.clone() }]);
        }
        // A loop that took over from a lost checkpoint has open findings that no stage knows of.
        let unknown = |id| !self.triages.has(id) && !self.repairs.has(id);
        let open = book.ledger.current().filter(|finding| finding.status == FindingStatus::Open);
        let strays: Vec<_> = open.map(|finding| finding.id).filter(|id| unknown(*id)).collect();
        if strays.is_empty() && self.triages.is_idle() && self.repairs.is_idle() {
            return Err(verdict(book));
        }
        for id in strays {
            self.triages.enqueue(id, crate::rules::Bar::Normal);
        }
        self.stage = Stage::Triage;
        Ok(Vec::new())
    }

    fn begin_round(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        if self.parts == 0 {
            let reason = "the fixes leave nothing of the change to review".into();
            return Err(Halt::End(Outcome::Stalled, reason));
        }
        let number = book.round() + 1;
        let needed = allowance.limits.clean_reviews.saturating_sub(book.reviews_of_head());
        let at_once = number == 1 || number >= allowance.last_round();
        let seats = if at_once || self.brief.mode == Mode::NoFix { needed } else { 1 };
        let commit = book.head.commit.clone();
        book.rounds.push(Round { number, commit, reviews: 0, summary: String::new() });
        self.triages.retry_failed();
        self.stage = Stage::Review(Reviews::new(&self.brief.reviewers, seats, self.parts));
        Ok(Vec::new())
    }

    /// The review runs that a new commit needs before the loop can end on it.
    fn review_runs(&self, limits: &Limits) -> u32 {
        let panel = u32::try_from(self.brief.reviewers.len()).unwrap_or(u32::MAX);
        limits.clean_reviews.max(panel).saturating_mul(self.parts)
    }
}

fn failed(failure: Failure) -> Halt {
    Halt::End(Outcome::Failed, failure.with_cure())
}

/// The end of a loop whose head has had all its reviews.
fn verdict(book: &Book) -> Halt {
    let head = book.head.commit.short();
    let with = |status| -> Vec<_> {
        let findings = book.ledger.current().filter(|finding| finding.status == status);
        findings.map(|finding| finding.id.to_string()).collect()
    };
    let unread =
        |gaps: &[Gap]| book.left_out.iter().filter(|file| gaps.contains(&file.why)).count();

    let (open, unresolved) = (with(FindingStatus::Open), with(FindingStatus::Unresolved));
    let too_large = unread(&[Gap::TooLarge]);
    let reviews = count(book.reviews_of_head() as usize, "review");
    if !open.is_empty() {
        Halt::End(Outcome::Failed, format!("triage gave no decision on {}", open.join(", ")))
    } else if !unresolved.is_empty() {
        let blocking = count(unresolved.len(), "blocking finding");
        Halt::End(
            Outcome::Unresolved,
            format!("{blocking} left unfixed: {}", unresolved.join(", ")),
        )
    } else if book.check == CheckStatus::Failed {
        Halt::End(Outcome::Unresolved, format!("the check fails on {head}"))
    } else if too_large > 0 {
        let files = count(too_large, "file");
        let reason = format!("{files} too large to review; split the change, or `exclude` them");
        Halt::End(Outcome::Unresolved, reason)
    } else {
        let mut reason = format!("{reviews} of {head} left nothing to fix");
        match unread(&[Gap::Excluded, Gap::Binary, Gap::Submodule]) {
            0 => {}
            files => reason += &format!(", with {} not reviewed", count(files, "file")),
        }
        if book.check == CheckStatus::Unchecked {
            reason += " (unchecked)";
        }
        Halt::End(Outcome::Converged, reason)
    }
}
