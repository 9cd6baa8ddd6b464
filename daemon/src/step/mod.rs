//! Performs steps. Each step is idempotent, so it can be repeated after a crash.

mod agent;
mod attach;
mod cache;
mod catch_up;
mod command;
mod commit;
mod context;
mod deliver;
mod digest;
mod fresh;
mod in_place;
mod inspect;
mod left_by_commands;
mod location;
mod meter;
mod notes;
mod packages;
mod post;
mod prompt;
mod pull;
mod push;
mod review_record;
mod run;
mod snapshot;
mod test_edits;
mod work;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rlctl_engine::{Action, History, Output, Step, StepKey, StepResult, Urgency};
use rlctl_process::Scope;
use rlctl_store::{RunEnd, RunStart};
use tokio::sync::{mpsc, watch};

pub(crate) use self::catch_up::BranchUpdate;
pub(crate) use self::context::{Context, acquire_git_lock};
pub(crate) use self::meter::abandon;
use crate::admission::{Permit, Wait};
use crate::threads::{daemon_scope, in_scope};
use crate::workspace::Lease;
use crate::{Error, Result, blocking, clock};

/// The pause before a step is repeated because the system ran out of a resource.
const REPEAT_PAUSE: Duration = Duration::from_millis(250);

/// What a step's task tells its actor.
#[derive(Debug)]
pub(crate) enum StepEvent {
    Queued(StepKey, Wait),
    Started(StepKey, RunStart),
    Ended(Box<StepReport>),
    /// One of the user's hooks has ended, with a message if it failed.
    HookEnded(StepKey, Option<String>),
    /// From the watcher of a `--follow` loop: some branch of the repository has changed.
    BranchesChanged,
}

#[derive(Debug)]
pub(crate) struct StepReport {
    pub result: StepResult,
    pub run: RunEnd,
    pub notes: Vec<String>,
    pub resources: RunResources,
    /// Set by a catch-up that succeeded.
    pub branch: Option<BranchUpdate>,
}

/// What a run holds until its result is saved.
#[derive(Debug, Default)]
pub(crate) struct RunResources {
    lease: Option<Lease>,
    permit: Option<Permit>,
}

/// One step being performed.
pub(crate) struct StepRunner {
    task: StepTask,
    stopping: watch::Receiver<Option<Urgency>>,
    events: mpsc::UnboundedSender<StepEvent>,
    /// The process scope of the step's git commands. Stopping it ends them.
    scope: Scope,
    resources: RunResources,
    cache_writer: Option<cache::CacheWriter>,
    run: RunEnd,
    notes: Vec<String>,
    branch: Option<BranchUpdate>,
}

/// The part of a step that blocking work needs.
#[derive(Clone)]
struct StepTask {
    context: Arc<Context>,
    history: Arc<History>,
    step: Arc<Step>,
}

impl StepRunner {
    /// If the step's run is already under way, this claims its slot and its worktree again.
    pub async fn new(
        context: Arc<Context>,
        history: Arc<History>,
        step: Step,
        stopping: watch::Receiver<Option<Urgency>>,
        events: mpsc::UnboundedSender<StepEvent>,
    ) -> Self {
        let task = StepTask { context, history, step: Arc::new(step) };
        let resources = run::adopt(&task).await;
        let (run, notes) = Default::default();
        let scope = daemon_scope().child();
        scope.set_time_limit(task.step.timeout);
        Self {
            task,
            stopping,
            events,
            scope,
            resources,
            cache_writer: None,
            run,
            notes,
            branch: None,
        }
    }

    pub fn spawn(mut self) {
        let key = self.task.step.key;
        let events = self.events.clone();
        let work = tokio::spawn(async move {
            let output = self.perform_until_stopped().await;
            self.bill_unread_run();
            self.report(output)
        });
        tokio::spawn(async move {
            let report = work.await.unwrap_or_else(|panic| StepReport::failed(key, panic.into()));
            events.send(StepEvent::Ended(Box::new(report))).ok();
        });
    }

    /// Ends the step's git commands when it has to stop at once, or when its time is up.
    async fn perform_until_stopped(&mut self) -> Result<Output> {
        let scope = self.scope.clone();
        let mut stopping = self.stopping.clone();
        let stop_git = async {
            let is_urgent =
                stopping.wait_for(|urgency| *urgency == Some(Urgency::Now)).await.is_ok();
            let _stopped = is_urgent.then(|| scope.stop());
            std::future::pending().await
        };
        let output = tokio::select! {
            output = in_scope(scope.clone(), self.perform_with_retries()) => output,
            never = stop_git => never,
        };
        // These two steps recover from a killed git command. Any other step may have mistaken that
        // command's failure for an answer, such as that a file does not exist.
        let recovers = matches!(self.task.step.action, Action::Deliver(_) | Action::Release);
        match scope.interruption() {
            Some(_) if recovers && output.is_ok() => output,
            Some(interruption) => Err(interruption.into()),
            None => output,
        }
    }

    /// Repeats the step while it fails for lack of file descriptors, memory or processes. As after
    /// a crash, a repeat finds a run that has been launched, and does not launch another.
    async fn perform_with_retries(&mut self) -> Result<Output> {
        let mut first_failure = None;
        loop {
            let output = self.perform().await;
            let is_temporary = output.as_ref().is_err_and(Error::is_temporary);
            let max_wait = match self.scope.is_stopped() {
                true => rlctl_process::HELPER_GRACE,
                false => self.task.context.spec.settings.limits.run_timeout,
            };
            if !is_temporary || first_failure.get_or_insert_with(Instant::now).elapsed() > max_wait
            {
                return output;
            }
            tracing::warn!(id = self.task.context.id, error = ?output.err(), "repeating a step");
            tokio::time::sleep(REPEAT_PAUSE).await;
        }
    }

    async fn perform(&mut self) -> Result<Output> {
        let task = self.task.clone();
        match task.step.action.clone() {
            Action::Agent { at, job } => self.agent(at, job).await,
            Action::Setup { at } | Action::Check { at } => self.command(at.commit).await,
            Action::Commit { candidate, onto, message } => {
                self.commit(candidate, onto, message).await
            }
            Action::MeasureDiffs { at, diffs } => {
                blocking(move || inspect::measure_diffs(&task, &at, &diffs)).await
            }
            Action::Read { at, paths, since } => {
                blocking(move || inspect::read(&task.context, &at, &paths, since.as_ref())).await
            }
            Action::Refresh { how, by_user, .. } => {
                blocking(move || work::refresh(&task, how, by_user)).await
            }
            Action::Accept { to } => blocking(move || deliver::accept(&task, &to)).await,
            Action::CatchUp => self.catch_up().await,
            Action::FindTestEdits { at } => {
                blocking(move || {
                    let edits = test_edits::find(
                        &task,
                        &task.context.spec.target.start.commit,
                        &at.commit,
                    )?;
                    Ok(Output::TestEdits(edits.map(Box::new)))
                })
                .await
            }
            Action::PlanApply { from, to } => {
                blocking(move || deliver::plan_apply(&task, from, to)).await
            }
            Action::PlanUndo { applied } => {
                blocking(move || deliver::plan_undo(&task, applied)).await
            }
            Action::Deliver(plan) => blocking(move || deliver::move_users_code(&task, plan)).await,
            Action::Push { commit } => self.push(commit).await,
            Action::Comment { outcome, reason } => {
                blocking(move || post::comment(&task, outcome, reason)).await
            }
            Action::Reply => blocking(move || post::reply(&task)).await,
            Action::ReadThreads => blocking(move || pull::read_threads(&task)).await,
            Action::ReadJobs { commit } => blocking(move || pull::read_jobs(&task, &commit)).await,
            Action::ReadLogs { commit, jobs } => {
                blocking(move || pull::read_logs(&task, &commit, &jobs)).await
            }
            Action::Rerun { commit, jobs } => {
                blocking(move || pull::rerun(&task, &commit, &jobs)).await
            }
            Action::Sleep { until } => tokio::select! {
                () = clock::sleep_until(until, clock::now) => Ok(Output::Done),
                _ = self.stopping.wait_for(Option::is_some) => Err(Error::stopped()),
            },
            Action::Release => {
                if let Some(workspace) = task.context.review_workspace() {
                    workspace.release().await?;
                }
                task.context.workspace()?.release().await.map(|()| Output::Done)
            }
        }
    }

    fn report(self, output: Result<Output>) -> StepReport {
        let Self { task, scope, resources, mut run, notes, branch, .. } = self;
        let branch = branch.filter(|_| output.is_ok());
        let output = output.map_err(Into::into);
        if let Err(failure) = &output {
            tracing::debug!(id = task.context.id, key = %task.step.key, ?failure);
            run.failure = Some(Clone::clone(failure));
        }
        let took = run.took + scope.time_used();
        let result = StepResult { key: task.step.key, took, cost: run.cost, output };
        StepReport { result, run, notes, resources, branch }
    }
}

impl StepReport {
    fn failed(key: StepKey, error: Error) -> Self {
        let run = RunEnd { failure: Some(error.clone().into()), ..RunEnd::default() };
        let result = StepResult { key, took: run.took, cost: run.cost, output: Err(error.into()) };
        Self { result, run, notes: Vec::new(), resources: RunResources::default(), branch: None }
    }
}

impl StepTask {
    /// Keeps `commit` from git's garbage collection, whatever becomes of it.
    fn protect_from_gc(&self, commit: &rlctl_engine::Sha) -> Result<()> {
        let name = format!("{}/{}", self.context.folders.work_refs(), self.step.key);
        Ok(self.context.repo()?.set_ref(&name, commit)?)
    }
}
