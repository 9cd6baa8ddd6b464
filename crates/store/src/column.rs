//! Reads columns as the types that they stand for.

use rlctl_engine::{Revision, Sha, Usd};
use rusqlite::types::Type;
use rusqlite::{Connection, Params, Row};
use serde::de::DeserializeOwned;

pub(crate) type Read<T> = rusqlite::Result<T>;

pub(crate) trait Columns {
    /// A text column, perhaps null, as an enum of words or any other type that is a JSON string.
    fn word<T: DeserializeOwned>(&self, name: &str) -> Read<T>;
    fn json<T: DeserializeOwned>(&self, name: &str) -> Read<T>;
    fn revision(&self, names: [&str; 3]) -> Read<Revision>;
    fn cost(&self) -> Read<rlctl_protocol::Cost>;
}

impl Columns for Row<'_> {
    fn word<T: DeserializeOwned>(&self, name: &str) -> Read<T> {
        serde_json::from_value(self.get::<_, Option<String>>(name)?.into()).map_err(unreadable)
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Read<T> {
        serde_json::from_str(self.get::<_, Option<String>>(name)?.as_deref().unwrap_or("null"))
            .map_err(unreadable)
    }

    fn revision(&self, [commit, tree, dependencies]: [&str; 3]) -> Read<Revision> {
        let (commit, tree): (Sha, Sha) = (self.word(commit)?, self.word(tree)?);
        Ok(Revision { commit, tree, dependencies: self.get(dependencies)? })
    }

    fn cost(&self) -> Read<rlctl_protocol::Cost> {
        let usd = Usd::from_micros(self.get("cost")?).dollars();
        Ok(rlctl_protocol::parts::Cost { usd, estimated: self.get("estimated")? }.into())
    }
}

fn unreadable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into())
}

pub(crate) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Read<T>,
) -> Read<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}

pub(crate) fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Read<T>,
) -> Read<Option<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.next().transpose()
}

pub(crate) fn execute(db: &Connection, sql: &str, params: impl Params) -> Read<usize> {
    db.prepare_cached(sql)?.execute(params)
}

/// SQLite's integers are signed, and the counts come from agents.
pub(crate) fn clamped(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
