//! `--until-green`: what a fix loop does in place of ending, once it has nothing left to fix.
//!
//! It has its head pushed, and polls that commit's CI jobs until all have ended. Failed jobs become
//! findings. Threads that arrive meanwhile are fixed at once, but their fixes wait for the jobs, so
//! that one push carries everything.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FixMachine;
use super::verdict::verdict;
use crate::control::{ControlState, Halt};
use crate::machine::Machine;
use crate::{
    Action, ExternalReport, Failure, FailureKind, Finding, FindingStatus, History, Limits, Note,
    Outcome, Output, Reason, Sha, Source, Time,
};

/// The wait between polls doubles this many times.
const MAX_DOUBLINGS: u32 = 3;
/// How long a commit may have no job at all, or lack one that failed on the commit before.
const MAX_WAIT_FOR_FIRST_JOB: Duration = Duration::from_secs(10 * 60);
/// How many of a commit's failed jobs become findings. The jobs of a matrix mostly share a cause.
const MAX_JOB_FINDINGS: usize = 5;

/// A CI job, a check or a commit status on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CiJob {
    /// A rerun has another id, and the same name.
    pub id: String,
    pub name: String,
    pub url: Option<String>,
    pub state: JobState,
    pub can_rerun: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    Pending,
    Passed,
    Skipped,
    Failed,
    /// It was cancelled or lost its runner, which says nothing of the code.
    Interrupted,
    /// It runs only once a person starts or approves it.
    NeedsApproval,
}

impl CiJob {
    pub fn is_red(&self) -> bool {
        matches!(self.state, JobState::Failed | JobState::Interrupted | JobState::NeedsApproval)
    }

    fn describe(&self) -> String {
        match self.state {
            JobState::Interrupted => format!("{} (interrupted)", self.name),
            JobState::NeedsApproval => format!("{} (waits for approval)", self.name),
            _ => self.name.clone(),
        }
    }
}

/// What the loop knows of the jobs of the commit that it pushed last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct CiWatch {
    commit: Sha,
    /// From the last poll, without those that were skipped.
    jobs: Vec<CiJob>,
    /// `jobs` is the final result.
    has_ended: bool,
    /// Since the push or the rerun.
    polls: u32,
    next_poll: Option<Time>,
    waited: Duration,
    /// Why the last poll got no answer.
    failure: Option<Failure>,
    /// The names of the failed jobs that have been made findings, or passed over.
    reported: BTreeSet<String>,
    /// The jobs that were run again, once that has been tried.
    rerun: Option<Vec<CiJob>>,
    /// The names of the jobs that failed on the commit before, and have not appeared on this one.
    awaited: BTreeSet<String>,
}

impl FixMachine {
    /// The next step towards green. The loop has nothing to fix.
    pub(super) fn go_for_green(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Action, Halt> {
        let of_reviews = verdict(&self.config, history, control.limits);
        let outcome = match &of_reviews {
            Halt::End(outcome @ (Outcome::Converged | Outcome::Unresolved), _) => *outcome,
            _ => return Err(of_reviews),
        };
        let pushed = history.published.push.as_ref().map(|push| &push.commit);
        let earlier = self.ci.take_if(|watch| Some(&watch.commit) != pushed);
        if let Some(commit) = pushed {
            let awaited = earlier.map(|watch| watch.reported).unwrap_or_default();
            let watch =
                self.ci.get_or_insert_with(|| CiWatch { awaited, ..CiWatch::new(commit.clone()) });
            if !watch.has_ended {
                return watch.poll(control);
            }
            if let Some(read_logs) = watch.read_logs() {
                return Ok(read_logs);
            }
        }
        let Some(watch) = self.ci.as_ref().filter(|_| history.is_pushed()) else {
            // The reason why a head may not be pushed says more than that it was not.
            let is_withheld = outcome == Outcome::Unresolved
                && self.reason_to_withhold(outcome, history, true).is_some();
            return Err(if is_withheld { of_reviews } else { Halt::for_push() });
        };
        if let Some(rerun) = watch.rerun(history) {
            return Ok(rerun);
        }
        if outcome == Outcome::Unresolved {
            history.note(Note::CiResult { commit: watch.commit.clone(), red: watch.red_jobs() });
        }
        Err(self.final_verdict(history, control.limits))
    }

    /// The verdict of the reviews. With `--until-green`, a loop converges only if CI agrees.
    pub(super) fn final_verdict(&self, history: &History, limits: &Limits) -> Halt {
        let reviews = match verdict(&self.config, history, limits) {
            Halt::End(Outcome::Converged, reason) if self.config.until_green => Box::new(reason),
            other => return other,
        };
        let Some(watch) = self.ci.as_ref().filter(|watch| watch.has_ended && history.is_pushed())
        else {
            return Halt::for_push();
        };
        match watch.red_jobs() {
            red if red.is_empty() => {
                Halt::End(Outcome::Converged, Reason::Green { reviews, jobs: watch.jobs.len() })
            }
            red => Halt::End(
                Outcome::Unresolved,
                Reason::CiFails { commit: watch.commit.clone(), red },
            ),
        }
    }

    /// Takes the result of a step that reads threads or CI, or reruns jobs.
    pub(super) fn record_forge_step(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let is_waiting = self.ci.as_ref().is_some_and(|watch| !watch.has_ended);
        let is_outage = |failure: &Failure| is_waiting && failure.kind == FailureKind::Transient;
        match (action, output, &mut self.ci) {
            (_, Ok(Output::Threads { reports, ignored, resolved }), _) => {
                self.record_threads(history, reports, ignored, &resolved);
            }
            (Action::ReadThreads, Err(failure), _) if is_outage(&failure) => {
                self.are_threads_due = false;
            }
            (Action::ReadJobs { .. }, Err(failure), Some(watch)) if is_outage(&failure) => {
                watch.end_poll(Some(failure));
            }
            (_, Ok(Output::Jobs(jobs)), Some(watch)) => {
                watch.record_jobs(history, jobs);
                self.are_threads_due = self.config.reads_threads;
                self.request_catch_up(super::CatchUpDue::BetweenRounds);
            }
            (Action::ReadLogs { commit, .. }, Ok(Output::Reports(reports)), _) => {
                self.record_logs(history, commit, reports);
            }
            (Action::Rerun { jobs, .. }, output, Some(watch)) => {
                watch.record_rerun(history, jobs, output.err());
            }
            (_, output, _) => drop(output?),
        }
        Ok(())
    }

    fn record_logs(&mut self, history: &mut History, commit: &Sha, reports: Vec<ExternalReport>) {
        if let Some(watch) = &mut self.ci {
            let failed = watch.jobs.iter().filter(|job| job.state == JobState::Failed);
            watch.reported.extend(failed.map(|job| job.name.clone()));
        }
        self.take_reports(history, reports, commit);
    }
}

impl CiWatch {
    fn new(commit: Sha) -> Self {
        Self {
            commit,
            jobs: Vec::new(),
            has_ended: false,
            polls: 0,
            next_poll: None,
            waited: Duration::ZERO,
            failure: None,
            reported: BTreeSet::new(),
            rerun: None,
            awaited: BTreeSet::new(),
        }
    }

    pub fn commit(&self) -> &Sha {
        &self.commit
    }

    /// For a loop that is resumed: the jobs may have been rerun since, and the wait begins anew.
    pub fn restart(&mut self) {
        let reported = std::mem::take(&mut self.reported);
        let awaited = std::mem::take(&mut self.awaited);
        *self = Self { reported, awaited, next_poll: Some(0), ..Self::new(self.commit.clone()) };
    }

    /// Waits, and then reads the jobs. Only the waits that were planned count towards the cap, so
    /// neither a laptop's sleep nor a dead daemon uses it up.
    fn poll(&mut self, control: &ControlState<'_>) -> Result<Action, Halt> {
        let until = match self.next_poll {
            Some(until) => until,
            None => {
                let limits = control.limits;
                self.check_wait(limits)?;
                let wait = limits.ci_poll_interval * 2_u32.pow(self.polls.min(MAX_DOUBLINGS));
                let wait = wait.min(limits.max_ci_wait - self.waited);
                self.waited += wait;
                *self.next_poll.insert(control.now.saturating_add_unsigned(wait.as_secs()))
            }
        };
        Ok(if control.now < until {
            Action::Sleep { until }
        } else {
            Action::ReadJobs { commit: self.commit.clone() }
        })
    }

    fn check_wait(&self, limits: &Limits) -> Result<(), Halt> {
        let has_no_job = self.jobs.is_empty() && self.failure.is_none();
        if self.waited < limits.max_ci_wait
            && !(has_no_job && self.waited >= MAX_WAIT_FOR_FIRST_JOB)
        {
            return Ok(());
        }
        let commit = self.commit.clone();
        let reason = match &self.failure {
            Some(failure) => Reason::CiUnreadable { failure: failure.clone() },
            None if has_no_job => Reason::NoCiJobs { commit },
            None => Reason::CiTooSlow { commit },
        };
        Err(Halt::End(Outcome::TimeCap, reason))
    }

    fn end_poll(&mut self, failure: Option<Failure>) {
        self.polls = self.polls.saturating_add(1);
        self.next_poll = None;
        self.failure = failure;
    }

    fn record_jobs(&mut self, history: &mut History, mut jobs: Vec<CiJob>) {
        self.end_poll(None);
        self.awaited.retain(|name| jobs.iter().all(|job| job.name != *name));
        jobs.retain(|job| job.state != JobState::Skipped);
        jobs.sort_by(|one, other| one.id.cmp(&other.id));
        // A forge takes a moment to replace a job with its rerun.
        let rerun = self.rerun.as_deref().unwrap_or_default();
        for job in jobs.iter_mut().filter(|job| rerun.contains(job)) {
            job.state = JobState::Pending;
        }
        let is_over = !jobs.is_empty() && jobs.iter().all(|job| job.state != JobState::Pending);
        let is_red = jobs.iter().any(CiJob::is_red);
        // A quick job can pass before a slower one has registered, so green takes two equal polls.
        let is_complete = self.awaited.is_empty() || self.waited >= MAX_WAIT_FOR_FIRST_JOB;
        self.has_ended = is_over && (is_red || (jobs == self.jobs && is_complete));
        self.jobs = jobs;

        if self.has_ended && !is_red {
            close_job_findings(history);
            if !self.awaited.is_empty() {
                history.note(Note::JobsDidNotRun { jobs: self.awaited.iter().cloned().collect() });
            }
            if !rerun.is_empty() {
                let jobs = rerun.iter().map(|job| job.name.clone()).collect();
                history.note(Note::PassedOnRerun { jobs });
            }
        }
    }

    fn read_logs(&self) -> Option<Action> {
        let mut names = self.reported.clone();
        let failed = self.jobs.iter().filter(|job| job.state == JobState::Failed);
        let new = failed.filter(|job| names.insert(job.name.clone()));
        let jobs: Vec<_> = new.take(MAX_JOB_FINDINGS).cloned().collect();
        (!jobs.is_empty()).then(|| Action::ReadLogs { commit: self.commit.clone(), jobs })
    }

    /// Runs the red jobs once more, unless one of them is known to fail because of the change.
    fn rerun(&self, history: &History) -> Option<Action> {
        if self.rerun.is_some() || history.ledger.current().any(is_unfixed_job_failure) {
            return None;
        }
        let jobs: Vec<_> =
            self.jobs.iter().filter(|job| job.is_red() && job.can_rerun).cloned().collect();
        (!jobs.is_empty()).then(|| Action::Rerun { commit: self.commit.clone(), jobs })
    }

    fn record_rerun(&mut self, history: &mut History, jobs: &[CiJob], failure: Option<Failure>) {
        if let Some(failure) = failure {
            self.rerun = Some(Vec::new());
            return history.note(Note::RerunFailed { failure });
        }
        self.rerun = Some(jobs.to_vec());
        self.has_ended = false;
        self.polls = 0;
        self.waited = Duration::ZERO;
    }

    fn red_jobs(&self) -> Vec<String> {
        self.jobs.iter().filter(|job| job.is_red()).map(CiJob::describe).collect()
    }
}

fn is_unfixed_job_failure(finding: &Finding) -> bool {
    finding.status.blocks() && finding.sources.iter().any(Source::is_job)
}

/// Closes what is left of earlier failures, now that every job passes.
fn close_job_findings(history: &mut History) {
    let round = history.round().max(1);
    let status = match history.fixes.is_empty() {
        true => FindingStatus::FixedByHand,
        false => FindingStatus::FixedIndirectly,
    };
    for finding in history.ledger.iter_mut().filter(|finding| is_unfixed_job_failure(finding)) {
        finding.round.get_or_insert(round);
        finding.decide(status, "CI passes now");
    }
}
