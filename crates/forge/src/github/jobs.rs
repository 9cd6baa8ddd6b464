//! GitHub's three records of CI: check runs, workflow runs and commit statuses.

use std::collections::BTreeMap;

use reqwest::Method;
use rlctl_engine::{CiJob, JobState, Sha};
use serde::Deserialize;

use super::GitHub;
use crate::http::if_accessible;
use crate::{Ci, Job, Pull, Result};

#[derive(Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    name: Option<String>,
    workflow_id: u64,
    event: String,
    run_attempt: Option<u32>,
    check_suite_id: Option<u64>,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: String,
}

/// A workflow's jobs have the same fields as check runs, and the same ids.
#[derive(Deserialize)]
struct CheckRuns {
    #[serde(alias = "jobs")]
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    check_suite: Option<Suite>,
    output: Option<CheckOutput>,
}

#[derive(Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl Ci for GitHub {
    fn jobs(&self, pull: &Pull, commit: &Sha) -> Result<Vec<Job>> {
        let api = &pull.api_path;
        let url = self.0.url(&format!("{api}/actions/runs"), &[("head_sha", commit.as_str())]);
        let runs = if_accessible(self.0.pages(url, |page: WorkflowRuns| page.workflow_runs))?;
        let url =
            self.0.url(&format!("{api}/commits/{commit}/check-runs"), &[("filter", "latest")]);
        let mut checks = match (self.0.pages(url, |page: CheckRuns| page.check_runs), &runs) {
            // A fine-grained token cannot read check runs.
            (Err(error), Some(runs)) if error.is_inaccessible() => self.jobs_of_runs(api, runs)?,
            (checks, _) => checks?,
        };

        let mut jobs = Vec::new();
        let runs = runs.unwrap_or_default();
        let latest = latest_of_each_workflow(&runs);
        for run in &runs {
            let own: Vec<_> = checks.extract_if(.., |check| check.is_of(run)).collect();
            if latest.contains(&run.id) {
                jobs.extend(run.with_jobs(api, own));
            }
        }
        jobs.extend(checks.into_iter().map(CheckRun::into_job));
        let url = self.0.url(&format!("{api}/commits/{commit}/status"), &[]);
        let statuses = self.0.pages(url, |page: Statuses| page.statuses)?;
        jobs.extend(statuses.into_iter().map(Status::into_job));
        Ok(jobs)
    }

    fn log(&self, job: &Job) -> Result<Option<String>> {
        job.log_path.as_ref().map(|path| self.0.download_end(self.0.url(path, &[]))).transpose()
    }

    fn rerun(&self, jobs: &[Job]) -> Result<()> {
        let mut paths = Job::rerun_paths(jobs).into_iter();
        paths.try_for_each(|path| self.0.command(Method::POST, self.0.url(path, &[])))
    }
}

impl GitHub {
    fn jobs_of_runs(&self, api: &str, runs: &[WorkflowRun]) -> Result<Vec<CheckRun>> {
        let mut jobs = Vec::new();
        for run in runs {
            let url = self.0.url(&format!("{api}/actions/runs/{}/jobs", run.id), &[]);
            for job in self.0.pages(url, |page: CheckRuns| page.check_runs)? {
                jobs.push(CheckRun {
                    check_suite: run.check_suite_id.map(|id| Suite { id }),
                    ..job
                });
            }
        }
        Ok(jobs)
    }
}

/// The ids of the runs that no later run has replaced, as one does when it cancels another.
fn latest_of_each_workflow(runs: &[WorkflowRun]) -> Vec<u64> {
    let mut latest = BTreeMap::new();
    for run in runs {
        let id = latest.entry((run.workflow_id, &run.event)).or_insert(run.id);
        *id = run.id.max(*id);
    }
    latest.into_values().collect()
}

impl WorkflowRun {
    /// Its jobs, and the run itself if they do not show its state: it has jobs still to start, or it
    /// failed without one, as an invalid workflow file does.
    fn with_jobs(&self, api: &str, checks: Vec<CheckRun>) -> Vec<Job> {
        let rerun_path = format!("{api}/actions/runs/{}/rerun-failed-jobs", self.id);
        let state = state(self.status.as_deref().unwrap_or_default(), self.conclusion.as_deref());
        let can_rerun = matches!(state, JobState::Failed | JobState::Interrupted);
        let mut jobs = Vec::new();
        for check in checks {
            let log_path = Some(format!("{api}/actions/jobs/{}/logs", check.id));
            let mut job = Job { log_path, ..check.into_job() };
            // Two workflows may each have a job of this name.
            if let Some(workflow) = &self.name {
                job.summary.name = format!("{workflow} / {}", job.summary.name);
            }
            jobs.push(if can_rerun { job.rerun_by(rerun_path.clone()) } else { job });
        }
        let is_shown = match state {
            JobState::Pending => false,
            JobState::Passed | JobState::Skipped => !jobs.is_empty(),
            _ => jobs.iter().any(|job| job.summary.is_red()),
        };
        if !is_shown {
            let summary = CiJob {
                id: format!("run {} {}", self.id, self.run_attempt.unwrap_or(1)),
                name: self.name.clone().unwrap_or_else(|| format!("run {}", self.id)),
                url: Some(self.html_url.clone()),
                state,
                can_rerun: false,
            };
            let description = "The workflow failed before it started a job.";
            let job = Job::new(summary, description.into());
            jobs.push(if can_rerun { job.rerun_by(rerun_path) } else { job });
        }
        jobs
    }
}

impl CheckRun {
    fn is_of(&self, run: &WorkflowRun) -> bool {
        self.check_suite.as_ref().is_some_and(|suite| Some(suite.id) == run.check_suite_id)
    }

    fn into_job(self) -> Job {
        let parts =
            self.output.into_iter().flat_map(|output| [output.title, output.summary, output.text]);
        let summary = CiJob {
            id: format!("check {}", self.id),
            name: self.name,
            url: self.html_url,
            state: state(&self.status, self.conclusion.as_deref()),
            can_rerun: false,
        };
        Job::new(summary, parts.flatten().collect::<Vec<_>>().join("\n"))
    }
}

impl Status {
    fn into_job(self) -> Job {
        let state = match self.state.as_str() {
            "success" => JobState::Passed,
            "pending" => JobState::Pending,
            _ => JobState::Failed,
        };
        let id = format!("status {}", self.id);
        let summary =
            CiJob { id, name: self.context, url: self.target_url, state, can_rerun: false };
        Job::new(summary, self.description.unwrap_or_default())
    }
}

fn state(status: &str, conclusion: Option<&str>) -> JobState {
    match (status, conclusion) {
        ("waiting" | "action_required", _) | (_, Some("action_required")) => {
            JobState::NeedsApproval
        }
        ("completed", Some("success")) => JobState::Passed,
        ("completed", Some("neutral" | "skipped")) => JobState::Skipped,
        ("completed", Some("cancelled" | "stale")) => JobState::Interrupted,
        ("completed", _) => JobState::Failed,
        _ => JobState::Pending,
    }
}
