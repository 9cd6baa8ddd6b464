//! One actor per loop: it tells the engine what happened, saves, and only then starts the steps.
//!
//! It starts every pending step of the saved state that has no task yet, so recovery after a crash
//! needs no separate code.

mod branch;
mod hooks;
mod load;
mod request;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rlctl_engine::{Hook, Loop, Note, Reason, State, StepKey, Urgency};
use rlctl_protocol::{LoopId, Plan};
use rlctl_store::{Change, LoopRecord, RunChange};
use tokio::sync::{mpsc, watch};

use self::branch::Following;
use self::request::Waiter;
pub(crate) use self::request::{Call, Request};
use crate::admission::Wait;
use crate::step::{self, Context, RunResources, StepEvent};
use crate::{Daemon, Result, Shutdown, clock};

/// The wait between attempts to save, while the disk is full or the database is locked.
const SAVE_RETRY: Duration = Duration::from_secs(2);

struct Actor {
    daemon: Arc<Daemon>,
    id: LoopId,
    context: Arc<Context>,
    /// The description of the loop's agents, commands and caps that clients show to the user.
    plan: Plan,
    engine: Loop,
    /// The loop as it was last saved to the database.
    saved: LoopRecord,
    checkpoint: String,
    unsaved: Unsaved,
    /// The steps that a task is performing, and how to tell each to stop.
    tasks: BTreeMap<StepKey, watch::Sender<Option<Urgency>>>,
    queued: BTreeMap<StepKey, Wait>,
    /// The hooks that a task is waiting for.
    hooks: BTreeSet<StepKey>,
    events: mpsc::UnboundedSender<StepEvent>,
    waiters: Vec<Waiter>,
    following: Following,
    /// The daemon is stopping.
    is_stopping: bool,
}

#[derive(Default)]
struct Unsaved {
    runs: Vec<RunChange>,
    /// A finished run keeps the worktree until its result is saved. If the worktree were reset
    /// before that, a daemon that repeats the step would find the run's work gone.
    resources: Vec<RunResources>,
    has_new_settings: bool,
    hook: Option<Hook>,
}

pub(crate) async fn run(daemon: Arc<Daemon>, id: LoopId, mut calls: mpsc::Receiver<Call>) {
    // Unbounded, since each pending step sends a few events at most.
    let (sender, mut events) = mpsc::unbounded_channel();
    let mut actor = match Actor::load(daemon.clone(), id, sender).await {
        Ok(actor) => actor,
        Err(error) => {
            tracing::warn!(id, %error, "cannot load a loop");
            daemon.supervisor.retire(id, || true);
            while let Ok(call) = calls.try_recv() {
                call.reply.send(Err(error.clone())).ok();
            }
            return;
        }
    };
    let mut shutdown = daemon.shutdown.subscribe();
    loop {
        actor.is_stopping = *shutdown.borrow_and_update() == Some(Shutdown::EndRuns);
        let saved = actor.advance().await;
        if actor.follow_branch().await {
            continue;
        }
        let idle = actor.tasks.is_empty()
            && actor.hooks.is_empty()
            && !actor.following.is_active()
            && (saved || actor.is_stopping);
        if idle && daemon.supervisor.retire(id, || actor.is_stopping || calls.is_empty()) {
            return daemon.sweep_if_due();
        }
        tokio::select! {
            biased;
            Some(call) = calls.recv() => actor.handle(call).await,
            Some(event) = events.recv() => {
                actor.record_event(event);
                while let Ok(event) = events.try_recv() {
                    actor.record_event(event);
                }
            }
            _ = shutdown.changed() => {}
            () = tokio::time::sleep(SAVE_RETRY), if !saved => {}
        }
    }
}

impl Actor {
    /// Returns false if the state could not be saved, in which case nothing was started.
    async fn advance(&mut self) -> bool {
        if !self.is_stopping {
            self.engine.next(clock::now());
        }
        let operation = self.engine.take_operation_result();
        self.note_operation_result(operation);
        // Tell the running steps to stop before saving, so that a locked database or a full disk
        // cannot delay a cancel or a pause.
        self.forward_stop_request();
        let result = self.save().await;
        let save_failure = result.as_ref().err().map(|error| {
            tracing::warn!(self.id, %error, "cannot save a loop");
            Reason::CannotSave { failure: error.clone().into() }
        });
        self.daemon.supervisor.set_save_failure(self.id, save_failure);

        self.tasks.retain(|key, _| self.engine.pending().any(|step| step.key == *key));
        if result.is_ok() {
            self.start_steps().await;
            self.daemon.admission.adopted(self.id);
            self.start_hooks().await;
            self.forget_environment_if_done();
        }
        self.forward_stop_request();
        self.answer_waiters(&result);
        result.is_ok()
    }

    fn forward_stop_request(&self) {
        let urgency = if self.is_stopping { Some(Urgency::Now) } else { self.engine.urgency() };
        for stop in self.tasks.values() {
            stop.send_if_modified(|current| std::mem::replace(current, urgency) != urgency);
        }
    }

    fn record_event(&mut self, event: StepEvent) {
        match event {
            StepEvent::Queued(key, wait) => drop(self.queued.insert(key, wait)),
            StepEvent::Started(key, run) => {
                self.queued.remove(&key);
                self.unsaved.runs.push(RunChange::Started(key, run));
            }
            StepEvent::BranchesChanged => self.following.has_news = true,
            StepEvent::HookEnded(key, failure) => {
                self.hooks.remove(&key);
                self.engine.finish_hook(key, failure);
            }
            StepEvent::Ended(report) => {
                let step::StepReport { mut result, run, notes, resources, branch } = *report;
                if let Some(Err(error)) = branch.map(|update| self.record_branch_update(update)) {
                    result.output = Err(error.into());
                }
                let key = result.key;
                self.tasks.remove(&key);
                self.queued.remove(&key);
                self.unsaved.runs.push(RunChange::Ended(key, run));
                self.unsaved.resources.push(resources);
                notes.into_iter().for_each(|text| self.engine.note(Note::Warning { text }));
                self.engine.record(clock::now(), result);
            }
        }
    }

    async fn save(&mut self) -> Result<()> {
        self.sync_caps_in_plan();
        let mut status = self.engine.status();
        self.add_due_hook(status.state);
        let in_flight = self.engine.pending().next().is_some();
        if status.state == State::Running
            && in_flight
            && self.engine.pending().all(|step| self.queued.contains_key(&step.key))
        {
            status.state = State::Queued;
            status.reason = self.queued.values().next().copied().map(Reason::from);
        }
        let is_paused_or_done = matches!(status.state, State::Paused | State::Done);
        let after = LoopRecord { status, history: self.engine.history().clone() };
        let checkpoint = serde_json::to_string(&self.engine)?;
        let change = Change {
            // Sync to disk only if the engine's state or the settings changed. Otherwise the save
            // only records that a run started or queued, which a restarted daemon can work out
            // again.
            durable: checkpoint != self.checkpoint || self.unsaved.has_new_settings,
            now: clock::now(),
            before: Some(self.saved.clone()),
            after: after.clone(),
            checkpoint: checkpoint.clone(),
            // `busy` makes the next daemon start this loop's actor. It is also set during shutdown,
            // because an interrupted operation has no pending step but must still be continued.
            busy: in_flight
                || !is_paused_or_done
                || self.is_stopping
                || self.engine.history().is_following
                || !self.engine.due_hooks().is_empty(),
            last_key: self.engine.last_key(),
            runs: self.unsaved.runs.clone(),
            settings: if self.unsaved.has_new_settings {
                Some((serde_json::to_string(&self.context.spec)?, self.plan.clone()))
            } else {
                None
            },
        };
        let id = self.id;
        self.daemon.db.save(id, change).await?;
        if after.status.state != self.saved.status.state {
            tracing::info!(id, state = %after.status.state, outcome = ?after.status.outcome);
        }
        self.saved = after;
        self.checkpoint = checkpoint;
        self.unsaved = Unsaved::default();
        if self.engine.drop_old_history() {
            self.saved.history = self.engine.history().clone();
            self.checkpoint = serde_json::to_string(&self.engine)?;
        }
        Ok(())
    }

    async fn start_steps(&mut self) {
        let due = self.engine.pending().filter(|step| !self.tasks.contains_key(&step.key));
        let due: Vec<_> = due.cloned().collect();
        if due.is_empty() {
            return;
        }
        let history = Arc::new(self.engine.history().clone());
        // Every run that is under way must lock the worktree before any other step can reset it.
        let mut runners = Vec::new();
        for step in due {
            let (stop, stopping) = watch::channel(None);
            self.tasks.insert(step.key, stop);
            let context = self.context.clone();
            let events = self.events.clone();
            runners.push(
                step::StepRunner::new(context, history.clone(), step, stopping, events).await,
            );
        }
        runners.into_iter().for_each(step::StepRunner::spawn);
    }

    fn forget_environment_if_done(&self) {
        let is_over = self.saved.status.state == State::Done && !self.saved.history.is_following;
        if is_over && self.tasks.is_empty() && !self.is_stopping {
            std::fs::remove_file(self.context.folders.environment()).ok();
        }
    }
}
