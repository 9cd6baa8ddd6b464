//! The store, for async callers.

use std::path::Path;
use std::sync::{Arc, Mutex};

use rlctl_store::Store;
use tokio::sync::watch;

use crate::{Result, blocking, lock};

/// Two connections, so that a write that waits for a lock holds up no reader.
#[derive(Debug)]
pub(crate) struct Db {
    writer: Connection,
    reader: Connection,
    written: watch::Sender<()>,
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
        Ok(Self { writer: open()?, reader: open()?, written: watch::Sender::new(()) })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reader.with(|store| read(store)).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Store) -> rlctl_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let value = self.writer.with(write).await?;
        self.written.send_replace(());
        Ok(value)
    }

    /// Changes after every write.
    pub fn writes(&self) -> watch::Receiver<()> {
        self.written.subscribe()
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
