//! The mock's CI: for each commit, one workflow run or pipeline with some jobs.

use serde_json::{Value, json};

use super::{Reply, State, ok, page};

/// The id of every workflow run, check suite and pipeline.
const RUN: u64 = 1;

#[derive(Clone, Debug)]
pub struct Job {
    pub id: u64,
    pub commit: String,
    pub name: String,
    /// In GitLab's words: `running`, `success`, `failed` or `canceled`.
    pub status: &'static str,
    pub log: String,
}

impl State {
    /// Adds a job to the pull request's head.
    pub fn add_job(&mut self, name: &str, status: &'static str, log: &str) {
        let id = self.new_id();
        self.jobs.push(Job { id, commit: self.head(), name: name.into(), status, log: log.into() });
    }

    pub fn jobs_of_head(&self) -> Vec<Job> {
        self.jobs.iter().filter(|job| job.commit == self.head()).cloned().collect()
    }

    pub(super) fn head_pipeline(&self) -> Value {
        // Until a new commit has a pipeline, GitLab names the last one's.
        let Some(last) = self.jobs.last() else { return Value::Null };
        json!({"id": RUN, "project_id": 0, "sha": last.commit, "status": self.status_of(&last.commit)})
    }

    pub(super) fn route_ci(&mut self, method: &str, path: &[&str], query: &str) -> Option<Reply> {
        let jobs = self.jobs_of_head();
        let job = |id: &str| self.jobs.iter().find(|job| job.id.to_string() == id).cloned();
        match (method, path) {
            ("GET", ["v3", "repos", "team", "shop", "actions", "runs"]) => {
                let (status, conclusion) = on_github(self.status_of(&self.head()));
                let run = json!({
                    "id": RUN, "name": "CI", "workflow_id": 1, "event": "pull_request", "check_suite_id": RUN,
                    "status": status, "conclusion": conclusion, "html_url": "https://forge.test/run",
                });
                ok(json!({"workflow_runs": if jobs.is_empty() { vec![] } else { vec![run] }}))
            }
            ("GET", ["v3", "repos", "team", "shop", "commits", _, "check-runs"]) => {
                ok(json!({"check_runs": jobs.iter().map(Job::on_github).collect::<Vec<_>>()}))
            }
            ("GET", ["v3", "repos", "team", "shop", "actions", "runs", _, "jobs"]) => {
                ok(json!({"jobs": jobs.iter().map(Job::on_github).collect::<Vec<_>>()}))
            }
            ("GET", ["v3", "repos", "team", "shop", "commits", _, "status"]) => {
                ok(json!({"state": "pending", "statuses": []}))
            }
            // The same server, under a name that makes it another origin.
            ("GET", ["v3", "repos", "team", "shop", "actions", "jobs", id, "logs"]) => Some((
                302,
                format!("location: http://localhost:{}/api/storage/{id}", self.port),
                Value::Null,
            )),
            ("GET", ["storage", id] | ["v4", "projects", "0", "jobs", id, "trace"]) => {
                ok(json!(job(id)?.log))
            }
            (
                "POST",
                ["v3", "repos", "team", "shop", "actions", "runs", _, "rerun-failed-jobs"],
            ) => {
                let red = jobs.iter().filter(|job| matches!(job.status, "failed" | "canceled"));
                red.for_each(|job| self.rerun(job));
                ok(json!({}))
            }
            ("POST", ["v4", "projects", "0", "jobs", id, "retry"]) => {
                self.rerun(&job(id)?);
                ok(json!({}))
            }
            ("GET", ["v4", "projects", "0", "pipelines", _, "jobs"]) => {
                Some(page(jobs.iter().map(Job::on_gitlab).collect(), query, false))
            }
            ("GET", ["v4", "projects", "0", "pipelines", _, "bridges"]) => ok(json!([])),
            _ => None,
        }
    }

    fn rerun(&mut self, job: &Job) {
        self.jobs.retain(|other| other.id != job.id);
        self.reruns.push(job.name.clone());
        self.add_job(&job.name, "running", "");
    }

    fn status_of(&self, commit: &str) -> &'static str {
        let has = |status: &&str| {
            self.jobs.iter().any(|job| job.commit == commit && job.status == *status)
        };
        ["running", "failed", "canceled"].into_iter().find(has).unwrap_or("success")
    }
}

impl Job {
    fn on_github(&self) -> Value {
        let (status, conclusion) = on_github(self.status);
        json!({
            "id": self.id, "name": self.name, "status": status, "conclusion": conclusion,
            "html_url": "https://forge.test/job", "check_suite": {"id": RUN},
        })
    }

    fn on_gitlab(&self) -> Value {
        json!({"id": self.id, "name": self.name, "status": self.status, "web_url": "https://forge.test/job"})
    }
}

/// A status and a conclusion.
fn on_github(status: &str) -> (&'static str, Option<&'static str>) {
    match status {
        "running" => ("in_progress", None),
        "failed" => ("completed", Some("failure")),
        "canceled" => ("completed", Some("cancelled")),
        _ => ("completed", Some("success")),
    }
}
