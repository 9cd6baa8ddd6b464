//! Loads a loop from the store.

use std::sync::Arc;

use rlctl_engine::{Failure, FailureKind, Loop, StepKey};
use rlctl_process::State;
use rlctl_protocol::LoopId;
use rlctl_store::{RunChange, Saved};
use tokio::sync::mpsc;

use super::{Actor, Unsaved};
use crate::environment::Environment;
use crate::folders::Folders;
use crate::spec::Spec;
use crate::step::{self, Context, StepEvent};
use crate::{Daemon, Result, blocking};

impl Actor {
    pub(super) async fn load(
        daemon: Arc<Daemon>,
        id: LoopId,
        events: mpsc::UnboundedSender<StepEvent>,
    ) -> Result<Self> {
        daemon.sweeper.wait_until_unclaimed(id).await;
        let saved = daemon.db.read(move |store| store.load(id)).await?;
        let spec: Spec = serde_json::from_str(&saved.spec)?;
        let shared = daemon.clone();
        let context = blocking(move || {
            let folders = Folders::new(&shared.home, &spec.uuid);
            let environment = Environment::load(&folders.environment())?;
            let git_lock = step::acquire_git_lock(&shared.home, &folders);
            Context::new(&shared, id, spec, environment, git_lock)
        });
        let context = Arc::new(context.await?);

        let mut unsaved = Unsaved::default();
        let engine = match saved.checkpoint.as_deref().map(serde_json::from_str) {
            Some(Ok(engine)) => engine,
            unreadable => {
                let cause = match unreadable {
                    Some(Err(error)) => error.to_string(),
                    _ => "another version of rlctl wrote it".into(),
                };
                tracing::warn!(id, cause, "cannot read a loop's checkpoint, so its round restarts");
                restart(&daemon, &context, &saved, &mut unsaved.runs).await?
            }
        };
        Ok(Self {
            daemon,
            id,
            context,
            plan: saved.plan,
            engine,
            saved: saved.record,
            checkpoint: saved.checkpoint.unwrap_or_default(),
            unsaved,
            tasks: Default::default(),
            queued: Default::default(),
            hooks: Default::default(),
            events,
            waiters: Vec::new(),
            following: Default::default(),
            is_stopping: false,
        })
    }
}

/// Restarts a loop whose checkpoint this version cannot read. The runs in flight are ended and
/// billed, and the round begins again at the last accepted commit.
async fn restart(
    daemon: &Daemon,
    context: &Arc<Context>,
    saved: &Saved,
    runs: &mut Vec<RunChange>,
) -> Result<Loop> {
    let id = context.id;
    let spec = &context.spec;
    let mut status = saved.record.status.clone();
    for key in daemon.db.read(move |store| store.runs_in_flight(id)).await? {
        let agent =
            daemon.db.read(move |store| store.run(id, key)).await?.and_then(|run| run.agent);
        let context = context.clone();
        let mut end = blocking(move || step::abandon(&context, key, agent.as_deref())).await?;
        end.failure = Some(Failure::new(FailureKind::Stopped, "an upgrade restarted its round"));
        status.cost += end.cost;
        daemon.admission.charge(end.cost.amount);
        runs.push(RunChange::Ended(key, end));
    }
    // A run that was launched just before a crash has no row yet.
    let shared = context.clone();
    let last_key = saved.last_key;
    blocking(move || {
        let is_running =
            |key: &StepKey| matches!(shared.folders.run(*key).state(), Ok(State::Running));
        let mut running = (1..=last_key.0).map(StepKey).filter(is_running);
        running.try_for_each(|key| step::abandon(&shared, key, None).map(drop))
    })
    .await?;
    let rounds_left =
        daemon.rounds_left_today(&spec.target.ledger(), &spec.settings.limits).await?;
    Ok(spec.engine(rounds_left, saved.record.history.clone()).restarted_from(&status, last_key))
}
