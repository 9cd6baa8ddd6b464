//! How each forge's CI is read, and what is kept of a log.

use rlctl_engine::{JobState, Sha};
use rlctl_forge::{Forge, Job, Pull, Redactor, log_excerpt};
use serde_json::{Value, json};

use crate::fixture::{HEAD, KINDS, env, with_pull};
use crate::mock::Fault;

fn jobs(forge: &dyn Forge, pull: &Pull) -> Vec<Job> {
    forge.jobs(pull, &Sha::parse(HEAD).unwrap()).unwrap()
}

fn states(forge: &dyn Forge, pull: &Pull) -> Vec<(String, JobState)> {
    jobs(forge, pull).into_iter().map(|job| (job.summary.name, job.summary.state)).collect()
}

#[test]
fn a_failed_job_has_a_log_and_can_be_rerun() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        assert_eq!(states(&*forge, &pull), [], "{kind}");
        mock.state().add_job("lint", "success", "");
        mock.state().add_job("test", "failed", "it broke");
        let name = |job| if kind == "github" { format!("CI / {job}") } else { String::from(job) };
        let expected = [(name("lint"), JobState::Passed), (name("test"), JobState::Failed)];
        assert_eq!(states(&*forge, &pull), expected, "{kind}");

        let failed = jobs(&*forge, &pull).remove(1);
        assert_eq!(forge.log(&failed).unwrap().as_deref(), Some("it broke"), "{kind}");
        forge.rerun(&[failed]).unwrap();
        assert_eq!(mock.state().reruns, ["test"], "{kind}");
        assert!(states(&*forge, &pull).iter().any(|(_, state)| *state == JobState::Pending));
    }
}

#[test]
fn a_log_on_another_host_is_fetched_without_the_token_and_only_its_end_is_kept() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().add_job("test", "failed", &("filler\n".repeat(500_000) + "the end"));
    let log = forge.log(&jobs(&*forge, &pull)[0]).unwrap().unwrap();
    assert!(log.ends_with("filler\nthe end") && log.len() <= 1 << 20, "{} bytes", log.len());
    let (request, token) = mock.state().requests.pop().unwrap();
    assert!(request.contains("/storage/") && token.is_none(), "{request} {token:?}");
}

#[test]
fn a_second_read_is_conditional_and_gives_the_same_jobs() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().add_job("test", "running", "");
    assert_eq!(jobs(&*forge, &pull), jobs(&*forge, &pull));
    assert_eq!(mock.state().unchanged, 3);
}

#[test]
fn a_token_that_may_not_read_check_runs_reads_the_workflows_jobs() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().add_job("test", "failed", "");
    mock.state().faults.push(Fault::new("check-runs", 403, ""));
    assert_eq!(states(&*forge, &pull), [("CI / test".into(), JobState::Failed)]);
}

#[test]
fn github_shows_what_no_check_run_does() {
    let run = |id: u64, status: &str, conclusion: Option<&str>| json!({"id": id, "name": "CI", "workflow_id": 1, "event": "push", "html_url": "", "status": status, "conclusion": conclusion});
    let runs = |runs: Vec<Value>| Fault::answering("actions/runs", json!({"workflow_runs": runs}));
    let status = json!({"statuses": [{"id": 1, "context": "CI", "state": "error"}]});
    let cases = [
        ("queued", runs(vec![run(1, "queued", None)]), JobState::Pending),
        (
            "an invalid workflow",
            runs(vec![run(1, "completed", Some("startup_failure"))]),
            JobState::Failed,
        ),
        (
            "unapproved",
            runs(vec![run(1, "completed", Some("action_required"))]),
            JobState::NeedsApproval,
        ),
        (
            "cancelled by a later run",
            runs(vec![
                run(2, "completed", Some("success")),
                run(1, "completed", Some("cancelled")),
            ]),
            JobState::Passed,
        ),
        ("another service", Fault::answering("/status", status), JobState::Failed),
    ];
    for (case, fault, expected) in cases {
        let (mock, forge, pull) = with_pull("github");
        mock.state().faults.push(fault);
        assert_eq!(states(&*forge, &pull), [("CI".into(), expected)], "{case}");
    }
}

#[test]
fn gitlab_tells_whose_fault_a_failure_is() {
    let (mock, forge, pull) = with_pull("gitlab");
    mock.state().add_job("any", "failed", "");
    let child = json!({"id": 2, "project_id": 0, "sha": HEAD, "status": "failed"});
    mock.state().faults.extend([
        Fault::answering("pipelines/1/jobs", json!([
            {"id": 1, "name": "optional", "status": "failed", "allow_failure": true},
            {"id": 2, "name": "runner", "status": "failed", "failure_reason": "runner_system_failure"},
        ])),
        Fault::answering("pipelines/1/bridges", json!([
            {"id": 3, "name": "trigger", "status": "failed", "downstream_pipeline": child},
        ])),
        Fault::answering("pipelines/2/jobs", json!([
            {"id": 4, "name": "in a child", "status": "failed", "failure_reason": "script_failure"},
        ])),
    ]);
    let expected = [
        ("optional".into(), JobState::Skipped),
        ("runner".into(), JobState::Interrupted),
        ("in a child".into(), JobState::Failed),
    ];
    assert_eq!(states(&*forge, &pull), expected);
}

#[test]
fn a_gitlab_pipeline_counts_only_for_its_commit_or_a_merge_of_it() {
    let (mock, forge, pull) = with_pull("gitlab");
    mock.state().add_job("test", "success", "");
    mock.state().jobs[0].commit = "other".into();
    let count_with_parents = |parents: Value| {
        let commit = Fault::answering("repository/commits/other", json!({"parent_ids": parents}));
        mock.state().faults.push(commit);
        jobs(&*forge, &pull).len()
    };
    assert_eq!(count_with_parents(json!(["older"])), 0);
    assert_eq!(count_with_parents(json!(["target", HEAD])), 1);
}

#[test]
fn an_excerpt_has_the_errors_and_the_end_without_secrets_or_noise() {
    let mut lines = vec!["error[E0308]: mismatched types".to_owned(), " --> src/a.rs:3".into()];
    lines.extend((0..5000).map(|number| format!("compiling crate {number}")));
    lines.push(format!("token ghp_{} and from-\x1b[1mthe-shell", "x".repeat(36)));
    lines.extend([
        "##[error]Process completed with exit code 1.".into(),
        "Post job cleanup.".into(),
    ]);
    let log: String =
        lines.iter().map(|line| format!("2026-01-02T03:04:05.1234567Z {line}\r\n")).collect();

    let excerpt = log_excerpt(&log, &Redactor::new(&env(&[("API_KEY", "from-the-shell")])));
    assert!(excerpt.starts_with("error[E0308]: mismatched types\n --> src/a.rs:3\n"), "{excerpt}");
    let end = "token [redacted] and [redacted]\n##[error]Process completed with exit code 1.";
    assert!(excerpt.ends_with(end), "{excerpt}");
    assert!(excerpt.len() < 13 << 10 && !excerpt.contains("crate 2000"));
}

#[test]
fn an_excerpt_drops_gitlabs_section_markers() {
    let log = "\x1b[0Ksection_start:17:step_script\r\x1b[0K\x1b[32;1m$ make\x1b[0;m\nit broke\n";
    assert_eq!(log_excerpt(log, &Redactor::default()), "$ make\nit broke");
}
