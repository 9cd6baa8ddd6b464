//! The state machine of a fix loop. Each round reviews the change, applies the rules to the findings,
//! triages them and fixes those that are confirmed.

mod baseline;
mod catch_up;
mod checker;
mod ci;
mod classify;
mod drop;
mod external;
mod old_failures;
mod repair;
mod requests;
mod review;
mod stall;
mod triage;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::catch_up::CatchUpDue;
pub use self::checker::{Baseline, Checker};
use self::ci::CiWatch;
pub use self::ci::{CiJob, JobState};
pub(crate) use self::drop::DropFix;
pub use self::old_failures::Inconclusive;
use self::repair::FixQueue;
pub use self::requests::FixRequest;
use self::review::{Reviews, RoundReports};
use self::stall::ReworkedLines;
use self::triage::Triages;
use crate::control::{Commands, ControlState, Halt};
use crate::machine::{Machine, Resume};
use crate::rules::may_block;
use crate::{
    Action, CheckStatus, Failure, Finding, FindingId, FindingStatus, History, Job, Limits, Note,
    Operation, Outcome, Output, Policy, Reason, Refusal, Revision, Role, Round, Sha, Topic, Usd,
    Withheld,
};

/// A guard against an endless loop in `next`, which would hang the whole daemon.
const MAX_STAGE_CHANGES: u32 = 100_000;

/// What a fix loop is asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixConfig {
    pub base: Revision,
    pub start: Revision,
    pub policy: Policy,
    /// The names of the reviewers. Each of them reviews in every round.
    pub reviewers: Vec<String>,
    pub mode: Mode,
    /// A `verify` run judges each fix before it is committed. Loops stored by version 0.1 always
    /// did that.
    #[serde(default = "always")]
    pub verify: bool,
    pub has_setup: bool,
    pub has_check: bool,
    /// Apply the fixes at the end.
    pub apply: bool,
    /// The commit that each round of the branch's earlier loops reviewed, oldest first. Rounds
    /// whose diff covered less of the branch than this loop's are omitted.
    pub reviewed_before: Vec<Sha>,
    /// For this loop's commits, and for those in `reviewed_before`.
    #[serde(default)]
    #[serde(rename = "unseen")]
    pub left_out_by_commit: LeftOutByCommit,
    /// Take in the commits that reach the branch while the loop runs.
    #[serde(default)]
    pub catches_up: bool,
    /// For `rlctl fix`: fix only the findings that the user names.
    #[serde(default)]
    pub only_requested: bool,
    /// The check is known to work, so reviews need not wait for its first run. They have a worktree
    /// of their own.
    #[serde(default)]
    pub reviews_beside_check: bool,
    /// Take in the pull request's review threads.
    #[serde(default)]
    pub reads_threads: bool,
    /// Push, and go on until CI passes.
    #[serde(default)]
    pub until_green: bool,
}

fn always() -> bool {
    true
}

/// The files that reviews of each commit left out.
pub type LeftOutByCommit = BTreeMap<Sha, BTreeSet<String>>;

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
    #[serde(rename = "brief")]
    config: FixConfig,
    stage: Stage,
    /// The check has been run on the head, and on the base if need be.
    has_baseline: bool,
    checker: Checker,
    triages: Triages,
    #[serde(rename = "repairs")]
    fix_queue: FixQueue,
    #[serde(rename = "churn")]
    reworked_lines: ReworkedLines,
    /// The `clean_reviews` setting at the start of the latest round.
    #[serde(default)]
    #[serde(rename = "reviews_due")]
    reviews_needed: u32,
    /// Set once a model has refused a part of the diff as too long.
    max_part_bytes: Option<u64>,
    /// The loop has seen its agents disagree or a fix fail, so from now on findings get a second
    /// triage.
    #[serde(default)]
    #[serde(rename = "is_in_doubt")]
    needs_second_opinions: bool,
    #[serde(default)]
    catch_up_due: CatchUpDue,
    /// The ledger has not been compared with the code since the loop caught up. If no review is
    /// due, that is done without one.
    #[serde(default)]
    needs_classifying: bool,
    #[serde(default)]
    are_threads_due: bool,
    /// Set once an `--until-green` loop has pushed.
    #[serde(default)]
    ci: Option<CiWatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// Between rounds: catches up, and then ends the loop or measures the diff for the next.
    #[serde(alias = "Surveyed")]
    Decide,
    Review(Reviews),
    #[serde(rename = "Sort")]
    Classify(RoundReports),
    Triage,
    Repair,
}

impl FixMachine {
    pub fn new(mut config: FixConfig) -> Self {
        config.policy.fix_minor &= config.mode != Mode::NoFix;
        Self {
            stage: Stage::Decide,
            has_baseline: false,
            checker: Checker::new(config.has_setup, config.has_check),
            triages: Triages::default(),
            fix_queue: FixQueue::default(),
            reworked_lines: ReworkedLines::default(),
            reviews_needed: 0,
            max_part_bytes: None,
            needs_second_opinions: false,
            catch_up_due: CatchUpDue::No,
            needs_classifying: false,
            are_threads_due: config.reads_threads,
            ci: None,
            config,
        }
    }

    fn decide(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        self.reviews_needed = control.limits.reviews_needed();
        let needs_review = history.reviews_of_head() < self.reviews_needed;
        let has_had_round = history.rounds_since_catch_up() > 0;
        let has_round_left = history.round() < control.last_round_allowed();
        // Code that was just taken in is reviewed first, or frequent commits would leave no time
        // for a review.
        if self.catch_up_due != CatchUpDue::No && (has_had_round || !needs_review) {
            return Ok(vec![Action::CatchUp]);
        }
        if let Some(action) = self.read_threads_if_due() {
            return Ok(vec![action]);
        }
        if has_had_round || !has_round_left {
            self.triages.drop_optional(history);
        }
        self.reopen_orphaned_duplicates(history);
        self.queue_untracked_findings(history);
        if needs_review {
            if !has_round_left {
                let reason = Reason::NoRoundForReview {
                    cap: control.round_limit(),
                    commit: history.head.commit.clone(),
                    reviews: history.reviews_of_head(),
                    needed: self.reviews_needed,
                };
                return Err(Halt::End(Outcome::RoundCap, reason));
            }
            return Ok(vec![self.measure_diffs(history)]);
        }
        if self.needs_classifying {
            self.stage = Stage::Classify(RoundReports::default());
            return Ok(Vec::new());
        }
        if self.triages.is_idle() && self.fix_queue.is_idle() {
            if self.config.until_green {
                return Ok(vec![self.go_for_green(history, control)?]);
            }
            return Err(self.final_verdict(history, control.limits));
        }
        if !has_had_round {
            // Earlier reviews cover the head, so this round begins with triage.
            if !has_round_left {
                let reason = Reason::NoRoundForFix { cap: control.round_limit() };
                return Err(Halt::End(Outcome::RoundCap, reason));
            }
            history.rounds.push(Round::new(history.round() + 1, history.head.commit.clone()));
        }
        self.stage = Stage::Triage;
        Ok(Vec::new())
    }

    /// Reopens each duplicate whose original will not be fixed. Triage confirmed the duplicate
    /// separately.
    fn reopen_orphaned_duplicates(&self, history: &mut History) {
        use FindingStatus::{Deferred, Duplicate, Open, Rejected, Skipped, Suggestion};

        let is_orphan = |finding: &&Finding| {
            let original = finding.claim.same_as.as_ref().and_then(|id| id.parse().ok());
            let status = original.and_then(|id| history.ledger.get(id)).map(|found| found.status);
            finding.status == Duplicate
                && matches!(status, Some(Rejected | Skipped | Deferred | Suggestion))
        };
        let orphans: Vec<_> = history.ledger.current().filter(is_orphan).cloned().collect();
        for Finding { id, claim, .. } in orphans {
            let status = if may_block(&claim, &self.config.policy) { Open } else { Suggestion };
            history.ledger.decide(id, status, "the finding that it duplicates was left unfixed");
        }
    }

    /// Queues for triage each open finding that is in no queue, as after a lost checkpoint or a
    /// dropped fix.
    fn queue_untracked_findings(&mut self, history: &History) {
        for finding in history.ledger.current().filter(|found| found.status == FindingStatus::Open)
        {
            if !self.triages.has(finding.id) && !self.fix_queue.has(finding.id) {
                self.triages.enqueue(finding.id, false);
            }
        }
    }

    fn cost_of_fix(&self, control: &ControlState<'_>) -> Usd {
        control.cost_of(&self.config.mode.fix_roles(self.config.verify))
    }

    fn cost_of_reviewing_fixes(&self, control: &ControlState<'_>) -> Usd {
        match self.config.mode {
            Mode::NoFix => Usd::ZERO,
            _ => control.cost_of_reviewing_fixes(self.reviews_per_commit(control.limits)),
        }
    }
}

impl Machine for FixMachine {
    fn next(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        // Reviews that are paid for are first put in the ledger, which costs nothing.
        if self.catch_up_due == CatchUpDue::Now && !matches!(self.stage, Stage::Classify(_)) {
            return Ok(vec![Action::CatchUp]);
        }
        if !self.has_baseline {
            // First, so that a token that may not read them ends the loop before any spend.
            if let Some(action) = self.read_threads_if_due() {
                return Ok(vec![action]);
            }
            if let Some(action) = self.baseline(history)? {
                return Ok([vec![action], self.review_beside_check(history, control)?].concat());
            }
            self.has_baseline = true;
        }
        for _ in 0..MAX_STAGE_CHANGES {
            let wanted = match &self.stage {
                Stage::Decide => self.decide(history, control)?,
                Stage::Review(_) => self.review(history, control)?,
                Stage::Classify(round_reports) => {
                    vec![classify::read_sources(&self.config, history, round_reports)]
                }
                Stage::Triage => {
                    let wanted = self.triage(history, control);
                    if wanted.is_empty() {
                        self.stage =
                            if self.fix_queue.is_idle() { Stage::Decide } else { Stage::Repair };
                    }
                    wanted
                }
                Stage::Repair => self.repair(history, control)?.into_iter().collect(),
            };
            if !wanted.is_empty() {
                return Ok(wanted);
            }
        }
        Err(Halt::internal_error("rlctl cannot decide what to do next"))
    }

    fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        if action.runs_in_worktree() {
            self.request_catch_up(CatchUpDue::BetweenRounds);
        }
        match (action, output) {
            (_, output) if Checker::handles(action) => {
                self.checker.record(history, action, output).map_err(Halt::failed)?;
            }
            (Action::Agent { job: job @ Job::Review { .. }, .. }, output) => {
                self.record_review(job, output);
            }
            (Action::Agent { job: Job::Triage { finding }, .. }, output) => {
                self.record_triage(history, *finding, output);
            }
            (Action::Agent { job, .. }, output) => self.record_job(history, job, output),
            (Action::Commit { candidate, .. }, output) => {
                self.record_fix_commit(history, candidate, output).map_err(Halt::failed)?;
            }
            (
                Action::ReadThreads
                | Action::ReadJobs { .. }
                | Action::ReadLogs { .. }
                | Action::Rerun { .. },
                output,
            ) => self.record_forge_step(history, action, output).map_err(Halt::failed)?,
            (_, Err(failure)) => return Err(Halt::failed(failure)),
            (Action::Accept { to }, Ok(_)) => self.accept(history, to)?,
            (Action::CatchUp, Ok(output)) => {
                self.catch_up_due = CatchUpDue::No;
                if let Output::CatchUp(catch_up) = output {
                    let tip = catch_up.start.commit.clone();
                    self.catch_up(history, *catch_up);
                    history.note(Note::CaughtUp { tip });
                }
            }
            (_, Ok(Output::DiffSizes(sizes))) => self.begin_round(history, action, sizes)?,
            (_, Ok(Output::Sources(sources))) => {
                if let Stage::Classify(round_reports) =
                    std::mem::replace(&mut self.stage, Stage::Triage)
                {
                    if round_reports.complete == 0 {
                        self.stage = Stage::Decide;
                    }
                    self.classify(history, round_reports, &sources);
                }
            }
            (_, Ok(_)) => return Err(Halt::internal_error("a step gave no result")),
        }
        Ok(())
    }

    /// Once nothing blocks, further work is optional, and must leave the money to review the fixes.
    fn reserved_for_later(&self, history: &History, control: &ControlState<'_>) -> Usd {
        let is_optional = matches!(self.stage, Stage::Triage | Stage::Repair)
            && history.ledger.current().all(|finding| finding.status != FindingStatus::Open);
        if is_optional { self.cost_of_reviewing_fixes(control) } else { Usd::ZERO }
    }

    fn reason_for_sleep(&self, history: &History) -> Reason {
        let commit = self.ci.as_ref().map_or(&history.head.commit, CiWatch::commit);
        Reason::WaitingForCi { commit: commit.clone() }
    }

    fn forget_worktree(&mut self) {
        self.checker.forget_worktree();
    }

    fn on_end(&self, history: &mut History) {
        self.note_unaccepted_fixes(history);
    }

    fn update_outcome(&self, halt: &mut Halt, history: &History, limits: &Limits) {
        let has_open =
            history.ledger.current().any(|finding| finding.status == FindingStatus::Open);
        let depends_on_findings = match &*halt {
            Halt::End(Outcome::Converged | Outcome::Completed | Outcome::Unresolved, _) => {
                !has_open
            }
            other => matches!(other, Halt::End(_, Reason::TriageFailed { .. })),
        };
        if depends_on_findings {
            *halt = self.final_verdict(history, limits);
        }
    }

    /// Catches up with the branch and the pull request, and retries failed triage runs. Runs the check again if the loop
    /// stopped during its first check.
    fn resume(&mut self, history: &mut History, resume: Resume) -> Result<(), Refusal> {
        if resume.resolution.is_some() {
            return Err(Refusal::NothingToResolve);
        }
        history.remove_notes(Topic::AcceptingFixes);
        if !self.has_baseline {
            self.checker.forget_results();
        }
        self.request_catch_up(CatchUpDue::Now);
        self.are_threads_due = self.config.reads_threads;
        self.ci.iter_mut().for_each(CiWatch::restart);
        self.triages.retry_failed();
        Ok(())
    }

    /// The commits that are in flight must all be judged by one check.
    fn can_replace_commands_while_busy(&self) -> bool {
        false
    }

    fn replace_commands(&mut self, history: &mut History, commands: Commands) {
        self.checker.replace_commands(commands.has_setup, commands.has_check);
        self.has_baseline = false;
        self.fix_queue.forget_proofs();
        history.check = CheckStatus::Pending;
    }

    fn accepts_steering(&self) -> bool {
        true
    }

    fn dismiss(&mut self, history: &mut History, id: FindingId, why: &str) -> Result<(), Refusal> {
        let round = history.round();
        let has_commit = history.fixes.iter().any(|fix| fix.finding == id);
        let finding = history.ledger.get_mut(id).ok_or(Refusal::NoSuchFinding(id))?;
        if self.fix_queue.has_pending_commit(id)
            || (has_commit && finding.status == FindingStatus::Fixed)
        {
            return Err(Refusal::Fixed(id));
        }
        finding.decide(FindingStatus::Dismissed, why);
        finding.remainder = None;
        finding.round.get_or_insert(round);
        self.triages.withdraw(id);
        self.fix_queue.withdraw(id);
        Ok(())
    }

    fn allows(&self, operation: Operation, is_paused: bool) -> Result<(), Refusal> {
        match operation {
            _ if is_paused => Err(Refusal::NotDone),
            Operation::Detach => Err(Refusal::WrongKind),
            _ => Ok(()),
        }
    }

    /// The fixes must have passed the check and then been reviewed. For a push, they must also have
    /// brought in no finding that still blocks.
    fn reason_to_withhold(
        &self,
        outcome: Outcome,
        history: &History,
        is_push: bool,
    ) -> Option<Withheld> {
        if matches!(outcome, Outcome::Cancelled | Outcome::Stalled) {
            return Some(Withheld::BadOutcome(outcome));
        }
        if matches!(history.check, CheckStatus::Failed | CheckStatus::Pending) {
            return Some(Withheld::CheckNotPassed);
        }
        if history.check == CheckStatus::Unchecked && self.checker.has_check() {
            return Some(Withheld::CheckInconclusive);
        }
        if history.reviews_of_head() == 0 || Halt::too_large(history).is_some() {
            return Some(Withheld::NotReviewed);
        }
        if !is_push {
            return None;
        }
        let mut blocking = history.ledger.current().filter(|finding| finding.status.blocks());
        let regression = blocking.find(|finding| self.triages.is_regression(finding))?;
        Some(Withheld::OpenRegression(regression.id))
    }

    fn may_apply_onto(&self, tip: &Sha, history: &History) -> bool {
        !self.config.catches_up || history.is_up_to_date_with(&self.config.start.commit, tip)
    }

    fn apply_from(&self, _: &History, applied: Option<&Sha>) -> Option<Sha> {
        Some(applied.unwrap_or(&self.config.start.commit).clone())
    }

    fn as_fix(&mut self) -> Result<&mut FixMachine, Refusal> {
        Ok(self)
    }
}
