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
use self::verdict::verdict;
use crate::control::{Allowance, Commands, Halt};
use crate::rules::may_block;
use crate::{
    Action, Book, CheckStatus, Failure, Finding, FindingId, FindingStatus, Job, Outcome, Output,
    Policy, Revision, Role, Sha, Usd, count,
};

/// Far more changes of stage than any loop needs between two steps. Past it, one loop fails, where
/// otherwise the whole daemon would hang.
const MAX_MOVES: u32 = 100_000;

/// What a fix loop is asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixBrief {
    pub base: Revision,
    pub start: Revision,
    pub policy: Policy,
    /// The panel. Every round hears each of them.
    pub reviewers: Vec<String>,
    pub mode: Mode,
    /// A verify run judges each fix before it is committed, as in every loop stored without this.
    #[serde(default = "always")]
    pub verify: bool,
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

fn always() -> bool {
    true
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

impl Mode {
    /// The runs that one fix takes.
    pub fn fix_roles(self, verify: bool) -> Vec<Role> {
        match (self, verify) {
            (Self::NoFix, _) => Vec::new(),
            (Self::Fix, false) => vec![Role::Fix],
            (Self::Fix, true) => vec![Role::Fix, Role::Verify],
            (Self::Prove, _) => vec![Role::Reproduce, Role::Fix, Role::Verify],
        }
    }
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
    /// `clean_reviews`, as of the latest round.
    #[serde(default)]
    reviews_due: u32,
    /// Set once a model has refused a part of the diff as too long.
    max_part_bytes: Option<u64>,
    /// The loop has seen its agents disagree or a fix fail, so second opinions are worth buying.
    #[serde(default)]
    is_in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// Between rounds: ends the loop, or measures the diff for the next.
    #[serde(alias = "Surveyed")]
    Decide,
    Review(Reviews),
    Sort(Pool),
    Triage,
    Repair,
}

impl FixMachine {
    pub fn new(mut brief: FixBrief) -> Self {
        brief.policy.fix_minor &= brief.mode != Mode::NoFix;
        Self {
            stage: Stage::Decide,
            has_baseline: false,
            checker: Checker::new(brief.has_setup, brief.has_check),
            triages: Triages::default(),
            repairs: Repairs::default(),
            churn: Churn::default(),
            reviews_due: 0,
            max_part_bytes: None,
            is_in_doubt: false,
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
        for _ in 0..MAX_MOVES {
            let wanted = match &self.stage {
                Stage::Decide => self.decide(book, allowance)?,
                Stage::Review(_) => self.review(book, allowance)?,
                Stage::Sort(pool) => vec![sort::read(&self.brief, book, pool)],
                Stage::Triage => {
                    let wanted = self.triage(book, allowance);
                    if wanted.is_empty() {
                        self.stage =
                            if self.repairs.is_idle() { Stage::Decide } else { Stage::Repair };
                    }
                    wanted
                }
                Stage::Repair => self.repair(book, allowance)?.into_iter().collect(),
            };
            if !wanted.is_empty() {
                return Ok(wanted);
            }
        }
        let reason = "rlctl cannot decide what to do next, which is a bug in rlctl";
        Err(Halt::End(Outcome::Failed, reason.into()))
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
            (Action::Agent { job: job @ Job::Review { .. }, .. }, output) => {
                self.record_review(job, output);
            }
            (Action::Agent { job: Job::Triage { finding }, .. }, output) => {
                self.record_triage(book, *finding, output);
            }
            (Action::Agent { job, .. }, output) => self.record_job(book, job, output),
            (Action::Commit { candidate, .. }, output) => {
                self.record_commit(book, candidate, output).map_err(Halt::failed)?;
            }
            (_, Err(failure)) => return Err(Halt::failed(failure)),
            (Action::Accept { to, .. }, Ok(_)) => self.accept(book, to)?,
            (_, Ok(Output::Survey(survey))) => self.begin_round(book, action, survey)?,
            (_, Ok(Output::Sources(sources))) => {
                if let Stage::Sort(pool) = std::mem::replace(&mut self.stage, Stage::Triage) {
                    self.sort(book, pool, &sources);
                }
            }
            (_, Ok(_)) => return Err(Halt::End(Outcome::Failed, "a step gave no result".into())),
        }
        Ok(())
    }

    /// The money that the runs now wanted must leave. Once nothing blocks, work is optional, and
    /// must not cost the loop the review of its fixes.
    pub fn kept_for_later(&self, book: &Book, allowance: &Allowance<'_>) -> Usd {
        let is_optional = matches!(self.stage, Stage::Triage | Stage::Repair)
            && book.ledger.current().all(|finding| finding.status != FindingStatus::Open);
        if is_optional { self.cost_of_reviewing_fixes(allowance) } else { Usd::ZERO }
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
        self.checker.replace_commands(commands.has_setup, commands.has_check);
        self.has_baseline = false;
        self.repairs.forget_proofs();
        book.check = CheckStatus::Pending;
    }

    /// Gives whatever failed another chance.
    pub fn resume(&mut self) {
        if !self.has_baseline {
            self.checker.forget_results();
        }
        self.triages.retry_failed();
    }

    fn decide(&mut self, book: &mut Book, allowance: &Allowance<'_>) -> Result<Vec<Action>, Halt> {
        self.triages.drop_optional(book);
        self.reopen_orphaned_duplicates(book);
        self.adopt_strays(book);
        self.reviews_due = allowance.limits.reviews_needed();
        if book.reviews_of_head() < self.reviews_due {
            if book.round() >= allowance.last_round() {
                let reason = format!(
                    "{} allows no further round, and {} has had {} of the {} that it needs",
                    allowance.round_cap_name(),
                    book.head.commit.short(),
                    book.reviews_of_head(),
                    count(self.reviews_due as usize, "complete review"),
                );
                return Err(Halt::End(Outcome::RoundCap, reason));
            }
            return Ok(vec![self.survey(book)]);
        }
        if self.triages.is_idle() && self.repairs.is_idle() {
            return Err(verdict(book, allowance.limits));
        }
        self.stage = Stage::Triage;
        Ok(Vec::new())
    }

    /// A duplicate was confirmed on its own merits, so it stands if the loop leaves its original.
    fn reopen_orphaned_duplicates(&self, book: &mut Book) {
        use FindingStatus::{Deferred, Duplicate, Open, Rejected, Skipped, Suggestion};

        let is_orphan = |finding: &&Finding| {
            let original = finding.claim.same_as.as_ref().and_then(|id| id.parse().ok());
            let status = original.and_then(|id| book.ledger.get(id)).map(|found| found.status);
            finding.status == Duplicate
                && matches!(status, Some(Rejected | Skipped | Deferred | Suggestion))
        };
        let orphans: Vec<_> = book.ledger.current().filter(is_orphan).cloned().collect();
        for Finding { id, claim, .. } in orphans {
            let status = if may_block(&claim, &self.brief.policy) { Open } else { Suggestion };
            book.ledger.decide(id, status, "the finding that it duplicates was left unfixed");
        }
    }

    /// After a lost checkpoint or a dropped fix, there are open findings that no stage knows of.
    fn adopt_strays(&mut self, book: &Book) {
        for finding in book.ledger.current().filter(|found| found.status == FindingStatus::Open) {
            if !self.triages.has(finding.id) && !self.repairs.has(finding.id) {
                self.triages.enqueue(finding.id, false);
            }
        }
    }

    fn cost_of_fix(&self, allowance: &Allowance<'_>) -> Usd {
        allowance.cost_of(&self.brief.mode.fix_roles(self.brief.verify))
    }

    fn cost_of_reviewing_fixes(&self, allowance: &Allowance<'_>) -> Usd {
        match self.brief.mode {
            Mode::NoFix => Usd::ZERO,
            _ => allowance.cost_of_reviewing_fixes(self.seats(allowance.limits)),
        }
    }
}
