//! Keeps one actor for each loop that has something to do, and revives one for a request.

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
    /// Of the git commands that the actor runs itself, while it handles a request.
    scope: Scope,
    /// What keeps the actor from saving, which the database therefore cannot tell.
    trouble: Option<Reason>,
}

impl Daemon {
    /// Has the loop carry on from what is stored.
    pub fn wake(self: &Arc<Self>, id: LoopId) {
        self.with_actor(id, |_| ());
    }

    pub async fn ask(self: &Arc<Self>, id: LoopId, request: Request) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        let (sent, _stopped) = self.with_actor(id, |actor| {
            // The actor hears of a cancel only when it is done with the request before.
            let stopped = matches!(request, Request::Cancel).then(|| actor.scope.stop());
            (actor.inbox.try_send(Call { request, reply }), stopped)
        });
        if sent.is_err() {
            return Err(Error::failed(format!("loop {id} has too many requests waiting")));
        }
        answer.await.map_err(|_| Error::new(ErrorKind::NoDaemon, "the daemon is stopping"))?
    }

    /// Sends under the lock that [`Supervisor::retire`] takes, so no call reaches a leaving actor.
    fn with_actor<T>(self: &Arc<Self>, id: LoopId, send: impl FnOnce(&Handle) -> T) -> T {
        let mut actors = lock(&self.supervisor.actors);
        let handle = actors.entry(id).or_insert_with(|| {
            let (inbox, calls) = mpsc::channel(INBOX);
            let (daemon, scope) = (self.clone(), daemon_scope().child());
            let actor = in_scope(scope.clone(), actor::run(daemon.clone(), id, calls));
            tokio::spawn(async move {
                if let Err(error) = tokio::spawn(actor).await {
                    tracing::error!(id, %error, "an actor died; the next request revives it");
                    daemon.supervisor.retire(id, || true);
                }
                daemon.admission.adopted(id);
            });
            Handle { inbox, scope, trouble: None }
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

    pub fn trouble(&self, id: LoopId) -> Option<Reason> {
        lock(&self.actors).get(&id)?.trouble.clone()
    }

    pub fn set_trouble(&self, id: LoopId, trouble: Option<Reason>) {
        if let Some(handle) = lock(&self.actors).get_mut(&id) {
            handle.trouble = trouble;
        }
    }

    pub async fn all_retired(&self) {
        self.count.subscribe().wait_for(|count| *count == 0).await.ok();
    }
}
