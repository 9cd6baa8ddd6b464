//! The jobs of a merge request's pipeline, and of the pipelines that it starts.

use reqwest::Method;
use rlctl_engine::{CiJob, JobState, Sha};
use serde::Deserialize;

use super::{GitLab, request_path};
use crate::http::{escaped, if_accessible};
use crate::{Ci, Job, Pull, Result};

/// GitLab nests child pipelines no deeper than this.
const MAX_DEPTH: u32 = 2;

#[derive(Deserialize)]
struct WithPipeline {
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    project_id: u64,
    sha: String,
    status: String,
    web_url: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<String>,
}

#[derive(Deserialize)]
struct PipelineJob {
    id: u64,
    name: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
    failure_reason: Option<String>,
    web_url: Option<String>,
    /// Set for a job that starts another pipeline.
    downstream_pipeline: Option<Pipeline>,
}

impl Ci for GitLab {
    fn jobs(&self, pull: &Pull, commit: &Sha) -> Result<Vec<Job>> {
        let WithPipeline { head_pipeline } =
            self.0.get(self.0.url(&request_path(pull, ""), &[]))?;
        match head_pipeline {
            Some(pipeline) if self.is_for(&pipeline, commit)? => self.jobs_of(&pipeline, 0),
            _ => Ok(Vec::new()),
        }
    }

    fn log(&self, job: &Job) -> Result<Option<String>> {
        job.log_path.as_ref().map(|path| self.0.download_end(self.0.url(path, &[]))).transpose()
    }

    fn rerun(&self, jobs: &[Job]) -> Result<()> {
        let mut paths = Job::rerun_paths(jobs).into_iter();
        paths.try_for_each(|path| self.0.command(Method::POST, self.0.url(path, &[])))
    }
}

impl GitLab {
    /// A pipeline may also run on a trial merge of the commit.
    fn is_for(&self, pipeline: &Pipeline, commit: &Sha) -> Result<bool> {
        if pipeline.sha == commit.as_str() {
            return Ok(true);
        }
        let path = format!(
            "/projects/{}/repository/commits/{}",
            pipeline.project_id,
            escaped(&pipeline.sha)
        );
        let tested: Option<Commit> = if_accessible(self.0.get(self.0.url(&path, &[])))?;
        let parents = tested.map(|tested| tested.parent_ids).unwrap_or_default();
        Ok(matches!(&parents[..], [_, merged] if merged == commit.as_str()))
    }

    /// The pipeline's jobs, and the pipeline itself if they do not show its state.
    fn jobs_of(&self, pipeline: &Pipeline, depth: u32) -> Result<Vec<Job>> {
        let project = format!("/projects/{}", pipeline.project_id);
        let list = |what: &str| {
            let url = self.0.url(&format!("{project}/pipelines/{}/{what}", pipeline.id), &[]);
            self.0.list(url, |_: &PipelineJob| true)
        };
        let state = state(&pipeline.status);
        let mut jobs = Vec::new();
        if state != JobState::Pending {
            jobs.extend(list("jobs")?.into_iter().map(|job| job.into_job(&project)));
        }
        if state == JobState::Failed && depth < MAX_DEPTH {
            // The second is the name before GitLab 19.2.
            let triggers =
                if_accessible(list("trigger_jobs"))?.map_or_else(|| list("bridges"), Ok)?;
            let failed = triggers.iter().filter(|job| job.status == "failed" && !job.allow_failure);
            for child in failed.filter_map(|job| job.downstream_pipeline.as_ref()) {
                jobs.extend(if_accessible(self.jobs_of(child, depth + 1))?.into_iter().flatten());
            }
        }
        let is_shown = match state {
            JobState::Pending => false,
            JobState::Passed => jobs.iter().any(|job| job.summary.state == JobState::Passed),
            _ => jobs.iter().any(|job| job.summary.is_red()),
        };
        if !is_shown {
            let summary = CiJob {
                id: format!("pipeline {}", pipeline.id),
                name: "pipeline".into(),
                url: pipeline.web_url.clone(),
                state,
                can_rerun: false,
            };
            jobs.push(Job::new(summary, "The pipeline failed, and none of its jobs did.".into()));
        }
        Ok(jobs)
    }
}

impl PipelineJob {
    /// The job's pipeline has stopped.
    fn into_job(self, project: &str) -> Job {
        // The other reasons are the runner's.
        let is_own_failure = matches!(
            self.failure_reason.as_deref(),
            None | Some("script_failure" | "job_execution_timeout" | "unknown_failure")
        );
        let state = match state(&self.status) {
            JobState::Passed => JobState::Passed,
            _ if self.allow_failure => JobState::Skipped,
            // It waits for a job that needs approval.
            JobState::Pending if self.status == "created" => JobState::Skipped,
            JobState::Failed if !is_own_failure => JobState::Interrupted,
            state => state,
        };
        let path = format!("{project}/jobs/{}", self.id);
        let id = format!("job {}", self.id);
        let summary = CiJob { id, name: self.name, url: self.web_url, state, can_rerun: false };
        let description = self.failure_reason.unwrap_or_default();
        let job = Job { log_path: Some(format!("{path}/trace")), ..Job::new(summary, description) };
        match state {
            JobState::Failed | JobState::Interrupted => job.rerun_by(format!("{path}/retry")),
            _ => job,
        }
    }
}

fn state(status: &str) -> JobState {
    match status {
        "success" => JobState::Passed,
        "failed" => JobState::Failed,
        "canceled" => JobState::Interrupted,
        "skipped" => JobState::Skipped,
        "manual" => JobState::NeedsApproval,
        _ => JobState::Pending,
    }
}
