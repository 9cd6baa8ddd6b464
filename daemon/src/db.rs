//! The store, for async callers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rlctl_protocol::{Event, LoopId};
use rlctl_store::{Change, NewLoop, Store};
use tokio::sync::watch;

use crate::{Result, blocking, lock};

/// Callers wait on an async mutex, so that only the one whose turn it is occupies a thread.
type Connection = Arc<tokio::sync::Mutex<Store>>;

/// Reads have their own connection, so that they go on while a write waits for SQLite's lock.
#[derive(Debug)]
pub(crate) struct Db {
    writer: Connection,
    reader: Connection,
    /// For subscribers. They all read after each save, and other calls must not queue behind them.
    event_reader: Connection,
    /// Wakes a loop's subscribers after each save. The key `None` is for subscribers to all loops.
    followers: Mutex<HashMap<Option<LoopId>, watch::Sender<()>>>,
}

impl Db {
    pub fn open(path: &Path) -> Result<Self> {
        let connect = || Store::open(path).map(|store| Arc::new(store.into()));
        Ok(Self {
            writer: connect()?,
            reader: connect()?,
            event_reader: connect()?,
            followers: Mutex::default(),
        })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.reader.clone().lock_owned().await;
        blocking(move || Ok(read(&store)?)).await
    }

    pub async fn events_after(&self, id: Option<LoopId>, seq: u64) -> Result<Vec<Event>> {
        let store = self.event_reader.clone().lock_owned().await;
        blocking(move || Ok(store.events_after(id, seq)?)).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut store = self.writer.clone().lock_owned().await;
        blocking(move || Ok(write(&mut store)?)).await
    }

    pub async fn create(&self, new: NewLoop, change: Change) -> Result<LoopId> {
        let id = self.write(move |store| store.create(&new, &change)).await?;
        self.announce(id);
        Ok(id)
    }

    pub async fn save(&self, id: LoopId, change: Change) -> Result<()> {
        self.write(move |store| store.save(id, &change)).await?;
        self.announce(id);
        Ok(())
    }

    /// Returns a channel that signals each save of the given loop, or of any loop.
    pub fn saves(&self, id: Option<LoopId>) -> watch::Receiver<()> {
        let mut followers = lock(&self.followers);
        followers.retain(|_, sender| !sender.is_closed());
        followers.entry(id).or_default().subscribe()
    }

    fn announce(&self, id: LoopId) {
        let followers = lock(&self.followers);
        for sender in [Some(id), None].iter().filter_map(|key| followers.get(key)) {
            sender.send_replace(());
        }
    }
}
