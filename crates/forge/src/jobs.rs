//! A commit's CI jobs, in the form that both forges share.

use std::collections::BTreeSet;

use rlctl_engine::{CiJob, Sha};

use crate::{Pull, Result};

pub trait Ci {
    /// The latest run of each job on `commit`, which is the head of `pull`.
    fn jobs(&self, pull: &Pull, commit: &Sha) -> Result<Vec<Job>>;

    /// The end of the job's log, with its secrets still in it. `None` if another service ran it.
    fn log(&self, job: &Job) -> Result<Option<String>>;

    /// Runs those of the jobs again that can be. Tries once.
    fn rerun(&self, jobs: &[Job]) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub summary: CiJob,
    /// What the forge says of a failure.
    pub description: String,
    /// These two are relative to the API's URL.
    pub(crate) log_path: Option<String>,
    pub(crate) rerun_path: Option<String>,
}

impl Job {
    pub(crate) fn new(summary: CiJob, description: String) -> Self {
        Self { summary, description, log_path: None, rerun_path: None }
    }

    pub(crate) fn rerun_by(mut self, path: String) -> Self {
        self.summary.can_rerun = true;
        self.rerun_path = Some(path);
        self
    }

    /// One request may rerun several jobs.
    pub(crate) fn rerun_paths(jobs: &[Self]) -> BTreeSet<&String> {
        jobs.iter().filter_map(|job| job.rerun_path.as_ref()).collect()
    }
}
