//! Takes a run through its stages: get the worktree, wait for a slot, launch, and wait for the end.
//! A run that an earlier daemon launched is adopted.

use std::fs;
use std::time::Duration;

use rlctl_config::format_duration;
use rlctl_engine::{Action, Cost, Failure, FailureKind, Sha, Urgency, Usd};
use rlctl_process::{End, Exit, Launched, RunDir, Shim, Spec, State, StopReason};
use rlctl_protocol::{Env, Role};
use rlctl_store::RunStart;

use super::in_place::InPlace;
use super::meter::Meter;
use super::{RunResources, StepEvent, StepRunner, StepTask, fresh};
use crate::admission::{RunRequirements, Wait};
use crate::check::OUTPUT_LIMIT;
use crate::error::At;
use crate::workspace::Access;
use crate::{Error, Result, SHIM_ARGUMENT, blocking};

/// How often an agent's output is read while it runs.
const METER_INTERVAL: Duration = Duration::from_millis(200);
/// A file in a run's folder, with its budget in micro-dollars. That may be less than its step's.
const BUDGET_FILE: &str = "budget";

/// A process to run under the shim.
pub(super) struct Launch {
    pub spec: Spec,
    pub stdin: Vec<u8>,
    pub env: Env,
}

pub(super) enum RunEnding {
    Exit(Exit),
    /// rlctl stopped it for passing this budget.
    Overspent(Exit, Usd),
    Lost,
}

pub(super) async fn adopt(task: &StepTask) -> RunResources {
    let under_way = (task.step.action.runs_in_worktree() || task.is_push()) && task.is_launched();
    let (true, Ok(mut requirements)) = (under_way, task.requirements()) else {
        return RunResources::default();
    };
    if let RunRequirements::Agent { budget, .. } = &mut requirements
        && let Ok(Ok(micros)) =
            fs::read_to_string(task.dir().path().join(BUDGET_FILE)).map(|text| text.parse())
    {
        *budget = Usd::from_micros(micros);
    }
    // A run that has lost its worktree must still be followed, stopped and billed.
    let lease = match task.workspace() {
        Ok(workspace) => Some(workspace.lease_without_reset().await),
        Err(_) => None,
    };
    RunResources { lease, permit: Some(task.context.admission.adopt(requirements)) }
}

impl StepRunner {
    /// Launches the process that `prepare` builds, with the worktree at commit `at`, and waits for
    /// it. Adopts the run instead if it is already launched. `prepare` receives the budget; if it
    /// returns `None`, so does this.
    pub(super) async fn run(
        &mut self,
        at: &Sha,
        access: Access,
        prepare: impl FnOnce(&StepTask, Usd) -> Result<Option<Launch>> + Send + 'static,
    ) -> Result<Option<RunEnding>> {
        let prepare = |task: &StepTask, budget| {
            if let Some(in_place) = task.in_place() {
                in_place.record_stash()?;
            }
            prepare(task, budget)
        };
        let ending = self.launch_or_adopt(at, access, prepare).await;
        let task = self.task.clone();
        match blocking(move || task.in_place().map_or(Ok(Vec::new()), InPlace::stash_changes)).await
        {
            Ok(notes) => self.notes.extend(notes),
            Err(error) => self.notes.push(format!("Your stash could not be checked: {error}")),
        }
        ending
    }

    async fn launch_or_adopt(
        &mut self,
        at: &Sha,
        access: Access,
        prepare: impl FnOnce(&StepTask, Usd) -> Result<Option<Launch>> + Send + 'static,
    ) -> Result<Option<RunEnding>> {
        if self.resources.permit.is_some() {
            // A daemon that died during a launch leaves a run that looks alive but never starts.
            if let Some(ending) = self.follow(None).await? {
                return Ok(Some(ending));
            }
        }
        self.resources = RunResources::default();
        let budget = self.acquire_worktree_and_permit(at, access).await?;
        let task = self.task.clone();
        let launched = blocking(move || {
            let dir = task.dir();
            dir.set_ulimits(task.context.ulimits())?;
            let Some(Launch { spec, stdin, env }) = prepare(&task, budget)? else {
                return Ok(None);
            };
            if budget < task.step.budget {
                let budget_file = dir.path().join(BUDGET_FILE);
                fs::write(&budget_file, budget.micros().to_string()).at(&budget_file)?;
            }
            let shim = Shim::current_exe(&[SHIM_ARGUMENT]).at("rlctl".as_ref())?;
            Ok(Some(dir.launch(&shim, &spec, &stdin, &env)?))
        });
        match launched.await? {
            Some(launched) => Ok(self.follow(Some(launched)).await?.or(Some(RunEnding::Lost))),
            None => Ok(None),
        }
    }

    /// Returns the run's budget.
    async fn acquire_worktree_and_permit(&mut self, at: &Sha, access: Access) -> Result<Usd> {
        let StepTask { context, step, .. } = &self.task;
        if self.stopping.borrow().is_some() {
            return Err(Error::stopped());
        }
        // A stop does not interrupt this, or the reset would continue while the next step uses the
        // worktree.
        if !self.task.is_push() {
            let (lease, warnings) = self.task.workspace()?.lease(at, access).await?;
            self.resources.lease = Some(lease);
            self.notes.extend(warnings);
            if access == Access::Write && self.task.in_place().is_none() {
                let task = self.task.clone();
                let at = at.clone();
                self.notes.extend(blocking(move || fresh::prepare(&task, &at)).await?);
            }
        }

        let mut last_wait = None;
        let queued = |wait: Wait| {
            if last_wait.replace(wait) != Some(wait) {
                self.events.send(StepEvent::Queued(step.key, wait)).ok();
            }
        };
        let requirements = self.task.requirements()?;
        let limits = &context.limits;
        let turn = async {
            let permit = context.admission.admit(requirements, limits, queued).await?;
            Ok::<_, Failure>((permit, context.cache_writers.write_or_wait(&self.task).await))
        };
        let (permit, cache_writer) = tokio::select! {
            biased;
            _ = self.stopping.wait_for(Option::is_some) => return Err(Error::stopped()),
            turn = turn => turn?,
        };
        self.cache_writer = cache_writer;
        Ok(self.resources.permit.insert(permit).budget)
    }

    /// `None` if the run turns out never to have started.
    async fn follow(&mut self, launched: Option<Launched>) -> Result<Option<RunEnding>> {
        let dir = self.task.dir();
        let mut meter = self.task.agent()?.map(|(_, agent)| Meter::new(&self.task, agent));
        self.events.send(StepEvent::Started(self.task.step.key, self.task.start_record()?)).ok();

        let waited = dir.clone();
        let mut ended = std::pin::pin!(blocking(move || {
            let state = launched.map_or_else(|| waited.wait(), Launched::wait)?;
            if state == State::Lost {
                waited.end_leftovers()?;
            }
            Ok(state)
        }));
        let mut stopped = false;
        let mut overspent = None;
        let state = loop {
            let reason = tokio::select! {
                state = &mut ended => break state?,
                Ok(()) = async {
                    self.stopping.wait_for(|urgency| *urgency == Some(Urgency::Now)).await.map(drop)
                }, if !stopped => StopReason::Requested,
                () = tokio::time::sleep(METER_INTERVAL), if meter.is_some() && !stopped => {
                    let reading = Meter::read(&mut meter).await;
                    if let Some(spent) = reading.spent.filter(|_| !reading.has_answered) {
                        self.cache_writer = None;
                        overspent = self.note_spend(spent);
                    }
                    if overspent.is_some() {
                        StopReason::Requested
                    } else if reading.is_lingering {
                        StopReason::Answered
                    } else {
                        continue;
                    }
                }
            };
            stopped = true;
            if let Err(error) = dir.stop(reason) {
                tracing::error!(%error, "cannot stop a run; its own time limit will");
            }
        };
        Ok(match state {
            State::Finished(exit) => {
                self.run.took = exit.took;
                self.scope.set_time_limit(self.task.step.timeout.saturating_sub(exit.took));
                Some(match overspent {
                    Some(budget) => RunEnding::Overspent(exit, budget),
                    None => RunEnding::Exit(exit),
                })
            }
            State::NotStarted => None,
            State::Running | State::Lost => Some(RunEnding::Lost),
        })
    }

    /// Tells admission what the run has spent so far. Returns its budget if it has passed that.
    fn note_spend(&mut self, spent: Usd) -> Option<Usd> {
        let limits = &self.task.context.limits.current();
        let budget = self.resources.permit.as_mut()?.note_spend(spent, limits);
        (spent > budget).then_some(budget)
    }

    /// Charges an estimate for an agent's run whose output could not be read, as it was not free.
    pub(super) fn bill_unread_run(&mut self) {
        let StepTask { context, step, .. } = &self.task;
        if let Some(permit) = self.resources.permit.as_mut().filter(|permit| !permit.is_charged())
            && step.action.role().is_some()
            && self.task.is_launched()
        {
            self.run.cost = Cost::estimate(context.spec.settings.limits.unknown_run_cost);
            permit.record_final_cost(self.run.cost.amount, None, None);
        }
    }
}

impl RunEnding {
    /// Returns the failure if the program was stopped or lost, and `None` if it exited by itself.
    pub fn interruption(&self, task: &StepTask) -> Option<Failure> {
        let exit = match self {
            Self::Exit(exit) => exit,
            Self::Overspent(_, budget) => {
                let message = format!("it was stopped for exceeding its budget of {budget}");
                return Some(Failure::new(FailureKind::Budget, message));
            }
            Self::Lost => {
                let message =
                    "the rlctl process that watched it was killed, or the computer restarted";
                return Some(Failure::new(FailureKind::Lost, message));
            }
        };
        let (kind, message) = match &exit.end {
            End::Exited | End::Answered => return None,
            End::Stopped => return Some(Error::stopped().into()),
            End::TimedOut => (
                FailureKind::TimedOut,
                format!("it timed out after {}", format_duration(task.step.timeout)),
            ),
            End::Idle => {
                let limit = format_duration(task.context.spec.settings.limits.idle_timeout);
                (FailureKind::Idle, format!("it was idle, printing nothing for {limit}"))
            }
            End::OutputLimit => (
                FailureKind::Other,
                format!("its output exceeded the limit of {} MiB", OUTPUT_LIMIT >> 20),
            ),
            End::NotStarted { error } => {
                (FailureKind::Other, format!("it could not start: {error}"))
            }
        };
        Some(Failure::new(kind, message))
    }

    pub fn exit(&self) -> Option<&Exit> {
        match self {
            Self::Exit(exit) | Self::Overspent(exit, _) => Some(exit),
            Self::Lost => None,
        }
    }
}

impl StepTask {
    pub(super) fn dir(&self) -> RunDir {
        self.context.folders.run(self.step.key)
    }

    /// A push is the only run that needs no worktree.
    fn is_push(&self) -> bool {
        matches!(self.step.action, Action::Push { .. })
    }

    fn is_launched(&self) -> bool {
        !matches!(self.dir().state(), Ok(State::NotStarted))
    }

    pub(super) fn agent(&self) -> Result<Option<(&rlctl_protocol::Seat, &rlctl_agents::Agent)>> {
        let Action::Agent { job, .. } = &self.step.action else { return Ok(None) };
        self.context.spec.seat(job, self.step.uses_backup).map(Some)
    }

    /// A session belongs to the role's usual agent, so a backup agent neither continues nor leaves one.
    pub(super) fn session_to_resume(&self) -> Option<&str> {
        let Action::Agent { job, .. } = &self.step.action else { return None };
        job.resume().filter(|_| !self.step.uses_backup)
    }

    fn requirements(&self) -> Result<RunRequirements> {
        Ok(match (&self.step.action, self.agent()?) {
            (_, Some((seat, agent))) => RunRequirements::Agent {
                is_metered: agent.kind.reports_tokens_live(),
                name: seat.agent.clone(),
                budget: self.step.budget,
                min_budget: self.step.min_budget,
                forecast: self.step.forecast,
            },
            (Action::Check { .. }, _) => {
                RunRequirements::Check { repo: self.context.spec.target.git_dir.clone() }
            }
            _ => RunRequirements::Command,
        })
    }

    fn start_record(&self) -> Result<RunStart> {
        let (role, finding) = match &self.step.action {
            Action::Agent { job, .. } => (rlctl_store::wire::role(job.role()), job.finding()),
            Action::Setup { .. } => (Role::Setup, None),
            Action::Check { .. } => (Role::Check, None),
            Action::Push { .. } => (Role::Push, None),
            _ => (Role::Commit, None),
        };
        let seat = self.agent()?.map(|(seat, _)| seat);
        let agent = seat.map(|seat| seat.agent.clone());
        let model = seat.and_then(|seat| seat.model.clone());
        let list_cost = match &self.step.action {
            Action::Agent { job, .. } if !self.step.uses_backup => self.context.spec.list_cost(job),
            _ => None,
        };
        Ok(RunStart { round: self.step.round, role, agent, model, finding, list_cost })
    }
}
