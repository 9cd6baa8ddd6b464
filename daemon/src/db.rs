//! The store, for async callers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rlctl_protocol::{Event, LoopId};
use rlctl_store::{Change, NewLoop, Store};
use tokio::sync::watch;

use crate::{Result, blocking, lock};

/// A write that waits for a lock holds up no reader, and a crowd of subscribers holds up no call.
#[derive(Debug)]
pub(crate) struct Db {
    writer: Connection,
    reader: Connection,
    feed: Connection,
    nearby: Mutex<Store>,
    /// Of each loop that someone follows, and under `None` of all. So a save wakes only its own.
    followers: Mutex<HashMap<Option<LoopId>, watch::Sender<()>>>,
}

#[derive(Debug)]
struct Connection {
    store: Arc<Mutex<Store>>,
    /// Callers queue here, and not each on a thread of its own.
    turn: tokio::sync::Mutex<()>,
}

impl Db {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<_> {
            Ok(Connection { store: Arc::new(Store::open(path)?.into()), turn: ().into() })
        };
        let (writer, reader, feed) = (open()?, open()?, open()?);
        Ok(Self {
            writer,
            reader,
            feed,
            nearby: Store::open(path)?.into(),
            followers: Mutex::default(),
        })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reader.with(|store| read(store)).await
    }

    /// Reads one loop's rows on the caller's thread. On a busy machine, the way to another thread and
    /// back takes a hundred times as long, and with a write-ahead log no writer can hold this up.
    pub fn peek<T>(&self, read: impl FnOnce(&Store) -> rlctl_store::Result<T>) -> Result<T> {
        Ok(read(&lock(&self.nearby))?)
    }

    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.with(write).await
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

    pub async fn events_after(&self, id: Option<LoopId>, seq: u64) -> Result<Vec<Event>> {
        self.feed.with(move |store| store.events_after(id, seq)).await
    }

    /// Changes after each save of one loop, or of any.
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

impl Connection {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.turn.lock().await;
        let store = self.store.clone();
        blocking(move || Ok(work(&mut lock(&store))?)).await
    }
}
