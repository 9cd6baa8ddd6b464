//! The fix machine: review, sort, triage, fix, decide.

mod baseline;
mod checker;
mod drop;
mod repair;
mod review;
mod sort;
mod stall;
mod triage;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::checker::Checker;
pub(crate) use self::drop::Dropping;
use self::repair::Repairs;
use self::review::{Pool, Reviews};
use self::stall::Churn;
use self::triage::Triages;
pub(crate) use self::verdict::restate;
use self::verdict::{nothing_to_review, verdict};
use crate::control::{Allowance, Commands, Halt};
use crate::rules::Bar;
use crate::{
    Action, Book, CheckStatus, Failure, FindingId, FindingStatus, Job, Limits, Outcome, Output,
    Policy, Revision, Role, Round, Sha, count,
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
    /// The commit that each round of the branch's earlier loops reviewed, oldest first. A round
    /// whose base was narrower than this loop's is not among them.
    pub reviewed_before: Vec<Sha>,
    #[serde(default)]
    pub unseen: Unseen,
}

/// The files that reviews of each commit left out.
pub type Unseen = BTreeMap<Sha, BTreeSet<String>>;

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
                self.checker.record(book, action, output).map_err(Halt::failed)?;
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
                self.record_commit(book, candidate, output).map_err(Halt::failed)?;
            }
            (_, Err(failure)) => return Err(Halt::failed(failure)),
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
            (_, Ok(_)) => return Err(Halt::End(Outcome::Failed, "a step gave no result".into())),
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
        book.reviews_of_head() > 0 && Halt::too_large(book).is_none()
    }

    /// A finding that still blocks, and that the loop's own fixes are to blame for.
    pub fn open_regression(&self, book: &Book) -> Option<FindingId> {
        let mut blocking = book.ledger.current().filter(|found| found.status.blocks());
        blocking.find(|found| self.triages.is_regression(found)).map(|found| found.id)
    }

    /// Whether a commit of this loop, accepted or about to be, stands as the finding's fix.
    pub fn has_fixed(&self, book: &Book, id: FindingId) -> bool {
        let stands = book.ledger.get(id).is_some_and(|found| found.status == FindingStatus::Fixed);
        self.repairs.has_made(id) || (stands && book.fixes.iter().any(|fix| fix.finding == id))
    }

    /// Gives up whatever was under way for a finding.
    pub fn withdraw(&mut self, id: FindingId) {
        self.triages.withdraw(id);
        self.repairs.withdraw(id);
    }

    pub fn forget_worktree(&mut self) {
        self.checker.forget_worktree();
    }

    pub fn replace_commands(&mut self, book: &mut Book, commands: Commands) {
        self.checker = Checker::new(commands.has_setup, commands.has_check);
        self.has_baseline = false;
        self.repairs.forget_proofs();
        book.check = CheckStatus::Pending;
    }

    /// Gives whatever failed another chance.
    pub fn resume(&mut self) {
        if !self.has_baseline {
            self.checker.forget_results();
        }
        // The caps may have changed, and so may what the diff leaves out.
        if self.stage == Stage::Surveyed {
            self.stage = Stage::Decide;
        }
        self.triages.retry_failed();
    }

    fn decide(&mut self, book: &mut Book, allowance: &Allowance<'_>) -> Result<Vec<Action>, Halt> {
        self.adopt_strays(book);
        if book.reviews_of_head() < allowance.limits.reviews_needed() {
            if book.round() >= allowance.last_round() {
                let reason = format!(
                    "{} allows no further round, and {} has had {} of the {} that it needs",
                    allowance.round_cap_name(),
                    book.head.commit.short(),
                    book.reviews_of_head(),
                    count(allowance.limits.reviews_needed() as usize, "complete review"),
                );
                return Err(Halt::End(Outcome::RoundCap, reason));
            }
            return Ok(vec![Action::Survey { at: book.head.commit.clone() }]);
        }
        if self.triages.is_idle() && self.repairs.is_idle() {
            return Err(verdict(book, allowance.limits));
        }
        self.stage = Stage::Triage;
        Ok(Vec::new())
    }

    /// After a lost checkpoint or a dropped fix, there are open findings that no stage knows of.
    fn adopt_strays(&mut self, book: &Book) {
        for finding in book.ledger.current().filter(|found| found.status == FindingStatus::Open) {
            if !self.triages.has(finding.id) && !self.repairs.has(finding.id) {
                self.triages.enqueue(finding.id, Bar::after(finding.rule));
            }
        }
    }

    fn begin_round(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        if self.parts == 0 {
            return Err(nothing_to_review(book));
        }
        let number = book.round() + 1;
        let needed = allowance.limits.reviews_needed().saturating_sub(book.reviews_of_head());
        let at_once = number == 1 || number >= allowance.last_round();
        let seats = if at_once || self.brief.mode == Mode::NoFix { needed } else { 1 };
        book.rounds.push(Round::new(number, book.head.commit.clone()));
        let unseen = self.brief.unseen.entry(book.head.commit.clone()).or_default();
        unseen.extend(book.left_out.iter().map(|file| file.path.clone()));
        self.triages.retry_failed();
        self.reopen_refused(book, allowance);
        self.stage = Stage::Review(Reviews::new(&self.brief.reviewers, seats, self.parts));
        Ok(Vec::new())
    }

    /// The review runs that a new commit needs before the loop can end on it.
    fn review_runs(&self, limits: &Limits) -> u32 {
        let panel = u32::try_from(self.brief.reviewers.len()).unwrap_or(u32::MAX);
        limits.reviews_needed().max(panel).saturating_mul(self.parts)
    }
}
