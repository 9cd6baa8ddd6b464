//! Opens the database, and brings it up to date.

use std::path::Path;
use std::time::Duration;

use rlctl_migrations::MIGRATIONS;
use rusqlite::{Connection, TransactionBehavior};

use crate::{Error, Result, Store};

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let mut db = Connection::open(path)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(64);
        db.set_transaction_behavior(TransactionBehavior::Immediate);

        // Asked first, so that a newer database is left exactly as it is.
        let found: usize = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let Some(missing) = MIGRATIONS.get(found..) else {
            return Err(Error::Newer { path: path.into(), found, known: MIGRATIONS.len() });
        };
        // FULL, because a step's key must be on disk before the step starts. If a power cut undid
        // that commit, the key would be reused for another step and adopt the old run's result.
        // On macOS, only `fullfsync` makes a sync wait for the disk.
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON",
        )?;
        for (version, migration) in (found + 1..).zip(missing) {
            let transaction = db.transaction()?;
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
            transaction.commit()?;
        }
        Ok(Self { db })
    }
}
