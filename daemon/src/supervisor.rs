//! Keeps one actor for each loop that has something to do, and starts one when a request needs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rlctl_engine::Reason;
use rlctl_process::Scope;
use rlctl_protocol::{ErrorKind, LoopId};
use tokio::sync::{mpsc, oneshot, watch};

use crate::actor::{self, Call, Request};
use crate::threads::{daemon_scope, in_scope};
use crate::{Daemon, Error, Result, lock};

const INBOX: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Supervisor {
    actors: Mutex<HashMap<LoopId, Handle>>,
    count: watch::Sender<usize>,
}

#[derive(Debug)]
struct Handle {
    inbox: mpsc::Sender<Call>,
    /// The scope of the git commands that the actor runs while it handles a request.
    scope: Scope,
    /// Why the actor cannot save. It is kept in memory, since the database is what is failing.
    save_failure: Option<Reason>,
}

impl Daemon {
    /// Starts the loop's actor, which continues from the stored state.
    pub fn wake(self: &Arc<Self>, id: LoopId) {
        self.with_actor(id, |_| ());
    }

    pub async fn ask(self: &Arc<Self>, id: LoopId, request: Request) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        let (sent, _stopped) = self.with_actor(id, |actor| {
            // The actor handles requests in order, so a cancel also stops the git commands of the
            // current one.
            let stopped = matches!(request, Request::Cancel).then(|| actor.scope.stop());
            (actor.inbox.try_send(Call { request, reply }), stopped)
        });
        if sent.is_err() {
            return Err(Error::failed(format!("loop {id} has too many requests waiting")));
        }
        answer.await.map_err(|_| Error::new(ErrorKind::NoDaemon, "the daemon is stopping"))?
    }

    /// Holds the lock that [`Supervisor::retire`] takes, so no call is sent to an actor that is
    /// exiting.
    fn with_actor<T>(self: &Arc<Self>, id: LoopId, send: impl FnOnce(&Handle) -> T) -> T {
        let mut actors = lock(&self.supervisor.actors);
        let handle = actors.entry(id).or_insert_with(|| {
            let (inbox, calls) = mpsc::channel(INBOX);
            let daemon = self.clone();
            let scope = daemon_scope().child();
            let actor = in_scope(scope.clone(), actor::run(daemon.clone(), id, calls));
            tokio::spawn(async move {
                if let Err(error) = tokio::spawn(actor).await {
                    tracing::error!(id, %error, "an actor died; the next request revives it");
                    daemon.supervisor.retire(id, || true);
                }
                daemon.admission.adopted(id);
            });
            Handle { inbox, scope, save_failure: None }
        });
        let sent = send(handle);
        self.supervisor.count.send_replace(actors.len());
        sent
    }
}

impl Supervisor {
    /// Forgets the actor if it still `is_idle`, and returns whether it did.
    pub fn retire(&self, id: LoopId, is_idle: impl FnOnce() -> bool) -> bool {
        let mut actors = lock(&self.actors);
        let idle = is_idle();
        if idle {
            actors.remove(&id);
            self.count.send_replace(actors.len());
        }
        idle
    }

    pub fn count(&self) -> usize {
        *self.count.borrow()
    }

    pub fn is_active(&self, id: LoopId) -> bool {
        lock(&self.actors).contains_key(&id)
    }

    pub fn save_failure(&self, id: LoopId) -> Option<Reason> {
        lock(&self.actors).get(&id)?.save_failure.clone()
    }

    pub fn set_save_failure(&self, id: LoopId, save_failure: Option<Reason>) {
        if let Some(handle) = lock(&self.actors).get_mut(&id) {
            handle.save_failure = save_failure;
        }
    }

    pub async fn all_retired(&self) {
        self.count.subscribe().wait_for(|count| *count == 0).await.ok();
    }
}
