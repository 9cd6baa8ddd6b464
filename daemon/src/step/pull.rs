//! The steps that read a pull request's review threads and CI jobs, and rerun jobs.

use std::time::{Duration, Instant};

use rlctl_engine::{
    Anchor, Category, CiJob, Claim, ExternalReport, Failure, FailureKind, Output, Severity, Sha,
    Source, ThreadSource, clip,
};
use rlctl_forge::{Forge, HeardThread, Job, Pull, RetryPolicy, log_excerpt};

use super::{StepTask, inspect};
use crate::{Error, Result, clock};

/// The time for all of one step's requests.
const STEP_TIME: Duration = Duration::from_secs(120);
const MAX_DESCRIPTION_CHARS: usize = 3000;

pub(super) fn read_threads(task: &StepTask) -> Result<Output> {
    let (forge, pull) = open(task)?;
    let heard =
        rlctl_forge::hear(&*forge, &pull, &task.context.spec.settings.bots).map_err(for_retry)?;
    let threads = heard.threads.into_iter().filter(|thread| !thread.is_fixed);
    let reports = threads.map(|thread| report_of_thread(task, thread)).collect::<Result<_>>()?;
    Ok(Output::Threads { reports, ignored: heard.ignored, resolved: heard.resolved })
}

pub(super) fn read_jobs(task: &StepTask, commit: &Sha) -> Result<Output> {
    let (forge, pull) = open(task)?;
    let head = pull.head_commit.as_deref().and_then(Sha::parse);
    let jobs = match head {
        Some(head) if head == *commit => forge.jobs(&pull, commit).map_err(for_retry)?,
        // A forge takes a moment to move a pull request after a push.
        Some(head) if task.context.repo()?.is_ancestor(&head, commit).unwrap_or(false) => {
            Vec::new()
        }
        // The loop takes in the user's commits after this poll.
        Some(head) if will_catch_up_with(task, &head)? => Vec::new(),
        Some(head) => {
            let message = format!(
                "someone has pushed {} to the pull request, and the loop has not seen that commit",
                head.short()
            );
            return Err(Error::failed(message).hint("pull it, and start the loop again"));
        }
        None => Vec::new(),
    };
    let redactor = task.context.redactor();
    let summary =
        |Job { summary, .. }| CiJob { name: clip(&redactor.redact(&summary.name), 200), ..summary };
    Ok(Output::Jobs(jobs.into_iter().map(summary).collect()))
}

/// Whether the user's local branch has `commit`, and the loop catches up with that branch.
fn will_catch_up_with(task: &StepTask, commit: &Sha) -> Result<bool> {
    let spec = &task.context.spec;
    let catches_up = spec.fix_settings().is_some_and(|fix| fix.catches_up);
    let Some(branch) = spec.target.branch.as_ref().filter(|_| catches_up) else {
        return Ok(false);
    };
    let repo = task.context.repo()?;
    let tip = repo.branch_tip(branch)?;
    Ok(tip.is_some_and(|tip| repo.is_ancestor(commit, &tip).unwrap_or(false)))
}

pub(super) fn read_logs(task: &StepTask, commit: &Sha, wanted: &[CiJob]) -> Result<Output> {
    let (forge, pull) = open(task)?;
    let jobs = forge.jobs(&pull, commit).map_err(for_retry)?;
    let redactor = task.context.redactor();
    let mut reports = Vec::new();
    for CiJob { id, name, url, .. } in wanted {
        let Some(job) = jobs.iter().find(|job| job.summary.id == *id) else { continue };
        let log = match forge.log(job) {
            Ok(Some(log)) => format!("From its log:\n{}", log_excerpt(&log, &redactor)),
            Ok(None) => "The forge has no log of it.".into(),
            Err(error) => format!("Its log cannot be read: {error}"),
        };
        let description = clip(&redactor.redact(&job.description), MAX_DESCRIPTION_CHARS);
        let claim = Claim {
            title: format!("The CI job {name} fails"),
            body: format!("{description}\n\n{log}").trim().into(),
            file: None,
            line: None,
            severity: Severity::High,
            category: Category::Correctness,
            failure_scenario: Some(format!(
                "CI ran the job on commit {}, and it failed.",
                commit.short()
            )),
            same_as: None,
        };
        let anchor = Anchor::Tree(task.history.head.tree.clone());
        let source = Source::Job { name: name.clone(), url: url.clone() };
        reports.push(ExternalReport { claim, anchor, source });
    }
    Ok(Output::Reports(reports))
}

/// A job that has been rerun has another id, so a repeat of this step reruns nothing.
pub(super) fn rerun(task: &StepTask, commit: &Sha, wanted: &[CiJob]) -> Result<Output> {
    let (forge, pull) = open(task)?;
    let mut jobs = forge.jobs(&pull, commit).map_err(for_retry)?;
    jobs.retain(|job| wanted.iter().any(|wanted| wanted.id == job.summary.id));
    forge.rerun(&jobs).map_err(for_retry)?;
    Ok(Output::Done)
}

fn report_of_thread(task: &StepTask, thread: HeardThread) -> Result<ExternalReport> {
    let HeardThread { source, title, path, line, commit, .. } = thread;
    let redactor = task.context.redactor();
    let source = ThreadSource { text: redactor.redact(&source.text), ..source };
    let repo = task.context.repo()?;
    let head = &task.history.head;
    let commit = commit.as_deref().and_then(Sha::parse);
    let commit = commit.filter(|commit| repo.has_commit(commit).unwrap_or(false));
    let code = match &path {
        Some(path) => inspect::text(repo, commit.as_ref().unwrap_or(&head.commit), path)?,
        None => None,
    };
    let claim = Claim {
        title: clip(&redactor.redact(&title), 200),
        body: source.text.clone(),
        file: path,
        line,
        // Triage rates it.
        severity: Severity::Medium,
        category: Category::Correctness,
        failure_scenario: None,
        same_as: None,
    };
    let anchor = Anchor::capture(&head.tree, code.as_deref(), line);
    Ok(ExternalReport { claim, anchor, source: Source::Thread(source) })
}

/// Connects to the forge, and reads the pull request that the loop started with. A failed request is
/// not repeated here, since the engine does that and can be cancelled while it waits.
fn open(task: &StepTask) -> Result<(Box<dyn Forge>, Pull)> {
    let context = &task.context;
    let known =
        context.spec.pull.as_ref().ok_or_else(|| Error::failed("the loop has no pull request"))?;
    let (project, _) = task.forges()?.pull_request_lookup(&context.spec)?;
    let retry_policy = RetryPolicy { deadline: Instant::now() + STEP_TIME, pause: None };
    let forge =
        project.site.connect_with_cache(task.env(), retry_policy, context.forge_replies.clone())?;
    let pull = forge.pull(&known.project, known.number).map_err(for_retry)?;
    if !pull.is_open {
        return Err(Error::failed(format!(
            "pull request {} has been merged or closed",
            pull.number
        )));
    }
    Ok((forge, pull))
}

/// Classifies the error, so that the engine tries again where that can help.
fn for_retry(error: rlctl_forge::Error) -> Error {
    let kind = match &error {
        rlctl_forge::Error::RateLimited { seconds, .. } => FailureKind::UsageLimit {
            resets_at: Some(clock::now().saturating_add_unsigned(*seconds)),
        },
        _ if error.is_transient() => FailureKind::Transient,
        _ => FailureKind::Other,
    };
    Failure { kind, ..Error::from(error).into() }.into()
}
