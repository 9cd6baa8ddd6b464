//! The analyses that one connection has started, and what they have cost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rlctl_engine::{Usd, clip};
use rlctl_protocol::{Cost, Error, ErrorKind, Loop, LoopId, Outcome, ReviewOptions, State, method};
use serde::Serialize;
use tokio::sync::{Mutex, RwLock};
use tokio::task::JoinSet;

use crate::{Result, Session, failed};

const LISTED: usize = 50;
const LISTED_QUESTION_LENGTH: usize = 200;
/// Keeps a daemon that hangs from holding up the exit for ever.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Analyses {
    session: Arc<Session>,
    /// All of them, however many are listed, so that no spend and no running one is forgotten.
    entries: Mutex<BTreeMap<LoopId, Entry>>,
    /// A start holds this until it has its entry, so that `close` cannot miss it.
    is_open: RwLock<bool>,
}

/// An analysis as it was last seen.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    id: LoopId,
    question: Option<String>,
    state: State,
    outcome: Option<Outcome>,
    cost: Cost,
    #[serde(skip)]
    seq: u64,
}

impl Analyses {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, entries: Mutex::default(), is_open: RwLock::new(true) }
    }

    pub async fn start(self: &Arc<Self>, start: method::Start<ReviewOptions>) -> Result<Loop> {
        let this = self.clone();
        // In a task of its own: a call that is dropped half way must not leave a loop unrecorded.
        let task = tokio::spawn(async move {
            let is_open = this.is_open.read().await;
            if !*is_open {
                return Err(Error::new(ErrorKind::InvalidState, "the connection is closing"));
            }
            let summary = this.session.ask(&start).await?;
            let question = start.options.and_then(|options| options.question);
            let question = question.map(|text| clip(&text, LISTED_QUESTION_LENGTH));
            this.entries.lock().await.insert(summary.id, Entry::new(&summary, question));
            Ok(summary)
        });
        task.await.map_err(|error| failed(format!("cannot start the analysis: {error}")))?
    }

    pub async fn require(&self, id: LoopId) -> Result<()> {
        if self.entries.lock().await.contains_key(&id) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::NotFound, format!("this connection started no analysis {id}"))
            .hint("`analysis` with no id lists its own, and `follow_loop` reads any loop"))
    }

    /// Records a loop's status, unless a newer one is already recorded.
    pub async fn update(&self, summary: &Loop) {
        if let Some(entry) = self.entries.lock().await.get_mut(&summary.id)
            && entry.seq <= summary.seq
        {
            *entry = Entry::new(summary, entry.question.take());
        }
    }

    /// Asks the daemon about each one that had not ended.
    pub async fn refresh(&self) -> Result<()> {
        for id in self.unfinished().await {
            self.update(&self.session.ask(&method::Status::new(id)).await?).await;
        }
        Ok(())
    }

    /// Newest first.
    pub async fn latest(&self) -> Vec<Entry> {
        self.entries.lock().await.values().rev().take(LISTED).cloned().collect()
    }

    pub async fn total(&self) -> Cost {
        let entries = self.entries.lock().await;
        let costs = || entries.values().map(|entry| entry.cost);
        let mut total = Cost::default();
        total.usd = costs().filter_map(|cost| Usd::from_dollars(cost.usd)).sum::<Usd>().dollars();
        total.estimated = costs().any(|cost| cost.estimated);
        total
    }

    /// Cancels those that are still going, and lets no more start.
    pub async fn close(&self) -> Result<()> {
        let closed = tokio::time::timeout(CLOSE_TIMEOUT, self.cancel_all()).await;
        closed.unwrap_or_else(|_| Err(failed("the daemon did not answer"))).map_err(|error| {
            failed(format!("an analysis may still be running: {error}"))
                .hint("`rlctl status --all` lists it, and `rlctl cancel ID` ends it")
        })
    }

    async fn cancel_all(&self) -> Result<()> {
        *self.is_open.write().await = false;
        // All at once, since a client that has sent one signal soon sends SIGKILL.
        let mut cancels = JoinSet::new();
        for id in self.unfinished().await {
            let session = self.session.clone();
            cancels.spawn(async move { session.ask(&method::Cancel::new(id)).await });
        }
        let mut errors = cancels.join_all().await.into_iter().filter_map(Result::err);
        // One that has ended since it was last seen needs no cancel.
        errors.find(|error| error.kind != ErrorKind::InvalidState).map_or(Ok(()), Err)
    }

    async fn unfinished(&self) -> Vec<LoopId> {
        let entries = self.entries.lock().await;
        entries.values().filter(|entry| entry.state != State::Done).map(|entry| entry.id).collect()
    }
}

impl Entry {
    fn new(summary: &Loop, question: Option<String>) -> Self {
        let Loop { id, state, outcome, cost, seq, .. } = summary.clone();
        Self { id, question, state, outcome, cost, seq }
    }
}
